package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

// deriveMissingAmounts sets Amounts for the conflicts that an instance of the first release saved: the old amount from
// the charge's history, and the new one from the body. The new one stays zero if the body does not decode.
func (l *Ledger) deriveMissingAmounts(ctx context.Context, summaries []DeadLetterSummary) error {
	conflictsByID := map[string]*DeadLetterSummary{}
	for i, summary := range summaries {
		if summary.ChargeID != "" && summary.Amounts == (billing.ConflictAmounts{}) {
			conflictsByID[summary.ID] = &summaries[i]
		}
	}
	if len(conflictsByID) == 0 {
		return nil
	}
	controls, err := l.GetControls(ctx)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(conflictsByID)), maxDeadLettersPerBatch) {
		rows, err := l.queries.GetConflictInputs(ctx, ids)
		if err != nil {
			return err
		}
		for _, row := range rows {
			conflict := conflictsByID[row.ID]
			conflict.Amounts.Old = billing.Amount{Minor: row.TotalMinor, Currency: row.TotalCurrency}
			// That release had no mapping, and did not publish its default currency.
			published, _ := controls.FindSourceSettings(billing.GetOriginSource(conflict.Origin))
			settings := controls.Settings
			rules := event.Rules{Scope: settings.Scope, Identity: settings.Identity, PeriodKind: settings.PeriodKind, Currency: cmp.Or(published.Currency, row.TotalCurrency)}
			if records := rules.DecodeMessage(row.Raw, nil); len(records) == 1 && records[0].Err == nil {
				conflict.Amounts.New = billing.Amount{Minor: records[0].Request.AmountMinor, Currency: records[0].Request.Currency}
			}
		}
	}
	return nil
}
