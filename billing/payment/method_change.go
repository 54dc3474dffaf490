package payment

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// HandleCustomerWebhook makes the customer's unpaid charges due for a poll, which finds a new payment method.
func (s *Service) HandleCustomerWebhook(ctx context.Context, customerID string) error {
	return s.config.Ledger.ExpediteCharges(ctx, customerID, billing.RetryableStates, time.Now())
}

// pollForMethodChange is PollIntent that also reads the customer, in the same request, and schedules a retry if they have a
// new payment method. It leaves that retry to the other sweeper, because polls have low priority and no lane.
func (j *chargeJob) pollForMethodChange(ctx context.Context, polled billing.Charge) error {
	c, intent, err := j.syncer.PollExpandedIntent(ctx, polled, billing.ExpandCustomer)
	if err != nil || intent.ID == "" || c.Version() != polled.Version() {
		return err
	}
	next := c.WithRetry().WithoutLinkCard()
	method, err := j.selectMethod(ctx, next, intent)
	if err != nil || !c.IsNewMethod(method.id) {
		return err
	}
	controls, err := j.service.waitForChargeControls(ctx, c)
	if err != nil {
		return err
	}
	_, _, err = j.service.syncer.ScheduleCharge(ctx, c, next, billing.ActionMethodChanged, controls.Controls)
	return err
}
