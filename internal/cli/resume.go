package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

func (a *app) newResumeCommand() *cobra.Command {
	var flags actionFlags
	var digest selector.Text
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "End a pause, and collect the charges that it held",
		Long: `Resume ends a pause and schedules the charges that it held; the other holds still
apply. Without --yes it shows their count, total and digest and, after a restore,
what to check.`,
		Example: "  ehbilling resume\n  ehbilling resume --yes --digest 5f1c0e9a7b3d2c48",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runResume(cmd.Context(), flags, string(digest)) },
	}
	flags.addFlags(cmd, "end the pause")
	addDigestFlag(cmd, &digest)
	return cmd
}

func (a *app) runResume(ctx context.Context, flags actionFlags, digest string) error {
	bulk, err := a.openOperator(ctx)
	if err != nil {
		return err
	}
	preview, err := bulk.PreviewResume(ctx, digest)
	switch {
	case errors.Is(err, billing.ErrNotAllowed):
		return err
	case err != nil:
		return wrapDatabaseError(err)
	case preview.Controls.Paused:
		a.printf("Charging is paused: %s", preview.Controls.PauseReason)
	case !preview.CanResume():
		a.printf("Charging is not paused.")
		return nil
	}
	a.printf("The pause holds %s.", report.DescribeTally(preview.Selection.Total, "charge"))
	for _, line := range report.DescribeByReasonCode(preview.Selection.ByReasonCode, "charge") {
		a.printf("%s", line)
	}
	if flags.dryRun || !flags.yes {
		a.printOtherHolds(preview.OtherHolds)
		a.printf("Digest: %s", preview.Selection.Digest())
	}
	if preview.Controls.RollbackDetected {
		a.printAdvice(report.RollbackChecklist)
	}
	switch {
	case flags.dryRun:
		return nil
	case !flags.yes:
		return newUsageError("nothing was changed: add --yes to confirm")
	}
	return a.resumeCharging(ctx, bulk, preview, a.newOptionsWithCaps(flags))
}

func (a *app) resumeCharging(ctx context.Context, bulk operator.Bulk, preview operator.ResumePreview, options operator.ActionOptions) error {
	progress := output.NewProgress(a.stderr, "scheduling", "charge")
	_, err := bulk.ResumeAsPreviewed(ctx, preview, options, newProgressCallback(progress))
	progress.Done()
	if errors.Is(err, billing.ErrNotAllowed) {
		return err
	} else if err != nil {
		a.printNotef("The pause may have ended already. Running instances schedule the remaining charges: see 'ehbilling status'.")
		return err
	}
	health, err := report.LoadHealth(ctx, bulk.Ledger)
	switch {
	case err != nil:
		return wrapDatabaseError(err)
	case health.IsImpaired():
		a.printf("The pause has ended. %s See 'ehbilling status'.", report.Status{Health: health}.DescribeCharging())
	default:
		a.printf("Charging is on. Running instances collect the charges that were held: see 'ehbilling report --watch'.")
	}
	held, err := bulk.Ledger.SumHeldCharges(ctx)
	delete(held, billing.ReasonPaused)
	a.printOtherHolds(held)
	return wrapDatabaseError(err)
}

func (a *app) printOtherHolds(held map[billing.ReasonCode]money.Tally) {
	if len(held) > 0 {
		a.printf("These stay held (see 'ehbilling charges list --state held'):")
	}
	for _, line := range report.DescribeByReasonCode(held, "charge") {
		a.printf("%s", line)
	}
}

// newProgressCallback adapts progress to a callback that receives the running total.
func newProgressCallback(progress *output.Progress) func(int) {
	previousTotal := 0
	return func(total int) {
		progress.Add(total - previousTotal)
		previousTotal = total
	}
}
