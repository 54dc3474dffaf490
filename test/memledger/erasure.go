package memledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

func hashID(id string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(id))) }

func (s *server) isErasedSince(id string, since time.Time) bool {
	erasedAt, found := s.erasures[hashID(id)]
	return found && !erasedAt.Before(since)
}

// ListChargesOfOwner implements billing.ErasureStore.
func (l Ledger) ListChargesOfOwner(ctx context.Context, owner billing.Owner) ([]billing.Charge, error) {
	return query(ctx, l, "ListChargesOfOwner", func() []billing.Charge {
		return l.filterCharges(func(c billing.Charge) bool {
			return c.AccountID != "" && c.AccountID == owner.AccountID || c.CustomerID == owner.CustomerID || c.GetTotal().CustomerID == owner.CustomerID
		})
	})
}

// FindUnusedIDs implements billing.ErasureStore.
func (l Ledger) FindUnusedIDs(ctx context.Context, ids, exceptChargeIDs []string) ([]string, error) {
	return query(ctx, l, "FindUnusedIDs", func() []string {
		used := map[string]bool{}
		for _, c := range l.filterCharges(func(c billing.Charge) bool { return !slices.Contains(exceptChargeIDs, c.ChargeID) }) {
			used[c.AccountID], used[c.OrderID], used[c.CustomerID], used[c.GetTotal().CustomerID] = true, true, true, true
		}
		return slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id string) bool { return used[id] })
	})
}

// ScanDeadLetters implements billing.ErasureStore.
func (l Ledger) ScanDeadLetters(ctx context.Context, afterNumber int64, limit int) ([]billing.DeadLetter, error) {
	return query(ctx, l, "ScanDeadLetters", func() []billing.DeadLetter {
		page := slices.SortedFunc(maps.Values(l.deadLetters), func(a, b billing.DeadLetter) int { return cmp.Compare(a.Number, b.Number) })
		page = slices.DeleteFunc(page, func(d billing.DeadLetter) bool { return d.Number <= afterNumber })
		return page[:min(limit, len(page))]
	})
}

// GetErasureTimes implements billing.ErasureStore.
func (l Ledger) GetErasureTimes(ctx context.Context, ids []string) (map[string]time.Time, error) {
	return query(ctx, l, "GetErasureTimes", func() map[string]time.Time {
		times := map[string]time.Time{}
		for _, id := range ids {
			if erasedAt, found := l.erasures[hashID(id)]; found {
				times[id] = erasedAt
			}
		}
		return times
	})
}

// Erase implements billing.ErasureStore.
func (l Ledger) Erase(ctx context.Context, erasure billing.Erasure) (bool, error) {
	return query(ctx, l, "Erase", func() bool {
		if slices.ContainsFunc(erasure.Charges, func(c billing.Charge) bool { return l.charges[c.ChargeID].Version() != c.Version() }) {
			return false
		}
		isErased := map[string]bool{} // by charge, dead letter or owner id
		for _, id := range slices.Concat(erasure.IDs, erasure.DeadLetterIDs) {
			isErased[id] = true
		}
		l.history = slices.Clone(l.history) // History has returned the old slice
		for _, c := range erasure.Charges {
			erased := l.charges[c.ChargeID].Erase()
			erased.Attempt++
			l.charges[c.ChargeID], isErased[c.ChargeID] = erased, true
			l.history = append(l.history, billing.ChargeWrite{Charge: erased, Expected: c.Version(), Entry: billing.HistoryEntry{Action: billing.ActionErased}})
		}
		for i, write := range l.history {
			if c := write.Charge; isErased[c.ChargeID] || isErased[c.CustomerID] || isErased[c.GetTotal().CustomerID] {
				l.history[i].Charge = c.Erase()
			}
		}
		l.redactIDs(erasure.TextIDs)
		l.eraseRelatedRows(erasure.IDs, isErased)
		return true
	})
}

// redactIDs replaces the ids in the reasons and details of all rows. The ids of tests are never part of a longer word.
func (s *server) redactIDs(ids []string) {
	s.differences = maps.Clone(s.differences)
	for _, erasedID := range ids {
		redact := func(text string) string { return strings.ReplaceAll(text, erasedID, billing.ErasedID) }
		for id, c := range s.charges {
			c.Reason = redact(c.Reason)
			s.charges[id] = c
		}
		for id, d := range s.deadLetters {
			d.Reason = redact(d.Reason)
			s.deadLetters[id] = d
		}
		for key, d := range s.differences {
			d.Detail = redact(d.Detail)
			s.differences[key] = d
		}
	}
}

func (s *server) eraseRelatedRows(ids []string, isErased map[string]bool) {
	erasures := map[string]time.Time{}
	maps.Copy(erasures, s.erasures)
	s.erasures, s.externalPayments, s.differences = erasures, slices.Clone(s.externalPayments), maps.Clone(s.differences)
	for _, id := range ids {
		erasures[hashID(id)] = time.Now()
		delete(s.watermarks, id)
	}
	for id, d := range s.deadLetters {
		if isErased[id] || isErased[d.ChargeID] {
			erasures[hashID(id)] = time.Now()
			delete(s.deadLetters, id)
			maps.DeleteFunc(s.origins, func(origin [2]string, _ bool) bool { return origin[0] == id })
		}
	}
	for i, payment := range s.externalPayments {
		if isErased[payment.CustomerID] {
			s.externalPayments[i].CustomerID = hashID(payment.CustomerID)
		}
	}
	for key, d := range s.differences {
		if isErased[d.ChargeID] || isErased[d.CustomerID] || isErased[d.AccountID] {
			s.differences[key] = eraseDifference(d, func(id string) bool { return isErased[d.ChargeID] || isErased[id] })
		}
	}
	streak := &s.controls.ErrorStreak
	remaining := maps.Clone(streak.CustomerIDs)
	maps.DeleteFunc(remaining, func(chargeID, customerID string) bool { return isErased[chargeID] || isErased[customerID] })
	if len(remaining) < len(streak.CustomerIDs) {
		streak.Revision, streak.CustomerIDs = streak.Revision+1, remaining
	}
}

var customerIDPattern = regexp.MustCompile(`\bcus_\w+`)

func eraseDifference(d billing.Difference, isErased func(id string) bool) billing.Difference {
	for _, id := range []*string{&d.AccountID, &d.OrderID} {
		if *id != "" && isErased(*id) {
			*id = billing.ErasedID
		}
	}
	if d.Note != "" {
		d.Note = billing.ErasedID
	}
	d.CustomerID, d.Detail = billing.ErasedID, customerIDPattern.ReplaceAllString(d.Detail, billing.ErasedID)
	return d
}

// eraseNewDifference mirrors the trigger on inserts into differences.
func (s *server) eraseNewDifference(d billing.Difference) billing.Difference {
	if s.charges[d.ChargeID].IsErased() {
		return eraseDifference(d, func(string) bool { return true })
	}
	if s.isErasedSince(d.CustomerID, d.OccurredAt) {
		d.CustomerID = billing.ErasedID
	}
	return d
}

// Dump returns the ids in every table as text, with the bytes of the dead letters.
func (l Ledger) Dump() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := fmt.Appendln(nil, l.watermarks, l.externalPayments, l.differences, l.importRows, l.controls.ErrorStreak)
	for _, write := range l.history {
		text = fmt.Appendln(text, write.Charge.ChargeRequest, write.Charge.GetTotal())
	}
	for _, c := range l.charges {
		text = fmt.Appendln(text, c.ChargeRequest, c.GetTotal(), c.Reason)
	}
	for _, d := range l.deadLetters {
		text = fmt.Appendf(text, "%s %s\n", d.Raw, d.Reason)
	}
	return string(text)
}
