package payment

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// sweepCharge polls the charge's PaymentIntent, starts its scheduled retry, or continues its payment steps or its adjustment.
func (j *chargeJob) sweepCharge(ctx context.Context) error {
	c, err := j.syncer.Ledger.GetCharge(ctx, j.chargeID)
	if err != nil || c.DueAt.IsZero() {
		return err
	}
	if c.IsAdjusted() {
		if j.adjustment == nil {
			j.adjustment = j.newAdjustmentJob()
		}
		return j.adjustment.processAdjustment(ctx)
	}
	if j.syncer.RetriesOnMethodChange(c) && !isRetryDue(c) {
		return j.pollForMethodChange(ctx, c)
	}
	if !c.State.InProgress() {
		if c, err = j.syncer.PollIntent(ctx, c); err != nil {
			return err
		}
	}
	if j.isPoll && c.State.InProgress() {
		return nil // a payment link or a retry has started an attempt since the claim, and that attempt has its own job
	}
	if isRetryDue(c) {
		j.isPoll = false
		controls, err := j.service.controls.waitForControls(ctx, c.ScanWatermark)
		if err != nil {
			return err
		}
		next := c.WithRetry()
		next.RetryCount++
		if c, _, err = j.syncer.ScheduleCharge(ctx, c, next, billing.ActionRetried, controls.Controls); err != nil {
			return err
		}
	}
	if c.DueAt.IsZero() {
		return nil
	}
	return j.resumeCharge(ctx, c)
}

func isRetryDue(c billing.Charge) bool {
	return c.State == billing.Declined && !c.RetryAt.IsZero() && !c.RetryAt.After(time.Now())
}
