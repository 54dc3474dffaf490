package operator

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

// Release exempts a held charge from every hold but a pause, until its terms change.
func (o *Operator) Release(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		if !billing.ActionReleased.AppliesTo(c.State) {
			return c, false, billing.NewNotAllowedError("cannot release charge %s: state is %q, not held", c.ChargeID, c.State)
		}
		controls, err := s.Ledger.GetControls(ctx)
		if err != nil {
			return c, false, err
		}
		if controls.Paused && c.ReasonCode == billing.ReasonPaused {
			return c, false, billing.NewNotAllowedError("cannot release charge %s: charging is paused; run `ehbilling resume` first", c.ChargeID)
		}
		next := c
		next.Review = billing.ReviewReleased
		return s.ScheduleCharge(ctx, c, next, billing.ActionReleased, controls)
	})
}

// Approve approves the terms of a charge that awaits approval. The other hold rules run again.
func (o *Operator) Approve(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		switch {
		case !billing.ActionApproved.AppliesTo(c.State):
			return c, false, billing.NewNotAllowedError("cannot approve charge %s: state is %q, not held", c.ChargeID, c.State)
		case c.ReasonCode != billing.ReasonAwaitingApproval:
			return c, false, billing.NewNotAllowedError("cannot approve charge %s: its reason code is %q, expected %q",
				c.ChargeID, c.ReasonCode, billing.ReasonAwaitingApproval)
		}
		next := c
		next.Review = billing.ReviewApproved
		return scheduleCharge(ctx, s, c, next, billing.ActionApproved)
	})
}
