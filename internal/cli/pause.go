package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/operator"
)

func (a *app) newPauseCommand() *cobra.Command {
	var flags actionFlags
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop all charging; events are recorded as held",
		Long: `Pause stops every instance from sending payments to Stripe, within a second.
Instances continue to read events, and record each as held until resume.`,
		Example: `  ehbilling pause --note "amounts look wrong"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.pauseCharging(cmd.Context(), flags.toOptions())
		},
	}
	flags.addFlags(cmd, "")
	return cmd
}

func (a *app) pauseCharging(ctx context.Context, options operator.ActionOptions) error {
	// Only the database settings are loaded: an invalid Stripe key or cap must not prevent a pause.
	op, err := a.openLedgerOperator(ctx)
	if err != nil {
		return err
	}
	controls, err := a.ledger.GetControls(ctx)
	if err == nil {
		err = op.Pause(ctx, options)
	}
	switch {
	case err != nil:
		return wrapDatabaseError(err)
	case controls.Paused:
		a.printf("Charging was already paused: %s", controls.PauseReason)
	case options.DryRun:
		a.printf("Would pause charging.")
	default:
		a.printf("Charging is paused. Within a second no instance starts a payment; those already sent to Stripe finish.")
	}
	return nil
}
