package memledger

import (
	"context"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

var errNoReason = errors.New(`the row violates check constraint "letter_has_a_reason"`)

// SaveDeadLetter implements billing.DeadLetterStore.
func (l Ledger) SaveDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	return l.runStatement(ctx, "SaveDeadLetter", func() error {
		if l.charges[deadLetter.ChargeID].IsErased() || l.isErasedSince(deadLetter.ID, time.Time{}) {
			l.origins[[2]string{deadLetter.ID, deadLetter.Origin}] = true
			return nil
		}
		if deadLetter.Reason == "" {
			return errNoReason
		}
		stored, found := l.deadLetters[deadLetter.ID]
		if !found {
			l.deadLetterCount++
			stored = billing.DeadLetter{ID: deadLetter.ID, Number: l.deadLetterCount, Raw: deadLetter.Raw, State: billing.DeadLetterOpen, FirstSeen: time.Now()}
		}
		if origin := [2]string{deadLetter.ID, deadLetter.Origin}; !l.origins[origin] {
			l.origins[origin], stored.State = true, billing.DeadLetterOpen
		}
		stored.Decoding, stored.Amounts = deadLetter.Decoding, deadLetter.Amounts
		stored.Count, stored.ReasonCode = stored.Count+1, deadLetter.ReasonCode
		stored.Reason, stored.ChargeID, stored.Origin, stored.LastSeen = deadLetter.Reason, deadLetter.ChargeID, deadLetter.Origin, time.Now()
		l.deadLetters[deadLetter.ID] = stored
		return nil
	})
}

// GetDeadLetter implements billing.DeadLetterStore.
func (l Ledger) GetDeadLetter(ctx context.Context, id string) (billing.DeadLetter, error) {
	return query(ctx, l, "GetDeadLetter", func() billing.DeadLetter { return l.deadLetters[id] })
}

// UpdateDeadLetter implements billing.DeadLetterStore.
func (l Ledger) UpdateDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	return l.runStatement(ctx, "UpdateDeadLetter", func() error {
		stored, found := l.deadLetters[deadLetter.ID]
		switch {
		case !found:
			return nil
		case deadLetter.Reason == "":
			return errNoReason
		}
		stored.State, stored.Reason, stored.ChargeID = deadLetter.State, deadLetter.Reason, deadLetter.ChargeID
		stored.ReasonCode, stored.Amounts, stored.Actor, stored.Note = deadLetter.ReasonCode, deadLetter.Amounts, deadLetter.Actor, deadLetter.Note
		l.deadLetters[deadLetter.ID] = stored
		return nil
	})
}
