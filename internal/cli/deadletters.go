package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

func (a *app) newDeadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dead-letters", Aliases: []string{"dead-letter"},
		Short: "List, show, replay, apply, discard or purge events that did not become a charge",
	}
	cmd.AddCommand(a.newDeadLettersListCommand(), a.newDeadLettersShowCommand(), a.newDeadLettersPurgeCommand())
	for _, action := range operator.DeadLetterActions {
		cmd.AddCommand(a.newDeadLetterActionCommand(action))
	}
	return cmd
}

func (a *app) newDeadLettersListCommand() *cobra.Command {
	var selectors selector.DeadLetters
	var options listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List open dead letters, oldest first",
		Example: "  ehbilling dead-letters list --reason-code conflict\n  ehbilling dead-letters list --state all --output csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.listDeadLetters(cmd.Context(), selectors, options)
		},
	}
	addSelectorFlags(cmd, selectors.Parameters())
	options.addFlags(cmd)
	return cmd
}

func (a *app) listDeadLetters(ctx context.Context, selectors selector.DeadLetters, options listOptions) error {
	store, rules, err := a.openLedgerWithRules(ctx)
	if err != nil {
		return err
	}
	filter, err := selectors.BuildFilter(rules.PeriodKind)
	if err != nil {
		return err
	}
	rowCount := 0
	err = printList(a, options.format, "dead letter", report.NewDeadLetterColumns(rules.Identity), store.ListDeadLetters(ctx, filter, options.Range),
		func(ledger.DeadLetterSummary) { rowCount++ })
	if err == nil && options.format != output.JSON {
		a.printNotef("%s.", output.FormatCount(rowCount, strings.TrimSpace(string(filter.State)+" dead letter")))
	}
	return err
}

func (a *app) newDeadLettersShowCommand() *cobra.Command {
	var format output.Format
	var raw bool
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a dead letter's bytes, reason and origins",
		Example: `  ehbilling dead-letters show dl_5e0f...
  ehbilling dead-letters show dl_5e0f... --raw > event.json   # to fix and send again`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if raw && output.IsTerminal(a.stdout) {
				return newUsageError("--raw does not escape control characters; redirect the output to a file or a pipe")
			}
			return a.showDeadLetter(cmd.Context(), strings.TrimSpace(args[0]), format, raw)
		},
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the event's exact bytes")
	addObjectOutputFlag(cmd, &format)
	cmd.MarkFlagsMutuallyExclusive("raw", "output")
	return cmd
}

func (a *app) showDeadLetter(ctx context.Context, id string, format output.Format, raw bool) error {
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	deadLetter, err := report.LoadDeadLetter(ctx, store, id)
	switch {
	case err != nil:
		return wrapReportError(err)
	case raw:
		_, err := a.stdout.Write(deadLetter.Raw)
		return err
	case format == output.JSON:
		return output.WriteObject(a.stdout, deadLetter.ToObject())
	}
	a.printDeadLetter(deadLetter)
	return nil
}

func (a *app) printDeadLetter(d report.DeadLetterDetail) {
	a.printf("Dead letter %s is %s.", d.ID, d.State)
	a.printf("Reason: %s", d.Reason)
	if d.Actor != "" {
		a.printf("Last handled by %s.%s", d.Actor, report.FormatNote(d.Note))
	}
	a.printf("Received in %s:", output.FormatCount(d.Occurrences.Total, "event"))
	for _, occurrence := range d.Occurrences.First {
		a.printf("  %s  %s", report.FormatTime(occurrence.At), occurrence.Origin)
	}
	if omitted := d.Occurrences.Total - int64(len(d.Occurrences.First)); omitted > 0 {
		a.printf("  and %d more, the last from %s", omitted, d.Origin)
	}
	a.printf("Body, %s:", output.FormatCount(len(d.Raw), "byte"))
	for line := range strings.Lines(string(d.Raw)) {
		a.printf("  %s", strings.TrimRight(line, "\r\n"))
	}
	if advice := report.AdviseOnDeadLetter(d.DeadLetter); advice != nil {
		a.printf("Next: %s", advice)
	}
}
