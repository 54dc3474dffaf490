package operator

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/selector"
)

// ActionNames are the words for an action in commands and results: "mark-paid", "mark as paid", "marked paid".
type ActionNames struct {
	Name, Verb, PastTense string
	// OmitsTotal is true if a summary gives only the count, because the resulting totals are all zero.
	OmitsTotal bool
}

// A ChargeAction is an action that RunChargeAction can apply.
type ChargeAction struct {
	ActionNames

	// IsAdjustment is true if the action sets a charge's total. It then needs confirmation even by id, and the admin role.
	IsAdjustment bool
	// TakesTotal is true if the action requires ActionOptions.TotalMinor, and exactly one id.
	TakesTotal bool
	// TakesPaymentMethod is true if the action uses ActionOptions.PaymentMethod.
	TakesPaymentMethod bool

	// takesCapOverrides is true if the action uses ActionOptions.CapOverrides.
	takesCapOverrides bool
	// continuesAdjustments is true if a reason code of a stopped adjustment also selects paid charges.
	continuesAdjustments bool
	// defaultStates is used if the selectors name no state, and defaultReasonCodes if they name no reason code.
	defaultStates      []billing.State
	defaultReasonCodes []billing.ReasonCode
	// isRelevant, unless nil, returns false for a charge that apply accepts, but on which the action should not be offered.
	isRelevant func(billing.Charge) bool
	apply      func(*Operator, context.Context, string, ActionOptions) (billing.Charge, error)
}

// ChargeActions lists every action on charges.
var ChargeActions = []ChargeAction{{
	Name: "retry", Verb: "retry", PastTense: "retried", apply: (*Operator).Retry,
	defaultStates: billing.RetryableStates, TakesPaymentMethod: true, takesCapOverrides: true, continuesAdjustments: true,
}, {
	Name: "release", Verb: "release", PastTense: "released", apply: (*Operator).Release,
	defaultStates: []billing.State{billing.Held},
}, {
	Name: "approve", Verb: "approve", PastTense: "approved", apply: (*Operator).Approve,
	defaultStates: []billing.State{billing.Held}, defaultReasonCodes: []billing.ReasonCode{billing.ReasonAwaitingApproval},
}, {
	Name: "cancel", Verb: "cancel", PastTense: "canceled", apply: (*Operator).Cancel,
	defaultStates: billing.UnpaidStates,
}, {
	Name: "mark-paid", Verb: "mark as paid", PastTense: "marked paid", apply: (*Operator).MarkPaid,
	defaultStates: billing.UnpaidStates,
}, {
	Name: "adjust", Verb: "adjust", PastTense: "adjusted", apply: (*Operator).Adjust,
	IsAdjustment: true, TakesTotal: true,
}, {
	Name: "refund", Verb: "refund", PastTense: "refunded", apply: (*Operator).Refund,
	defaultStates: []billing.State{billing.Succeeded}, IsAdjustment: true, OmitsTotal: true, isRelevant: isRefundable,
}}

// A ChargeSelection has either IDs, or Selectors and an IDList, of which one may be unset.
type ChargeSelection struct {
	IDs       []string
	Selectors selector.Charges
	IDList    *IDList
}

// RunChargeAction returns a sequence that applies action to each selected charge as it is iterated.
// An invalid selection is a selector.Error, and a digest that differs is a billing.ErrNotAllowed error.
func (b Bulk) RunChargeAction(ctx context.Context, action ChargeAction, selection ChargeSelection, options BulkOptions,
) (iter.Seq2[Result, error], error) {
	ids, err := selector.ParseIDs(selection.IDs, selector.ChargeIDPrefix, selection.Selectors.IsSet() || selection.IDList != nil)
	if err != nil {
		return nil, err
	}
	if err := selector.ValidatePaymentMethod(options.PaymentMethod); err != nil {
		return nil, err
	}
	if !action.takesCapOverrides {
		options.CapOverrides = billing.Caps{}
	}
	if action.TakesTotal {
		if len(ids) != 1 {
			return nil, selector.NewError(errors.New("adjust takes exactly one charge id; to correct many charges, send their events again and apply the conflicts"))
		}
		if err := ValidateTotal(options.TotalMinor); err != nil {
			return nil, selector.NewError(err)
		}
	}
	filter, err := selection.Selectors.BuildFilter(b.Rules().PeriodKind)
	if err != nil {
		return nil, err
	}
	if len(filter.States) == 0 {
		filter.States = action.defaultStates
		isStopped := func(code billing.ReasonCode) bool { return slices.Contains(billing.StoppedAdjustmentCodes, code) }
		if action.continuesAdjustments && slices.ContainsFunc(filter.ReasonCodes, isStopped) {
			filter.States = append(slices.Clip(filter.States), billing.Succeeded)
		}
	}
	if len(filter.ReasonCodes) == 0 {
		filter.ReasonCodes = action.defaultReasonCodes
	}
	charges := listExisting(ctx, b.Ledger.ListCharges, filter, func(c billing.Charge) int64 { return c.Number })
	if selection.IDList != nil {
		charges = b.Ledger.ListChargesByAnyID(ctx, filter, slices.Sorted(maps.Keys(selection.IDList.isMatched)))
	}
	if options.bySelector = len(ids) == 0; !options.bySelector {
		charges = b.listChargesByID(ctx, ids)
	} else if action.IsAdjustment {
		charges = b.selectWholeCharges(ctx, charges, filter)
	}
	return bulkJob{
		concurrency: 500, options: options, estimateTransfers: b.estimateTransfers,
		targets: func(yield func(target, error) bool) {
			for c, err := range charges {
				if (err != nil || selection.IDList.matchCharge(c)) && !yield(target{NewSelectedCharge(c), c.CustomerID}, err) {
					return
				}
			}
			if selection.IDList != nil {
				selection.IDList.isComplete = true
			}
		},
		apply: func(ctx context.Context, id string, options ActionOptions) (_ []billing.Charge, err error) {
			if action.IsAdjustment {
				if options.rejectedTerms, err = b.listConflictingTerms(ctx, id, func(billing.DeadLetter) bool { return true }); err != nil {
					return nil, err
				}
			}
			c, err := action.apply(b.Operator, ctx, id, options)
			return []billing.Charge{c}, err
		},
	}.start(ctx)
}

// listChargesByID yields a charge with only ChargeID set for an unknown id, which the action then rejects.
func (b Bulk) listChargesByID(ctx context.Context, ids []string) iter.Seq2[billing.Charge, error] {
	return func(yield func(billing.Charge, error) bool) {
		found, err := b.Ledger.GetCharges(ctx, ids)
		for _, id := range ids {
			c := found[id]
			if c.ChargeID = id; !yield(c, err) {
				return
			}
		}
	}
}
