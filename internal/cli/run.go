package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
)

func (a *app) newRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Read events and charge them until stopped",
		Long: `Run is the service. Start any number of instances with the same settings and
different host names: they share the partitions and one Stripe rate limit.

It retries through any outage, and /readyz names the unavailable dependency. An
invalid setting stops it with exit code 2. On SIGTERM it completes the charges
that were sent to Stripe, releases its partitions and exits 0. After a second
signal or EHBILLING_DRAIN_TIMEOUT it exits 1, and the next instance resumes them.`,
		Example: `  ehbilling run
  EHBILLING_START_POSITION=earliest ehbilling run   # a first start on a hub with history`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{handlesSignals: "true"},
		RunE:        func(cmd *cobra.Command, _ []string) error { return a.runService(cmd.Context()) },
	}
}

func (a *app) runService(ctx context.Context) error {
	if err := a.loadSettings(settings.NeedAll); err != nil {
		return err
	}
	if err := service.Run(ctx, &a.resources, getBuildVersion()); err != nil {
		a.log.Error("stopped", zap.Error(settings.AddEnvPrefix(err)))
		return errors.Join(errReported, err)
	}
	a.log.Info("stopped")
	return nil
}
