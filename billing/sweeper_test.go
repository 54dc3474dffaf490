package billing_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestSweeperFinishesAKilledInstancesCharge(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.ChargeLease = 500 * time.Millisecond })
	rule := env.sim.HoldReply(confirms)
	// If a lease extension is late, the killed instance's own sweeper must not claim the row and send a second confirm.
	killed, request := env.startInstance(withHourlySweep), newRequest("a", "cus_a", 1000)
	go func() { <-rule.Matched(); killed.stop() }()
	require.Error(t, killed.tryHandleRequest(request))
	env.sim.ExpireKeys()
	env.startInstance()
	env.startInstance()
	env.waitForState(request, billing.Succeeded)
	require.Len(t, env.listRequests(stripesim.ConfirmIntent), 1)
}

func TestEveryOutcomeIsRecordedWithoutWebhooks(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.RetrySchedule, c.SweepInterval = []time.Duration{1, 1}, 20*time.Millisecond })
	instance := env.startInstance()
	debit, returned, secure := newRequest("a", "cus_bank", 1000), newRequest("b", "cus_bankfail", 2000), newRequest("c", "cus_3ds", 3000)
	soft, hard, dropped := newRequest("d", "cus_soft", 4000), newRequest("e", "cus_hard", 5000), newRequest("f", "cus_3ds_2", 6000)
	instance.handleRequest(debit)
	instance.handleRequest(returned)
	instance.handleRequest(hard)
	instance.handleRequest(soft)
	env.sim.SettleDebits()
	require.NoError(t, env.sim.Pay(instance.handleRequest(secure).IntentID))
	require.NoError(t, env.sim.Cancel(instance.handleRequest(dropped).IntentID))

	env.waitForState(debit, billing.Succeeded)
	require.Zero(t, env.waitForState(returned, billing.Declined).RetryAt)
	require.Empty(t, env.waitForState(dropped, billing.Failed).IntentID)
	env.waitUntil(func() bool { c := env.getCharge(soft); return c.State == billing.Declined && c.RetryCount == 2 })
	require.Zero(t, env.getCharge(soft).RetryAt)

	require.NoError(t, env.sim.Refund(env.waitForState(secure, billing.Succeeded).IntentID, 500))
	env.waitUntil(func() bool { return env.getCharge(secure).RefundedMinor == 500 })
	attempts, keys := map[string]int{}, map[string]bool{}
	for _, request := range env.listRequests(stripesim.ConfirmIntent) {
		// Two sweeps may meet on one charge. Under the same key they are one attempt.
		if !keys[request.IdempotencyKey] {
			keys[request.IdempotencyKey] = true
			attempts[request.Customer]++
		}
	}
	require.Equal(t, map[string]int{"cus_bank": 1, "cus_bankfail": 1, "cus_3ds": 1, "cus_3ds_2": 1, "cus_hard": 1, "cus_soft": 3}, attempts)
}

func TestScheduledRetryUsesTheNewCardOnTheSameIntent(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.RetrySchedule = []time.Duration{1} })
	rule := env.sim.HoldReply(confirms)
	request := newRequest("a", "cus_soft", 1000)
	waitForCharge := env.startInstance().beginRequest(request)
	rule.Wait(t)
	card := env.sim.SetCustomer("cus_soft", stripesim.Pays)
	rule.Release()
	waitForCharge()
	env.waitForState(request, billing.Succeeded)
	require.Equal(t, card, env.sim.Payments()[0].Method)
	require.Len(t, env.sim.Intents(), 1)
}

func TestWebhooksOnlyTriggerARead(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.SweepInterval = time.Hour })
	instance := env.startInstance()
	server := httptest.NewServer(stripe.NewWebhookHandler(func() []string { return []string{"whsec_old", "whsec_new"} }, instance, zap.NewNop()))
	defer server.Close()
	env.sim.SetWebhook(stripesim.Webhook{URL: server.URL + "/webhooks/stripe", Secret: "whsec_new", Repeats: 2, Delay: 100 * time.Millisecond})

	request := newRequest("a", "cus_3ds", 1000)
	intent := instance.handleRequest(request).IntentID
	require.NoError(t, env.sim.Pay(intent)) // before the delayed webhook of its failure arrives
	env.waitForState(request, billing.Succeeded)
	require.NoError(t, env.sim.Refund(intent, 300))
	require.NoError(t, env.sim.Dispute(intent))
	env.waitUntil(func() bool { return env.getCharge(request).DescribeReversals() == "3.00 USD refunded, and disputed" })
	require.Equal(t, billing.Succeeded, env.getCharge(request).State)
	require.Len(t, env.sim.Intents(), 1)
}

func TestChargeLeaseIsExtendedBetweenRetries(t *testing.T) {
	env := newEnvironment(t, withHourlySweep, func(c *payment.Config) { c.ChargeLease = 30 * time.Millisecond })
	rule := env.sim.FailRequest(creates, http.StatusConflict).Always()
	request := newRequest("a", "cus_a", 1000)
	waitForCharge := env.startInstance().beginRequest(request)
	rule.Wait(t)
	// Each lease extension changes DueAt, and many extensions fit into one retry delay.
	renewals := map[int64]bool{}
	env.waitUntil(func() bool {
		renewals[env.getCharge(request).DueAt.UnixMicro()] = true
		return len(renewals) > 3*len(env.listRequests(stripesim.CreateIntent))
	})
	rule.Release()
	require.Equal(t, billing.Succeeded, waitForCharge().State)
}

func TestPollLeavesAnAttemptThatStartedAfterItsClaim(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.RetrySchedule = nil })
	poll, request := env.sim.HoldReply(stripesim.Match{Op: stripesim.GetIntent}), newRequest("a", "cus_hard", 1000)
	instance := env.startInstance()
	declined := instance.handleRequest(request)
	poll.Wait(t)
	// This is what a payment link writes: an attempt that is leased to the link's own job.
	_, err := env.config.Ledger.WriteCharge(t.Context(), billing.ChargeWrite{Charge: declined.WithRetry().MarkInProgress(time.Hour), Expected: declined.Version()})
	require.NoError(t, err)
	poll.Release()
	time.Sleep(time.Second)
	require.Equal(t, billing.Pending, env.getCharge(request).State)
	require.Len(t, env.listRequests(stripesim.ConfirmIntent), 1)
}
