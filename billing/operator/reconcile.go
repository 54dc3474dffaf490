package operator

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/reconcile"
)

// Reconcile compares Stripe's payments with the ledger. note is stored in the history of the rows that a repair writes.
func (o *Operator) Reconcile(ctx context.Context, comparison reconcile.Comparison, note string) (reconcile.Result, error) {
	if o.account.Stripe == nil {
		return reconcile.Result{}, billing.ErrNoStripe
	}
	options := ActionOptions{Note: note, DryRun: !comparison.Repair}
	if err := o.saveImmutableSettings(ctx, options); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Reconciler{Syncer: o.newSyncer(options), Account: o.account, Retry: reconcile.FailFastRetry}.Compare(ctx, comparison)
}

// GetDefaultReconcileStart returns the zero time, for all payments, if the ledger is new or was restored. Otherwise it returns
// the earliest time at which period can have been billed or, without a period, the start of the month before end.
func (b Bulk) GetDefaultReconcileStart(ctx context.Context, period string, end time.Time) (time.Time, error) {
	controls, err := b.Ledger.GetControls(ctx)
	if err != nil || !controls.HasCharges || controls.NeedsRepair() || controls.RollbackDetected {
		return time.Time{}, err
	}
	if period == "" {
		return getPreviousMonthStart(end), nil
	}
	start := billing.GetEarliestPaymentTime(b.Rules().PeriodKind, period, b.syncer.MaxAdvance)
	// An operator can release a charge sooner than MaxAdvance allows.
	hours, err := b.Ledger.GetHourlyTotals(ctx, period, time.Time{})
	if len(hours) > 0 {
		start = billing.MinTime(start, hours[0].Hour.Add(-time.Hour))
	}
	return start, err
}

func getPreviousMonthStart(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month-1, 1, 0, 0, 0, 0, time.UTC)
}
