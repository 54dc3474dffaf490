package billing_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/memledger"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestConfirm500sDoNotUseUpTheConfirmLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := stripesim.New(stripesim.Config{})
		defer sim.Close()
		service := payment.New(payment.Config{
			Ledger: memledger.New("ledger", func(billing.ChargeWrite, error) {}), Rules: rules, Actor: "instance",
			Stripe: stripe.New(stripe.Config{BaseURL: stripesim.MemoryURL, Transport: sim, Key: func() string { return stripesim.Key }}),
		})
		go func() {
			assert.NoError(t, service.Run(t.Context(), payment.Runtime{
				Concurrency:       8,
				VerifyCheckpoints: func(context.Context) error { return nil },
				Do: func(ctx context.Context, _ string, run func(context.Context, payment.Guard) error) error {
					return run(ctx, allowConfirm)
				},
			}))
		}()
		rule := sim.FailRequest(confirms, http.StatusInternalServerError).Always()
		request, startedAt := newRequest("a", "cus_a", 1000), time.Now()
		handleEvent := func() {
			require.NoError(t, service.HandleRecord(t.Context(), allowConfirm, newDecodedEvent(event.Record{Raw: request.JSON(), Request: request}, "test #1"), 0))
		}
		countKeys := func() int {
			keys := map[string]bool{}
			for _, sent := range sim.Requests(confirms) {
				keys[sent.IdempotencyKey] = true
			}
			return len(keys)
		}
		handleEvent()
		require.Less(t, time.Since(startedAt), 30*time.Second, "the charge must not block its lane")
		for time.Since(startedAt) < 2*time.Minute {
			handleEvent() // a duplicate event must not shorten the wait
			time.Sleep(5 * time.Second)
		}
		require.LessOrEqual(t, countKeys(), 5)
		time.Sleep(time.Hour)
		require.LessOrEqual(t, countKeys(), 9)

		rule.Release()
		time.Sleep(35 * time.Minute)
		require.Len(t, sim.Payments(), 1)
	})
}
