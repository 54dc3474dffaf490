package intents

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// PollIntent reads the PaymentIntent of a charge that waits for the bank or the customer,
// and records its outcome or schedules the next poll.
func (s Syncer) PollIntent(ctx context.Context, c billing.Charge) (billing.Charge, error) {
	c, _, err := s.PollExpandedIntent(ctx, c, billing.ExpandNone)
	return c, err
}

// PollExpandedIntent is PollIntent that also returns the PaymentIntent, which is the zero value if Stripe lacks it.
func (s Syncer) PollExpandedIntent(ctx context.Context, c billing.Charge, expansion billing.Expansion) (billing.Charge, billing.Intent, error) {
	intent, err := s.Stripe.GetIntent(ctx, c.IntentID, expansion)
	declinedAfterAuthentication := c.State == billing.RequiresAction && intent.Decline.Reason != "" && !intent.Decline.RequiresAuthentication
	switch {
	case billing.HasErrorKind(err, billing.KindNotFound): // only a canceled PaymentIntent may be replaced
		c, err = s.postponePoll(ctx, c)
	case err != nil:
	case intent.Status == billing.IntentCanceled:
		// Another ledger may have canceled it as a duplicate of its own.
		c, _, err = s.DeduplicateIntents(ctx, c, s.ListCustomerIntents(ctx, c))
	case intent.Status == billing.IntentPaid, (intent.Status == billing.IntentProcessing) != (c.State == billing.Processing), declinedAfterAuthentication:
		c, err = s.RecordOutcome(ctx, c, intent)
	default:
		c, err = s.postponePoll(ctx, c)
	}
	return c, intent, err
}

func (s Syncer) postponePoll(ctx context.Context, c billing.Charge) (billing.Charge, error) {
	c, _, err := s.WriteCharge(ctx, c, s.ScheduleNextPoll(c, time.Since(c.ChangedAt)), billing.HistoryEntry{})
	return c, err
}

// SyncIntent updates the charge of a PaymentIntent that may have changed. isReversal says that the change is a
// refund or a dispute. It reads Stripe only if the row could change, and calling it again changes nothing.
func (s Syncer) SyncIntent(ctx context.Context, intentID string, isReversal bool) error {
	chargeID, err := s.Ledger.FindChargeIDByIntent(ctx, intentID)
	if err != nil || chargeID == "" {
		return err
	}
	c, err := s.Ledger.GetCharge(ctx, chargeID)
	if err != nil || c.IntentID != intentID {
		return err
	}
	switch {
	case c.State == billing.Succeeded, c.State.InProgress() && !c.DueAt.IsZero() && !isReversal:
	case c.State.InProgress() || c.State == billing.Held:
		// Only a payment is recorded here. The next attempt finds any other change.
		intent, err := s.Stripe.GetIntent(ctx, intentID, billing.ExpandNone)
		if err != nil || !intent.IsPaidOrProcessing() {
			return err
		}
		if c, err = s.RecordOutcome(ctx, c, intent); err != nil {
			return err
		}
	default:
		if c, err = s.PollIntent(ctx, c); err != nil {
			return err
		}
	}
	if !isReversal || c.State != billing.Succeeded {
		return nil
	}
	return s.syncReversals(ctx, c)
}
