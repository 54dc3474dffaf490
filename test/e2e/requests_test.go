package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestAttemptIsResentUnchangedByInstanceWithDifferentSettings(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1})
	ada := stack.NewUsage("cus_ada", 1250)
	badGatewayRule := env.Stripe.FailRequest(stripesim.Match{Op: stripesim.ConfirmIntent, Caller: "old"}, http.StatusBadGateway).Always()
	old := env.StartInstance("old")
	env.Publish(ada)
	first := badGatewayRule.Wait(t)
	env.StopInstance(old)

	env.Stripe.SetCustomer(ada.Customer, stripesim.HardDecline)
	env.StartInstance("new", stack.Settings{"CURRENCY": "eur"})
	env.RequireChargedOnce()
	resent := env.Stripe.Requests(stripesim.Match{Op: stripesim.ConfirmIntent, Caller: "new"})
	require.NotEmpty(t, resent)
	require.Equal(t, first.IdempotencyKey, resent[0].IdempotencyKey)
	require.Len(t, env.DeadLetters(), 1, "the redelivered event defaults to eur, so it conflicts with the usd charge")
}

func TestAmountsReachStripeUnscaledAndAreShownWithTheirDecimals(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1})
	expectedAmounts := map[string]string{"usd": "1,250.00 USD", "jpy": "125,000 JPY", "ugx": "1,250.00 UGX", "kwd": "125.000 KWD"}
	for currency := range expectedAmounts {
		usage := stack.NewUsage("cus_"+currency, 125000)
		usage.Currency = currency
		env.Publish(usage)
	}
	env.StartInstance("a")
	env.RequireChargedOnce()
	table := env.RunCommand("charges", "list")
	for _, amount := range expectedAmounts {
		require.Contains(t, table, amount)
	}
}
