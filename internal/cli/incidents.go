package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/settings"
)

func (a *app) newCheckpointsIncidentsCommand() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "incidents",
		Short: "Show which events were never read, and why",
		Long: `Incidents lists, newest first, the sequence numbers that expired unread, were
missing, were lost when a hub or topic was recreated, or were skipped by a reset.`,
		Example: "  ehbilling checkpoints incidents --output json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listIncidents(cmd.Context(), format) },
	}
	addOutputFlag(cmd, &format)
	return cmd
}

func (a *app) listIncidents(ctx context.Context, format output.Format) error {
	if err := a.loadSettings(settings.NeedDatabase); err != nil {
		return err
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	incidents, err := store.ListIncidents(ctx, 0)
	if err != nil {
		return wrapDatabaseError(err)
	}
	return output.WriteList(a.stdout, format, report.IncidentColumns, output.IterateRows(incidents))
}
