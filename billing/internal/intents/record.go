package intents

import (
	"context"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
)

// RecordOutcome is payment step 6: it stores the status of the row's own PaymentIntent.
func (s Syncer) RecordOutcome(ctx context.Context, c billing.Charge, intent billing.Intent) (billing.Charge, error) {
	return s.writeOutcome(ctx, c, intent, billing.ActionRecorded)
}

// adoptOutcome stores an outcome that was found by reading Stripe, and not returned by a confirm.
func (s Syncer) adoptOutcome(ctx context.Context, c billing.Charge, intent billing.Intent) (billing.Charge, error) {
	if intent.ID == c.IntentID && !c.State.InProgress() {
		return s.RecordOutcome(ctx, c, intent)
	}
	return s.writeOutcome(ctx, c, intent, billing.ActionAdopted)
}

// adoptPayment stores a payment that was found outside DeduplicateIntents, after canceling the PaymentIntent that it replaces.
func (s Syncer) adoptPayment(ctx context.Context, c billing.Charge, payment billing.Intent) (billing.Charge, error) {
	if err := s.cancelReplacedIntent(ctx, c, payment); err != nil {
		return c, err
	}
	return s.adoptOutcome(ctx, c, payment)
}

func (s Syncer) cancelReplacedIntent(ctx context.Context, c billing.Charge, payment billing.Intent) error {
	if c.IntentID == "" || c.State.IsPaidOrProcessing() {
		return nil
	}
	return s.CancelIntents(ctx, []billing.Intent{{ID: c.IntentID}}, payment.ID, billing.CancelDuplicate)
}

// writeOutcome repeats the write of a payment until it succeeds, whatever the row's state.
// Any other outcome is dropped if the row has changed.
func (s Syncer) writeOutcome(ctx context.Context, c billing.Charge, intent billing.Intent, action billing.Action) (billing.Charge, error) {
	for {
		if c.State == billing.Succeeded || c.State == billing.Processing && intent.Status == billing.IntentProcessing {
			if intent.IsPaidOrProcessing() && intent.ID != c.IntentID {
				s.Log.Error("a charge has two payments; run `ehbilling reconcile`",
					zap.String("charge", c.ChargeID), zap.Strings("intents", []string{c.IntentID, intent.ID}))
			}
			return c, nil
		}
		if c.IsClosedWhileProcessing() && intent.Status == billing.IntentOpen {
			if err := s.CancelIntents(ctx, []billing.Intent{intent}, "", billing.CancelAbandoned); err != nil {
				return c, err
			}
		}
		next := s.ApplyIntentStatus(c, intent)
		// The dead letter is saved first: once the row has the terms that were paid, nothing else has the requested ones.
		if reason, found := next.FindConflict(c.ChargeRequest); found && !c.IsSupplement() {
			if err := s.SaveDeadLetter(ctx, s.newDeadLetter(c).WithAmounts(next, c.ChargeRequest), c.ChargeID, reason); err != nil {
				return c, err
			}
		}
		current, written, err := s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: action, RequestID: intent.RequestID})
		if written && c.IsSupplement() && (next.AmountMinor != c.AmountMinor || c.ReasonCode == billing.ReasonSuperseded) { // another ledger collected it, for another total
			err = s.reopenAdjustment(ctx, c.GetAdjustedChargeID())
		}
		if written || err != nil || !intent.IsPaidOrProcessing() {
			return current, err
		}
		c = current
		if err := s.cancelReplacedIntent(ctx, c, intent); err != nil { // another may have been attached meanwhile
			return c, err
		}
	}
}

// newDeadLetter returns a dead letter that requests the row's terms: the original bytes if they are known.
func (s Syncer) newDeadLetter(c billing.Charge) billing.DeadLetter {
	if s.Record != nil && s.Record.Request.ChargeID == c.ChargeID && c.DescribeConflict(s.Record.Request) == "" {
		return billing.NewDeadLetter(s.Rules, *s.Record)
	}
	return billing.NewCanonicalDeadLetter(c.ChargeRequest)
}
