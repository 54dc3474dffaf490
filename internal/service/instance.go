package service

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/notify"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/internal/telemetry"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/shutdown"
)

// gcPercent is the default for GOGC. The live heap is small and a backlog allocates quickly, so at Go's default
// of 100 the collector runs almost continuously. GOMEMLIMIT, which the chart sets, bounds the heap.
const gcPercent = 200

// An instance is the parts of one running service.
type instance struct {
	*Resources
	version  string
	metrics  *prometheus.Registry
	health   *health.Monitor
	payments *payment.Service
	source   processor.Source
}

// Run runs one instance until a signal, the end of ctx or a fatal error, and then drains it. It needs all settings.
func Run(ctx context.Context, r *Resources, version string) error {
	r.Settings.OnRotation(func(variable string, err error) {
		if err != nil {
			r.Log.Warn("keeping the last valid value of a secret", zap.String("setting", variable), zap.Error(err))
		} else {
			r.Log.Info("secret rotated", zap.String("setting", variable))
		}
	})
	r.Log.Info("starting", zap.String("version", version), zap.String("instance", r.Settings.Service.InstanceID),
		zap.String("source", r.Settings.Source.Kind), zap.Bool("liveMode", r.Settings.Stripe.IsLive()),
		zap.Float64("stripeRate", r.Settings.Stripe.Rate))
	if !slices.ContainsFunc(r.Environ, func(pair string) bool { return strings.HasPrefix(pair, "GOGC=") }) {
		defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	}
	i, err := newInstance(ctx, r, version)
	if err != nil {
		return err
	}
	stopHeartbeats := i.startHeartbeats(ctx)
	err = shutdown.Run(ctx, r.Settings.Service.DrainTimeout, r.Log, i.runUntilDrained)
	stopHeartbeats(err)
	return err
}

// newInstance builds every part and opens the listeners, without connecting to any dependency.
func newInstance(ctx context.Context, r *Resources, version string) (*instance, error) {
	store, err := r.GetLedger()
	if err != nil {
		return nil, err
	}
	i := &instance{Resources: r, version: version, metrics: telemetry.NewRegistry(version)}
	i.metrics.MustRegister(store.NewCollector())
	i.health = health.NewMonitor(r.Log, i.metrics,
		slices.Concat([]string{"ledger", "stripe"}, sourceKinds[r.Settings.Source.Kind].dependencies)...)
	i.source, err = r.NewSource(ctx, SourceOptions{
		WithStorage: true, Mirror: store, ready: i.health.Ready, metrics: i.metrics,
		report: func(dependency, task string, err error) {
			i.health.Report(dependency, task, settings.AddEnvPrefix(err))
		},
	})
	if err != nil {
		return nil, err
	}
	options := r.newBillingOptions(store, r.Settings.Service.InstanceID)
	options.Source, options.SourceKind, options.PublicURL = i.source.Name(), r.Settings.Source.Kind, r.Settings.Links.PublicURL
	i.payments = payment.New(payment.Config{
		Options: options,
		Stripe:  r.NewStripeClient(), StripeRate: r.Settings.Stripe.Rate,
		ChargeLease: r.Settings.Checkpoints.OwnershipExpiry,
		Metrics:     i.metrics, Report: i.health.Report,
	})
	return i, i.openListeners(ctx)
}

func (i *instance) openListeners(ctx context.Context) error {
	config := i.Settings.Service
	console, err := i.NewConsole(i.source, i.health.ListUnreadyReasons)
	if err != nil {
		return err
	}
	for _, listener := range []struct {
		setting string
		addr    settings.Address
		handler http.Handler
	}{
		{"HTTP_ADDR", config.HTTPAddr, telemetry.NewProbeHandler(i.health, i.metrics)},
		{"WEBHOOK_ADDR", config.WebhookAddr, i.newPublicHandler()},
		{"CONSOLE_ADDR", i.Settings.Console.Addr, console},
		{"PPROF_ADDR", config.PprofAddr, telemetry.NewProfileHandler()},
	} {
		if _, err := i.ServeHandler(ctx, listener.setting, listener.addr, listener.handler); err != nil {
			return err
		}
	}
	return nil
}

func (i *instance) runUntilDrained(stages shutdown.Stages) error {
	ctx := stages.Running
	context.AfterFunc(ctx, i.health.MarkDraining)
	recorder := NewEventRecorder(i.ledger, i.source.Name(), i.Log, i.metrics)
	workers := Workers{Payments: i.payments, RunSource: i.source.Run, Processor: processor.Config{
		Handler:            NewHandler(i.payments, i.Settings.Events.Rules(), recorder),
		Filter:             processor.NewBatchFilter(i.payments.FilterDuplicates),
		Concurrency:        i.Settings.Service.Concurrency,
		CheckpointEvery:    i.Settings.Checkpoints.Every,
		CheckpointInterval: i.Settings.Checkpoints.Interval,
		Logger:             i.Log,
		Registerer:         i.metrics,
	}}
	if source, ok := i.source.(processor.CheckpointedSource); ok {
		workers.VerifyCheckpoints = source.Verify
	}
	// Retry through an outage at start, because a crash loop would only delay the recovery.
	err := retry.Policy{IsPermanent: IsSettingError}.Do(ctx, func() (err error) {
		if workers.RunNotifier, err = i.prepareLedger(ctx); !errors.Is(err, ledger.ErrUnusable) {
			i.health.Report("ledger", "start", err)
		}
		return err
	})
	if err == nil {
		err = i.waitForMappingCheck(ctx)
	}
	if ctx.Err() != nil {
		return nil // the drain began before any work did
	} else if err != nil {
		return err
	}
	stopRecorder := recorder.start(ctx)
	defer stopRecorder()
	return RunWorkers(stages, workers)
}

// prepareLedger migrates or checks the schema, and enables notifications before the first outcome is recorded.
// Without NOTIFY_URL, runNotifier is nil.
func (i *instance) prepareLedger(ctx context.Context) (runNotifier func(context.Context), err error) {
	config, appliedCount := i.Settings.Service, 0
	if config.Migrate {
		appliedCount, err = i.MigrateLedger(ctx)
	} else {
		_, err = i.OpenLedger(ctx)
	}
	if appliedCount > 0 {
		i.Log.Info("migrated the ledger", zap.Int("migrations", appliedCount))
	}
	if err != nil || config.NotifyURL == "" {
		return nil, err
	}
	notifier, err := notify.New(ctx, i.ledger, config.NotifyURL, config.NotifySecret.Value, i.Log)
	if err != nil {
		return nil, err
	}
	notifier.PublicURL = i.Settings.Links.PublicURL
	return notifier.Run, nil
}
