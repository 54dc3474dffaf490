package stripesim_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/webhook"

	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestAnIntentPaysOnceOverASocket(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	f.api = newClient(stripesim.Key, stripesim.As(f.Serve(), "instance 1"), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}})

	intent := f.createIntent("cus_ada")
	require.Equal(t, "pm_ada", intent.Customer.InvoiceSettings.DefaultPaymentMethod.ID)
	f.DropReply(stripesim.Match{Op: stripesim.ConfirmIntent})
	require.ErrorIs(t, f.confirmIntent(intent, "a"), io.EOF)
	require.NoError(t, f.confirmIntent(intent, "a"))
	apiErr := requireAPIError(t, f.confirmIntent(intent, "b"), 400, "payment_intent_unexpected_state")
	require.EqualValues(t, "succeeded", apiErr.PaymentIntent.Status)

	require.Len(t, f.Payments(), 1)
	require.Equal(t, f.Payments()[0].ID, f.getIntent(intent).LatestCharge.ID)
	require.Equal(t, map[stripesim.Op]map[int]int{
		stripesim.CreateIntent:  {200: 1},
		stripesim.ConfirmIntent: {0: 1, 200: 1, 400: 1},
		stripesim.GetIntent:     {200: 1},
	}, f.CountRequests(stripesim.Match{Caller: "instance 1", Charge: "chg_cus_ada"}))

	require.Empty(t, f.PaidTwice())
	require.NoError(t, f.confirmIntent(f.createIntent("cus_ada"), "c"))
	require.Equal(t, []string{"chg_cus_ada"}, f.PaidTwice())
}

func TestADeclinedIntentCanBePaidWithANewCard(t *testing.T) {
	for _, tc := range []struct{ customer, code, decline, advice string }{
		{"cus_soft_1", "card_declined", "insufficient_funds", "try_again_later"},
		{"cus_hard2", "card_declined", "stolen_card", "do_not_try_again"},
		{"cus_expired", "expired_card", "expired_card", ""},
		{"cus_3ds_4", "authentication_required", "authentication_required", ""},
	} {
		t.Run(tc.customer, func(t *testing.T) {
			f := newFixture(t, stripesim.Config{})
			intent := f.createIntent(tc.customer)
			apiErr := requireAPIError(t, f.confirmIntent(intent, "a"), 402, tc.code)
			require.EqualValues(t, tc.decline, apiErr.DeclineCode)
			if tc.advice != "" {
				require.Contains(t, string(apiErr.LastResponse.RawJSON), `"advice_code":"`+tc.advice)
			}
			declined := f.getIntent(intent)
			require.EqualValues(t, "requires_payment_method", declined.Status)
			require.Nil(t, declined.PaymentMethod)
			require.Equal(t, declined.LatestCharge.ID, declined.LastPaymentError.ChargeID)
			require.Zero(t, f.PaymentCount())

			card := f.SetCustomer(tc.customer, stripesim.Pays)
			require.NoError(t, f.confirmIntent(intent, "b"))
			require.Equal(t, card, f.Payments()[0].Method)
			require.Nil(t, f.getIntent(intent).LastPaymentError)
		})
	}
}

func TestACustomerAuthenticatesOnSession(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	intent := f.createIntent("cus_3ds")
	params := &stripe.PaymentIntentConfirmParams{PaymentMethod: new("pm_3ds")}
	_, err := f.api.PaymentIntents.Confirm(intent.ID, params)
	require.Equal(t, "return_url", requireAPIError(t, err, 400, "").Param)
	params.ReturnURL = new("https://shop.example/paid")
	abandoned, err := f.api.PaymentIntents.Confirm(intent.ID, params)
	require.NoError(t, err)
	f.requireStatus(intent, "requires_action")
	challenged, err := f.api.PaymentIntents.Confirm(intent.ID, params)
	require.NoError(t, err)
	_, err = f.FinishChallenge(abandoned.NextAction.RedirectToURL.URL, stripesim.Pays)
	require.Error(t, err)
	returnURL, err := f.FinishChallenge(challenged.NextAction.RedirectToURL.URL, stripesim.Pays)
	require.NoError(t, err)
	require.Contains(t, returnURL, *params.ReturnURL+"?")
	f.requireStatus(intent, "succeeded")
}

func TestBankDebitsSettleLater(t *testing.T) {
	runWithVirtualTime(t, stripesim.Config{SettleAfter: time.Hour}, func(t *testing.T, f fixture) {
		good, bad := f.createIntent("cus_bank"), f.createIntent("cus_bankfail")
		require.NoError(t, f.confirmIntent(bad, "bad"))
		f.SettleDebits()
		require.EqualValues(t, "insufficient_funds", f.getIntent(bad).LastPaymentError.Code)

		require.NoError(t, f.confirmIntent(good, "good"))
		_, err := f.api.PaymentIntents.Cancel(good.ID, nil)
		require.EqualValues(t, "processing", requireAPIError(t, err, 400, "payment_intent_unexpected_state").PaymentIntent.Status)
		time.Sleep(61 * time.Minute)
		f.requireStatus(good, "succeeded")
		require.Equal(t, 1, f.PaymentCount())
	})
}

func TestCustomersWithoutADefaultPaymentMethod(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	source := f.createIntent("cus_source").Customer
	require.Nil(t, source.InvoiceSettings.DefaultPaymentMethod)
	require.Equal(t, "card_source", source.DefaultSource.ID)

	_, err := f.api.PaymentIntents.Confirm(f.createIntent("cus_nomethod").ID, &stripe.PaymentIntentConfirmParams{OffSession: new(true)})
	requireAPIError(t, err, 400, "payment_intent_unexpected_state")

	for _, id := range []string{"cus_missing", "cus_deleted"} {
		_, err = f.api.PaymentIntents.New(newIntentParams(id))
		requireAPIError(t, err, 400, "resource_missing")
	}
	_, err = f.api.Customers.Get("cus_missing", nil)
	requireAPIError(t, err, 404, "resource_missing")

	intent := f.createIntent("cus_ada")
	f.SetCustomer("cus_ada", stripesim.Deleted)
	require.True(t, f.getIntent(intent).Customer.Deleted)
}

func TestInvalidParametersAreRejected(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	for code, invalidate := range map[string]func(*stripe.PaymentIntentParams){
		"amount_too_small":          func(p *stripe.PaymentIntentParams) { *p.Amount = 49 },
		"amount_too_large":          func(p *stripe.PaymentIntentParams) { *p.Amount = 100_000_000 },
		"parameter_invalid_integer": func(p *stripe.PaymentIntentParams) { *p.Amount = 0 },
		"parameter_missing":         func(p *stripe.PaymentIntentParams) { p.Currency = nil },
		"parameter_unknown":         func(p *stripe.PaymentIntentParams) { p.AddExtra("colour", "red") },
		"":                          func(p *stripe.PaymentIntentParams) { p.OffSession = new(true) },
	} {
		params := newIntentParams("cus_ada")
		invalidate(params)
		_, err := f.api.PaymentIntents.New(params)
		requireAPIError(t, err, 400, code)
	}
	require.Empty(t, f.Intents())
}

func TestACanceledIntentNeverPays(t *testing.T) {
	f := newFixture(t, stripesim.Config{ConfirmLimit: 1})
	duplicate := f.createIntent("cus_ada")
	_, err := f.api.PaymentIntents.Cancel(duplicate.ID, &stripe.PaymentIntentCancelParams{CancellationReason: new("duplicate")})
	require.NoError(t, err)
	require.EqualValues(t, "duplicate", f.getIntent(duplicate).CancellationReason)
	requireAPIError(t, f.confirmIntent(duplicate, "a"), 400, "payment_intent_unexpected_state")
	require.Error(t, f.Pay(duplicate.ID))

	overLimit := f.createIntent("cus_soft")
	requireAPIError(t, f.confirmIntent(overLimit, "b"), 402, "card_declined")
	requireAPIError(t, f.confirmIntent(overLimit, "c"), 400, "payment_intent_unexpected_state")
	f.requireStatus(overLimit, "canceled")
	require.Zero(t, f.PaymentCount())
}

func TestPaymentInOneRequest(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	_, err := f.api.Charges.New(&stripe.ChargeParams{Amount: new(int64(500)), Currency: new("usd"), Customer: new("cus_ada")})
	require.NoError(t, err)
	params := newIntentParams("cus_source")
	params.Confirm, params.OffSession = new(true), new(true)
	_, err = f.api.PaymentIntents.New(params)
	require.NoError(t, err)

	charges := f.api.Charges.List(nil).ChargeList().Data
	require.Equal(t, []int64{9900, 500}, []int64{charges[0].Amount, charges[1].Amount})
	require.Equal(t, 2, f.PaymentCount())
}

func TestListsPageNewestFirstWithinTheirRange(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	var expected []string
	for second := range int64(20) {
		for _, customer := range []string{"cus_ada", "cus_bob", "cus_ada"} {
			created := 1020 - second // seeded out of order
			id := f.Seed(stripesim.Intent{Customer: customer, Amount: 100, Created: time.Unix(created, 0)})
			if customer == "cus_ada" && created >= 1005 && created < 1015 {
				expected = slices.Insert(expected, len(expected)/2*2, id) // within one second, the later one comes first
			}
		}
	}
	params := &stripe.PaymentIntentListParams{Customer: new("cus_ada"), CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: 1005, LesserThan: 1015}}
	params.Limit = new(int64(3))
	params.AddExpand("data.latest_charge")
	var actual []string
	list := f.api.PaymentIntents.List(params)
	for list.Next() {
		require.True(t, list.PaymentIntent().LatestCharge.Paid)
		actual = append(actual, list.PaymentIntent().ID)
	}
	require.NoError(t, list.Err())
	require.Equal(t, expected, actual)
	require.Len(t, f.Requests(stripesim.Match{}), 7)
}

func TestRefundsAndDisputesLeaveTheIntentPaid(t *testing.T) {
	f := newFixture(t, stripesim.Config{})
	intent := f.createIntent("cus_ada")
	require.Error(t, f.Dispute(intent.ID))
	require.NoError(t, f.Pay(intent.ID))
	require.NoError(t, f.Refund(intent.ID, 900))
	require.Error(t, f.Refund(intent.ID, 9001))
	require.NoError(t, f.Dispute(intent.ID))

	f.requireStatus(intent, "succeeded")
	charge := f.getIntent(intent).LatestCharge
	require.EqualValues(t, 900, charge.AmountRefunded)
	require.True(t, charge.Disputed)
	require.Equal(t, intent.ID, f.api.Refunds.List(nil).RefundList().Data[0].PaymentIntent.ID)
	require.Equal(t, charge.ID, f.api.Disputes.List(nil).DisputeList().Data[0].Charge.ID)
}

func TestWebhooksAreSignedRetriedAndRepeated(t *testing.T) {
	received := make(chan string, 3)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		event, err := webhook.ConstructEvent(body, r.Header.Get("Stripe-Signature"), "whsec_test")
		if err != nil {
			received <- err.Error()
			return
		}
		if len(received) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		received <- fmt.Sprint(event.Type, " ", event.GetObjectValue("id"))
	}))
	defer receiver.Close()
	f := newFixture(t, stripesim.Config{})
	f.SetWebhook(stripesim.Webhook{URL: receiver.URL, Secret: "whsec_test", Repeats: 1})

	id := f.Seed(stripesim.Intent{Customer: "cus_ada", Amount: 100, Status: stripesim.RequiresAction})
	require.NoError(t, f.Pay(id))
	require.Eventually(t, func() bool { return len(f.Deliveries()) == 3 }, time.Minute, 10*time.Millisecond)
	for range 3 {
		require.Equal(t, "payment_intent.succeeded "+id, <-received)
	}
}
