package billing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// waitForPolls returns after the charge's PaymentIntent was read twice more, so one whole poll has followed the call.
func (env *environment) waitForPolls(request event.ChargeRequest) {
	polls := stripesim.Match{Op: stripesim.GetIntent, Charge: request.ChargeID}
	pollCount := len(env.sim.Requests(polls))
	env.waitUntil(func() bool { return len(env.sim.Requests(polls)) >= pollCount+2 })
}

func (env *environment) updateCharge(request event.ChargeRequest, update func(*billing.Charge)) {
	env.waitUntil(func() bool {
		c := env.getCharge(request)
		write := billing.ChargeWrite{Charge: c, Expected: c.Version()}
		write.Charge.Attempt++
		update(&write.Charge)
		result, err := env.config.Ledger.WriteCharge(env.Context(), write)
		return err == nil && result.Written
	})
}

func TestNewPaymentMethodStartsARetry(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	for customerID, newMethod := range map[string]stripesim.Behavior{
		"cus_soft": stripesim.Pays, "cus_hard": stripesim.SourceOnly, "cus_3ds": stripesim.Pays, "cus_mandate": stripesim.Pays,
		"cus_several": stripesim.Pays, "cus_nomethod": stripesim.SavedOnly,
	} {
		request := newRequest(customerID, customerID, 1000)
		unpaid := instance.handleRequest(request)
		env.waitForPolls(request)
		require.Equal(t, 1, env.getCharge(request).GetAttemptNumber(), "%s has not changed yet", customerID)
		env.sim.SetCustomer(customerID, newMethod)
		paid := env.waitForState(request, billing.Succeeded)
		require.Equal(t, unpaid.IntentID, paid.IntentID)
		require.Equal(t, 2, paid.GetAttemptNumber())
	}
	require.Len(t, env.sim.Payments(), 6)
}

func TestCustomerWebhookMakesThePollDue(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("a", "cus_hard", 1000)
	env.startInstance(withHourlySweep).handleRequest(request) // sets DueAt one hour ahead, so no poll precedes the webhook
	instance := env.startInstance()
	env.sim.SetCustomer("cus_hard", stripesim.Pays)
	require.NoError(t, instance.HandleCustomerWebhook(t.Context(), "cus_other"))
	require.Greater(t, time.Until(env.getCharge(request).DueAt), time.Minute)
	require.NoError(t, instance.HandleCustomerWebhook(t.Context(), "cus_hard"))
	env.waitForState(request, billing.Succeeded)
}

func TestNewPaymentMethodsStartAtMostEightAttemptsInAll(t *testing.T) {
	env := newEnvironment(t)
	instance, request := env.startInstance(), newRequest("a", "cus_soft", 1000)
	env.sim.FailRequest(confirms, 500) // a new idempotency key is not an attempt
	instance.handleRequest(request)
	for attempt := 2; attempt <= billing.MaxAttempts; attempt++ {
		require.NotZero(t, env.getCharge(request).RetryAt)
		env.sim.SetCustomer("cus_soft", stripesim.SoftDecline)
		env.waitUntil(func() bool {
			c := env.getCharge(request)
			return c.GetAttemptNumber() == attempt && c.State == billing.Declined
		})
	}
	require.Zero(t, env.getCharge(request).RetryAt)
	env.sim.SetCustomer("cus_soft", stripesim.Pays)
	env.waitForPolls(request)
	require.Len(t, env.sim.Attempts(), billing.MaxAttempts)
}

func TestNewPaymentMethodIsIgnored(t *testing.T) {
	for name, test := range map[string]struct {
		configure func(*payment.Config)
		methodID  string
		prepare   func(*environment, event.ChargeRequest)
	}{
		"with RETRY_SCHEDULE=off":   {configure: func(config *payment.Config) { config.RetrySchedule = nil }},
		"if the event names a card": {methodID: "pm_hard_named"},
		"after 30 days": {prepare: func(env *environment, request event.ChargeRequest) {
			env.updateCharge(request, func(c *billing.Charge) { c.Collection.FirstAttemptAt = time.Now().Add(-billing.MethodChangeWindow) })
		}},
		"after a rebuild": {prepare: func(env *environment, request event.ChargeRequest) {
			env.replaceLedger()
			env.startInstance().handleRequest(request)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t)
			if test.configure != nil {
				test.configure(&env.config)
			}
			// This instance must not poll: if it stopped during a poll, the row would stay leased for ChargeLease.
			instance, request := env.startInstance(withHourlySweep), newRequest("a", "cus_hard", 1000)
			request.PaymentMethodID = test.methodID
			instance.handleRequest(request)
			instance.stop()
			env.updateCharge(request, func(c *billing.Charge) { c.DueAt = time.Now() })
			if test.prepare != nil {
				test.prepare(env, request)
			}
			env.sim.SetCustomer("cus_hard", stripesim.Pays)
			env.startInstance()
			env.waitForPolls(request)
			require.Equal(t, 1, env.getCharge(request).GetAttemptNumber())
			require.Len(t, env.sim.Attempts(), 1)
		})
	}
}

func TestNewPaymentMethodWaitsForAPause(t *testing.T) {
	env := newEnvironment(t)
	instance, request := env.startInstance(), newRequest("a", "cus_hard", 1000)
	instance.handleRequest(request)
	require.NoError(t, env.config.Ledger.SetPaused(t.Context(), true, "test"))
	instance.ExpireControls()
	env.sim.SetCustomer("cus_hard", stripesim.Pays)
	require.Equal(t, billing.ReasonPaused, env.waitForState(request, billing.Held).ReasonCode)
	require.NoError(t, env.config.Ledger.SetPaused(t.Context(), false, ""))
	env.waitForState(request, billing.Succeeded)
}
