package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/importfile"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/settings"
)

// maxPrintedErrors limits the output for a file in which every row is invalid.
const maxPrintedErrors = 100

func (a *app) newImportCommand() *cobra.Command {
	var flags actionFlags
	var period selector.Text
	var skipWithoutID bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Mark what another system already billed, so that it is never charged",
		Long: `Import reads events, or a CSV as Excel or Stripe's Dashboard saves it, and marks
each as paid_elsewhere. The import is atomic: if any line is invalid, the ledger
is unchanged. Importing a file twice changes nothing. - is standard input.`,
		Example: `  ehbilling charges import billed.jsonl
  ehbilling charges import payments.csv --period 2026-10 --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.importFile(cmd.Context(), args[0], period, skipWithoutID, flags.toOptions())
		},
	}
	cmd.Flags().Var(&period, "period", "the billing period of rows that have none")
	cmd.Flags().BoolVar(&skipWithoutID, "skip-without-id", false, "skip CSV rows that have no account or order id, such as payments for other products")
	flags.addFlags(cmd, "")
	return cmd
}

func (a *app) importFile(ctx context.Context, path string, periodText selector.Text, skipWithoutID bool, options operator.ActionOptions) error {
	file, err := a.openInput(path)
	if err != nil {
		return err
	}
	if err := a.loadSettings(settings.NeedEvents | settings.NeedDatabase); err != nil {
		return err
	}
	op, err := a.openOperator(ctx)
	if err != nil {
		return err
	}
	period, err := selector.ParsePeriod(op.Rules().PeriodKind, periodText, time.Now())
	if err != nil {
		return err
	}
	name := strings.ToValidUTF8(filepath.Base(path), "?")
	if path == "-" {
		name = "standard input"
	}

	records := importfile.ReadRecords(op.Rules(), file, period)
	if skipWithoutID {
		records = importfile.SkipRowsWithoutID(records)
	}
	progress := output.NewProgress(a.stderr, "importing", "row")
	var rowErrors []error
	result, err := op.Import(ctx, func(yield func(event.Record, error) bool) {
		for record, err := range records {
			if progress.Add(1); err != nil {
				err = fmt.Errorf("nothing was imported: %s: %w", name, err)
			}
			if !yield(record, err) {
				return
			}
		}
	}, name, options, func(rowError error) {
		if len(rowErrors) < maxPrintedErrors {
			rowErrors = append(rowErrors, rowError)
		}
	})
	progress.Done()
	for _, rowError := range rowErrors {
		for line := range strings.Lines(rowError.Error()) {
			a.printNotef("%s", strings.TrimSpace(line))
		}
	}
	switch {
	case errors.Is(err, operator.ErrImportUnfinished):
		a.printNotef("%s", err) // an interrupt would otherwise print only "Interrupted."
		return errors.Join(errReported, err)
	case errors.Is(err, operator.ErrInvalidRows):
		return fmt.Errorf("%w: %s has %s", err, name, output.FormatCount(result.Invalid, "invalid row"))
	case errors.Is(err, operator.ErrNoPayments):
		return fmt.Errorf("%w: %s contains no payment (%s skipped)", err, name, output.FormatCount(result.Skipped, "row"))
	case err != nil:
		return err
	}
	a.printImportResult(result, options)
	return nil
}

func (a *app) printImportResult(result operator.ImportResult, options operator.ActionOptions) {
	verb, marked := "Marked", money.Tally{Count: int64(result.Inserted + result.Updated), TotalMinor: result.TotalMinor}
	if options.DryRun {
		verb = "Would mark"
	}
	a.printf("%s %s as paid elsewhere: %d new, and %d that the ledger had as unpaid.", verb, report.DescribeTally(marked, "charge"), result.Inserted, result.Updated)
	if result.Duplicates > 0 {
		a.printf("Marked before: %s.", output.FormatCount(result.Duplicates, "row"))
	}
	if result.Skipped > 0 {
		a.printf("Skipped (unpaid, in another scope, without an id, erased, ignored by the mapping, or a total): %s.", output.FormatCount(result.Skipped, "row"))
	}
	if result.Unverified > 0 {
		a.printf("Applied by a running instance: %s. Import the file again to see whether ehbilling had collected any of them.",
			output.FormatCount(result.Unverified, "row"))
	}
	if result.Collected > 0 {
		a.printf("Already collected by ehbilling, and unchanged: %s. If the other system billed them too, they were paid twice: run 'ehbilling reconcile'.",
			output.FormatCount(result.Collected, "row"))
	}
}
