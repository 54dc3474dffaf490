package stripesim_test

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"
	"go.uber.org/goleak"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a simulator and a stripe-go client connected to it.
type fixture struct {
	*stripesim.Sim

	t   testing.TB
	api *client.API
}

func newClient(key, url string, httpClient *http.Client) *client.API {
	return client.New(key, stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:               &url,
		HTTPClient:        httpClient,
		MaxNetworkRetries: new(int64(0)),
		EnableTelemetry:   new(false),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	}))
}

func newFixture(tb testing.TB, config stripesim.Config) fixture {
	tb.Helper()
	sim := stripesim.New(config)
	tb.Cleanup(sim.Close)
	return fixture{Sim: sim, t: tb}.withKey(stripesim.Key)
}

func (f fixture) withKey(key string) fixture {
	f.api = newClient(key, stripesim.MemoryURL, f.Client())
	return f
}

func runWithVirtualTime(t *testing.T, config stripesim.Config, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, config)) })
}

func newIntentParams(customer string) *stripe.PaymentIntentParams {
	return &stripe.PaymentIntentParams{
		Amount: new(int64(9900)), Currency: new("usd"), Customer: &customer,
		Metadata: map[string]string{"ehbilling_charge": "chg_" + customer},
		Expand:   stripe.StringSlice([]string{"customer"}),
	}
}

func (f fixture) createIntent(customer string) *stripe.PaymentIntent {
	f.t.Helper()
	intent, err := f.api.PaymentIntents.New(newIntentParams(customer))
	require.NoError(f.t, err)
	return intent
}

func (f fixture) newConfirmParams(intent *stripe.PaymentIntent, key string) *stripe.PaymentIntentConfirmParams {
	params := &stripe.PaymentIntentConfirmParams{OffSession: new(true), PaymentMethod: new(f.DefaultMethod(intent.Customer.ID))}
	params.SetIdempotencyKey(key)
	return params
}

func (f fixture) confirmIntent(intent *stripe.PaymentIntent, key string) error {
	_, err := f.api.PaymentIntents.Confirm(intent.ID, f.newConfirmParams(intent, key))
	return err
}

func (f fixture) getIntent(intent *stripe.PaymentIntent) *stripe.PaymentIntent {
	f.t.Helper()
	fresh, err := f.api.PaymentIntents.Get(intent.ID, &stripe.PaymentIntentParams{Expand: stripe.StringSlice([]string{"customer", "latest_charge"})})
	require.NoError(f.t, err)
	return fresh
}

func (f fixture) requireStatus(intent *stripe.PaymentIntent, expected string) {
	f.t.Helper()
	require.EqualValues(f.t, expected, f.getIntent(intent).Status)
}

func requireAPIError(t *testing.T, err error, status int, code string) stripe.Error {
	t.Helper()
	var apiErr *stripe.Error
	require.ErrorAs(t, err, &apiErr)
	require.Equal(t, status, apiErr.HTTPStatusCode, apiErr.Msg)
	require.EqualValues(t, code, apiErr.Code)
	return *apiErr
}
