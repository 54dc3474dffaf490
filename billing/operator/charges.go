package operator

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/reconcile"
)

// Retry schedules another attempt of a charge, or of its adjustment if that has stopped.
func (o *Operator) Retry(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		if c.IsAdjustmentStopped() {
			return retryAdjustment(ctx, s, c)
		}
		// A pending charge can be retried only if it was rebuilt from Stripe, and so is not due.
		if !billing.ActionRetried.AppliesTo(c.State) || c.State == billing.Pending && !c.DueAt.IsZero() {
			return c, false, billing.NewNotAllowedError(
				"cannot retry charge %s: state is %q, expected declined, requires_action or failed", c.ChargeID, c.State)
		}
		next, err := replacePaymentMethod(c.WithRetry(), options.PaymentMethod)
		if err != nil {
			return c, false, err
		}
		next.Collection.LinkUseCount = 0
		return scheduleCharge(ctx, s, c, next, billing.ActionRetried)
	})
}

// Cancel closes an unpaid charge, so that it is never collected.
func (o *Operator) Cancel(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		if err := cancelIntentsForAction(ctx, s, c, billing.ActionCanceled, "cancel"); err != nil {
			return c, false, err
		}
		next := c.WithoutIntent().WithState(billing.Canceled, billing.Reason{Code: billing.ReasonCanceledByOperator, Text: "canceled by an operator"})
		return s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionCanceled})
	})
}

// MarkPaid records that the customer paid outside ehbilling.
func (o *Operator) MarkPaid(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		if err := rejectSuperseded(ctx, s, c); err != nil {
			return c, false, err
		}
		if err := cancelIntentsForAction(ctx, s, c, billing.ActionMarkedPaid, "mark-paid"); err != nil {
			return c, false, err
		}
		next := c.MarkPaidElsewhere(billing.Reason{Code: billing.ReasonMarkedPaid, Text: "marked paid by an operator"})
		return s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionMarkedPaid})
	})
}

// rejectSuperseded rejects a canceled supplement that a later one or a later total has replaced, because the customer would pay both.
func rejectSuperseded(ctx context.Context, s intents.Syncer, c billing.Charge) error {
	if !c.IsSupplement() || c.State != billing.Canceled {
		return nil
	}
	adjusted, err := s.Ledger.GetCharge(ctx, c.GetAdjustedChargeID())
	if err != nil || c.ReasonCode != billing.ReasonSuperseded && c.GetAdjustment().Revision >= adjusted.GetAdjustment().Revision {
		return err
	}
	return billing.NewNotAllowedError(
		"cannot mark-paid charge %s: it is superseded; if it was paid, subtract its amount from the total of charge %s", c.ChargeID, c.GetAdjustedChargeID())
}

// updateCharge calls update with the row, and again with the current row after each version conflict, until it reports a write.
func (o *Operator) updateCharge(ctx context.Context, id string, options ActionOptions,
	update func(intents.Syncer, billing.Charge) (_ billing.Charge, written bool, _ error),
) (c billing.Charge, err error) {
	syncer := o.newSyncer(options)
	err = reconcile.FailFastRetry.Do(ctx, func() (err error) {
		if c, err = syncer.Ledger.GetCharge(ctx, id); err == nil && !c.Exists() {
			return billing.NewNotAllowedError("there is no such charge: %s", id)
		}
		for written := false; err == nil && !written; {
			if c.IsErased() {
				return billing.NewNotAllowedError("charge %s is erased, and cannot be changed; a payment can still be refunded in the Stripe Dashboard", id)
			}
			if err = options.VerifiedRow.checkUnchanged(c); err == nil {
				c, written, err = update(syncer, c)
			}
		}
		return err
	})
	return c, err
}

// cancelIntentsForAction checks that the action applies to the charge, and cancels its PaymentIntents. verb names the action in the error.
func cancelIntentsForAction(ctx context.Context, s intents.Syncer, c billing.Charge, action billing.Action, verb string) error {
	if !action.AppliesTo(c.State) {
		var advice string
		if action == billing.ActionCanceled && c.State == billing.Succeeded {
			advice = "; to return the money, run `ehbilling charges refund " + billing.GetChargeID(c.ChargeRequest) + "`"
		}
		return billing.NewNotAllowedError("cannot %s charge %s: state is %q%s", verb, c.ChargeID, c.State, advice)
	}
	return s.CancelChargeIntents(ctx, c)
}

// scheduleCharge is store.Writer.ScheduleCharge with the ledger's current controls.
func scheduleCharge(ctx context.Context, s intents.Syncer, current, next billing.Charge, action billing.Action) (billing.Charge, bool, error) {
	controls, err := s.Ledger.GetControls(ctx)
	if err != nil {
		return current, false, err
	}
	return s.ScheduleCharge(ctx, current, next, action, controls)
}
