package payment

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

// unknownRefundSweeps is the number of sweep intervals, ten minutes by default, after which
// an operator is asked about a refund that got a 500 response and is still not listed.
const unknownRefundSweeps = 20

// getMaxSendDelay bounds the time from storing a pending refund to sending its request. The
// request then ends within the charge lease, because that exceeds the Stripe timeout.
func (j *adjustmentJob) getMaxSendDelay() time.Duration { return j.service.config.ChargeLease / 4 }

// planRefund returns the next refund, if the net payment exceeds the total.
func (j *adjustmentJob) planRefund(status adjustmentStatus) (request billing.RefundRequest, isDue bool) {
	plans := status.group.PlanRefunds()
	if plans == nil {
		return request, false
	}
	request = billing.RefundRequest{RefundPlan: plans[0], Scope: j.syncer.Rules.Scope, Adjustment: status.group[0].GetAdjustment()}
	for _, refund := range status.refunds {
		if refund.IntentID == request.Payment.IntentID {
			request.RefundCount++
		}
	}
	return request, true
}

// checkPendingRefund reports whether a request that Stripe may still execute blocks the next step, and when to list again.
// Only the job that sent such a request may go on, and only to send it again.
func (j *adjustmentJob) checkPendingRefund(status adjustmentStatus, next billing.RefundRequest, isRefundDue bool) (delay time.Duration, blocked bool) {
	c := status.group[0]
	pending := c.Adjustment.PendingRefund
	endsAt := pending.SentAt.Add(j.getMaxSendDelay() + j.service.config.ChargeLease)
	switch {
	case pending.Key == "", status.hasRefund(pending.Key):
		return 0, false
	case pending.HasStoredError:
		return j.getPollInterval(c), true
	case isRefundDue && next.ComputeKey() == pending.Key && pending.SentAt.Equal(j.sentAt):
		return 0, false
	}
	return min(time.Until(endsAt), j.syncer.SweepInterval), status.readAt.Before(endsAt)
}

func (s adjustmentStatus) hasRefund(key string) bool {
	return slices.ContainsFunc(s.refunds, func(refund billing.Reversal) bool { return refund.Key == key })
}

func (j *adjustmentJob) waitForPendingRefund(ctx context.Context, c billing.Charge, delay time.Duration) (done bool, _ error) {
	if pending := c.Adjustment.PendingRefund; !pending.HasStoredError || time.Since(pending.SentAt) < unknownRefundSweeps*j.syncer.SweepInterval {
		return j.postponeAdjustment(ctx, c, delay)
	}
	reason := billing.Reason{Code: billing.ReasonRefundUnknown, Text: "Stripe answered the refund request with a 500, and lists no such refund"}
	return j.syncer.StopAdjustment(ctx, c, reason, delay)
}

// findRefundObstacle returns the reason why only an operator can continue with a refund that is due.
func (j *adjustmentJob) findRefundObstacle(status adjustmentStatus, request billing.RefundRequest) (_ billing.Reason, found bool) {
	if reason, disputed := status.group.FindDispute(); disputed {
		return reason, true
	}
	// The first release collects a supplement without the metadata from which a rebuild restores its total.
	statedAt := time.UnixMicro(request.Adjustment.Revision).Truncate(time.Second)
	for _, c := range status.group[1:] {
		if c.State == billing.Succeeded && c.Adjustment == nil && !c.IntentCreated.Before(statedAt) {
			text := "the total may be out of date: payment " + c.IntentID + " is for a later adjustment that the ledger has lost; set the total again"
			return billing.Reason{Code: billing.ReasonRefundRejected, Text: text}, true
		}
	}
	for _, refund := range status.refunds {
		if refund.HasFailed() && refund.Adjustment != nil && refund.Adjustment.Revision == request.Adjustment.Revision {
			return intents.NewRefundFailedReason(refund, request.Payment.Currency), true
		}
	}
	// A rejection is final only if Stripe's records have not changed since, as they do when someone else refunds first.
	if rejected := j.rejectedPlan; j.rejection != nil && rejected.Payment.IntentID == request.Payment.IntentID &&
		rejected.Payment.RefundedMinor == request.Payment.RefundedMinor && rejected.AmountMinor == request.AmountMinor {
		return billing.Reason{Code: billing.ReasonRefundRejected, Text: j.rejection.Message}, true
	}
	return billing.Reason{}, false
}

// refundExcess stores request as the pending refund, sends it, and records the outcome.
func (j *adjustmentJob) refundExcess(ctx context.Context, status adjustmentStatus, request billing.RefundRequest) (done bool, _ error) {
	c := status.group[0]
	if reason, found := j.findRefundObstacle(status, request); found {
		return j.syncer.StopAdjustment(ctx, c, reason, 0)
	}
	if err := j.permit.Acquire(ctx, billing.OpCreateRefund, time.Second); err != nil {
		return false, err
	}
	adjustment, previous := request.Adjustment, request.Adjustment.PendingRefund
	j.sentAt = time.Now()
	adjustment.PendingRefund = billing.PendingRefund{Key: request.ComputeKey(), SentAt: j.sentAt}
	c, written, err := j.syncer.WriteCharge(ctx, c, c.WithAdjustment(adjustment), billing.HistoryEntry{})
	if !written {
		return false, err
	}
	ctx, paused, err := j.waitForPreconditions(ctx, c, billing.OpCreateRefund)
	if err != nil {
		return false, err
	}
	if paused || time.Since(j.sentAt) > j.getMaxSendDelay() || time.Since(status.readAt) > j.service.config.ChargeLease {
		adjustment.PendingRefund = previous
		return false, j.replaceAdjustment(ctx, c, adjustment)
	}

	refund, err := j.stripe.CreateRefund(ctx, request)
	if err != nil {
		return false, j.recordRefundError(ctx, c, request, err)
	}
	if refund.HasFailed() {
		return false, nil
	}
	j.syncer.Log.Info("payment refunded", zap.String("charge", request.Payment.ChargeID), zap.String("refund", refund.ID),
		zap.Int64("amountCents", refund.AmountMinor), zap.String("stripeRequest", refund.RequestID))
	if request.Payment.IsSupplement() {
		return false, nil // older payments may follow, so Stripe is read again, which records this refund
	}
	adjustment.PendingRefund = billing.PendingRefund{}
	next := c.WithRefundedMinor(c.RefundedMinor + refund.AmountMinor).WithAdjustment(adjustment)
	if c, written, err = j.syncer.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionReversed, RequestID: refund.RequestID}); !written {
		return false, err
	}
	status.group[0], status.refunds = c, append(status.refunds, refund)
	return j.collectShortfall(ctx, status)
}

// recordRefundError stores what a failed request proves about the pending refund. It returns nil if the next step can follow at once.
func (j *adjustmentJob) recordRefundError(ctx context.Context, c billing.Charge, request billing.RefundRequest, err error) error {
	failure, ok := errors.AsType[*billing.StripeError](err)
	if !ok {
		return err
	}
	adjustment := c.GetAdjustment()
	switch kind := failure.Kind; {
	case kind == billing.KindUnknown, kind == billing.KindBusy:
		return err
	case kind == billing.KindStored:
		adjustment.PendingRefund.HasStoredError, err = true, nil
	case kind == billing.KindRateLimited, kind == billing.KindUnauthorized && !failure.Replayed:
		// These precede the idempotency layer, so they say nothing about an earlier request with the same key.
		if adjustment.PendingRefund.Key == request.Adjustment.PendingRefund.Key {
			return err
		}
		adjustment.PendingRefund = billing.PendingRefund{}
	default:
		// The key moved no money, and would replay this error.
		adjustment.PendingRefund, adjustment.KeyVersion, err = billing.PendingRefund{}, adjustment.KeyVersion+1, nil
		if kind != billing.KindUnauthorized {
			j.rejectedPlan, j.rejection = request.RefundPlan, failure
		}
	}
	return cmp.Or(j.replaceAdjustment(ctx, c, adjustment), err)
}

// replaceAdjustment stores the pending refund and the key version of adjustment, for as long as the row has this job's pending refund.
func (j *adjustmentJob) replaceAdjustment(ctx context.Context, c billing.Charge, adjustment billing.Adjustment) (err error) {
	for written := false; err == nil && !written && c.GetAdjustment().PendingRefund.SentAt.Equal(j.sentAt); {
		next := c.GetAdjustment()
		next.PendingRefund, next.KeyVersion = adjustment.PendingRefund, adjustment.KeyVersion
		c, written, err = j.syncer.WriteCharge(ctx, c, c.WithAdjustment(next), billing.HistoryEntry{})
	}
	return err
}
