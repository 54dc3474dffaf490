package cli

import (
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/settings"
)

var helpByDeadLetterAction = map[string]commandHelp{
	"replay": {
		short: "Decode dead letters again, after a change of settings or an upgrade",
		long: `Replay decodes a dead letter with the settings that the instances of its source
published, not with this terminal's. A running instance collects the resulting
charge. A dead letter that is still invalid stays open, with the new reason.`,
		example: `  ehbilling dead-letters replay --reason-code before_first_period --dry-run`,
	},
	"apply": {
		short: "Correct charges from their conflicting events",
		long: `Apply gives an unpaid charge the amount, currency and customer of the event that
conflicts with it, and checks the holds again. A running instance then collects it.
If a charge has several open conflicts, select the correct one by its id.
With --include-paid, a paid charge is adjusted: the difference is refunded or collected.`,
		example: `  ehbilling dead-letters apply --period 2026-10 --note "amounts were 100 times too large" --yes
  ehbilling dead-letters apply --period 2026-10 --include-paid`,
	},
	"discard": {
		short:   "Close dead letters that need no charge",
		long:    `Discard closes a dead letter and keeps its bytes. It reopens if the event is sent again.`,
		example: `  ehbilling dead-letters discard --reason empty --note "health probes" --yes`,
	},
}

func (a *app) newDeadLetterActionCommand(action operator.DeadLetterAction) *cobra.Command {
	var selection operator.DeadLetterSelection
	command := bulkCommand{ActionNames: action.ActionNames, noun: "dead letter"}
	cmd := command.newCommand(helpByDeadLetterAction[action.Name], selection.Selectors.Parameters())
	if action.IsCorrection {
		cmd.Flags().BoolVar(&command.includePaid, "include-paid", false, "also correct paid charges, by refunding or collecting the difference; needs --yes, also for ids")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selection.IDs = args
		return a.runDeadLetterAction(cmd.Context(), command, action, selection)
	}
	return cmd
}

func (a *app) runDeadLetterAction(ctx context.Context, command bulkCommand, action operator.DeadLetterAction, selection operator.DeadLetterSelection) error {
	if _, err := selector.ParseIDs(selection.IDs, selector.DeadLetterIDPrefix, selection.Selectors.IsSet()); err != nil {
		return err // reported before connecting to the database
	}
	if action.DecodesEvent {
		if err := a.loadUnpublishedSettings(ctx); err != nil {
			return err
		}
	}
	bulk, err := a.openOperator(ctx)
	if err != nil {
		return err
	}
	return a.runBulk(command, selection.Selectors.IsSet() || command.includePaid, func(options operator.BulkOptions) (iter.Seq2[operator.Result, error], error) {
		return bulk.RunDeadLetterAction(ctx, action, selection, options)
	})
}

// loadUnpublishedSettings requires the decoding settings if no instance has published its own.
func (a *app) loadUnpublishedSettings(ctx context.Context) error {
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	controls, err := store.GetControls(ctx)
	if err != nil || len(controls.Sources) > 0 {
		return wrapDatabaseError(err)
	}
	return a.loadSettings(settings.NeedEvents | settings.NeedDatabase)
}

func (a *app) newDeadLettersPurgeCommand() *cobra.Command {
	var olderThan selector.Text
	command := bulkCommand{ActionNames: operator.PurgeAction, noun: "dead letter"}
	cmd := command.newCommand(commandHelp{
		short: "Delete discarded dead letters by age",
		long: `Purge deletes the discarded dead letters whose event was last read longer ago than
--older-than, with their bytes and notes. If the source still has such an event
and it is read again, it becomes a new, open dead letter.`,
		example: "  ehbilling dead-letters purge --older-than 90d --yes",
	}, nil)
	cmd.Use, cmd.Args = "purge --older-than AGE", cobra.NoArgs
	cmd.Flags().Var(&olderThan, "older-than", "the minimum `AGE`, such as 90d or 36h")
	cobra.CheckErr(cmd.Flags().MarkHidden("note"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		age, err := selector.ParseAge("older-than", string(olderThan))
		if err != nil {
			return err
		}
		bulk, err := a.openLedgerOperator(cmd.Context())
		if err != nil {
			return err
		}
		return a.runBulk(command, true, func(options operator.BulkOptions) (iter.Seq2[operator.Result, error], error) {
			return bulk.PurgeDeadLetters(cmd.Context(), time.Now().Add(-age), options)
		})
	}
	return cmd
}
