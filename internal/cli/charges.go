package cli

import (
	"context"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

func (a *app) newChargesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "charges", Aliases: []string{"charge"}, Short: "List charges, and collect, close, adjust or import them"}
	cmd.AddCommand(a.newChargesListCommand(), a.newImportCommand(), a.newLinkCommand())
	for _, action := range operator.ChargeActions {
		cmd.AddCommand(a.newChargeActionCommand(action))
	}
	return cmd
}

func (a *app) newChargesListCommand() *cobra.Command {
	var selectors selector.Charges
	var options listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List charges, oldest first",
		Long: `List prints the charges that match every selector. Their count and net total go to
standard error, so that redirected output contains only the rows.`,
		Example: `  ehbilling charges list --state declined,failed --period last
  ehbilling charges list --newest --limit 20
  ehbilling charges list --period 2026-10 --state succeeded --output csv > october.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.listCharges(cmd.Context(), selectors, options) },
	}
	addSelectorFlags(cmd, selectors.Parameters())
	options.addFlags(cmd)
	return cmd
}

func (a *app) listCharges(ctx context.Context, selectors selector.Charges, options listOptions) error {
	store, rules, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	filter, err := selectors.BuildFilter(rules.PeriodKind)
	if err != nil {
		return err
	}
	// A list holds only two pages, so the default GOGC would spend a third of an export on garbage collection.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var listed money.Tally
	var qualifier string
	err = printList(a, options.format, "charge", report.NewChargeColumns(rules.Identity), store.ListCharges(ctx, filter, options.Range),
		func(c billing.Charge) {
			listed.Add(1, c.GetNetMinor(), c.Currency)
			if c.GetNetMinor() != c.AmountMinor {
				qualifier = ", net of refunds"
			}
		})
	if err == nil && options.format != output.JSON {
		a.printNotef("%s%s.", report.DescribeTally(listed, "charge"), qualifier)
	}
	return err
}
