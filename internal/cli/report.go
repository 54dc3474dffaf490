package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

const watchInterval = time.Second

type reportOptions struct {
	period, expect, from, to selector.Text
	watch, aging             bool
	format                   output.Format
}

func (a *app) newReportCommand() *cobra.Command {
	var options reportOptions
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Count and total a period's charges, and list missing IDs",
		Long: `Report totals one billing period by state and currency: the latest that has
begun and has a charge, unless --period names another. With daily periods,
a month selects its days.

--from and --to give one row for each period and currency: billed, collected,
refunded, net and outstanding. --aging gives the outstanding charges by age.

--expect takes account or order IDs, as a list, a CSV or a file of events, and
lists those that have no charge. The exit code is then 1 if any is missing, and
--output csv lists them instead of the totals.

--watch prints a line whenever the counts change, and the report at Ctrl-C. With
--expect it exits once no ID is missing and no charge is in progress.`,
		Example: `  ehbilling report --period last
  ehbilling report --from 2026-01 --to 2026-12 --output csv
  ehbilling report --aging
  ehbilling report --period 2026-10 --expect accounts.csv --watch`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case options.aging:
				return a.reportAging(cmd.Context(), options)
			case options.from != "" || options.to != "":
				return a.reportPeriodRange(cmd.Context(), options)
			}
			return a.reportPeriod(cmd.Context(), options)
		},
	}
	cmd.Flags().Var(&options.period, "period", "the billing period, such as 2026-10, 'Oct 2026' or last")
	cmd.Flags().Var(&options.expect, "expect", "a `FILE` of the IDs that should have a charge; - is standard input")
	cmd.Flags().BoolVarP(&options.watch, "watch", "w", false, "print progress during a billing run")
	cmd.Flags().Var(&options.from, "from", "the first period of a range (default the earliest)")
	cmd.Flags().Var(&options.to, "to", "the last period of a range (default the latest)")
	cmd.Flags().BoolVar(&options.aging, "aging", false, "total the outstanding charges by age")
	for _, flag := range []string{"from", "to", "aging"} {
		cmd.MarkFlagsMutuallyExclusive(flag, "expect")
		cmd.MarkFlagsMutuallyExclusive(flag, "watch")
	}
	for _, flag := range []string{"from", "to"} {
		cmd.MarkFlagsMutuallyExclusive(flag, "period")
		cmd.MarkFlagsMutuallyExclusive(flag, "aging")
	}
	addOutputFlag(cmd, &options.format)
	return cmd
}

func (a *app) reportPeriod(ctx context.Context, options reportOptions) error {
	store, rules, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	period := &report.Period{}
	if period.Period, err = selector.ParsePeriodOrMonth(rules.PeriodKind, options.period, time.Now()); err != nil {
		return err
	}
	if period.Period == "" {
		periods, err := store.ListPeriods(ctx)
		if err != nil {
			return wrapDatabaseError(err)
		}
		if len(periods) == 0 {
			return newUsageError("the ledger has no charges yet, so name a --period")
		}
		period.Period = report.SelectDefaultPeriod(periods, time.Now())
	}
	if options.expect != "" {
		if selector.IsMonthOfDays(rules.PeriodKind, period.Period) {
			return newUsageError("with daily periods, --expect needs --period to be one day, not the month %s", period.Period)
		}
		if period.MissingIDs, err = a.readIDFile(string(options.expect), rules); err != nil {
			return err
		}
		period.ExpectedCount = len(period.MissingIDs)
	}
	if options.watch {
		if err := a.watchPeriod(ctx, store, rules, period); err != nil && ctx.Err() == nil {
			return wrapDatabaseError(err)
		}
		ctx = context.WithoutCancel(ctx) // the first Ctrl-C ends the watch and prints the report; a second one exits
	}
	if err := period.Load(ctx, store, rules); err != nil {
		return wrapDatabaseError(err)
	}
	if err := a.printPeriod(ctx, store, rules.Identity, period, options.format); err != nil || len(period.MissingIDs) == 0 {
		return err
	}
	return errReported
}

// watchPeriod prints each change in the period's progress, until it is complete or ctx is done.
func (a *app) watchPeriod(ctx context.Context, store *ledger.Ledger, rules event.Rules, period *report.Period) error {
	var previousLine string
	for tick := time.Tick(watchInterval); ; {
		complete, err := period.Poll(ctx, store, rules)
		if err != nil {
			return err
		}
		if line := period.DescribeProgress(rules.Identity); line != previousLine {
			previousLine = line
			a.printNotef("%s  %s", time.Now().UTC().Format(time.TimeOnly), line)
		}
		if complete {
			return nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *app) printPeriod(ctx context.Context, store *ledger.Ledger, identity event.Identity, period *report.Period, format output.Format) error {
	switch {
	case format == output.JSON:
		return output.WriteObject(a.stdout, period)
	case format == output.CSV && period.ExpectedCount > 0:
		column := output.Column[string]{Name: string(identity) + "Id", Value: func(id *string) any { return id }}
		return output.WriteList(a.stdout, format, []output.Column[string]{column}, output.IterateRows(period.MissingIDs))
	case format == output.CSV:
		return a.printTotals(format, period.Totals)
	}

	tally := report.SumTotals(period.Totals)
	a.printf("Period %s has %s.", period.Period, report.DescribeTally(tally, "charge"))
	if tally.Count > 0 {
		if err := a.printTotals(format, period.Totals); err != nil {
			return err
		}
		var balances []report.PeriodBalance
		for _, balance := range period.Balances {
			balances = append(balances, report.PeriodBalance{Period: period.Period, Balance: balance})
		}
		a.printf("")
		if err := output.WriteList(a.stdout, format, report.PeriodBalanceColumns, output.IterateRows(balances)); err != nil {
			return err
		}
	}
	if period.Paused {
		a.printf("Charging is PAUSED: %s", period.PauseReason)
	}
	if period.OpenDeadLetters > 0 {
		a.printf("Not counted: %s, of any period. See 'ehbilling dead-letters list'.", output.FormatCount(period.OpenDeadLetters, "open dead letter"))
	}
	if expected := output.FormatCount(period.ExpectedCount, "expected "+string(identity)); len(period.MissingIDs) > 0 {
		a.printf("No charge for %d of %s:", len(period.MissingIDs), expected)
	} else if period.ExpectedCount > 0 {
		a.printf("No charge is missing for %s.", expected)
	}
	lines, err := period.DescribeMissingIDs(ctx, store)
	for _, line := range lines {
		a.printf("  %s", line)
	}
	return wrapDatabaseError(err)
}
