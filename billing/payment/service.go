// Package payment charges events through Stripe. It has the event handler, the payment
// steps, adjustments, the sweeper, the webhook handler and the actions of payment links. It is
// the only package that can move money.
//
// Invariant: a PaymentIntent is confirmed only while every other PaymentIntent of its
// charge is canceled. An outage is never an outcome: while the ledger or Stripe is
// unavailable, a call retries.
package payment

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/internal/store"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/retry"
)

// Guard is called just before a confirm. It blocks while the instance's partition lease is in doubt,
// and returns a context that survives a drain, so that the outcome can be recorded.
type Guard = func(ctx context.Context) (context.Context, error)

// Config configures a Service.
type Config struct {
	billing.Options

	Stripe billing.PaymentStripe
	// StripeRate is the limit for all instances together, in requests per second; zero is no limit.
	StripeRate float64
	// ChargeLease is how long after an instance last held a charge in progress any sweeper may claim it.
	ChargeLease time.Duration

	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Report, unless nil, is given the health of the dependencies "ledger" and "stripe".
	Report func(dependency, task string, err error)
}

// Runtime is what Run needs from the processor and the source.
type Runtime struct {
	// Do runs the sweeper's work in the same lanes, and under the same concurrency limit, as events.
	Do func(ctx context.Context, lane string, run func(context.Context, Guard) error) error
	// Concurrency bounds the number of customers that the sweeper works on at once.
	Concurrency int
	// VerifyCheckpoints compares the source's checkpoints with the ledger, and pauses charging after a database rollback.
	VerifyCheckpoints func(ctx context.Context) error
}

// Service is the billing part of one instance. It is safe for concurrent use.
type Service struct {
	config Config
	// syncer serves work that is not a payment. Its requests have high priority, and do not count toward health.
	syncer  intents.Syncer
	account intents.AccountChecker
	// linkStripe is for the requests of payment links that move no money. Like those of syncer, they do not count toward health.
	linkStripe billing.LinkStripe
	limiter    *stripe.RateLimiter
	retry      retry.Policy

	controls *controlsCache
	inFlight inFlightCharges
	// linkAttempts passes charges from the requests of payment links to runLinkLoop.
	linkAttempts chan linkAttempt
	// actionsSeen is signaled when the controls show a new operator action.
	actionsSeen chan struct{}
	// rebuildRequests has a buffer of one. scanWaiterCount is the number of charges that wait for the repair.
	rebuildRequests chan *controlsSnapshot
	scanWaiterCount atomic.Int64
	// newChargeStreak counts the events since the last one whose charge already had a row.
	newChargeStreak atomic.Int64

	ledgerOutages, stripeOutages outageDetector
	errorStreak                  errorStreakTracker
}

// New returns a Service without doing I/O. HandleRecord blocks until Run has checked the ledger and the Stripe key.
func New(config Config) *Service {
	s := &Service{actionsSeen: make(chan struct{}, 1), rebuildRequests: make(chan *controlsSnapshot, 1)}
	config.Options = config.WithDefaults()
	config.Source = cmp.Or(config.Source, "default")
	config.ChargeLease = cmp.Or(config.ChargeLease, 2*time.Minute)
	if config.Report == nil {
		config.Report = func(string, string, error) {}
	}
	config.Ledger = monitoredLedger{config.Ledger, &s.ledgerOutages}
	config.Stripe = billing.InterceptPaymentStripe(config.Stripe, stripe.NewMetricsInterceptor(config.Metrics))
	s.config = config
	s.limiter = stripe.NewRateLimiter(config.Ledger, config.StripeRate)
	s.linkStripe, s.linkAttempts = billing.InterceptPaymentStripe(config.Stripe, s.limiter.Intercept), make(chan linkAttempt)
	s.account = intents.AccountChecker{Ledger: config.Ledger, Stripe: billing.InterceptStripe(config.Stripe, s.limiter.Intercept)}
	s.syncer = intents.Syncer{
		Options: &s.config.Options, Metrics: store.NewMetrics(config.Metrics),
		Stripe: billing.InterceptStripe(s.account.Stripe, s.account.Intercept),
	}
	s.retry = retry.Policy{IsPermanent: billing.IsPermanent, OnRetry: func(err error, delay time.Duration) {
		config.Log.Debug("retrying after an error", zap.Duration("delay", delay), zap.Error(err))
	}}
	s.errorStreak.lock = make(chan struct{}, 1)
	s.controls = newControlsCache(config.Stripe.KeyID)
	return s
}

// Run does the background work until ctx ends and the sweeper's confirms have finished.
// It retries through outages, and fails only with billing.ErrSettingsChanged.
func (s *Service) Run(ctx context.Context, runtime Runtime) error {
	auditor := reconcile.Reconciler{Syncer: s.syncer, Account: s.account, Retry: reconcile.FailFastRetry}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.runControlsLoop(ctx, runtime.VerifyCheckpoints) })
	group.Go(func() error { return s.runRebuildLoop(ctx) })
	for _, runLoop := range []func(context.Context){
		s.runLedgerHealthLoop,
		s.runStripeHealthLoop,
		s.extendChargeLeases,
		s.runHousekeepingLoop,
		s.runImportLoop,
		func(ctx context.Context) { s.runLinkLoop(ctx, runtime) },
		func(ctx context.Context) { s.runActionCheckpointLoop(ctx, runtime.VerifyCheckpoints) },
		func(ctx context.Context) {
			auditor.RunAuditLoop(billing.WithBackgroundPriority(ctx), s.config.ChargeLease)
		},
		func(ctx context.Context) { s.runSweepLoop(ctx, runtime, billing.DuePayments) },
		func(ctx context.Context) { s.runSweepLoop(ctx, runtime, billing.DuePolls) },
	} {
		group.Go(func() error { runLoop(ctx); return nil })
	}
	return group.Wait()
}

// HandleWebhook reads the PaymentIntent that a webhook names, so a late, duplicate or reordered webhook changes nothing.
// It does not retry, because Stripe sends the webhook again.
func (s *Service) HandleWebhook(ctx context.Context, intentID string, isReversal bool) error {
	return s.syncer.SyncIntent(ctx, intentID, isReversal)
}
