package cli

import (
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// actionFlags are the flags of every command that changes the ledger.
type actionFlags struct {
	note        selector.Text
	dryRun, yes bool
}

// addFlags hides --yes if yesUsage is "". Every such command accepts it, so that a script need not know which ones require it.
func (f *actionFlags) addFlags(cmd *cobra.Command, yesUsage string) {
	cmd.Flags().Var(&f.note, "note", "the reason for this action, stored in the history")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would happen, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, yesUsage)
	cmd.Flags().Lookup("yes").Hidden = yesUsage == ""
}

func (f *actionFlags) toOptions() operator.ActionOptions {
	return operator.ActionOptions{Note: string(f.note), DryRun: f.dryRun}
}

// newOptionsWithCaps adds the terminal's caps, and so requires loaded settings. Package operator decides which actions use them.
func (a *app) newOptionsWithCaps(flags actionFlags) operator.ActionOptions {
	options := flags.toOptions()
	options.CapOverrides = a.cfg.Charging.HoldSettings().Caps
	return options
}

func addSelectorFlags(cmd *cobra.Command, parameters []selector.Parameter) {
	for _, parameter := range parameters {
		cmd.Flags().Var(parameter.Value, parameter.Name, parameter.Description)
		if parameter.Choices != nil {
			addFlagCompletion(cmd, parameter.Name, parameter.Choices...)
		}
	}
}

type commandHelp struct{ short, long, example string }

// A bulkCommand is a command that applies an action to ids or selectors.
type bulkCommand struct {
	operator.ActionNames
	actionFlags

	digest selector.Text
	// paymentMethod is set only for `charges retry`.
	paymentMethod selector.Text
	// totalMinor is set only for `charges adjust`, and includePaid only for `dead-letters apply`.
	totalMinor  *int64
	includePaid bool
	noun        string
	format      output.Format
}

func (b *bulkCommand) newCommand(help commandHelp, parameters []selector.Parameter) *cobra.Command {
	cmd := &cobra.Command{Use: b.Name + " ID... | SELECTORS", Short: help.short, Long: help.long, Example: help.example}
	addSelectorFlags(cmd, parameters)
	b.addFlags(cmd, "apply the action to everything that the selectors match")
	addDigestFlag(cmd, &b.digest)
	addOutputFlag(cmd, &b.format)
	return cmd
}

func addDigestFlag(cmd *cobra.Command, digest *selector.Text) {
	cmd.Flags().Var(digest, "digest", "change nothing unless the selection still has this digest, which the preview prints")
}

// runBulk prints the results of runAction. If needsConfirmation is set and --yes is not, it prints only the summary of a dry run.
func (a *app) runBulk(b bulkCommand, needsConfirmation bool, runAction func(operator.BulkOptions) (iter.Seq2[operator.Result, error], error)) error {
	unconfirmed := needsConfirmation && !b.yes && !b.dryRun
	b.dryRun = b.dryRun || unconfirmed

	progress := output.NewProgress(a.stderr, "processing", b.noun)
	stdout := progress.WrapWriter(a.stdout)
	if unconfirmed {
		stdout = io.Discard
	}
	var summary operator.Summary
	options := operator.BulkOptions{ActionOptions: a.newOptionsWithCaps(b.actionFlags), Digest: string(b.digest), OnProgress: func() { progress.Add(1) }}
	options.PaymentMethod, options.TotalMinor, options.IncludePaid = string(b.paymentMethod), b.totalMinor, b.includePaid
	results, err := runAction(options)
	if err == nil {
		err = output.WriteList(stdout, b.format, report.NewResultColumns(b.ActionNames, b.dryRun), observeRows(results, summary.Add))
	}
	progress.Done()
	if summary.Applied.Count == 0 && summary.RejectedCount == 0 {
		if err == nil {
			a.printNotef("There is no %s to %s among those selected.", b.noun, b.Verb)
		}
		return err
	}
	for _, line := range report.DescribeSummary(b.ActionNames, b.noun, b.dryRun, summary) {
		a.printNotef("%s", line)
	}
	if b.dryRun && err == nil {
		a.printNotef("Selected, by reason code:")
		for _, line := range report.DescribeByReasonCode(summary.Selection.ByReasonCode, b.noun) {
			a.printNotef("%s", line)
		}
		a.printNotef("Digest: %s", summary.Selection.Digest())
	}
	switch {
	case err != nil:
		return err
	case unconfirmed:
		return newUsageError("nothing was changed: add --yes to confirm, or --dry-run to list each %s", b.noun)
	case summary.RejectedCount > 0:
		return errReported
	}
	return nil
}
