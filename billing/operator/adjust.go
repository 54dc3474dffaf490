package operator

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/money"
)

// ValidateTotal checks the value of ActionOptions.TotalMinor for Adjust.
func ValidateTotal(totalMinor *int64) error {
	switch {
	case totalMinor == nil:
		return errors.New("the amount is required: give the correct total in minor units")
	case *totalMinor < 0 || *totalMinor > money.MaxMinor:
		return billing.NewNotAllowedError("invalid amount %d: expected the correct total in minor units, from 0 to %d", *totalMinor, int64(money.MaxMinor))
	}
	return nil
}

// Adjust sets the total of a charge to options.TotalMinor. If the charge is paid, a running
// instance then refunds or collects the difference. Otherwise the total replaces its amount.
func (o *Operator) Adjust(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	if err := ValidateTotal(options.TotalMinor); err != nil {
		return billing.Charge{}, billing.NewNotAllowedError("%s", err)
	}
	options.IncludePaid = true
	return o.updateCharge(ctx, id, options, func(s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
		if c.IsSupplement() {
			return c, false, billing.NewNotAllowedError("%s is a supplement: adjust or refund charge %s, to which it belongs", id, c.GetAdjustedChargeID())
		}
		request := c.GetRequest()
		request.AmountMinor = *options.TotalMinor
		return correctCharge(ctx, s, c, request, options)
	})
}

// Refund sets the total of a charge to zero.
func (o *Operator) Refund(ctx context.Context, id string, options ActionOptions) (billing.Charge, error) {
	options.TotalMinor = new(int64(0))
	return o.Adjust(ctx, id, options)
}

// correctCharge gives a charge the values of request. It is an update function of updateCharge.
func correctCharge(ctx context.Context, s intents.Syncer, c billing.Charge, request event.ChargeRequest, options ActionOptions,
) (billing.Charge, bool, error) {
	terms := billing.GetTerms(request)
	if options.bySelector && c.HasReplaced(terms) {
		return c, false, billing.NewNotAllowedError("%s from %s are values that an earlier correction replaced: to restore them for %s, select it by its id",
			money.Format(terms.AmountMinor, terms.Currency), terms.CustomerID, c.ChargeID)
	}
	switch {
	case c.State == billing.Succeeded && options.IncludePaid:
		return adjustPaidCharge(ctx, s, c, request, options)
	case c.DescribeConflict(request) == "": // also if an earlier command applied a dead letter, and ended before closing it
		return c, true, nil
	case c.State == billing.Succeeded:
		return c, false, billing.NewNotAllowedError(
			"cannot correct charge %s: state is %q; add --include-paid to refund or collect the difference", c.ChargeID, c.State)
	case c.State == billing.Processing:
		return c, false, newProcessingError(c)
	case c.State == billing.PaidElsewhere:
		return c, false, billing.NewNotAllowedError("cannot correct charge %s: state is %q, so it must be corrected where it was paid", c.ChargeID, c.State)
	}
	if err := cancelIntentsForAction(ctx, s, c, billing.ActionCorrected, "correct"); err != nil {
		if current, readErr := s.Ledger.GetCharge(ctx, c.ChargeID); readErr == nil && current.State == billing.Succeeded && options.IncludePaid {
			return current, false, nil // it was paid meanwhile
		}
		return c, false, err
	}
	next := c.WithoutIntent().WithNextAttempt()
	next.ChargeRequest, next.RetryCount, next.Adjustment = request, 0, new(c.NewCorrection(terms, options.rejectedTerms))
	next.Collection = billing.Collection{IgnoresMethodChange: c.Collection.IgnoresMethodChange}
	return scheduleCharge(ctx, s, c, next, billing.ActionCorrected)
}

func newProcessingError(c billing.Charge) error {
	return billing.NewNotAllowedError("cannot correct charge %s: payment %s is still processing; try again when the bank has answered",
		billing.GetChargeID(c.ChargeRequest), c.IntentID)
}

// adjustPaidCharge states the total. The row keeps the amount, currency and customer of its own payment.
func adjustPaidCharge(ctx context.Context, s intents.Syncer, c billing.Charge, request event.ChargeRequest, options ActionOptions,
) (billing.Charge, bool, error) {
	group, err := s.LoadGroup(ctx, c)
	if err != nil {
		return c, false, err
	}
	terms, next := billing.GetTerms(request), c
	next.ChargeRequest = billing.SetTerms(request, billing.GetTerms(c.ChargeRequest))
	if terms == c.GetTotal() && !needsRestart(group) {
		if c.DescribeConflict(request) == "" {
			return c, true, nil
		}
		return s.WriteCharge(ctx, c, next.WithAdjustment(c.GetAdjustment()), billing.HistoryEntry{Action: billing.ActionAdjusted})
	}
	controls, err := s.Ledger.GetControls(ctx)
	if err != nil {
		return c, false, err
	}
	if options.bySelector && !controls.HasScanPassed(c.IntentCreated) {
		return c, false, billing.NewNotAllowedError(
			"cannot adjust charge %s by a selector until the ledger is rebuilt, because it may lack an earlier correction", c.ChargeID)
	}
	if reason, disputed := group.FindDispute(); disputed {
		return c, false, billing.NewNotAllowedError("cannot adjust charge %s: %s", c.ChargeID, reason.Text)
	}
	if i := slices.IndexFunc(group, func(row billing.Charge) bool { return row.State == billing.Processing }); i >= 0 {
		return c, false, newProcessingError(group[i])
	}
	adjustment := c.NewCorrection(terms, options.rejectedTerms)
	adjustment.PaidElsewhereMinor = group.SumPaidElsewhere(adjustment)
	// The sweeper would cancel these too, but might collect one first.
	if err := s.CancelSupplementsBefore(ctx, group, adjustment.Revision); err != nil {
		return c, false, err
	}
	return s.WriteCharge(ctx, c, next.OpenAdjustment(adjustment), billing.HistoryEntry{Action: billing.ActionAdjusted})
}

// needsRestart reports whether stating the same total again has an effect: the adjustment has stopped, or its supplement was canceled.
func needsRestart(group billing.ChargeGroup) bool {
	c, last := group[0], group[len(group)-1]
	return c.IsAdjustmentStopped() && !c.IsAdjustmentOpen() || last.State == billing.Canceled && last.GetAdjustment().Revision == c.GetAdjustment().Revision
}

// retryAdjustment continues an adjustment that has stopped. The operator vouches that a refund with an unknown
// outcome was not made, and that a manual refund was.
func retryAdjustment(ctx context.Context, s intents.Syncer, c billing.Charge) (billing.Charge, bool, error) {
	group, err := s.LoadGroup(ctx, c)
	if err != nil {
		return c, false, err
	}
	adjustment := c.NewCorrection(c.GetTotal(), nil)
	if c.ReasonCode == billing.ReasonManualRefundRequired {
		adjustment.ManualRefundsMinor = maps.Collect(maps.All(adjustment.ManualRefundsMinor))
		for _, plan := range group.PlanManualRefunds() {
			adjustment.ManualRefundsMinor[plan.Payment.ChargeID] += plan.AmountMinor
		}
	}
	adjustment.PaidElsewhereMinor = group.SumPaidElsewhere(adjustment)
	if c.ReasonCode == billing.ReasonRefundUnknown {
		adjustment.PendingRefund, adjustment.KeyVersion = billing.PendingRefund{}, adjustment.KeyVersion+1
	}
	return s.WriteCharge(ctx, c, c.OpenAdjustment(adjustment), billing.HistoryEntry{Action: billing.ActionAdjusted})
}
