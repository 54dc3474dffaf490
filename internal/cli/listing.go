package cli

import (
	"errors"
	"iter"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

// listOptions are the flags that `charges list` and `dead-letters list` share.
type listOptions struct {
	ledger.Range

	format output.Format
}

func (o *listOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntVar(&o.Limit, "limit", 0, "maximum number of rows (default all)")
	cmd.Flags().BoolVar(&o.NewestFirst, "newest", false, "list the newest first")
	addOutputFlag(cmd, &o.format)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("limit") && o.Limit < 1 {
			return newUsageError("--limit must be 1 or more, got %d", o.Limit)
		}
		return nil
	}
}

// printList streams rows to standard output, and calls onRow for each.
func printList[T any](a *app, format output.Format, noun string, columns []output.Column[T], rows iter.Seq2[T, error], onRow func(T)) error {
	progress := a.listProgress("listing", noun)
	defer progress.Done()
	return output.WriteList(a.stdout, format, columns, observeRows(rows, func(row T) {
		progress.Add(1)
		onRow(row)
	}))
}

// observeRows returns rows unchanged, and calls onRow for each row that is read.
func observeRows[T any](rows iter.Seq2[T, error], onRow func(T)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for row, err := range rows {
			if err == nil {
				onRow(row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// addObjectOutputFlag adds --output to a command that prints one object, which has no CSV form.
func addObjectOutputFlag(cmd *cobra.Command, format *output.Format) {
	cmd.Flags().VarP(format, "output", "o", "output format; csv is not supported")
	addFlagCompletion(cmd, "output", string(output.Table), string(output.JSON))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *format == output.CSV {
			return newUsageError("--output csv is supported only for lists; use json")
		}
		return nil
	}
}

// wrapReportError is wrapDatabaseError for a read model, whose ErrNotFound is not a database error.
func wrapReportError(err error) error {
	if errors.Is(err, report.ErrNotFound) {
		return err
	}
	return wrapDatabaseError(err)
}
