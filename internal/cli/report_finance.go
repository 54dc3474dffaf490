package cli

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// reportPeriodRange is `report --from --to`.
func (a *app) reportPeriodRange(ctx context.Context, options reportOptions) error {
	store, rules, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	from, to, err := selector.ParsePeriodRange(rules.PeriodKind, options.from, options.to, time.Now())
	if err != nil {
		return err
	}
	rows, err := report.LoadPeriodBalances(ctx, store, from, to)
	if err != nil {
		return wrapDatabaseError(err)
	}
	if len(rows) == 0 {
		a.printNotef("No period in that range has a charge.")
	}
	return output.WriteList(a.stdout, options.format, report.PeriodBalanceColumns, output.IterateRows(rows))
}

// reportAging is `report --aging`.
func (a *app) reportAging(ctx context.Context, options reportOptions) error {
	store, rules, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	period, err := selector.ParsePeriodOrMonth(rules.PeriodKind, options.period, time.Now())
	if err != nil {
		return err
	}
	rows, err := report.LoadAging(ctx, store, period, time.Now())
	if err != nil {
		return wrapDatabaseError(err)
	}
	if len(rows) == 0 {
		a.printNotef("Nothing is outstanding.")
	}
	return output.WriteList(a.stdout, options.format, report.AgingColumns, output.IterateRows(rows))
}
