package stripesim_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

var confirms = stripesim.Match{Op: stripesim.ConfirmIntent}

func TestIdempotencyKeyReplaysErrorUntilExpiry(t *testing.T) {
	for name, expire := range map[string]func(fixture){
		"a day":     func(fixture) { time.Sleep(24 * time.Hour) },
		"on demand": func(f fixture) { f.ExpireKeys() },
	} {
		t.Run(name, func(t *testing.T) {
			runWithVirtualTime(t, stripesim.Config{}, func(t *testing.T, f fixture) {
				intent := f.createIntent("cus_soft")
				requireAPIError(t, f.confirmIntent(intent, "a"), 402, "card_declined")
				f.SetMethod("pm_soft", stripesim.Pays)
				replay := requireAPIError(t, f.confirmIntent(intent, "a"), 402, "card_declined")
				require.Equal(t, "true", replay.LastResponse.Header.Get("Idempotent-Replayed"))
				require.EqualValues(t, "idempotency_error", requireAPIError(t, f.confirmIntent(f.createIntent("cus_bob"), "a"), 400, "").Type)
				expire(f)
				require.NoError(t, f.confirmIntent(intent, "a"))
			})
		})
	}
}

func TestRequestContinuesAfterClientDisconnects(t *testing.T) {
	runWithVirtualTime(t, stripesim.Config{Latency: stripesim.Latency{Slow: 40 * time.Second}}, func(t *testing.T, f fixture) {
		intent := f.createIntent("cus_slow")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		params := f.newConfirmParams(intent, "a")
		params.Context = ctx
		_, err := f.api.PaymentIntents.Confirm(intent.ID, params)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		requireAPIError(t, f.confirmIntent(intent, "a"), 409, "idempotency_key_in_use")
		requireAPIError(t, f.confirmIntent(intent, "b"), 429, "lock_timeout")
		f.requireStatus(intent, "requires_payment_method")
		time.Sleep(time.Minute)
		require.Equal(t, 1, f.PaymentCount())
		requireAPIError(t, f.confirmIntent(intent, "b"), 400, "payment_intent_unexpected_state")
	})
}

func TestHoldsBlockOnlyTheMatchingRequest(t *testing.T) {
	for name, tc := range map[string]struct {
		hold              func(*stripesim.Sim, stripesim.Match) *stripesim.FaultRule
		paymentsWhileHeld int
	}{
		"request": {(*stripesim.Sim).HoldRequest, 1},
		"work":    {(*stripesim.Sim).HoldWork, 1},
		"reply":   {(*stripesim.Sim).HoldReply, 2},
	} {
		t.Run(name, func(t *testing.T) {
			runWithVirtualTime(t, stripesim.Config{}, func(t *testing.T, f fixture) {
				rule := tc.hold(f.Sim, stripesim.Match{Op: stripesim.ConfirmIntent, Customer: "cus_ada"})
				require.NoError(t, f.confirmIntent(f.createIntent("cus_bob"), "bob"))
				intent, done := f.createIntent("cus_ada"), make(chan error, 1)
				go func() { done <- f.confirmIntent(intent, "ada") }()
				require.Equal(t, intent.ID, rule.Wait(t).Intent)
				time.Sleep(time.Hour)
				require.Empty(t, done)
				require.Equal(t, tc.paymentsWhileHeld, f.PaymentCount())
				rule.Release()
				require.NoError(t, <-done)
			})
		})
	}
}

func TestRetryStatusAfterEachFault(t *testing.T) {
	for name, tc := range map[string]struct {
		injectFault               func(fixture)
		paymentCount, retryStatus int
	}{
		"dropped request": {func(f fixture) { f.DropRequest(confirms) }, 0, 200},
		"dropped reply":   {func(f fixture) { f.DropReply(confirms) }, 1, 200},
		"429":             {func(f fixture) { f.FailRequest(confirms, 429) }, 0, 200},
		"429 always":      {func(f fixture) { f.FailRequest(confirms, 429).Always() }, 0, 429},
		"502 after":       {func(f fixture) { f.FailReply(confirms, 502) }, 1, 200},
		"500 before":      {func(f fixture) { f.FailRequest(confirms, 500) }, 0, 500},
		"500 after":       {func(f fixture) { f.FailReply(confirms, 500) }, 1, 500},
		"500, then paid":  {func(f fixture) { f.FailThenFinish(confirms, time.Second) }, 1, 500},
		"unreachable":     {func(f fixture) { f.SetOutage(stripesim.Unreachable) }, 0, 200},
		"unavailable":     {func(f fixture) { f.SetOutage(stripesim.Unavailable) }, 0, 200},
		"broken":          {func(f fixture) { f.SetOutage(stripesim.Broken) }, 0, 500},
	} {
		t.Run(name, func(t *testing.T) {
			runWithVirtualTime(t, stripesim.Config{}, func(t *testing.T, f fixture) {
				intent := f.createIntent("cus_ada")
				tc.injectFault(f)
				require.Error(t, f.confirmIntent(intent, "a"))
				time.Sleep(time.Minute)
				require.Equal(t, tc.paymentCount, f.PaymentCount())
				f.SetOutage(stripesim.Up)
				_ = f.confirmIntent(intent, "a")
				require.Equal(t, tc.retryStatus, f.Requests(confirms)[1].Status)
			})
		})
	}
}

func TestFaultsAreDeterministicPerSeed(t *testing.T) {
	collectStatuses := func(seed uint64) (statuses []int) {
		f := newFixture(t, stripesim.Config{Seed: seed, Faults: stripesim.Faults{ResetBefore: .2, LostReply: .2, ErrorBefore: .2, ErrorAfter: .2}})
		for range 100 {
			_, err := f.api.PaymentIntents.New(newIntentParams("cus_ada"))
			if _, isAPIError := errors.AsType[*stripe.Error](err); err != nil && !isAPIError {
				require.ErrorIs(t, err, syscall.ECONNRESET)
			}
		}
		require.InDelta(t, 60, len(f.Intents()), 15)
		for _, request := range f.Requests(stripesim.Match{}) {
			statuses = append(statuses, request.Status)
		}
		return statuses
	}
	first := collectStatuses(1)
	require.Subset(t, first, []int{0, 200, 500})
	require.Equal(t, first, collectStatuses(1))
	require.NotEqual(t, first, collectStatuses(2))
}

func TestAPIKeysAccessOnlyTheirAccount(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	intent := f.createIntent("cus_ada")
	require.False(t, intent.Livemode)

	live := f.AddAccount("sk_live_other")
	requireAPIError(t, f.withKey("sk_live_other").confirmIntent(intent, "a"), 404, "resource_missing")
	_, err := f.withKey("sk_live_other").api.PaymentIntents.New(newIntentParams("cus_ada"))
	requireAPIError(t, err, 400, "resource_missing")
	live.SetCustomer("cus_ada", stripesim.Pays)
	require.True(t, f.withKey("sk_live_other").createIntent("cus_ada").Livemode)

	f.AddKey("rk_test_narrow", stripesim.ConfirmIntent)
	requireAPIError(t, f.withKey("rk_test_narrow").confirmIntent(intent, "a"), 403, "")
	f.AddKey("sk_test_next")
	f.RevokeKey(stripesim.Key)
	requireAPIError(t, f.confirmIntent(intent, "a"), 401, "")
	require.NoError(t, f.withKey("sk_test_next").confirmIntent(intent, "a"))
}

func TestRateLimitsComeBeforeIdempotency(t *testing.T) {
	runWithVirtualTime(t, stripesim.Config{Limits: stripesim.Limits{Global: 3, PerEndpoint: 2}}, func(t *testing.T, f fixture) {
		getLimitReason := func(err error) string {
			return requireAPIError(t, err, 429, "rate_limit").LastResponse.Header.Get("Stripe-Rate-Limited-Reason")
		}
		intent := f.createIntent("cus_ada")
		require.NoError(t, f.confirmIntent(intent, "a"))
		require.NoError(t, f.confirmIntent(intent, "a"))
		require.Equal(t, "endpoint-rate", getLimitReason(f.confirmIntent(intent, "a")))
		_, err := f.api.PaymentIntents.Get(intent.ID, nil)
		require.Equal(t, "global-rate", getLimitReason(err))
		time.Sleep(time.Second)
		require.NoError(t, f.confirmIntent(intent, "a"))
	})
}

// BenchmarkCharge measures the simulator's overhead for a create, a list and a confirm.
func BenchmarkCharge(b *testing.B) {
	sim := stripesim.New(stripesim.Config{})
	defer sim.Close()
	send := func(method, target, body string) string {
		request, response := httptest.NewRequestWithContext(b.Context(), method, target, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+stripesim.Key)
		request.Header.Set("Idempotency-Key", body)
		sim.ServeHTTP(response, request)
		return response.Body.String()
	}
	n := 0
	for ; b.Loop(); n++ {
		name := strconv.Itoa(n)
		created := send(http.MethodPost, "/v1/payment_intents", "amount=9900&currency=usd&expand[0]=customer&metadata[ehbilling_charge]=chg_"+name+"&customer=cus_"+name)
		send(http.MethodGet, "/v1/payment_intents?customer=cus_"+name, "")
		send(http.MethodPost, "/v1/payment_intents/"+strings.SplitN(created, `"`, 5)[3]+"/confirm", "off_session=true&payment_method=pm_"+name)
	}
	require.Equal(b, n, sim.PaymentCount())
}
