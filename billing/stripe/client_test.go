package stripe_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/child"
)

func TestMain(m *testing.M) { child.Main(m) }

var charge = billing.Charge{
	ChargeID: "chg_1", AccountID: "Müller & Co", OrderID: "o=1", Period: "2026-10", AmountMinor: 9900, Currency: "usd",
	CustomerID: "cus_123", PaymentMethodID: "pm_123", Description: "October",
	IntentID: "pi_123", MethodID: "pm_123",
}

func newClient(t *testing.T, url string) *stripe.Client {
	t.Helper()
	client := stripe.New(stripe.Config{BaseURL: url, Key: func() string { return "sk_test_123" }, Timeout: 30 * time.Second})
	t.Cleanup(client.Close)
	return client
}

func newClientWithResponse(t *testing.T, status int, body string) *stripe.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return newClient(t, server.URL)
}

// stripe-mock checks each request against Stripe's OpenAPI description, and responds with Stripe's own sample objects.
func TestStripeMockAcceptsEachRequest(t *testing.T) {
	ctx := t.Context()
	root, err := child.FindProjectRoot()
	require.NoError(t, err)
	program := filepath.Join(root, ".cache", "bin", "stripe-mock")
	require.NoError(t, child.Run(ctx, child.Spec{
		Path: "go", Args: []string{"-C", filepath.Join(root, "tools"), "build", "-o", program, "github.com/stripe/stripe-mock"},
		Env: append(os.Environ(), "CGO_ENABLED=0"),
	}))
	mock, err := child.Start(child.Spec{Path: program, Args: []string{"-http-addr", "127.0.0.1:0", "-https-addr", "127.0.0.1:0"}})
	require.NoError(t, err)
	defer mock.Kill()
	addr, err := mock.WaitForOutput(ctx, regexp.MustCompile(`HTTP at address: (127\S+)\n`))
	require.NoError(t, err)
	client := newClient(t, "http://"+addr)

	created, err := client.CreateIntent(ctx, "default", charge)
	require.NoError(t, err)
	require.Equal(t, charge.AmountMinor, created.AmountMinor)
	require.NotEmpty(t, created.CustomerID)
	_, err = client.ConfirmIntent(ctx, charge)
	require.NoError(t, err)
	for _, reason := range []billing.CancelReason{billing.CancelDuplicate, billing.CancelAbandoned} {
		_, err = client.CancelIntent(ctx, "pi_123", reason)
		require.NoError(t, err)
	}
	for _, expansion := range []billing.Expansion{billing.ExpandNone, billing.ExpandCustomer, billing.ExpandLatestCharge} {
		_, err = client.GetIntent(ctx, "pi_123", expansion)
		require.NoError(t, err)
	}
	query := billing.ListQuery{From: time.Unix(1, 0), To: time.Now(), After: "x_1"}
	payments, err := client.ListCharges(ctx, query)
	require.NoError(t, err)
	require.NotEmpty(t, payments.Items)
	_, err = client.ListRefunds(ctx, query)
	require.NoError(t, err)
	_, err = client.ListDisputes(ctx, query)
	require.NoError(t, err)
	query.CustomerID = "cus_123"
	intents, err := client.ListIntents(ctx, query)
	require.NoError(t, err)
	require.NotEmpty(t, intents.Items)
	methodIDs, err := client.ListPaymentMethodIDs(ctx, "cus_123", 2)
	require.NoError(t, err)
	require.NotEmpty(t, methodIDs)
	urls := billing.LinkURLs{Page: "https://pay.example/p", AfterBank: "https://pay.example/p/bank", AfterCheckout: "https://pay.example/p/card"}
	_, err = client.ConfirmIntentOnSession(ctx, charge, urls.AfterBank)
	require.NoError(t, err)
	_, err = client.GetAuthenticationURL(ctx, "pi_123")
	require.NoError(t, err)
	session, err := client.CreateCheckoutSession(ctx, charge, urls)
	require.NoError(t, err)
	require.NotEmpty(t, session.URL)
	session, err = client.GetCheckoutSession(ctx, session.ID)
	require.NoError(t, err)
	require.NotEmpty(t, session.CustomerID)
	require.NoError(t, client.SetDefaultMethod(ctx, "cus_123", "pm_123"))
	for _, permission := range append(client.CheckPermissions(ctx), client.CheckLinkPermissions(ctx)...) {
		require.NoError(t, permission.Err, permission.Name)
	}
}

func TestErrorResponsesAreClassifiedAndRedacted(t *testing.T) {
	const intent = `"payment_intent":{"id":"pi_1","status":"succeeded","client_secret":"pi_1_secret_abc"}`
	for _, response := range []struct {
		status   int
		body     string
		expected billing.ErrorKind
	}{
		{400, `{"error":{"code":"payment_intent_unexpected_state",` + intent + `}}`, billing.KindUnexpectedState},
		{400, `{"error":{"code":"resource_missing"}}`, billing.KindNotFound},
		{404, `{"error":{"code":"resource_missing"}}`, billing.KindNotFound},
		{404, `{"error":{"type":"invalid_request_error","message":"Unrecognized request URL"}}`, billing.KindUnauthorized},
		{400, `{"error":{"type":"idempotency_error"}}`, billing.KindStored},
		{400, `{"error":{"code":"amount_too_small"}}`, billing.KindAmountTooSmall},
		{400, `{"error":{"code":"testmode_charges_only"}}`, billing.KindUnauthorized},
		{400, `{"error":{"type":"invalid_request_error","message":"pi_1_secret_abc is wrong"}}`, billing.KindInvalidRequest},
		{401, `{"error":{"message":"Invalid API Key provided: sk_test_****abc"}}`, billing.KindUnauthorized},
		{403, `{"error":{"message":"The key rk_live_abc lacks a permission"}}`, billing.KindUnauthorized},
		{401, `{"error":{"message":"Expired API Key provided: rkcs_test_abc"}}`, billing.KindUnauthorized},
		{400, `{"error":{"code":"charge_exceeds_source_limit"}}`, billing.KindDeclined},
		{402, `{"error":{"code":"card_declined",` + intent + `}}`, billing.KindDeclined},
		{409, `{"error":{"code":"idempotency_key_in_use"}}`, billing.KindBusy},
		{429, `{"error":{"code":"lock_timeout"}}`, billing.KindBusy},
		{429, `{"error":{"type":"invalid_request_error"}}`, billing.KindRateLimited},
		{500, `{"error":{"type":"api_error"}}`, billing.KindStored},
		{503, `{"error":{"type":"api_error"}}`, billing.KindUnknown},
		{502, `<html>Bad gateway</html>`, billing.KindUnknown},
		{400, `{}`, billing.KindUnknown},
		{200, `{"id":"pi_1","client_secret":"pi_1_secret_abc","stat`, billing.KindUnknown},
		{200, `{}`, billing.KindUnknown},
	} {
		_, err := newClientWithResponse(t, response.status, response.body).ConfirmIntent(t.Context(), charge)
		stripeErr, ok := errors.AsType[*billing.StripeError](err)
		require.True(t, ok, response.body)
		require.Equal(t, response.expected, stripeErr.Kind, response.body)
		require.NotContains(t, err.Error(), "abc")
		require.Equal(t, strings.Contains(response.body, intent), stripeErr.Intent != nil, response.body)
	}
}

func TestMalformedListResponseIsAnError(t *testing.T) {
	_, err := newClientWithResponse(t, http.StatusOK, `{}`).ListIntents(t.Context(), billing.ListQuery{})
	require.Error(t, err)
}

func TestOnlySoftDeclinesAreRetryable(t *testing.T) {
	for fields, soft := range map[string]bool{
		`"code":"card_declined","decline_code":"insufficient_funds"`:                                                    true,
		`"code":"processing_error"`:                                                                                     true,
		`"code":"card_declined","decline_code":"do_not_honor","advice_code":"try_again_later"`:                          true,
		`"code":"card_declined","decline_code":"do_not_honor"`:                                                          false,
		`"code":"card_declined","decline_code":"insufficient_funds","advice_code":"do_not_try_again"`:                   false,
		`"code":"card_declined","decline_code":"stolen_card","advice_code":"try_again_later"`:                           false,
		`"code":"card_declined","decline_code":"transaction_not_allowed","advice_code":"try_again_later"`:               false,
		`"code":"card_declined","decline_code":"highest_risk_level","advice_code":"try_again_later"`:                    false,
		`"code":"card_declined","decline_code":"insufficient_funds","payment_method":{"type":"link"}`:                   true,
		`"code":"payment_method_provider_decline","decline_code":"insufficient_funds","payment_method":{"type":"link"}`: true,
		`"code":"card_declined","decline_code":"stolen_card","payment_method":{"type":"link"}`:                          false,
		`"code":"charge_exceeds_source_limit","payment_method":{"type":"us_bank_account"}`:                              true,
		`"code":"payment_method_not_available"`:                                                                         true,
		`"code":"card_decline_rate_limit_exceeded"`:                                                                     true,
		`"code":"card_decline_rate_limit_exceeded","advice_code":"do_not_try_again"`:                                    false,
		`"code":"insufficient_funds"`:                                                                                   false,
		`"code":"card_declined","decline_code":"insufficient_funds","payment_method":{"type":"us_bank_account"}`:        false,
	} {
		client := newClientWithResponse(t, http.StatusOK, `{"id":"pi_1","status":"requires_payment_method","last_payment_error":{`+fields+`}}`)
		intent, err := client.GetIntent(t.Context(), "pi_1", billing.ExpandNone)
		require.NoError(t, err)
		require.Equal(t, soft, intent.Decline.Soft, fields)
	}
}
