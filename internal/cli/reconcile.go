package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/settings"
)

type reconcileOptions struct {
	actionFlags

	from, to, period selector.Text
	repair           bool
	format           output.Format
}

func (a *app) newReconcileCommand() *cobra.Command {
	var options reconcileOptions
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "Compare the ledger with Stripe",
		Long: `Reconcile lists payments that were made twice, that only Stripe or only the
ledger has, that differ in amount, or that another system seems to have made
too. It exits 1 if a difference remains.

It covers payments created since the first of last month, or all of them if the
ledger is new or was restored. Times are UTC unless they give an offset.
--from and --to select by the time of payment, which is often a month after the
billing period. --period selects the payments of one period, whenever made.

--repair inserts a ledger row for each missing payment, records refunds, and
cancels unpaid duplicate PaymentIntents. It never charges or refunds.`,
		Example: `  ehbilling reconcile
  ehbilling reconcile --period 2026-10
  ehbilling reconcile --from 2026-10-01 --to 2026-10-31 --output csv
  ehbilling reconcile --from all --repair`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runReconcile(cmd.Context(), options) },
	}
	cmd.Flags().Var(&options.from, "from", "a month, a date, a time, an age such as 7d or 36h, or all")
	cmd.Flags().Var(&options.to, "to", "the last month or date to include, or a time or an age (default now)")
	cmd.Flags().Var(&options.period, "period", "compare the charges of this billing period")
	cmd.Flags().BoolVar(&options.repair, "repair", false, "add the payments that only Stripe has to the ledger")
	options.addFlags(cmd, "")
	addOutputFlag(cmd, &options.format)
	cmd.AddCommand(a.newAcknowledgeCommand())
	return cmd
}

func (a *app) runReconcile(ctx context.Context, options reconcileOptions) error {
	now := time.Now()
	timeRange, err := selector.ParseTimeRange(string(options.from), string(options.to), now)
	if err != nil {
		return err
	}
	if err := a.loadSettings(settings.NeedDatabase | settings.NeedStripe); err != nil {
		return err
	}
	bulk, err := a.openOperator(ctx)
	if err != nil {
		return err
	}
	var period string
	if options.period != "" {
		if period, err = selector.ParsePeriod(bulk.Rules().PeriodKind, options.period, now); err != nil {
			return err
		}
	}
	if options.from == "" {
		if timeRange.From, err = bulk.GetDefaultReconcileStart(ctx, period, cmp.Or(timeRange.To, now)); err != nil {
			return wrapDatabaseError(err)
		}
	}

	comparison := reconcile.Comparison{TimeRange: timeRange, Period: period, Repair: options.repair && !options.dryRun}
	result, err := a.printDifferences(ctx, bulk.Operator, comparison, options)
	if err != nil {
		return err
	}
	a.printComparisonResult(comparison, result)
	if result.Differences == result.Repaired {
		return nil
	}
	a.printNotef("--repair fixes %s. Any other kind requires an operator: start with 'ehbilling explain CHARGE', "+
		"or accept it with 'ehbilling reconcile acknowledge'.", billing.NotInLedger)
	return errReported
}

func (a *app) printComparisonResult(comparison reconcile.Comparison, result reconcile.Result) {
	selection := describeTimeRange(comparison.TimeRange)
	if comparison.Period != "" {
		selection = "for period " + comparison.Period + " " + selection
	}
	a.printNotef("Compared %s %s: %s.", output.FormatCount(result.Payments, "payment"), selection, output.FormatCount(result.Differences, "difference"))
	switch {
	case result != (reconcile.Result{}):
	case comparison.Period != "":
		a.printNotef("Nothing was compared: ehbilling has collected no payment for period %s in that range.", comparison.Period)
	default:
		a.printNotef("Nothing was compared: ehbilling made no payment in that range. To select a billing period, whenever it was paid, use --period.")
	}
	if result.Acknowledged > 0 {
		a.printNotef("Not listed: %s.", output.FormatCount(result.Acknowledged, "acknowledged difference"))
	}
	if result.Repaired > 0 {
		a.printNotef("Repaired %d; %d left.", result.Repaired, result.Differences-result.Repaired)
	}
}

// printDifferences prints each difference as it is found.
func (a *app) printDifferences(ctx context.Context, op *operator.Operator, comparison reconcile.Comparison, options reconcileOptions,
) (result reconcile.Result, err error) {
	progress := output.NewProgress(a.stderr, "comparing", "Stripe object")
	defer progress.Done()
	comparison.OnProgress = newProgressCallback(progress)
	differences := func(yield func(billing.Difference, error) bool) {
		comparison.OnDifference = func(d billing.Difference) error {
			if !yield(d, nil) {
				return io.ErrClosedPipe
			}
			return nil
		}
		var err error
		if result, err = op.Reconcile(ctx, comparison, string(options.note)); err != nil && !errors.Is(err, io.ErrClosedPipe) {
			yield(billing.Difference{}, err)
		}
	}
	err = output.WriteList(progress.WrapWriter(a.stdout), options.format, report.DifferenceColumns, differences)
	return result, err
}

func describeTimeRange(timeRange billing.TimeRange) string {
	from, to := "the beginning", "now"
	if !timeRange.From.IsZero() {
		from = report.FormatTime(timeRange.From)
	}
	if !timeRange.To.IsZero() {
		to = report.FormatTime(timeRange.To)
	}
	return "from " + from + " until " + to
}
