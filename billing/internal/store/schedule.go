package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

// ScheduleCharge writes next as in progress, unless its amount is zero or a hold rule applies.
// Every path to a payment passes through here. It resets the Review of a charge that is new or has new terms.
func (w Writer) ScheduleCharge(ctx context.Context, current, next billing.Charge, action billing.Action, controls billing.Controls,
) (billing.Charge, bool, error) {
	input, err := w.loadHoldInput(ctx, current, next, action, controls)
	if err != nil {
		return current, false, err
	}
	// The growth limit is a precondition of the write, so that only a charge that exceeds it costs another statement.
	minGrowthBaseline := input.GetMinGrowthBaseline(input.Charge)
	if minGrowthBaseline == 0 || !w.DryRun {
		c, written, err := w.writeScheduled(ctx, current, input, action, minGrowthBaseline)
		rowUnchanged := (err == nil || errors.Is(err, ErrRowLost)) && c.Version() == current.Version()
		if written || minGrowthBaseline == 0 || !rowUnchanged {
			return c, written, err
		}
	}
	if input.GrowthBaselineMinor, err = w.Ledger.GetGrowthBaseline(ctx, next.CustomerID, next.Currency, cmp.Or(next.CreatedAt, input.Now)); err != nil {
		return current, false, err
	}
	return w.writeScheduled(ctx, current, input, action, 0)
}

func (w Writer) loadHoldInput(ctx context.Context, current, next billing.Charge, action billing.Action, controls billing.Controls,
) (_ billing.HoldInput, err error) {
	if action == billing.ActionReceived || action == billing.ActionCorrected {
		next.Source = cmp.Or(billing.GetOriginSource(w.Origin), next.Source)
	}
	if !current.Exists() {
		next.EnqueuedAt = billing.EstimateEnqueuedAt(w.Origin, w.Rules.PeriodKind)
	}
	input := w.newHoldInput(next, controls)
	input.Caps = input.Caps.Override(w.CapOverrides)
	if billing.GetTerms(current.ChargeRequest) != billing.GetTerms(next.ChargeRequest) || action == billing.ActionSupplemented {
		if input.Charge.Review = billing.ReviewNone; input.RequireApproval {
			input.Charge.Review = billing.ReviewRequired
		}
	}
	if input.EquivalentChargeID, err = w.findEquivalentChargeID(ctx, next); err != nil {
		return input, err
	}
	input.ExternalPayment, err = w.ClaimExternalPayment(ctx, input.Charge, !current.Exists(), controls)
	return input, err
}

// findEquivalentChargeID returns an older or imported charge whose id differs from c's only in Unicode normalization, or "".
func (w Writer) findEquivalentChargeID(ctx context.Context, c billing.Charge) (string, error) {
	if c.IsSupplement() {
		return "", nil
	}
	for _, chargeID := range w.Rules.ListEquivalentChargeIDs(c.ChargeRequest) {
		switch other, err := w.Ledger.GetCharge(ctx, chargeID); {
		case err != nil:
			return "", err
		case other.Exists() && (!c.Exists() || other.CreatedAt.Before(c.CreatedAt) || other.ReasonCode == billing.ReasonImported):
			return chargeID, nil
		}
	}
	return "", nil
}

func (w Writer) newHoldInput(c billing.Charge, controls billing.Controls) billing.HoldInput {
	return billing.HoldInput{
		HoldSettings: w.GetHoldSettings(controls, c.Source), Charge: c, PeriodKind: w.Rules.PeriodKind, Now: time.Now(), Paused: controls.Paused,
	}
}

// writeScheduled writes input.Charge in the state that the hold rules give it.
func (w Writer) writeScheduled(ctx context.Context, current billing.Charge, input billing.HoldInput, action billing.Action, minGrowthBaseline int64,
) (billing.Charge, bool, error) {
	next, customerCap := w.applyHoldRules(input)
	return w.writeUnderCap(ctx, current, next, billing.HistoryEntry{Action: action}, customerCap, minGrowthBaseline)
}

// applyHoldRules returns input.Charge in its next state, and the cap that the ledger must check, or zero.
func (w Writer) applyHoldRules(input billing.HoldInput) (next billing.Charge, customerCap int64) {
	next = input.Charge
	switch reason, held := billing.FindHoldReason(input); {
	case next.AmountMinor == 0:
		next = next.WithState(billing.Skipped, billing.Reason{Code: billing.ReasonZeroAmount, Text: "the amount is zero"})
	case held:
		next = w.Hold(next, reason)
	case next.Review == billing.ReviewReleased:
		next = next.MarkInProgress(w.Lease)
	default:
		next, customerCap = next.MarkInProgress(w.Lease), input.Caps.PerCustomerPeriod[next.Currency]
	}
	return next, customerCap
}

// InsertOrGetCharge inserts the row for a request and reports true, or returns the existing row.
func (w Writer) InsertOrGetCharge(ctx context.Context, request event.ChargeRequest, controls billing.Controls) (billing.Charge, bool, error) {
	return w.ScheduleCharge(ctx, billing.Charge{}, billing.Charge{ChargeRequest: request}, billing.ActionReceived, controls)
}
