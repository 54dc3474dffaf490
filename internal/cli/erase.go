package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

const maxListedIDs = 10

func (a *app) newEraseCommand() *cobra.Command {
	var (
		flags                         actionFlags
		customerID, accountID, digest selector.Text
	)
	cmd := &cobra.Command{
		Use:   "erase --customer ID | --account ID",
		Short: "Remove a customer's or an account's ids, text and dead letters from the ledger",
		Long: `Erase replaces the customer, account and order ids of the charges by "[erased]",
removes their payment methods, descriptions, reasons and notes, also from their
history, and deletes their dead letters. It cannot be undone, so it only prints
a preview until you add --yes. Charge ids, amounts and totals remain.

It is rejected while a charge is open: collect or cancel that first. The same
events are not charged or stored again. An event for a new period or order is
charged as usual. Stripe's own records are not changed.`,
		Example: "  ehbilling erase --customer cus_123\n  ehbilling erase --account acc-42 --note \"request 2026-114\" --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			owner := billing.Owner{CustomerID: string(customerID), AccountID: string(accountID)}
			if err := owner.Validate(); err != nil {
				return newUsageError("%s", err) // reported before connecting to the database
			}
			bulk, err := a.openLedgerOperator(cmd.Context())
			if err != nil {
				return err
			}
			options := operator.BulkOptions{ActionOptions: flags.toOptions(), Digest: string(digest)}
			options.DryRun = flags.dryRun || !flags.yes
			plan, err := bulk.Erase(cmd.Context(), owner, options)
			if err != nil {
				return err
			}
			a.printErasure(plan, options.DryRun, flags.dryRun)
			if !flags.yes && !flags.dryRun {
				return newUsageError("nothing was changed: add --yes to confirm, or --dry-run to list each charge and dead letter")
			}
			return nil
		},
	}
	cmd.Flags().Var(&customerID, "customer", "a Stripe customer id")
	cmd.Flags().Var(&accountID, "account", "an account id")
	flags.addFlags(cmd, "erase; this cannot be undone")
	addDigestFlag(cmd, &digest)
	return cmd
}

func (a *app) printErasure(plan operator.ErasurePlan, isPreview, listsRows bool) {
	var charges money.Tally
	for _, c := range plan.Charges {
		if charges.Add(1, c.AmountMinor, c.Currency); listsRows {
			a.printf("%s (%s): %s", c.ChargeID, c.State, report.DescribeCharge(c))
		}
	}
	for _, d := range plan.DeadLetters {
		if listsRows {
			a.printf("%s (%s): %s", d.ID, d.State, d.ReasonCode)
		}
	}
	verb := "Erased"
	if isPreview {
		verb = "Would erase"
	}
	a.printNotef("%s %s from %s, and %s.", verb, formatIDs(plan.IDs), report.DescribeTally(charges, "charge"), output.FormatCount(len(plan.DeadLetters), "dead letter"))
	if plan.Selection.Total.Count == 0 {
		a.printNotef("No charge or dead letter has this id: it is already erased, or is mistyped. IDs are case-sensitive.")
	}
	if len(plan.SharedIDs) > 0 {
		a.printNotef("Other charges or dead letters have and keep %s.", formatIDs(plan.SharedIDs))
	}
	if isPreview {
		a.printNotef("Digest: %s", plan.Selection.Digest())
	}
}

func formatIDs(ids []string) string {
	if len(ids) > maxListedIDs {
		return strings.Join(ids[:maxListedIDs], ", ") + " and " + output.FormatCount(len(ids)-maxListedIDs, "other id")
	}
	return strings.Join(ids, ", ")
}
