package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

const defaultConsoleAddr = "127.0.0.1:8082"

// If any of sourceSettings is set, the console also shows the source's partitions.
var sourceSettings = []string{"EVENTHUB_CONNECTION_STRING", "EVENTHUB_NAMESPACE", "KAFKA_BROKERS", "RABBITMQ_URL"}

func (a *app) newConsoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Serve the web console and the HTTP API",
		Long: `Console serves web pages, and the API at /api/v1, until it is interrupted. It needs
only EHBILLING_DATABASE_URL. Given the source's settings, it also shows the
partitions. Actions that cancel a PaymentIntent need the Stripe key.

It listens on EHBILLING_CONSOLE_ADDR, or else on ` + defaultConsoleAddr + `. Without credentials it is
read-only, and the address must be on loopback. EHBILLING_ACCESS_TOKENS and
EHBILLING_OIDC_ISSUER give callers roles; EHBILLING_CONSOLE_TOKEN is a viewer's.`,
		Example: "  ehbilling console\n  EHBILLING_CONSOLE_ADDR=127.0.0.1:9000 ehbilling console",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serveConsole(cmd.Context()) },
	}
}

func (a *app) serveConsole(ctx context.Context) error {
	if err := a.loadSettings(settings.NeedDatabase | settings.NeedConsole); err != nil {
		return err
	}
	if a.cfg.Console.AllowsActions() {
		if err := a.loadSettingsWithOptionalStripe(settings.NeedCharging); err != nil {
			return err
		}
	}
	// The console is most useful during an outage, so only an invalid setting stops it.
	if _, err := a.openLedger(ctx); a.ledger == nil || service.IsSettingError(err) {
		return err
	} else if err != nil {
		a.printNotef("Cannot yet read %s", output.JoinLines(err.Error()))
	}
	var source processor.Source
	if slices.ContainsFunc(sourceSettings, a.cfg.IsSet) {
		err := a.loadSettings(needPositions)
		if err == nil {
			source, err = a.resources.NewSource(ctx, service.SourceOptions{WithStorage: true, Mirror: a.ledger})
		}
		if err != nil {
			return err
		}
	}
	handler, err := a.resources.NewConsole(source, nil)
	if err != nil {
		return err
	}
	addr, err := a.resources.ServeHandler(ctx, "CONSOLE_ADDR", cmp.Or(a.cfg.Console.Addr, defaultConsoleAddr), handler)
	if err != nil {
		return err
	}
	a.printf("The console is at http://%s/ until Ctrl-C.", addr)
	<-ctx.Done()
	return nil
}
