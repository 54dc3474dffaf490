package intents

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/store"
)

var operatorActionLostReason = billing.Reason{
	Code: billing.ReasonOperatorActionLost,
	Text: "an operator canceled it, changed it or marked it paid, and the ledger has lost that action",
}

// LoadCharges returns the PaymentIntents that belong to this ledger, and their rows by charge id.
func (s Syncer) LoadCharges(ctx context.Context, intents []billing.Intent) (own []billing.Intent, rows map[string]billing.Charge, err error) {
	var chargeIDs []string
	for _, intent := range intents {
		if s.belongsToLedger(intent) {
			own, chargeIDs = append(own, intent), append(chargeIDs, intent.ChargeID)
		}
	}
	if own == nil {
		return nil, nil, nil
	}
	if rows, err = s.Ledger.GetCharges(ctx, chargeIDs); err != nil {
		return nil, nil, err
	}
	return own, rows, s.eraseIntents(ctx, own, rows)
}

// ReconcileIntents makes each PaymentIntent, given newest first, either canceled or attached to a row.
// It returns watermark, lowered to the creation time of the oldest one for which that was not possible.
func (s Syncer) ReconcileIntents(ctx context.Context, intents []billing.Intent, watermark time.Time) (time.Time, error) {
	intents, rows, err := s.LoadCharges(ctx, intents)
	if err != nil {
		return watermark, err
	}
	if rows, err = s.insertMissingCharges(ctx, intents, rows); err != nil {
		return watermark, err
	}
	for _, intent := range intents {
		c := rows[intent.ChargeID]
		switch {
		case intent.Status == billing.IntentCanceled:
			rows[intent.ChargeID], err = s.failIfOperatorActionLost(ctx, c, intent)
		case !c.Exists():
			err = store.ErrRowLost
		case intent.IsPaidOrProcessing():
			rows[intent.ChargeID], err = s.adoptPayment(ctx, c, intent)
		case intent.ID == c.IntentID:
		case (c.State.InProgress() || c.State == billing.Held) && intent.HasSameTerms(c):
			watermark = billing.MinTime(watermark, intent.Created) // that charge's DeduplicateIntents must list it, and may select it
			rows[intent.ChargeID], err = s.reattachIntent(ctx, c, intent)
		default:
			err = s.CancelIntents(ctx, []billing.Intent{intent}, "", billing.CancelDuplicate)
			// It was paid after it was listed. If the row names another customer, DeduplicateIntents will never list it.
			if current := getIntentFromStateError(err); current != nil && current.IsPaidOrProcessing() {
				rows[intent.ChargeID], err = s.adoptPayment(ctx, c, *current)
			}
		}
		if billing.HasErrorKind(err, billing.KindUnexpectedState) {
			watermark, err = billing.MinTime(watermark, intent.Created), nil
		}
		if err != nil {
			return watermark, err
		}
	}
	return watermark, s.restoreFromSupplements(ctx, intents)
}

// insertMissingCharges rebuilds each missing row from its newest PaymentIntent, ignoring those canceled as duplicates.
func (s Syncer) insertMissingCharges(ctx context.Context, intents []billing.Intent, rows map[string]billing.Charge) (map[string]billing.Charge, error) {
	var writes []billing.ChargeWrite
	chargeIDs := make([]string, 0, len(intents))
	for _, intent := range intents {
		chargeIDs = append(chargeIDs, intent.ChargeID)
		if rows[intent.ChargeID].Exists() || intent.Status == billing.IntentCanceled && intent.CancelReason != billing.CancelAbandoned {
			continue
		}
		write, err := s.NewWrite(billing.Charge{}, s.rebuildCharge(intent), billing.HistoryEntry{Action: billing.ActionRebuilt})
		if err != nil {
			return nil, err
		}
		rows[intent.ChargeID], writes = write.Charge, append(writes, write)
	}
	if writes == nil {
		return rows, nil
	}
	results, err := s.Ledger.WriteCharges(ctx, writes)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		if result.Written {
			s.Metrics.CountOutcome(writes[i].Charge, billing.ActionRebuilt)
		}
	}
	return s.Ledger.GetCharges(ctx, chargeIDs)
}

// rebuildCharge returns the row that a PaymentIntent implies. The sweeper never confirms such a row.
func (s Syncer) rebuildCharge(intent billing.Intent) billing.Charge {
	c := billing.Charge{ChargeRequest: intent.ChargeRequest, Adjustment: intent.Adjustment, CreatedAt: intent.Created}
	c.Collection.IgnoresMethodChange = true
	switch {
	case intent.Status == billing.IntentCanceled:
		return c.WithState(billing.Failed, operatorActionLostReason)
	case intent.Status == billing.IntentOpen && !intent.HasAttemptAfter(""):
		return c.WithIntent(intent).WithState(billing.Pending, billing.Reason{
			Code: billing.ReasonRebuilt, Text: "rebuilt from Stripe; it waits for its event, or for `charges retry`",
		})
	}
	c.RetryCount = len(s.RetrySchedule) // the real count is lost, so no scheduled retry remains
	c = s.ApplyIntentStatus(c, intent)
	if c.State == billing.Succeeded {
		c.PaidAt = intent.Created
	}
	return c
}

// failIfOperatorActionLost fails a restored row if an operator canceled a PaymentIntent that the ledger has no record of.
// Otherwise the row would get a new PaymentIntent and be charged.
func (s Syncer) failIfOperatorActionLost(ctx context.Context, c billing.Charge, canceled billing.Intent) (billing.Charge, error) {
	awaitsIntent := c.IntentID == "" && (c.State == billing.Pending || c.State == billing.Held)
	if !awaitsIntent || canceled.CancelReason != billing.CancelAbandoned || !canceled.HasSameTerms(c) {
		return c, nil
	}
	chargeID, err := s.Ledger.FindChargeIDByIntent(ctx, canceled.ID)
	if err != nil || chargeID != "" {
		return c, err
	}
	return s.RecordUnpaidOutcome(ctx, c, billing.Failed, operatorActionLostReason, "")
}

// reattachIntent attaches an open PaymentIntent to a row that has none, so that an operator action on the charge cancels it.
func (s Syncer) reattachIntent(ctx context.Context, c billing.Charge, intent billing.Intent) (_ billing.Charge, err error) {
	switch {
	case c.IntentID != "":
	case intent.HasAttemptAfter(""):
		c, err = s.adoptOutcome(ctx, c, intent)
	default:
		c, _, err = s.WriteCharge(ctx, c, c.WithIntent(intent), billing.HistoryEntry{Action: billing.ActionAdopted})
	}
	return c, err
}
