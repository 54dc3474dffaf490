package cli

import (
	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
)

func (a *app) newAcknowledgeCommand() *cobra.Command {
	var flags actionFlags
	cmd := &cobra.Command{
		Use:   "acknowledge ID... --note TEXT",
		Short: "Accept a difference, so that it is no longer reported",
		Long: `Acknowledge takes the charge or payment ids of differences that reconcile or an
instance has found. They then no longer fail reconcile or raise the alert, and
explain shows the note. A new difference of the same charge is still reported.`,
		Example: `  ehbilling reconcile acknowledge pi_123 --note "a separate purchase"`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			if flags.note == "" {
				return newUsageError("--note is required: say why the difference is acceptable")
			}
			bulk, err := a.openLedgerOperator(cmd.Context())
			if err != nil {
				return err
			}
			differences, err := bulk.AcknowledgeDifferences(cmd.Context(), ids, flags.toOptions())
			for _, d := range differences {
				a.printf("%s", report.DescribeDifference(d))
			}
			if err != nil {
				return err
			}
			verb := "Acknowledged"
			if flags.dryRun {
				verb = "Would acknowledge"
			}
			a.printNotef("%s %s.", verb, output.FormatCount(len(differences), "difference"))
			return nil
		},
	}
	flags.addFlags(cmd, "")
	return cmd
}
