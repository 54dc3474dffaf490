package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

func (a *app) newStatusCommand() *cobra.Command {
	var (
		format   output.Format
		exitZero bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the health of the instances, partition owners, lag, totals and warnings",
		Long: `Status reads the ledger and the source. If the source is unavailable, it still
shows the ledger, and exits 1.

It also exits 1 if charging is stalled: an instance cannot use Stripe or another
dependency, or no instance runs while events or charges wait. A pause is not a
failure. CSV output contains only the totals, and does not check for a stall.`,
		Example: "  ehbilling status\n  ehbilling status --output json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.showStatus(cmd.Context(), format, exitZero) },
	}
	cmd.Flags().BoolVar(&exitZero, "exit-zero", false, "exit 0 even if charging is stalled")
	addOutputFlag(cmd, &format)
	return cmd
}

func (a *app) showStatus(ctx context.Context, format output.Format, exitZero bool) error {
	if err := a.loadSettings(needPositions); err != nil {
		return err
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	status, err := report.LoadStatus(ctx, store)
	switch {
	case err != nil:
		return wrapDatabaseError(err)
	case format == output.CSV:
		return a.printTotals(format, status.Totals)
	case format == output.JSON:
		status.Source, status.Partitions, err = a.listPartitions(ctx)
		err = errors.Join(err, output.WriteObject(a.stdout, status))
	default:
		err = a.printStatus(ctx, format, &status)
	}
	if err == nil && status.IsStalled() && !exitZero {
		return errReported
	}
	return err
}

// printStatus prints the ledger's part before it reads status.Partitions, because the source may be slow or unavailable.
func (a *app) printStatus(ctx context.Context, format output.Format, status *report.Status) (err error) {
	a.printf("%s", status.DescribeCharging())
	for _, problem := range status.ListHealthProblems() {
		a.printf("%s", problem)
	}
	a.printAdvice(status.ListWarnings())
	if status.IgnoredEvents > 0 {
		a.printf("The mapping has ignored %s.", output.FormatCount(status.IgnoredEvents, "event"))
	}
	if len(status.Totals) > 0 {
		a.printf("")
		if err := a.printTotals(format, status.Totals); err != nil {
			return err
		}
	}
	if status.Source, status.Partitions, err = a.listPartitions(ctx); err != nil {
		return err
	}
	a.printf("")
	if err := output.WriteList(a.stdout, format, report.PartitionColumns, output.IterateRows(status.Partitions)); err != nil {
		return err
	}
	lag, unowned := report.DescribeBacklog(status.Partitions)
	a.printf("%s", lag)
	if unowned != "" {
		a.printf("%s", unowned)
	}
	return nil
}

func (a *app) printAdvice(lines []report.Advice) {
	for _, line := range lines {
		a.printf("%s", line)
	}
}

func (a *app) printTotals(format output.Format, totals []report.Total) error {
	return output.WriteList(a.stdout, format, report.TotalColumns, output.IterateRows(totals))
}
