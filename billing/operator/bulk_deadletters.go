package operator

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
)

// A DeadLetterAction is an action that RunDeadLetterAction can apply.
type DeadLetterAction struct {
	ActionNames

	// DecodesEvent is true if the result depends on the decoding rules.
	DecodesEvent bool
	// IsCorrection is true if the action applies only to conflicts, and to at most one per charge. It uses ActionOptions.IncludePaid.
	IsCorrection bool
	apply        func(*Operator, context.Context, string, ActionOptions) ([]billing.Charge, error)
}

// DeadLetterActions lists every action on dead letters.
var DeadLetterActions = []DeadLetterAction{{
	Name: "replay", Verb: "replay", PastTense: "replayed", DecodesEvent: true, apply: (*Operator).Replay,
}, {
	Name: "apply", Verb: "apply", PastTense: "applied", DecodesEvent: true, IsCorrection: true,
	apply: func(o *Operator, ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error) {
		c, err := o.Apply(ctx, id, options)
		return []billing.Charge{c}, err
	},
}, {
	Name: "discard", Verb: "discard", PastTense: "discarded",
	apply: func(o *Operator, ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error) {
		return nil, o.Discard(ctx, id, options)
	},
}}

// A DeadLetterSelection has either IDs or Selectors.
type DeadLetterSelection struct {
	IDs       []string
	Selectors selector.DeadLetters
}

// RunDeadLetterAction returns a sequence that applies action to each selected dead letter as it is iterated.
// An invalid selection is a selector.Error, and a digest that differs is a billing.ErrNotAllowed error.
func (b Bulk) RunDeadLetterAction(ctx context.Context, action DeadLetterAction, selection DeadLetterSelection, options BulkOptions,
) (iter.Seq2[Result, error], error) {
	ids, err := selector.ParseIDs(selection.IDs, selector.DeadLetterIDPrefix, selection.Selectors.IsSet())
	if err != nil {
		return nil, err
	}
	filter, err := selection.Selectors.BuildFilter(b.Rules().PeriodKind)
	if err != nil {
		return nil, err
	}
	filter.Conflicts = action.IsCorrection
	idCountByCharge := map[string]int64{}
	for _, id := range ids {
		deadLetter, err := b.Ledger.GetDeadLetter(ctx, id)
		if err != nil {
			return nil, err
		}
		idCountByCharge[deadLetter.ChargeID]++
	}
	options.bySelector, options.CapOverrides = len(ids) == 0, billing.Caps{}
	return bulkJob{
		estimateTransfers: b.estimateTransfers,
		concurrency:       64, // each dead letter may be a megabyte
		options:           options,
		targets:           b.listDeadLetterTargets(ctx, action, ids, filter),
		apply: func(ctx context.Context, id string, options ActionOptions) ([]billing.Charge, error) {
			if action.IsCorrection {
				deadLetter, err := b.Ledger.GetDeadLetter(ctx, id)
				if err == nil {
					err = b.validateCorrection(ctx, deadLetter, idCountByCharge, options.IncludePaid)
				}
				if err == nil {
					options.rejectedTerms, err = b.listConflictingTerms(ctx, deadLetter.ChargeID, func(other billing.DeadLetter) bool { return other.ID != id })
				}
				if err != nil {
					return nil, err
				}
			}
			return action.apply(b.Operator, ctx, id, options)
		},
	}.start(ctx)
}

// listDeadLetterTargets yields ids or, if there are none, the matches of filter. It orders targets by
// customer, so that of two events for one charge the first is applied, as it would be by an instance.
func (b Bulk) listDeadLetterTargets(ctx context.Context, action DeadLetterAction, ids []string, filter ledger.DeadLetterFilter,
) iter.Seq2[target, error] {
	return func(yield func(target, error) bool) {
		for _, id := range ids {
			if !yield(b.loadDeadLetterTarget(ctx, action, id)) {
				return
			}
		}
		if len(ids) > 0 {
			return
		}
		for row, err := range listExisting(ctx, b.Ledger.ListDeadLetters, filter, func(row ledger.DeadLetterSummary) int64 { return row.Number }) {
			next := target{SelectedRow{ID: row.ID, ReasonCode: row.ReasonCode}, row.ID}
			if err == nil && action.DecodesEvent {
				next, err = b.loadDeadLetterTarget(ctx, action, row.ID)
			}
			if !yield(next, err) {
				return
			}
		}
	}
}

func (b Bulk) loadDeadLetterTarget(ctx context.Context, action DeadLetterAction, id string) (target, error) {
	deadLetter, err := b.Ledger.GetDeadLetter(ctx, id)
	next := target{SelectedRow{ID: id, ReasonCode: deadLetter.ReasonCode}, id}
	if err != nil || !action.DecodesEvent {
		return next, err
	}
	records, err := b.decodeDeadLetter(ctx, deadLetter)
	if errors.Is(err, billing.ErrNotAllowed) { // the action reports it
		return next, nil
	}
	for _, record := range records {
		if record.Err == nil {
			next.Terms = append(next.Terms, billing.GetTerms(record.Request))
			next.orderingKey = next.Terms[0].CustomerID
		}
	}
	return next, err
}

// validateCorrection rejects a conflict whose charge has another candidate: if both were applied, the amount
// collected would depend on timing. idCountByCharge counts the dead letters that were selected by id.
func (b Bulk) validateCorrection(ctx context.Context, deadLetter billing.DeadLetter, idCountByCharge map[string]int64, includePaid bool) (err error) {
	if deadLetter.ChargeID == "" {
		return nil
	}
	conflictCount, selectedByID := idCountByCharge[deadLetter.ChargeID]
	if !selectedByID {
		conflictCount, err = b.Ledger.CountDeadLetters(ctx, ledger.DeadLetterFilter{State: billing.DeadLetterOpen, ChargeID: deadLetter.ChargeID})
		if err == nil && conflictCount > 1 && includePaid {
			var replacedCount int64
			replacedCount, err = b.countReplacedConflicts(ctx, deadLetter)
			conflictCount -= replacedCount
		}
	}
	switch {
	case err != nil:
		return err
	case conflictCount > 1:
		return billing.NewNotAllowedError("%d events conflict with %s: apply only the correct one, by its id", conflictCount, deadLetter.ChargeID)
	case selectedByID:
		return nil
	}
	return b.rejectRevertedCorrection(ctx, deadLetter)
}

// countReplacedConflicts counts the charge's open conflicts that were last seen before deadLetter first was, and whose terms a
// correction has replaced. They are old events that were read again, as happens after the loss of the ledger.
func (b Bulk) countReplacedConflicts(ctx context.Context, deadLetter billing.DeadLetter) (count int64, _ error) {
	c, err := b.Ledger.GetCharge(ctx, deadLetter.ChargeID)
	if err != nil {
		return 0, err
	}
	terms, err := b.listConflictingTerms(ctx, c.ChargeID, func(other billing.DeadLetter) bool {
		return other.State == billing.DeadLetterOpen && other.LastSeen.Before(deadLetter.FirstSeen)
	})
	return int64(len(slices.DeleteFunc(terms, func(t billing.Terms) bool { return !c.HasReplaced(t) }))), err
}

// rejectRevertedCorrection prevents a selector from undoing a correction when the incorrect event is delivered again.
// It reads the history, because a correction by the first release left no billing.Adjustment.
func (b Bulk) rejectRevertedCorrection(ctx context.Context, deadLetter billing.DeadLetter) error {
	request, err := b.DecodeCorrection(ctx, deadLetter)
	if err != nil {
		return err
	}
	c, err := b.Ledger.GetCharge(ctx, request.ChargeID)
	if err != nil || c.Attempt == 0 || c.DescribeConflict(request) == "" { // every correction increments Attempt
		return err
	}
	history, err := b.Ledger.GetChargeHistory(ctx, c)
	for i := 1; i < len(history.Entries); i++ {
		if previous := history.Entries[i-1]; history.Entries[i].Action == billing.ActionCorrected &&
			previous.AmountMinor == request.AmountMinor && previous.Currency == request.Currency && previous.CustomerID == request.CustomerID {
			return billing.NewNotAllowedError("dead letter %s has values that an earlier correction replaced: discard it, or apply it by its id", deadLetter.ID)
		}
	}
	return err
}
