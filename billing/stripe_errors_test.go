package billing_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestStored403GetsANewKeyOnceThePermissionIsGranted(t *testing.T) {
	for _, op := range []stripesim.Op{stripesim.CreateIntent, stripesim.ConfirmIntent} {
		t.Run(string(op), func(t *testing.T) {
			env := newEnvironment(t)
			grantPermission := env.sim.RejectAll(op, http.StatusForbidden, "The key lacks a permission.")
			request := newRequest("a", "cus_a", 1000)
			env.startInstance().beginRequest(request)
			env.waitUntil(func() bool { return env.sim.CountRequests(stripesim.Match{})[op][http.StatusForbidden] > 1 })
			require.Error(t, env.waitForHealth("stripe", false))
			grantPermission()
			env.waitForState(request, billing.Succeeded)
			env.requirePaid(1000)
		})
	}
}

func TestRetryAfterRejectedMethodTypeUsesANewIntent(t *testing.T) {
	// Duplicate events run the retries. A poll could run one concurrently with the sweeper, and replace its PaymentIntent again.
	env := newEnvironment(t, withHourlySweep)
	env.sim.SetDisabledMethodTypes("us_bank_account")
	instance, request := env.startInstance(), newRequest("a", "cus_bank", 1000)
	first := instance.handleRequest(request)
	require.Equal(t, billing.ReasonMethodNotAllowed, first.ReasonCode)
	require.Len(t, env.sim.Intents(), 1)

	_, err := env.newOperator().Retry(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	second := instance.handleRequest(request)
	require.Equal(t, billing.Failed, second.State)
	require.Equal(t, billing.ReasonMethodNotAllowed, second.ReasonCode)
	require.Len(t, env.sim.Intents(), 2, "a retry creates one PaymentIntent, even if that is rejected too")

	env.sim.SetDisabledMethodTypes()
	_, err = env.newOperator().Retry(t.Context(), request.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	last := instance.handleRequest(request)
	require.Equal(t, billing.Processing, last.State)
	for _, intent := range env.sim.Intents() {
		require.Equal(t, intent.ID != last.IntentID, intent.Status == stripesim.Canceled)
	}
}

func TestReasonSaysThatAMandateIsRequired(t *testing.T) {
	c := newEnvironment(t).startInstance().handleRequest(newRequest("a", "cus_mandate", 1000))
	require.Equal(t, billing.Failed, c.State)
	require.Equal(t, billing.ReasonMandateRequired, c.ReasonCode)
	require.Contains(t, c.Reason, "needs a mandate")
}

func TestTemporaryErrorWithoutAnIntentIsRetriedOnSchedule(t *testing.T) {
	env := newEnvironment(t)
	c := env.startInstance().handleRequest(newRequest("a", "cus_limit", 1000))
	require.Equal(t, billing.Declined, c.State)
	require.Equal(t, "charge_exceeds_source_limit", c.Reason)
	require.NotEmpty(t, c.IntentID)
	require.WithinDuration(t, time.Now().Add(time.Hour), c.RetryAt, time.Minute)
}

func TestStaleListNeverAllowsAConfirm(t *testing.T) {
	env := newEnvironment(t)
	first := env.startInstance()
	first.handleRequest(newRequest("start-1", "cus_start", 100))
	env.replaceLedger()
	second := env.startInstance()
	second.handleRequest(newRequest("start-2", "cus_start", 200))

	env.sim.SetListLag(2 * time.Second)
	request := newRequest("a", "cus_a", 1000)
	list := env.sim.HoldReply(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_a"})
	waitForFirst := first.beginRequest(request)
	list.Wait(t)
	env.sim.ExpireKeys()
	list.Release()
	require.Equal(t, billing.Succeeded, second.handleRequest(request).State)
	waitForFirst()
	env.requirePaid(100, 200, 1000)
}

func TestCancelDoesNotTrustAStaleList(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	env.sim.SetListLag(time.Hour)
	request := newRequest("a", "cus_a", 1000)
	go func() { _ = instance.tryHandleRequest(request) }()
	env.waitForState(request, billing.Prepared)
	instance.stop()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := env.newOperator().Cancel(ctx, request.ChargeID, operator.ActionOptions{})
	require.Error(t, err)
	require.Equal(t, billing.Prepared, env.getCharge(request).State)
	require.Empty(t, env.listRequests(stripesim.ConfirmIntent))
}

// handleRequests handles one event for each of the customers cus_<prefix>_0 and so on, alternating between the instances.
func handleRequests(prefix string, count int, instances ...*testInstance) (states map[billing.State]int) {
	for i := range count {
		name := fmt.Sprint(prefix, "_", i)
		instances[i%len(instances)].handleRequest(newRequest(name, "cus_"+name, 1000))
	}
	return instances[0].env.countStates(prefix, count)
}

func (env *environment) countStates(prefix string, count int) map[billing.State]int {
	states := map[billing.State]int{}
	for i := range count {
		states[env.getCharge(newRequest(fmt.Sprint(prefix, "_", i), "", 0)).State]++
	}
	return states
}

func (env *environment) getPauseReason() string {
	controls, err := env.config.Ledger.GetControls(env.Context())
	require.NoError(env, err)
	require.Equal(env, controls.PauseReason != "", controls.Paused)
	return controls.PauseReason
}

func (env *environment) resumeAndWaitForAll(prefix string, count int, state billing.State) {
	_, err := env.newOperator().Resume(env.Context(), operator.ActionOptions{}, func(int) {})
	require.NoError(env, err)
	env.waitForAll(prefix, count, state)
}

func (env *environment) waitForAll(prefix string, count int, state billing.State) {
	env.Helper()
	env.waitUntil(func() bool { return env.countStates(prefix, count)[state] == count }, "not all charges became %s", state)
}

func TestAccountWideErrorPausesAndHoldsItsChargesOnAllInstances(t *testing.T) {
	for _, op := range []stripesim.Op{stripesim.CreateIntent, stripesim.ConfirmIntent} {
		t.Run(string(op), func(t *testing.T) {
			env := newEnvironment(t)
			fixAccount := env.sim.RejectAll(op, http.StatusBadRequest, "Your account cannot currently make charges.")
			handleRequests("a", 55, env.startInstance(), env.startInstance())
			env.waitForAll("a", 55, billing.Held)
			require.Contains(t, env.getPauseReason(), "Your account cannot currently make charges.")
			fixAccount()
			env.resumeAndWaitForAll("a", 55, billing.Succeeded)
			require.Len(t, env.sim.Payments(), 55)
		})
	}
}

func TestAnotherInstanceFinishesTheHoldsOfAnAccountWideError(t *testing.T) {
	env := newEnvironment(t)
	env.sim.RejectAll(stripesim.CreateIntent, http.StatusBadRequest, "Restricted.")
	first := env.startInstance()
	require.Equal(t, map[billing.State]int{billing.Failed: 3}, handleRequests("a", 3, first))
	first.stop()

	// This is the ledger of an instance that died just after it paused.
	controls, err := env.config.Ledger.GetControls(t.Context())
	require.NoError(t, err)
	streak := controls.ErrorStreak.WithPause()
	streak.Revision++
	_, err = env.config.Ledger.SaveErrorStreak(t.Context(), streak, "Restricted.")
	require.NoError(t, err)
	env.startInstance()
	env.waitForAll("a", 3, billing.Held)
}

func TestSameErrorPausesAgainOnlyAfterASuccess(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	restrictAccount := func() func() { return env.sim.RejectAll(stripesim.CreateIntent, http.StatusBadRequest, "Restricted.") }
	fixAccount := restrictAccount()
	handleRequests("a", 50, instance)
	env.waitForAll("a", 50, billing.Held)
	env.resumeAndWaitForAll("a", 50, billing.Failed)
	require.Empty(t, env.getPauseReason())

	fixAccount()
	handleRequests("b", 1, instance)
	restrictAccount()
	handleRequests("c", 50, instance)
	env.waitForAll("c", 50, billing.Held)
	require.Equal(t, map[billing.State]int{billing.Failed: 50}, env.countStates("a", 50))
}

func TestErrorsOfSingleCustomersDoNotPause(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	for _, behavior := range []string{"hard", "missing", "nomethod"} {
		handleRequests(behavior, 50, instance)
	}
	for i := range 50 {
		instance.handleRequest(newRequest(fmt.Sprint("huge", i), fmt.Sprint("cus_huge", i), 999_999_999_999))
	}
	for _, prefix := range []string{"a", "b"} {
		stop := env.sim.RejectAll(stripesim.CreateIntent, http.StatusBadRequest, "Rejected.")
		require.Equal(t, map[billing.State]int{billing.Failed: 49}, handleRequests(prefix, 49, instance))
		instance.handleRequest(newRequest(prefix+"-second", "cus_"+prefix+"_0", 1000))
		stop()
		handleRequests("ok"+prefix, 1, instance)
	}
	require.Empty(t, env.getPauseReason())
}

func TestErrorStreakIsSuppressedForAnHourAfterAResume(t *testing.T) {
	getSignature := func(message string) billing.ErrorSignature {
		return (&billing.StripeError{Operation: billing.OpConfirmIntent, Message: message}).ComputeSignature()
	}
	signature, resumedAt := getSignature("pm_Abc of 1250 is rejected"), time.Now()
	require.Equal(t, signature, getSignature("pm_Xyz of 990 is rejected"))
	addErrors := func(streak billing.ErrorStreak, signature billing.ErrorSignature, at time.Time) billing.ErrorStreak {
		for i := range billing.AccountErrorCustomerCount {
			streak = streak.WithError(billing.Charge{ChargeID: fmt.Sprint(i), CustomerID: fmt.Sprint(i)}, signature, at)
		}
		return streak
	}
	resumed := addErrors(billing.ErrorStreak{PausedBy: signature}, signature, resumedAt)
	require.False(t, addErrors(resumed, signature, resumedAt.Add(59*time.Minute)).IsAccountWide())
	require.True(t, addErrors(resumed, signature, resumedAt.Add(time.Hour)).IsAccountWide())
	require.True(t, addErrors(resumed, getSignature("another error"), resumedAt).IsAccountWide())
}
