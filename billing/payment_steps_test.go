package billing_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestEachKindOfCustomerGetsItsState(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	for _, expected := range []struct {
		customer string
		amount   int64
		state    billing.State
		reason   string
		code     billing.ReasonCode
		retried  bool
	}{
		{"cus_ok", 1000, billing.Succeeded, "", "", false},
		{"cus_source", 2000, billing.Succeeded, "", "", false},
		{"cus_soft", 900, billing.Declined, "insufficient_funds", billing.ReasonPaymentDeclined, true},
		{"cus_hard", 900, billing.Declined, "stolen_card", billing.ReasonPaymentDeclined, false},
		{"cus_expired", 900, billing.Declined, "expired_card", billing.ReasonPaymentDeclined, false},
		{"cus_3ds", 900, billing.RequiresAction, "authentication_required", billing.ReasonAuthenticationRequired, false},
		{"cus_bank", 900, billing.Processing, "", "", false},
		{"cus_nomethod", 900, billing.Failed, "no default payment method", billing.ReasonNoPaymentMethod, false},
		{"cus_missing", 900, billing.Failed, "resource_missing", billing.ReasonResourceMissing, false},
		{"cus_deleted", 900, billing.Failed, "resource_missing", billing.ReasonResourceMissing, false},
		{"cus_small", 49, billing.Skipped, "amount_too_small", billing.ReasonAmountTooSmall, false},
		{"cus_zero", 0, billing.Skipped, "zero", billing.ReasonZeroAmount, false},
		{"cus_huge", 999_999_999_999, billing.Failed, "amount_too_large", billing.ReasonRequestRejected, false},
	} {
		c := instance.handleRequest(newRequest(expected.customer, expected.customer, expected.amount))
		require.Equal(t, expected.state, c.State, expected.customer)
		require.Contains(t, c.Reason, expected.reason, expected.customer)
		require.Equal(t, expected.code, c.ReasonCode, expected.customer)
		require.Equal(t, expected.retried, !c.RetryAt.IsZero(), expected.customer)
	}
	env.requirePaid(1000, 2000)
}

func TestDuplicateCostsNoRequestAndConflictIsADeadLetter(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	first, other := newRequest("a", "cus_a", 1000), newRequest("a", "cus_a", 1200)
	instance.handleRequest(first)
	requests := len(env.listRequests(""))
	instance.handleRequest(first)
	instance.handleRequest(other)
	instance.handleRequest(other)
	require.Len(t, env.listRequests(""), requests)
	deadLetter := env.getDeadLetter(other)
	require.Equal(t, first.ChargeID, deadLetter.ChargeID)
	require.Contains(t, deadLetter.Reason, "amountCents")
	require.EqualValues(t, 2, deadLetter.Count)
	env.requirePaid(1000)
}

func TestEveryRequestFaultEndsInOnePayment(t *testing.T) {
	faults := map[string]func(*stripesim.Sim, stripesim.Match) *stripesim.FaultRule{
		"dropped request": (*stripesim.Sim).DropRequest,
		"dropped reply":   (*stripesim.Sim).DropReply,
		"500, then done": func(s *stripesim.Sim, m stripesim.Match) *stripesim.FaultRule {
			return s.FailThenFinish(m, 1500*time.Millisecond)
		},
	}
	for _, status := range []int{409, 429, 500, 502} {
		faults[fmt.Sprint(status, " before")] = func(s *stripesim.Sim, m stripesim.Match) *stripesim.FaultRule { return s.FailRequest(m, status) }
		faults[fmt.Sprint(status, " after")] = func(s *stripesim.Sim, m stripesim.Match) *stripesim.FaultRule { return s.FailReply(m, status) }
	}
	env := newEnvironment(t)
	instance := env.startInstance()
	waiters := map[string]func() billing.Charge{}
	for name, fault := range faults {
		for _, op := range []stripesim.Op{stripesim.CreateIntent, stripesim.ListIntents, stripesim.ConfirmIntent} {
			customer := fmt.Sprint("cus_n", len(waiters))
			rule := fault(env.sim, stripesim.Match{Op: op, Customer: customer})
			waiters[name+" "+string(op)] = instance.beginRequest(newRequest(customer, customer, 1000))
			rule.Wait(t)
		}
	}
	for name, waitForCharge := range waiters {
		require.Equal(t, billing.Succeeded, waitForCharge().State, name)
	}
	require.Len(t, env.sim.Payments(), len(waiters))
	require.Empty(t, env.sim.PaidTwice())
}

// killableProcess fails every ledger write and Stripe request for one customer after a given number, as a killed process would.
type killableProcess struct {
	billing.Ledger
	billing.PaymentStripe

	// The sweeper's polls of other customers' charges do not count as steps.
	customerID string
	steps      atomic.Int64
	died       chan struct{}
}

var errDead = errors.New("the process is dead")

func runStep[T any](m *killableProcess, customerID string, do func() (T, error)) (reply T, err error) {
	if customerID != m.customerID {
		return do()
	}
	left := m.steps.Add(-1)
	if left >= 0 {
		return do()
	}
	if left == -1 {
		close(m.died)
	}
	return reply, errDead
}

func (m *killableProcess) WriteCharge(ctx context.Context, w billing.ChargeWrite) (billing.WriteResult, error) {
	return runStep(m, w.Charge.CustomerID, func() (billing.WriteResult, error) { return m.Ledger.WriteCharge(ctx, w) })
}

func (m *killableProcess) CreateIntent(ctx context.Context, scope string, c billing.Charge) (billing.Intent, error) {
	return runStep(m, c.CustomerID, func() (billing.Intent, error) { return m.PaymentStripe.CreateIntent(ctx, scope, c) })
}

func (m *killableProcess) ConfirmIntent(ctx context.Context, c billing.Charge) (billing.Intent, error) {
	return runStep(m, c.CustomerID, func() (billing.Intent, error) { return m.PaymentStripe.ConfirmIntent(ctx, c) })
}

func (m *killableProcess) ListIntents(ctx context.Context, q billing.ListQuery) (billing.Page[billing.Intent], error) {
	return runStep(m, q.CustomerID, func() (billing.Page[billing.Intent], error) { return m.PaymentStripe.ListIntents(ctx, q) })
}

func TestKilledBetweenEachPairOfStepsAndResumedWithKeysExpired(t *testing.T) {
	env := newEnvironment(t)
	for done, name := range []string{"insert", "create", "attach", "deduplicate", "confirm"} {
		for customer, state := range map[string]billing.State{"cus_ok_": billing.Succeeded, "cus_hard_": billing.Declined} {
			request := newRequest(customer+name, customer+name, 1000)
			m := &killableProcess{Ledger: env.config.Ledger, PaymentStripe: env.config.Stripe, customerID: request.CustomerID, died: make(chan struct{})}
			m.steps.Store(int64(done + 1))
			killed := env.startInstance(func(c *payment.Config) { c.Ledger, c.Stripe = m, m })
			go func() { <-m.died; killed.stop() }()
			require.Error(t, killed.tryHandleRequest(request))
			require.Contains(t, []billing.State{billing.Pending, billing.Prepared}, env.getCharge(request).State, "killed after %s", name)

			env.sim.ExpireKeys()
			next := env.startInstance()
			require.Equal(t, state, next.handleRequest(request).State, "killed after %s", name)
			next.stop()
			require.Len(t, env.sim.Requests(stripesim.Match{Op: stripesim.ConfirmIntent, Customer: request.CustomerID}), 1, "killed after %s", name)
		}
	}
	env.requirePaid(1000, 1000, 1000, 1000, 1000)
	for _, intent := range env.sim.Intents() {
		if intent.Status == stripesim.RequiresPaymentMethod {
			require.Contains(t, intent.Customer, "hard", "a duplicate PaymentIntent was left open")
		}
	}
}

func TestAttemptIsResentUnchangedAfterTheCardChanges(t *testing.T) {
	env := newEnvironment(t)
	rule := env.sim.FailRequest(confirms, http.StatusBadGateway).Always()
	first := env.sim.DefaultMethod("cus_a")
	waitForCharge := env.startInstance().beginRequest(newRequest("a", "cus_a", 1000))
	rule.Wait(t)
	env.sim.SetCustomer("cus_a", stripesim.HardDecline)
	rule.Release()
	require.Equal(t, billing.Succeeded, waitForCharge().State)
	require.Equal(t, first, env.sim.Payments()[0].Method)
	sent := env.listRequests(stripesim.ConfirmIntent)
	require.Equal(t, sent[0].IdempotencyKey, sent[len(sent)-1].IdempotencyKey)
}

func TestEventMayNameThePaymentMethod(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("a", "cus_a", 1000)
	request.PaymentMethodID = env.sim.DefaultMethod("cus_a")
	env.sim.SetCustomer("cus_a", stripesim.HardDecline)
	require.Equal(t, billing.Succeeded, env.startInstance().handleRequest(request).State)
}

func TestOutagesAreNotOutcomes(t *testing.T) {
	for name, outage := range map[string]struct{ start, stop func(*environment) }{
		"503":           {func(env *environment) { env.sim.SetOutage(stripesim.Unavailable) }, func(env *environment) { env.sim.SetOutage(stripesim.Up) }},
		"500":           {func(env *environment) { env.sim.SetOutage(stripesim.Broken) }, func(env *environment) { env.sim.SetOutage(stripesim.Up) }},
		"401":           {func(env *environment) { env.sim.RevokeKey(stripesim.Key) }, func(env *environment) { env.sim.AddKey(stripesim.Key) }},
		"403 on one":    {func(env *environment) { env.sim.AddKey(stripesim.Key, stripesim.ConfirmIntent) }, func(env *environment) { env.sim.AddKey(stripesim.Key) }},
		"other account": {func(env *environment) { env.sim.AddAccount("sk_test_other"); env.key.Store("", "sk_test_other") }, func(env *environment) { env.key.Store("", stripesim.Key) }},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t)
			instance := env.startInstance()
			instance.handleRequest(newRequest("a", "cus_a", 1000))
			outage.start(env)
			request := newRequest("b", "cus_b", 2000)
			waitForCharge := instance.beginRequest(request)
			require.NotContains(t, env.waitForHealth("stripe", false).Error(), "sk_test")
			require.Contains(t, []billing.State{"", billing.Pending, billing.Prepared}, env.getCharge(request).State)
			outage.stop(env)
			require.Equal(t, billing.Succeeded, waitForCharge().State)
			require.NoError(t, env.waitForHealth("stripe", true))
			env.requirePaid(1000, 2000)
		})
	}
}

func TestChargeThatKeepsFailingAloneIsDeferredToTheSweeper(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	rule := env.sim.FailRequest(stripesim.Match{Op: stripesim.CreateIntent, Customer: "cus_bad"}, http.StatusInternalServerError).Always()
	bad := newRequest("bad", "cus_bad", 1000)
	waitForCharge := instance.beginRequest(bad)
	env.waitUntil(func() bool { return env.getCharge(bad).Attempt > 1 })
	instance.handleRequest(newRequest("good", "cus_good", 2000))
	require.Equal(t, billing.Pending, waitForCharge().State)
	require.NoError(t, env.waitForHealth("stripe", true))
	rule.Release()
	env.waitForState(bad, billing.Succeeded)
	env.requirePaid(2000, 1000)
}

func TestPauseHoldsAChargeInFlightAndResumeResendsIt(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	rule := env.sim.HoldReply(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_a"})
	request, late := newRequest("a", "cus_a", 1000), newRequest("b", "cus_b", 1000)
	waitForCharge := instance.beginRequest(request)
	rule.Wait(t)
	require.NoError(t, env.newOperator().Pause(t.Context(), operator.ActionOptions{}))
	time.Sleep(time.Second) // the documented bound
	rule.Release()
	require.Equal(t, billing.Held, waitForCharge().State)
	require.Equal(t, billing.PausedReason.Text, instance.handleRequest(late).Reason)
	env.requirePaid()

	_, err := env.newOperator().Resume(t.Context(), operator.ActionOptions{}, func(int) {})
	require.NoError(t, err)
	require.Zero(t, env.waitForState(request, billing.Succeeded).Attempt)
	env.waitForState(late, billing.Succeeded)
	require.Len(t, env.listRequests(stripesim.CreateIntent), 2)
}

func TestIntentCreatedAsAnotherInstanceHoldsTheRowIsKeptForResume(t *testing.T) {
	env := newEnvironment(t)
	rule := env.sim.HoldReply(creates)
	request := newRequest("a", "cus_a", 1000)
	waitForCharge := env.startInstance().beginRequest(request)
	rule.Wait(t)
	require.NoError(t, env.newOperator().Pause(t.Context(), operator.ActionOptions{}))
	require.Equal(t, billing.Held, env.startInstance().handleRequest(request).State)
	rule.Release()
	waitForCharge()

	_, err := env.newOperator().Resume(t.Context(), operator.ActionOptions{}, func(int) {})
	require.NoError(t, err)
	env.waitForState(request, billing.Succeeded)
	require.Len(t, env.sim.Intents(), 1)
}

func TestLedgerWithChargesRejectsOtherImmutableSettings(t *testing.T) {
	env := newEnvironment(t)
	env.startInstance().handleRequest(newRequest("a", "cus_a", 1000))
	config := env.config
	config.Rules.Scope = "other"
	err := payment.New(config).Run(t.Context(), payment.Runtime{})
	require.ErrorIs(t, err, billing.ErrSettingsChanged)
	require.ErrorContains(t, err, "EHBILLING_BILLING_SCOPE")
}

// A new idempotency key would not collide with a confirm that is still running under the old one.
func TestFailedReadStartsNoNewAttempt(t *testing.T) {
	env := newEnvironment(t)
	env.sim.FailRequest(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_a"}, http.StatusInternalServerError)
	c := env.startInstance().handleRequest(newRequest("a", "cus_a", 1000))
	require.Equal(t, billing.Succeeded, c.State)
	require.Zero(t, c.Attempt)
}
