package payment

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
)

// maxAdjustmentPollInterval bounds the delay of an adjustment that waits for a bank, a permission or a refund's outcome.
const maxAdjustmentPollInterval = time.Hour

// adjustmentJob brings the net payment of one paid charge to the total of its adjustment.
//
// Invariant: a refund is requested only after it is stored as the row's pending refund, and nothing else
// is refunded or collected for the charge until Stripe lists that refund or can no longer execute it.
type adjustmentJob struct {
	*chargeJob

	// sentAt identifies the pending refund that this job stored.
	sentAt time.Time
	// rejectedPlan is the refund that Stripe last rejected, for the reason rejection.
	rejectedPlan billing.RefundPlan
	rejection    *billing.StripeError
}

// adjustmentStatus is what Stripe had for a charge and its supplements at readAt.
type adjustmentStatus struct {
	group   billing.ChargeGroup
	refunds []billing.Reversal
	readAt  time.Time
}

// newAdjustmentJob returns a job whose errors count toward neither health nor an account-wide error,
// so that a key without the refund permission delays only adjustments.
func (j *chargeJob) newAdjustmentJob() *adjustmentJob {
	job := &chargeJob{service: j.service, chargeID: j.chargeID, guard: j.guard, syncer: j.service.syncer, permit: j.permit}
	job.stripe = billing.InterceptPaymentStripe(j.service.config.Stripe, j.service.account.Intercept, job.permit.Intercept)
	job.syncer.Stripe = job.stripe
	return &adjustmentJob{chargeJob: job}
}

// processAdjustment repeats advanceAdjustment with the current row until the adjustment is finished, stopped or postponed.
func (j *adjustmentJob) processAdjustment(ctx context.Context) error {
	for {
		c, err := j.syncer.Ledger.GetCharge(ctx, j.chargeID)
		if err != nil || !c.IsAdjustmentOpen() {
			return err
		}
		done, err := j.advanceAdjustment(ctx, c)
		j.permit.Release()
		if denied := billing.AsStripeError(err, billing.KindUnauthorized); denied != nil {
			return j.stopForPermission(ctx, denied)
		}
		if done || err != nil {
			return err
		}
	}
}

// advanceAdjustment takes the next step. It reports false if the row has changed, or if more steps follow.
func (j *adjustmentJob) advanceAdjustment(ctx context.Context, c billing.Charge) (done bool, _ error) {
	controls, err := j.service.waitForChargeControls(ctx, c)
	if err != nil {
		return false, err
	}
	if controls.Paused {
		return j.postponeAdjustment(ctx, c, j.syncer.SweepInterval)
	}
	status, err := j.readStatus(ctx, c)
	if err != nil || status.group[0].Version() != c.Version() {
		return false, err
	}
	request, isRefundDue := j.planRefund(status)
	if delay, blocked := j.checkPendingRefund(status, request, isRefundDue); blocked {
		return j.waitForPendingRefund(ctx, c, delay)
	}
	shortfall := status.group.ComputeShortfall(billing.SumOwnRefunds(status.refunds))
	remaining := slices.Clone(status.group)
	if err := j.syncer.CancelExcessSupplements(ctx, remaining, shortfall); err != nil || !slices.EqualFunc(remaining, status.group, hasSameVersion) {
		return false, err
	}
	if slices.ContainsFunc(status.group, func(row billing.Charge) bool {
		return row.State == billing.Processing && (isSuperseded(row, c) || row.AmountMinor > shortfall)
	}) {
		return j.postponeAdjustment(ctx, c, j.getPollInterval(c))
	}
	if isRefundDue {
		return j.refundExcess(ctx, status, request)
	}
	return j.collectShortfall(ctx, status)
}

func hasSameVersion(a, b billing.Charge) bool { return a.Version() == b.Version() }

func isSuperseded(supplement, c billing.Charge) bool {
	return supplement.GetAdjustment().Revision < c.GetAdjustment().Revision
}

// readStatus records the charge's payments and refunds as Stripe has them, and cancels the supplements of earlier adjustments.
// The first row of the group has another version than c if the row has changed, as it does when Stripe has a later adjustment.
func (j *adjustmentJob) readStatus(ctx context.Context, c billing.Charge) (status adjustmentStatus, err error) {
	status.readAt = time.Now()
	if status.group, err = j.syncer.SyncGroup(ctx, c); err != nil {
		return status, err
	}
	if err := j.syncer.CancelSupplementsBefore(ctx, status.group, c.Adjustment.Revision); err != nil {
		return status, err
	}
	for i, row := range status.group {
		if row.State != billing.Succeeded {
			continue
		}
		var refunds []billing.Reversal
		if status.group[i], refunds, err = j.syncer.RecordReversals(ctx, row); err != nil {
			return status, err
		}
		status.refunds = append(status.refunds, refunds...)
	}
	if err := j.syncer.RestoreFromRefunds(ctx, status.refunds); err != nil {
		return status, err
	}
	// A row with the same version is not used: an instance of the first release may have written an older refunded amount to it.
	current, err := j.syncer.Ledger.GetCharge(ctx, c.ChargeID)
	if current.Version() != c.Version() {
		status.group[0] = current
	}
	return status, err
}

// collectShortfall finishes an adjustment that has nothing left to refund. It creates a supplement if money is missing.
func (j *adjustmentJob) collectShortfall(ctx context.Context, status adjustmentStatus) (done bool, err error) {
	c, ownRefundedMinor := status.group[0], billing.SumOwnRefunds(status.refunds)
	supplement, found := status.group.FindCurrentSupplement()
	if shortfall := status.group.ComputeShortfall(ownRefundedMinor); shortfall > 0 && !found {
		if reason, disputed := status.group.FindDispute(); disputed {
			return j.syncer.StopAdjustment(ctx, c, reason, 0)
		}
		supplement = status.group.NewSupplement(shortfall)
		if c, supplement, err = j.insertSupplement(ctx, c, supplement); err != nil || !supplement.Exists() {
			return false, err
		}
	}
	if supplement.State == billing.Pending && supplement.DueAt.IsZero() {
		if supplement, err = j.scheduleSupplement(ctx, status.group, supplement); err != nil {
			return false, err
		}
	}
	adjustment := c.GetAdjustment()
	adjustment.PendingRefund, adjustment.OwnRefundedMinor = billing.PendingRefund{}, ownRefundedMinor
	if plans := status.group.PlanManualRefunds(); plans != nil {
		c.Adjustment = &adjustment
		return j.syncer.StopAdjustment(ctx, c, newManualRefundReason(plans), 0)
	}
	entry := billing.HistoryEntry{Action: billing.ActionAdjustmentFinished}
	if supplement.Exists() {
		j.syncer.Note = fmt.Sprintf("the difference of %s is charge %s", money.Format(supplement.AmountMinor, supplement.Currency), supplement.ChargeID)
		defer func() { j.syncer.Note = "" }()
	}
	_, done, err = j.syncer.WriteCharge(ctx, c, c.WithAdjustment(adjustment).WithState(billing.Succeeded, billing.Reason{}), entry)
	return done, err
}

// scheduleSupplement runs the hold rules for a new supplement. It fails one that may include a mark-paid that the ledger has lost.
func (j *adjustmentJob) scheduleSupplement(ctx context.Context, group billing.ChargeGroup, supplement billing.Charge) (billing.Charge, error) {
	adjustment := group[0].GetAdjustment()
	if lostMinor := adjustment.PaidElsewhereMinor - group.SumPaidElsewhere(adjustment); lostMinor > 0 && supplement.IntentID == "" {
		text := money.Format(lostMinor, supplement.Currency) + " of the total was marked paid, and the ledger has lost that action"
		return j.syncer.RecordUnpaidOutcome(ctx, supplement, billing.Failed, billing.Reason{Code: billing.ReasonOperatorActionLost, Text: text}, "")
	}
	controls, err := j.service.waitForChargeControls(ctx, group[0])
	if err == nil {
		supplement, _, err = j.syncer.ScheduleCharge(ctx, supplement, supplement, billing.ActionSupplemented, controls.Controls)
	}
	return supplement, err
}

func newManualRefundReason(plans []billing.RefundPlan) billing.Reason {
	parts := make([]string, len(plans))
	for i, plan := range plans {
		parts[i] = fmt.Sprintf("%s to %s for %s", money.Format(plan.AmountMinor, plan.Payment.Currency), plan.Payment.CustomerID, plan.Payment.ChargeID)
	}
	return billing.Reason{Code: billing.ReasonManualRefundRequired, Text: "Stripe cannot refund what was paid elsewhere: return " + strings.Join(parts, ", and ")}
}

// insertSupplement inserts the row only if c has not changed, so that the worker of every later adjustment finds it.
// It returns both rows, or a zero supplement if c has changed.
func (j *adjustmentJob) insertSupplement(ctx context.Context, c, supplement billing.Charge) (_, _ billing.Charge, err error) {
	update, err := j.syncer.NewWrite(c, c.WithAdjustment(c.GetAdjustment()), billing.HistoryEntry{})
	if err != nil {
		return c, billing.Charge{}, err
	}
	insert, err := j.syncer.NewWrite(billing.Charge{}, supplement, billing.HistoryEntry{Action: billing.ActionSupplementCreated})
	if err != nil {
		return c, billing.Charge{}, err
	}
	var results []billing.WriteResult
	err = j.syncer.Ledger.WithTransaction(ctx, func(tx billing.BulkChargeStore) (err error) {
		if results, err = tx.WriteCharges(ctx, []billing.ChargeWrite{update}); err == nil && results[0].Written {
			results, err = tx.WriteCharges(ctx, []billing.ChargeWrite{insert})
		}
		return err
	})
	if err != nil || !results[0].Written {
		return c, billing.Charge{}, err
	}
	return update.Charge, insert.Charge, nil
}

func (j *adjustmentJob) postponeAdjustment(ctx context.Context, c billing.Charge, delay time.Duration) (done bool, err error) {
	next := c
	next.DueAt = time.Now().Add(delay)
	_, done, err = j.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{})
	return done, err
}

// getPollInterval grows with the time since the row's last history entry.
func (j *adjustmentJob) getPollInterval(c billing.Charge) time.Duration {
	return j.syncer.ComputeDelay(time.Since(c.ChangedAt), maxAdjustmentPollInterval)
}

// stopForPermission returns an error, to be retried, if Stripe rejects the key for other requests too.
func (j *adjustmentJob) stopForPermission(ctx context.Context, denied *billing.StripeError) error {
	if _, err := j.service.account.Probe(ctx); err != nil {
		return err
	}
	c, err := j.syncer.Ledger.GetCharge(ctx, j.chargeID)
	if err != nil || !c.IsAdjustmentOpen() {
		return err
	}
	reason := billing.Reason{Code: billing.ReasonRefundNotPermitted, Text: `the key needs the permission "Charges and Refunds: write": ` + denied.Message}
	_, err = j.syncer.StopAdjustment(ctx, c, reason, j.getPollInterval(c))
	return err
}
