package stripe_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
)

// During a rollout, an instance of the previous release may resend a request of this one, and the reverse.
// Stripe deduplicates the two only if the idempotency key and the parameters are equal.
// The expected file was recorded from the client of commit 0891cd0.
func TestRequestsMatchTheReleasedClient(t *testing.T) {
	requests := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.EqualValues(t, len(body), r.ContentLength, "the body must not be chunked")
		assert.NotContains(t, r.Header, "X-Stripe-Client-User-Agent")
		assert.Equal(t, []string{"application/x-www-form-urlencoded"}, r.Header["Content-Type"])
		key := r.Header.Get("Idempotency-Key")
		if key != "" && strings.HasSuffix(r.URL.Path, "/cancel") {
			key = "random"
		}
		requests <- fmt.Sprintf("%s %s version=%s key=%s body=%s\n", r.Method, r.RequestURI, r.Header.Get("Stripe-Version"), key, body)
		_, _ = io.WriteString(w, `{"id":"pi_1","status":"succeeded","object":"list"}`)
	}))
	defer server.Close()
	client, ctx := newClient(t, server.URL), t.Context()
	requireSent := func(_ any, err error) { require.NoError(t, err) }

	minimal := billing.Charge{
		ChargeID: "chg_2", OrderID: "a+b [c]/~*%", Period: "2026-10-31", AmountMinor: 50, Currency: "jpy", CustomerID: "cus_2",
		Attempt: 3, IntentID: "pi_2 /?+", MethodID: "card_2", BaselineChargeID: "ch_2",
	}
	for _, c := range []billing.Charge{charge, minimal} {
		requireSent(client.CreateIntent(ctx, "default", c))
		requireSent(client.ConfirmIntent(ctx, c))
	}
	requireSent(client.CancelIntent(ctx, "pi_1", billing.CancelAbandoned))
	for _, expansion := range []billing.Expansion{billing.ExpandNone, billing.ExpandCustomer, billing.ExpandLatestCharge} {
		requireSent(client.GetIntent(ctx, "pi_1", expansion))
	}
	for _, query := range []billing.ListQuery{{}, {From: time.Unix(1e9, 0), To: time.Unix(2e9, 0), After: "x_1", Limit: 7}} {
		requireSent(client.ListRefunds(ctx, query))
		requireSent(client.ListDisputes(ctx, query))
		query.CustomerID = query.After
		requireSent(client.ListIntents(ctx, query))
		requireSent(client.ListCharges(ctx, query))
	}

	var actual strings.Builder
	for len(requests) > 0 {
		actual.WriteString(<-requests)
	}
	expected, err := os.ReadFile("testdata/released_requests.txt")
	require.NoError(t, err)
	// The default description is the one intended difference. It must come with another key, because Stripe rejects a
	// key with other parameters. The second PaymentIntent that results is canceled by the deduplication step.
	addDefaultDescription := strings.NewReplacer(
		"create:3:72f3b56a559233f9", "create:3:3cbfa05ba6b308e8",
		"customer=cus_2&expand", "customer=cus_2&description=Billing+period+2026-10-31&expand")
	require.Equal(t, addDefaultDescription.Replace(string(expected)), actual.String())
}
