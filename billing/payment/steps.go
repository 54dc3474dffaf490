package payment

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

// maxPreconditionAge bounds the time between the first and the last check before a confirm.
const maxPreconditionAge = 200 * time.Millisecond

// insertOrGetCharge is step 1: it inserts the row and reports true, or returns the existing row.
// rowExpected saves the failed insert when an earlier try has seen the row.
func (j *chargeJob) insertOrGetCharge(ctx context.Context, request event.ChargeRequest, rowExpected bool) (billing.Charge, bool, error) {
	// This also waits for a pending rebuild, before which a paid charge would look new.
	enqueuedAt := billing.EstimateEnqueuedAt(j.syncer.Origin, j.syncer.Rules.PeriodKind)
	controls, err := j.service.waitForChargeControls(ctx, billing.Charge{ChargeRequest: request, EnqueuedAt: enqueuedAt})
	if err != nil {
		return billing.Charge{}, false, err
	}
	if rowExpected {
		if c, err := j.syncer.Ledger.GetCharge(ctx, request.ChargeID); err != nil || c.Exists() {
			return c, false, err
		}
	}
	if err := j.checkMappingIsCurrent(ctx, controls.Controls); err != nil {
		return billing.Charge{}, false, err
	}
	return j.syncer.InsertOrGetCharge(ctx, request, controls.Controls)
}

// processCharge runs steps 2 to 6. The row says which step is next, so resuming is the same as starting.
// Each step returns the current row, whoever changed it.
func (j *chargeJob) processCharge(ctx context.Context, c billing.Charge) error {
	for c.State.InProgress() {
		controls, err := j.service.waitForChargeControls(ctx, c)
		switch {
		case err != nil:
		case c.State == billing.Prepared:
			c, err = j.confirmIntent(ctx, c, j.syncer.ListCustomerIntents(ctx, c))
		case controls.Paused:
			c, err = j.holdForPause(ctx, c)
		case c.IntentID == "":
			c, err = j.createIntent(ctx, c)
		default:
			c, err = j.reuseIntent(ctx, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resumeCharge is processCharge for a row that was scheduled earlier, and so perhaps before a repair loaded its external payment.
func (j *chargeJob) resumeCharge(ctx context.Context, c billing.Charge) error {
	for c.State.InProgress() {
		controls, err := j.service.waitForChargeControls(ctx, c)
		if err != nil {
			return err
		}
		payment, err := j.syncer.ClaimExternalPayment(ctx, c, false, controls.Controls)
		if err != nil {
			return err
		}
		if payment.ID == "" {
			break
		}
		held := j.syncer.Hold(c, billing.NewPossibleDuplicateReason(c, payment))
		if c, _, err = j.syncer.WriteCharge(ctx, c, held, billing.HistoryEntry{Action: billing.ActionHeld}); err != nil {
			return err
		}
	}
	return j.processCharge(ctx, c)
}

func (j *chargeJob) holdForPause(ctx context.Context, c billing.Charge) (billing.Charge, error) {
	c, _, err := j.syncer.WriteCharge(ctx, c, j.syncer.Hold(c, billing.PausedReason), billing.HistoryEntry{Action: billing.ActionPaused})
	return c, err
}

// createIntent is step 2. It continues with steps 3 to 6 if nothing else has changed the row.
func (j *chargeJob) createIntent(ctx context.Context, pending billing.Charge) (billing.Charge, error) {
	if c, changed, err := j.applyPendingImport(ctx, pending); changed || err != nil {
		return c, err
	}
	intent, err := j.stripe.CreateIntent(ctx, j.syncer.Rules.Scope, pending)
	if err != nil {
		return j.syncer.RecordStripeError(ctx, pending, err)
	}
	j.createdIntentID = intent.ID
	method, err := j.selectMethod(ctx, pending, intent)
	if err != nil {
		return pending, err
	}
	// The list request only has to follow the create, so it overlaps the commit. It is used only if that commit succeeds.
	var (
		c         billing.Charge
		attached  bool
		attaching sync.WaitGroup
	)
	// A replayed create returns the PaymentIntent as it was at creation, so BaselineChargeID is always empty.
	attaching.Go(func() { c, attached, err = j.attachIntent(ctx, pending, intent, method, "") })
	listing := j.syncer.ListCustomerIntents(ctx, pending)
	attaching.Wait()
	if attached && c.ScanWatermark.Equal(pending.ScanWatermark) {
		return j.confirmIntent(ctx, c, listing)
	}
	// A held row continues with the same attempt, whose idempotency key returns this PaymentIntent again.
	if err == nil && !attached && !c.State.InProgress() && c.State != billing.Held && c.IntentID != intent.ID {
		// Nothing will confirm this duplicate, so a failure to cancel it needs no retry.
		_ = j.syncer.CancelIntents(ctx, []billing.Intent{intent}, "", billing.CancelDuplicate)
	}
	return c, err
}

// reuseIntent begins a new attempt on the row's PaymentIntent, with the customer's current payment method.
func (j *chargeJob) reuseIntent(ctx context.Context, c billing.Charge) (billing.Charge, error) {
	intent, err := j.stripe.GetIntent(ctx, c.IntentID, billing.ExpandCustomer)
	switch {
	case err != nil:
		return j.syncer.RecordStripeError(ctx, c, err)
	case intent.Status == billing.IntentCanceled && intent.CancelReason != billing.CancelAbandoned:
		entry := billing.HistoryEntry{Action: billing.ActionRekeyed, RequestID: intent.RequestID}
		c, _, err = j.syncer.WriteCharge(ctx, c, c.WithoutIntent().WithNextAttempt(), entry)
	default:
		var method methodSelection
		if method, err = j.selectMethod(ctx, c, intent); err == nil {
			c, _, err = j.attachIntent(ctx, c, intent, method, intent.LatestChargeID)
		}
	}
	return c, err
}

// attachIntent is step 3. It also runs without a payment method, because step 4 may find that the charge is already paid.
func (j *chargeJob) attachIntent(ctx context.Context, c billing.Charge, intent billing.Intent, method methodSelection, baselineChargeID string,
) (billing.Charge, bool, error) {
	next := c.WithIntent(intent).WithState(billing.Prepared, method.reason)
	next.MethodID, next.BaselineChargeID = method.id, baselineChargeID
	next.DueAt = time.Now().Add(j.syncer.Lease)
	return j.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionIntentAttached, RequestID: intent.RequestID})
}

// confirmIntent is steps 4 to 6: deduplicate the charge's PaymentIntents, confirm the remaining one, and record the outcome.
// listing must have been requested after the row's PaymentIntent was created.
func (j *chargeJob) confirmIntent(ctx context.Context, c billing.Charge, listing intents.Listing) (billing.Charge, error) {
	// The watermark is only an optimization, so an error about another charge's PaymentIntent must not fail or stall this one.
	if err := j.syncer.AdvanceWatermark(ctx, c, listing); err != nil {
		j.syncer.Log.Debug("could not advance the customer's scan watermark", zap.String("charge", c.ChargeID), zap.Error(err))
	}
	c, mayConfirm, err := j.syncer.DeduplicateIntents(ctx, c, listing)
	if err != nil || !mayConfirm {
		return c, err
	}
	if c.MethodID == "" {
		return j.syncer.RecordUnpaidOutcome(ctx, c, billing.Failed, getNoMethodReason(c), "")
	}
	if c, changed, err := j.applyPendingImport(ctx, c); changed || err != nil {
		return c, err
	}
	ctx, paused, err := j.waitForPreconditions(ctx, c, billing.OpConfirmIntent)
	if err != nil {
		return c, err
	}
	if paused {
		return j.holdForPause(ctx, c)
	}

	intent, err := j.sendConfirm(ctx, c)
	if err == nil {
		return j.syncer.RecordOutcome(ctx, c, intent)
	}
	if declined := billing.AsStripeError(err, billing.KindDeclined); declined != nil && declined.Intent != nil {
		return j.syncer.RecordOutcome(ctx, c, *declined.Intent)
	}
	if rejected := billing.AsStripeError(err, billing.KindInvalidRequest); rejected != nil &&
		rejected.Subject == billing.SubjectMethodType && c.IntentID != j.createdIntentID {
		return j.replaceIntent(ctx, c, rejected.RequestID)
	}
	if billing.HasErrorKind(err, billing.KindUnexpectedState) {
		// This does not prove a payment. Step 4 finds the status of this PaymentIntent, and of any that replaced it.
		var listErr error
		if c, mayConfirm, listErr = j.syncer.DeduplicateIntents(ctx, c, j.syncer.ListCustomerIntents(ctx, c)); listErr != nil || !mayConfirm {
			return c, listErr
		}
	}
	return j.syncer.RecordStripeError(ctx, c, err)
}

// waitForPreconditions blocks until the controls, the rate limiter and the guard all allow a confirm or a refund
// within maxPreconditionAge of each other. The returned context survives a drain.
func (j *chargeJob) waitForPreconditions(ctx context.Context, c billing.Charge, operation billing.StripeOperation,
) (_ context.Context, paused bool, _ error) {
	for {
		startedAt := time.Now()
		controlsCtx, cancel := context.WithTimeout(ctx, controlsTTL)
		controls, err := j.service.waitForChargeControls(controlsCtx, c)
		cancel()
		if err != nil && ctx.Err() == nil {
			// The controls may be waiting for a Stripe request, which needs the concurrency slot that the previous iteration acquired.
			j.permit.Release()
			controls, err = j.service.waitForChargeControls(ctx, c)
		}
		if err != nil || controls.Paused {
			return ctx, controls.Paused, err
		}
		if err := j.permit.Acquire(ctx, operation, 2*maxPreconditionAge); err != nil {
			return ctx, false, err
		}
		guarded, err := j.guard(ctx)
		if err != nil {
			return ctx, false, err
		}
		if time.Since(startedAt) < maxPreconditionAge {
			return guarded, false, nil
		}
	}
}
