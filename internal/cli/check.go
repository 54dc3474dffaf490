package cli

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
)

type checkOptions struct {
	format   output.Format
	source   bool
	limit    int
	problems bool
}

func (a *app) newCheckCommand() *cobra.Command {
	var options checkOptions
	cmd := &cobra.Command{
		Use:   "check FILE | --source",
		Short: "Show what a file of events would charge, without charging",
		Long: `Check decodes events as the service does, and shows each record as a charge, a
duplicate ("repeat"), a conflict or a dead letter. It compares records with each
other, not with the ledger, so checking a file requires only EHBILLING_CURRENCY.
With EHBILLING_EVENT_MAPPING, it also shows each output and each ignored event.

FILE contains JSON Lines or a JSON array; - is standard input. The exit code is 1
if there is a conflict or a dead letter.`,
		Example: `  EHBILLING_CURRENCY=usd ehbilling check october.jsonl
  ehbilling check october.jsonl --problems
  ehbilling check --source --limit 20 --output json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case options.source == (len(args) == 1):
				return newUsageError("give either a FILE or --source")
			case options.limit < 1 || cmd.Flags().Changed("limit") && !options.source:
				return newUsageError("--limit requires --source, and must be 1 or more")
			case options.source:
				return a.checkSource(cmd.Context(), options)
			}
			return a.checkFile(cmd.Context(), args[0], options)
		},
	}
	cmd.Flags().BoolVar(&options.source, "source", false, "sample the hub, topic or queue, without consuming events")
	cmd.Flags().IntVar(&options.limit, "limit", 100, "number of events that --source samples")
	cmd.Flags().BoolVar(&options.problems, "problems", false, "list only conflicts and dead letters")
	addOutputFlag(cmd, &options.format)
	return cmd
}

func (a *app) checkFile(ctx context.Context, path string, options checkOptions) error {
	if err := a.loadSettings(settings.NeedEvents); err != nil {
		return err
	}
	records, err := a.readEvents(path)
	if err != nil {
		return err
	}
	return a.printCheck(ctx, options, func(yield func(report.CheckedRecord, error) bool) {
		for record, err := range records {
			if !yield(report.CheckedRecord{Record: record, Origin: "line " + strconv.Itoa(record.Line)}, err) {
				return
			}
		}
	})
}

// readEvents streams the records of a FILE argument. An empty file is an
// error, because it usually results from a failed export.
func (a *app) readEvents(path string) (iter.Seq2[event.Record, error], error) {
	file, err := a.openInput(path)
	if err != nil {
		return nil, err
	}
	if path == "-" {
		path = "standard input"
	}
	return func(yield func(event.Record, error) bool) {
		empty := true
		for record, err := range a.cfg.Events.Rules().Scan(file) {
			empty = false
			if err != nil {
				err = fmt.Errorf("read %s: %w", path, err)
			}
			if !yield(record, err) {
				return
			}
		}
		if empty {
			yield(event.Record{}, fmt.Errorf("%s contains no events", path))
		}
	}, nil
}

func (a *app) checkSource(ctx context.Context, options checkOptions) error {
	if err := a.loadSettings(settings.NeedEvents | settings.NeedSource); err != nil {
		return err
	}
	source, err := a.resources.NewSource(ctx, service.SourceOptions{})
	if err != nil {
		return err
	}
	sampleCtx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	events, err := source.Sample(sampleCtx, options.limit)
	if err != nil {
		return fmt.Errorf("sample the source: %w", err)
	}
	var records []report.CheckedRecord
	for _, e := range events {
		for _, record := range a.cfg.Events.Rules().DecodeMessage(e.Body, e.Properties) {
			records = append(records, report.CheckedRecord{Record: record, Origin: e.Origin()})
		}
	}
	return a.printCheck(ctx, options, output.IterateRows(records))
}

func (a *app) printCheck(ctx context.Context, options checkOptions, records iter.Seq2[report.CheckedRecord, error]) error {
	progress := a.listProgress("checking", "record")
	checker := report.NewChecker()
	err := output.WriteList(a.stdout, options.format, report.NewCheckColumns(a.cfg.Events.Rules()), func(yield func(report.CheckedRecord, error) bool) {
		for record, err := range records {
			if err == nil {
				err = ctx.Err()
			}
			if err != nil {
				yield(report.CheckedRecord{}, err)
				return
			}
			progress.Add(1)
			if v := checker.AddRecord(record); (v.Reason != "" || !options.problems) && !yield(v, nil) {
				return
			}
		}
	})
	progress.Done()
	if err != nil {
		return err
	}
	a.printNotef("%s", checker.FormatSummary())
	if checker.HasProblems() {
		return errReported
	}
	return nil
}
