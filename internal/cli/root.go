package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ehbilling",
		Short: "Charge billing events through Stripe, each exactly once",
		Long: `ehbilling reads billing events from Event Hubs, Kafka or RabbitMQ, charges them
through Stripe and keeps a ledger in PostgreSQL. Each charge is made once.

Settings are environment variables with the prefix EHBILLING_; a command names
any that are missing. Exit codes: 0 success, 1 failure or a difference found,
2 invalid usage or settings.`,
		Example: `  EHBILLING_CURRENCY=usd ehbilling check events.jsonl   # what would be charged
  ehbilling doctor                                      # check settings and dependencies
  ehbilling run                                         # the service`,
		Version:       getBuildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("ehbilling {{.Version}}\n")
	hideBoolFlagValues(root)
	addGroup(root, "Run the service:",
		a.newRunCommand(),
		a.newDoctorCommand(),
		a.newStatusCommand(),
		a.newConsoleCommand(),
		a.newMigrateCommand(),
		a.newVersionCommand(),
	)
	addGroup(root, "Inspect and manage charges:",
		a.newChargesCommand(),
		a.newDeadLettersCommand(),
		a.newExplainCommand(),
		a.newReportCommand(),
		a.newReconcileCommand(),
		a.newPauseCommand(),
		a.newResumeCommand(),
		a.newEraseCommand(),
	)
	addGroup(root, "Events and the source:",
		a.newCheckCommand(),
		a.newSendCommand(),
		a.newCheckpointsCommand(),
	)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// hideBoolFlagValues makes the help text show a boolean flag as "--yes". pflag prints "--yes[=true|false]" for a value
// that has the method IsBoolFlag, which the wrapper hides.
func hideBoolFlagValues(root *cobra.Command) {
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = struct{ pflag.Value }{flag.Value}
			}
		})
		return printUsage(cmd)
	})
}
