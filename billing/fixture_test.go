package billing_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestMain(m *testing.M) { child.Main(m) }

var rules = event.Rules{Scope: "default", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}

// environment is a PostgreSQL ledger and the real Stripe client, connected to the Stripe simulator.
type environment struct {
	*testing.T

	sim      *stripesim.Sim
	database *postgres.Database
	config   payment.Config
	key      sync.Map
	health   sync.Map
}

func newEnvironment(t *testing.T, options ...func(*payment.Config)) *environment {
	t.Helper()
	t.Parallel()
	env := &environment{T: t, sim: stripesim.New(stripesim.Config{})}
	t.Cleanup(env.sim.Close)
	env.key.Store("", stripesim.Key)
	client := stripe.New(stripe.Config{BaseURL: env.sim.Serve(), Key: func() string { key, _ := env.key.Load(""); return fmt.Sprint(key) }})
	t.Cleanup(client.Close)
	env.config = payment.Config{
		Log: zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)), Stripe: client, Rules: rules, Actor: "instance",
		SweepInterval: 100 * time.Millisecond, RetrySchedule: []time.Duration{time.Hour},
		Report: func(dependency, _ string, err error) { env.health.Store(dependency, err) },
	}
	env.replaceLedger()
	for _, option := range options {
		option(&env.config)
	}
	return env
}

// replaceLedger simulates the loss of the database, for the instances started afterwards.
func (env *environment) replaceLedger() {
	env.database = postgres.New(env)
	l, err := ledger.Open(ledger.Config{URL: env.database.URL})
	require.NoError(env, err)
	env.Cleanup(l.Close)
	_, err = l.Migrate(env.Context())
	require.NoError(env, err)
	env.config.Ledger = l
}

type testInstance struct {
	*payment.Service

	env  *environment
	ctx  context.Context
	stop func()
}

func newDecodedEvent(record event.Record, origin string) *payment.DecodedEvent {
	return &payment.DecodedEvent{Body: record.Raw, Records: []event.Record{record}, Origin: origin}
}

func allowConfirm(ctx context.Context) (context.Context, error) { return ctx, ctx.Err() }

func (env *environment) startInstance(options ...func(*payment.Config)) *testInstance {
	config := env.config
	for _, option := range options {
		option(&config)
	}
	ctx, cancel := context.WithTimeout(env.Context(), 5*time.Minute)
	instance := &testInstance{Service: payment.New(config), env: env, ctx: ctx}
	done := make(chan error, 1)
	go func() {
		done <- instance.Run(ctx, payment.Runtime{
			Concurrency:       8,
			VerifyCheckpoints: func(context.Context) error { return nil },
			Do: func(ctx context.Context, _ string, run func(context.Context, payment.Guard) error) error {
				return run(ctx, allowConfirm)
			},
		})
	}()
	instance.stop = sync.OnceFunc(func() { cancel(); require.NoError(env, <-done) })
	env.Cleanup(instance.stop)
	return instance
}

func (env *environment) newOperator() *operator.Operator {
	config := env.config
	config.Actor, config.Caps = "operator", billing.Caps{}
	result, err := operator.New(env.Context(), config.Options, config.Stripe)
	require.NoError(env, err)
	return result
}

func newRequest(account, customer string, amount int64) event.ChargeRequest {
	return event.ChargeRequest{
		ChargeID: rules.ChargeID(account, "2026-10"), AccountID: account, Period: "2026-10",
		AmountMinor: amount, Currency: "usd", CustomerID: customer,
	}
}

func (instance *testInstance) tryHandleRequest(request event.ChargeRequest) error {
	return instance.HandleRecord(instance.ctx, allowConfirm, newDecodedEvent(event.Record{Raw: request.JSON(), Request: request}, "test #1"), 0)
}

func (instance *testInstance) handleRequest(request event.ChargeRequest) billing.Charge {
	instance.env.Helper()
	require.NoError(instance.env, instance.tryHandleRequest(request))
	return instance.env.getCharge(request)
}

// beginRequest handles an event in the background, and returns a function that waits for its row.
func (instance *testInstance) beginRequest(request event.ChargeRequest) func() billing.Charge {
	done := make(chan error, 1)
	go func() { done <- instance.tryHandleRequest(request) }()
	return func() billing.Charge {
		require.NoError(instance.env, <-done)
		return instance.env.getCharge(request)
	}
}

func (env *environment) getCharge(request event.ChargeRequest) billing.Charge {
	c, err := env.config.Ledger.GetCharge(env.Context(), request.ChargeID)
	require.NoError(env, err)
	return c
}

func (env *environment) waitUntil(done func() bool, message ...any) {
	env.Helper()
	require.Eventually(env, done, time.Minute, 20*time.Millisecond, message...)
}

func (env *environment) waitForState(request event.ChargeRequest, state billing.State) billing.Charge {
	env.Helper()
	env.waitUntil(func() bool { return env.getCharge(request).State == state }, "%s never became %s", request.AccountID, state)
	return env.getCharge(request)
}

func (env *environment) waitForHealth(dependency string, healthy bool) (cause error) {
	env.waitUntil(func() bool {
		reported, ok := env.health.Load(dependency)
		cause, _ = reported.(error)
		return ok && healthy == (cause == nil)
	})
	return cause
}

// requirePaid compares Stripe's payments with the amounts, in order of payment.
func (env *environment) requirePaid(amounts ...int64) {
	env.Helper()
	var paid []int64
	for _, attempt := range env.sim.Payments() {
		paid = append(paid, attempt.Amount)
	}
	require.Equal(env, amounts, paid)
}

// seedIntent adds an intent as another ledger would have made it.
func (env *environment) seedIntent(request event.ChargeRequest, status string, age time.Duration) string {
	return env.sim.Seed(stripesim.Intent{
		Customer: request.CustomerID, Amount: request.AmountMinor, Status: status, Created: time.Now().Add(-age),
		Metadata: map[string]string{
			"ehbilling_charge": request.ChargeID, "ehbilling_scope": "default", "ehbilling_account": request.AccountID, "ehbilling_period": request.Period,
		},
	})
}

func (env *environment) getIntentStatus(intentID string) string {
	for _, intent := range env.sim.Intents() {
		if intent.ID == intentID {
			return intent.Status
		}
	}
	return ""
}

func (env *environment) listRequests(op stripesim.Op) []stripesim.Request {
	return env.sim.Requests(stripesim.Match{Op: op})
}

func (env *environment) getDeadLetter(request event.ChargeRequest) billing.DeadLetter {
	deadLetter, err := env.config.Ledger.GetDeadLetter(env.Context(), billing.ComputeDeadLetterID(request.JSON()))
	require.NoError(env, err)
	return deadLetter
}

var (
	creates  = stripesim.Match{Op: stripesim.CreateIntent}
	confirms = stripesim.Match{Op: stripesim.ConfirmIntent}
)
