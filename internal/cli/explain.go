package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/settings"
)

// maxExplainLimit bounds --limit, because the history of every charge is loaded into memory.
const maxExplainLimit = 1000

type explainOptions struct {
	limit  int
	stripe bool
	format output.Format
}

func (a *app) newExplainCommand() *cobra.Command {
	var options explainOptions
	cmd := &cobra.Command{
		Use:   "explain ID",
		Short: "Show the history of an account, order, customer, charge or payment",
		Long: `Explain shows, newest charge first, the events and their origins, Stripe's
responses, the operator actions, and what happens next.

With --stripe it also lists the customer's payments at Stripe, and exits 1 if one
was made twice, by ehbilling or by another system.`,
		Example: "  ehbilling explain acc-42\n  ehbilling explain cus_123 --stripe",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.limit < 1 || options.limit > maxExplainLimit {
				return newUsageError("--limit must be from 1 to %d, got %d; 'charges list' has no limit", maxExplainLimit, options.limit)
			}
			return a.explainID(cmd.Context(), strings.TrimSpace(args[0]), options)
		},
	}
	cmd.Flags().IntVar(&options.limit, "limit", 12, "maximum number of charges")
	cmd.Flags().BoolVar(&options.stripe, "stripe", false, "also compare with Stripe; requires the Stripe API key")
	addObjectOutputFlag(cmd, &options.format)
	return cmd
}

func (a *app) explainID(ctx context.Context, id string, options explainOptions) error {
	store, _, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	explanation, err := report.LoadExplanation(ctx, store, id, options.limit)
	if err != nil {
		return wrapReportError(err)
	}
	if options.stripe && len(explanation.Histories) > 0 {
		if err := a.loadSettings(settings.NeedStripe); err != nil {
			return err
		}
		op, err := a.openOperator(ctx)
		if err != nil {
			return err
		}
		if err := explanation.CompareWithStripe(ctx, op.Operator); err != nil {
			return err
		}
	}
	if options.format == output.JSON {
		err = output.WriteObject(a.stdout, explanation.ToObject())
	} else {
		a.printExplanation(explanation)
	}
	if err == nil && len(explanation.Differences) > 0 {
		return errReported
	}
	return err
}

func (a *app) printExplanation(explanation report.Explanation) {
	for _, line := range explanation.Summarize() {
		a.printf("%s", line)
	}
	for _, d := range explanation.DeadLetters {
		a.printf("An event from %s could not be decoded, and is dead letter %s (%s): %s", d.Origin, d.ID, d.State, d.Reason)
	}
	for _, history := range explanation.Histories {
		charge := history.Charge
		a.printf("")
		a.printf("%s: %s", charge.ChargeID, report.DescribeCharge(charge))
		a.printf("%s", strings.TrimSpace(report.DescribeOutcome(charge)+" "+explanation.Health.AdviseOnCharge(charge).String()))
		for _, entry := range report.BuildTimeline(history) {
			if entry.At.IsZero() {
				a.printf("  %s", entry.Text)
			} else {
				a.printf("  %s  %s", report.FormatTime(entry.At), entry.Text)
			}
		}
	}
}
