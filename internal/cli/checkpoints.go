package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/processor"
)

func (a *app) newCheckpointsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "checkpoints",
		Short:   "List or move the positions at which partitions resume",
		Example: "  ehbilling checkpoints list\n  ehbilling checkpoints reset --to earliest --dry-run",
	}
	cmd.AddCommand(a.newCheckpointsListCommand(), a.newCheckpointsResetCommand(), a.newCheckpointsIncidentsCommand())
	return cmd
}

func (a *app) newCheckpointsListCommand() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show each partition's owner, checkpoint and lag",
		Example: "  ehbilling checkpoints list --output json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, partitions, err := a.listPartitions(cmd.Context())
			if err != nil {
				return err
			}
			return output.WriteList(a.stdout, format, report.PartitionColumns, output.IterateRows(partitions))
		},
	}
	addOutputFlag(cmd, &format)
	return cmd
}

func (a *app) listPartitions(ctx context.Context) (sourceName string, _ []processor.PartitionStatus, _ error) {
	source, err := a.openSource(ctx)
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	partitions, err := source.ListPartitions(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("read the partitions: %w", err)
	}
	return source.Name(), partitions, nil
}

type resetOptions struct {
	toIsSet     bool // a blank --to is more likely an unset shell variable than a choice
	to          string
	partitions  []string
	dryRun, yes bool
	note        selector.Text
	format      output.Format
}

func (a *app) newCheckpointsResetCommand() *cobra.Command {
	var options resetOptions
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Move checkpoints while no instance is reading",
		Long: `Reset moves where partitions resume. It fails while a partition has a live
owner, so stop the instances first.

After moving back, events that ehbilling billed are duplicates, but those that a
first start skipped are new: import what another system billed. Moving forward
skips events, and they are never billed. '--to checkpoint' moves nothing, and
makes this ledger accept checkpoints that another ledger or system wrote.

After the loss of a database, omit --to: it goes back to the earliest event,
and pauses charging.`,
		Example: `  ehbilling checkpoints reset --to earliest --dry-run
  ehbilling checkpoints reset --to 2026-10-01T00:00:00Z --partition 3 --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.toIsSet = cmd.Flags().Changed("to")
			return a.resetCheckpoints(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.to, "to", "", "the new `POSITION`: earliest, latest, checkpoint or a time")
	cmd.Flags().StringSliceVar(&options.partitions, "partition", nil, "only the partitions in this `list`, separated by commas")
	cmd.Flags().BoolVar(&options.dryRun, "dry-run", false, "show the moves and change nothing")
	cmd.Flags().BoolVar(&options.yes, "yes", false, "make the moves")
	cmd.Flags().Var(&options.note, "note", "the reason, stored with the incident that lists the skipped events")
	addFlagCompletion(cmd, "to", "earliest", "latest", "checkpoint")
	addOutputFlag(cmd, &options.format)
	return cmd
}

func (a *app) resetCheckpoints(ctx context.Context, options resetOptions) error {
	to, err := checkpoint.ParseStart(options.to)
	if err != nil || options.toIsSet && to == (checkpoint.Start{}) {
		return newUsageError("--to must be earliest, latest, checkpoint, or a time such as 2026-10-01T00:00:00Z")
	}
	if err := a.loadSettings(needPositions); err != nil {
		return err
	}
	// After the loss of a database this comes before the first run that can succeed.
	if a.cfg.Service.Migrate {
		if _, err := a.resources.MigrateLedger(ctx); err != nil {
			return err
		}
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	note := "reset by " + getCurrentActor()
	if options.note != "" {
		note += ": " + string(options.note)
	}
	source, err := a.resources.NewSource(ctx, service.SourceOptions{WithStorage: true, Mirror: store.WithIncidentNote(note)})
	if err != nil {
		return err
	}
	preview := options.dryRun || !options.yes
	ctx, cancel := context.WithTimeout(ctx, 10*commandTimeout)
	defer cancel()
	checkpointed, ok := source.(processor.CheckpointedSource)
	if !ok {
		return newUsageError("a queue has no checkpoints; publish its events again with 'ehbilling send'")
	}
	changes, err := checkpointed.Reset(ctx, to, options.partitions, preview)
	if err != nil {
		return fmt.Errorf("reset the checkpoints: %w", err)
	}

	if err := output.WriteList(a.stdout, options.format, changeColumns, output.IterateRows(changes)); err != nil {
		return err
	}
	switch {
	case options.dryRun:
		a.printNotef("Nothing was changed.")
	case preview:
		return newUsageError("nothing was changed; add --yes to make these moves")
	default:
		a.printNotef("Reset %s.", output.FormatCount(len(changes), "partition"))
	}
	return nil
}

var changeColumns = []output.Column[checkpoint.Change]{
	{Name: "partition", Title: "PARTITION", Value: func(c *checkpoint.Change) any { return c.Partition }},
	{Name: "from", Title: "FROM", Right: true, Value: func(c *checkpoint.Change) any { return c.From.Sequence }},
	{Name: "to", Title: "TO", Right: true, Value: func(c *checkpoint.Change) any { return c.To.Sequence }},
	{Title: "EFFECT", Value: func(c *checkpoint.Change) any {
		switch moved := c.To.Sequence - c.From.Sequence; {
		case moved > 0:
			return "skips up to " + output.FormatCount(moved, "event") + ", unbilled"
		case moved < 0:
			return "reads up to " + output.FormatCount(-moved, "event") + " again"
		}
		return "unchanged"
	}},
}
