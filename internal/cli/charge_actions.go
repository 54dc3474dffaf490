package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/importfile"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
)

var helpByChargeAction = map[string]commandHelp{
	"retry": {
		short: "Retry declined or failed charges",
		long: `Retry schedules another attempt of a declined, requires_action or failed charge,
with the payment method that its event named, or else the customer's current
default. --payment-method replaces the method. A running instance makes the attempt.
On a paid charge whose adjustment has stopped, it continues the adjustment.`,
		example: `  ehbilling charges retry chg_49c227eba17c31e91b0dcd59e45f8edb
  ehbilling charges retry --state declined --ids new-cards.txt --yes`,
	},
	"release": {
		short: "Release held charges",
		long: `Release exempts a held charge from every hold but a pause. The exemption lasts
through later retries and pauses, until the amount, currency or customer changes.`,
		example: `  ehbilling charges release --customer cus_123 --reason-code over_charge_cap --note "checked with sales" --yes`,
	},
	"approve": {
		short: "Approve charges that await approval",
		long: `Approve lifts the hold of EHBILLING_REQUIRE_APPROVAL. The other holds still apply.
With --digest, it approves exactly the charges of a preview, or none.`,
		example: `  ehbilling charges approve --period 2026-10
  ehbilling charges approve --period 2026-10 --digest 5f1c0e9a7b3d2c48 --yes`,
	},
	"cancel": {
		short: "Cancel unpaid charges",
		long: `Cancel closes an unpaid charge, so that a duplicate of its event charges nothing.
Its open PaymentIntent is canceled first, which requires the Stripe key.`,
		example: `  ehbilling charges cancel --state declined --period 2026-07 --note "written off" --yes`,
	},
	"adjust": {
		short: "Set the correct total of a charge",
		long: `Adjust states the correct total of one charge, not the difference. If the charge is
paid, a running instance refunds or collects the difference, once. If it is unpaid,
the total replaces its amount. Without --yes, this only shows what would happen.`,
		example: `  ehbilling charges adjust chg_49c227eba17c31e91b0dcd59e45f8edb --amount-cents 9000 --note "goodwill" --yes`,
	},
	"refund": {
		short: "Refund charges in full",
		long: `Refund sets the total of each charge to zero. A running instance refunds whatever has
not been refunded yet. Without --yes, this only shows what would happen.`,
		example: `  ehbilling charges refund chg_49c227eba17c31e91b0dcd59e45f8edb --yes
  ehbilling charges refund --period 2026-10 --ids trial-accounts.txt --note "billed during the trial" --yes`,
	},
	"mark-paid": {
		short: "Record that charges were paid outside ehbilling",
		long: `Mark-paid records that the customer paid outside ehbilling. The charge's open
PaymentIntent is canceled first, which requires the Stripe key.`,
		example: `  ehbilling charges mark-paid chg_49c227eba17c31e91b0dcd59e45f8edb --note "bank transfer 4711"`,
	},
}

func (a *app) newChargeActionCommand(action operator.ChargeAction) *cobra.Command {
	var selection operator.ChargeSelection
	var idFile selector.Text
	command := bulkCommand{ActionNames: action.ActionNames, noun: "charge"}
	var cmd *cobra.Command
	if action.TakesTotal {
		cmd = command.newCommand(helpByChargeAction[action.Name], nil)
		cmd.Use, cmd.Args = "adjust ID --amount-cents N", cobra.ExactArgs(1)
		cmd.Flags().Func("amount-cents", "set the total to `N`, in the currency's minor unit", func(text string) error {
			totalMinor, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return errors.New("expected an integer in the currency's minor unit, such as 9000 for 90.00 USD")
			}
			command.totalMinor = &totalMinor
			return operator.ValidateTotal(command.totalMinor)
		})
	} else {
		cmd = command.newCommand(helpByChargeAction[action.Name], selection.Selectors.Parameters())
		cmd.Flags().Var(&idFile, "ids", "only the charges, accounts, orders or customers that `FILE` lists; - is standard input")
	}
	if action.IsAdjustment {
		cmd.Flags().Lookup("yes").Usage = "confirm the action, also for ids"
	}
	if action.TakesPaymentMethod {
		cmd.Flags().Var(&command.paymentMethod, "payment-method", "the id of the payment method to use from now on, or default for the customer's default")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selection.IDs = args
		return a.runChargeAction(cmd.Context(), command, action, selection, string(idFile))
	}
	return cmd
}

func (a *app) runChargeAction(ctx context.Context, command bulkCommand, action operator.ChargeAction, selection operator.ChargeSelection, idFile string) error {
	hasSelectors := selection.Selectors.IsSet() || idFile != ""
	if _, err := selector.ParseIDs(selection.IDs, selector.ChargeIDPrefix, hasSelectors); err != nil {
		return err // reported before connecting to the database
	}
	bulk, err := a.openOperator(ctx)
	if err != nil {
		return err
	}
	if idFile != "" {
		ids, err := a.readIDFile(idFile, bulk.Rules())
		if err != nil {
			return err
		}
		selection.IDList = operator.NewIDList(ids)
	}
	err = a.runBulk(command, hasSelectors || action.IsAdjustment, func(options operator.BulkOptions) (iter.Seq2[operator.Result, error], error) {
		return bulk.RunChargeAction(ctx, action, selection, options)
	})
	if ids := selection.IDList.ListUnmatched(); len(ids) > 0 {
		a.printNotef("No selected charge for %s in %s, such as %s.", output.FormatCount(len(ids), "id"), idFile, strings.Join(ids[:min(len(ids), 5)], ", "))
	}
	return err
}

// readIDFile reads a FILE argument that lists ids. An empty list is an error.
func (a *app) readIDFile(path string, rules event.Rules) ([]string, error) {
	file, err := a.openInput(path)
	if err != nil {
		return nil, err
	}
	ids, err := importfile.ReadIDs(rules, file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return ids, nil
}
