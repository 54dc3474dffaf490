package operator

import (
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

// An IDList restricts one selection to the charges whose charge, account, order or customer id is listed.
// A nil *IDList matches every charge.
type IDList struct {
	isMatched  map[string]bool
	isComplete bool // every selected charge was compared with the list
}

// NewIDList returns a list of ids.
func NewIDList(ids []string) *IDList {
	list := &IDList{isMatched: make(map[string]bool, len(ids))}
	for _, id := range ids {
		list.isMatched[id] = false
	}
	return list
}

func (l *IDList) matchCharge(c billing.Charge) (matches bool) {
	if l == nil {
		return true
	}
	for _, id := range [...]string{c.ChargeID, c.AccountID, c.OrderID, c.GetRequest().CustomerID} {
		if _, listed := l.isMatched[id]; listed {
			l.isMatched[id], matches = true, true
		}
	}
	return matches
}

// ListUnmatched returns the sorted ids that matched no selected charge, or nil if the action ended early.
func (l *IDList) ListUnmatched() (ids []string) {
	if l == nil || !l.isComplete {
		return nil
	}
	for id, matched := range l.isMatched {
		if !matched {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
