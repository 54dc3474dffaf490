package reconcile

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

const (
	// refundFailureWindow is how long after its creation a refund can fail.
	refundFailureWindow = 31 * 24 * time.Hour
	// disputeResultWindow is how long after its creation a dispute is normally decided.
	disputeResultWindow = 180 * 24 * time.Hour
)

// listRefundsIfPermitted returns no refunds if only that permission is missing, because charging does not need it.
// For the same reason its requests do not count toward health.
func (r Reconciler) listRefundsIfPermitted(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Reversal], error) {
	page, err := r.Account.Stripe.ListRefunds(ctx, query)
	if !billing.HasErrorKind(err, billing.KindUnauthorized) {
		return page, err
	}
	if _, err := r.Account.Probe(ctx); err != nil {
		return page, err
	}
	r.Syncer.Log.Warn("cannot list refunds, so the totals of refunded charges are not restored", zap.Error(err))
	return billing.Page[billing.Reversal]{}, nil
}

// syncReversals records the refunds and disputes created in the range, whatever the age of their
// payments, and the earlier refunds that have failed and disputes whose status has changed.
func (r Reconciler) syncReversals(ctx context.Context, created billing.TimeRange) error {
	syncList := func(list func(context.Context, billing.ListQuery) (billing.Page[billing.Reversal], error), window time.Duration,
		hasChanged func(billing.Reversal) (bool, error),
	) error {
		query := billing.ListQuery{From: billing.MinTime(created.From, time.Now().Add(-window)), To: created.To}
		return intents.ForEachPage(ctx, r.Retry.Do, query, list, func(page []billing.Reversal) (err error) {
			for _, reversal := range page {
				needsSync := !reversal.Created.Before(created.From.Truncate(time.Second))
				if !needsSync {
					needsSync, err = hasChanged(reversal)
				}
				if needsSync && err == nil {
					err = r.Syncer.SyncIntent(ctx, reversal.IntentID, true)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := syncList(r.listRefundsAndDeleteRefundedPayments, refundFailureWindow, func(refund billing.Reversal) (bool, error) { return refund.HasFailed(), nil })
	if err != nil {
		return err
	}
	err = syncList(r.Syncer.Stripe.ListDisputes, disputeResultWindow, func(dispute billing.Reversal) (bool, error) {
		chargeID, err := r.Syncer.Ledger.FindChargeIDByIntent(ctx, dispute.IntentID)
		if err != nil || chargeID == "" {
			return false, err
		}
		c, err := r.Syncer.Ledger.GetCharge(ctx, chargeID)
		return c.DisputeStatus != dispute.Status, err
	})
	if !billing.HasErrorKind(err, billing.KindUnauthorized) {
		return err
	}
	// Listing disputes needs an optional permission.
	r.Syncer.Log.Warn("cannot list disputes, so they are recorded only from webhooks", zap.Error(err))
	return nil
}
