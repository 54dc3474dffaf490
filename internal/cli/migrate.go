package cli

import (
	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/settings"
)

func (a *app) newMigrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Create or update the ledger's tables",
		Long: `Migrate applies this version's database migrations. It is safe to repeat, also while
instances run. 'run' does the same at start unless EHBILLING_MIGRATE is false.`,
		Example: "  EHBILLING_DATABASE_URL=postgres://owner@db/billing ehbilling migrate",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.loadSettings(settings.NeedDatabase); err != nil {
				return err
			}
			applied, err := a.resources.MigrateLedger(cmd.Context())
			if err != nil {
				return err
			}
			a.printf("The ledger is up to date; applied %s.", output.FormatCount(applied, "migration"))
			return nil
		},
	}
}
