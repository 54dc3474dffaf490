package paylink_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestGetShowsTheAmountAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	before, confirmCount := f.getCharge(id), len(f.sim.Requests(confirms))
	page := f.getPage(link)
	require.Regexp(t, `1,?250\.00 USD`, page.body)
	require.Contains(t, page.body, "Müller &amp; &lt;b&gt;Söhne")
	require.NotContains(t, page.body, "<script")
	require.NotContains(t, page.body, "stolen")
	require.Equal(t, "no-referrer", page.header.Get("Referrer-Policy"))
	require.Equal(t, "no-store", page.header.Get("Cache-Control"))
	require.Equal(t, before, f.getCharge(id))
	require.Len(t, f.sim.Requests(confirms), confirmCount)
	require.Empty(t, f.sim.Requests(stripesim.Match{Op: stripesim.GetIntent}))
}

func TestInvalidLinksGetOneIdenticalPage(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_3ds")
	otherID, _ := f.chargeCustomer("cus_soft")
	c, form := f.getCharge(id), f.loadForm(link, "pay")
	formerCustomer, missingRow := c, c
	formerCustomer.CustomerID, missingRow.ChargeID = "cus_former", "chg_missing"
	expected := f.getPage(f.url + "/pay/x")
	require.NotContains(t, expected.body, "Müller")
	for _, invalid := range []string{
		f.url + "/pay/", f.url + "/pay/" + id, f.url + "/pay/%00%ff", link[:len(link)-1], link + "A", link + "/other", strings.Replace(link, id, otherID, 1),
		f.issueLink(c, time.Now().Add(-billing.LinkTTL)), f.issueLink(formerCustomer, time.Now()), f.issueLink(missingRow, time.Now()),
		billing.LinkKey("another ledger's key").NewURL(f.url, c, time.Now()),
	} {
		for _, page := range []response{f.getPage(invalid), f.sendRequest(http.MethodPost, invalid, form)} {
			require.Equal(t, http.StatusNotFound, page.status, invalid)
			require.Equal(t, expected.body, page.body, invalid)
		}
	}
	for _, invalid := range []url.Values{nil, {"action": {"refund"}}, {"action": {"pay"}, "version": form["version"], "x": {strings.Repeat("x", 2000)}}} {
		require.Equal(t, http.StatusBadRequest, f.sendRequest(http.MethodPost, link, invalid).status)
	}
	require.Equal(t, c, f.getCharge(id))
}

func TestAuthenticationCanFailAndBeRepeated(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_3ds")
	intentID := f.getCharge(id).IntentID
	page := f.submitStripePage(f.clickButton(link, "pay"), stripesim.Authenticate)
	require.Equal(t, link, page.url, "the client secret is removed from the address")
	require.Contains(t, page.body, "Approve your payment")

	require.Contains(t, f.submitStripePage(f.clickButton(link, "pay"), stripesim.SoftDecline).body, "Your payment was declined")
	require.NotZero(t, f.getCharge(id).RetryAt)

	require.Contains(t, f.submitStripePage(f.clickButton(link, "pay"), stripesim.Pays).body, "Paid")
	require.Equal(t, intentID, f.getCharge(id).IntentID)
	require.Len(t, f.sim.Payments(), 1)
}

func TestConcurrentClicksStartOneAttemptOrSession(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_3ds")
	f.sim.SetLatency(stripesim.Latency{Write: 100 * time.Millisecond, Payment: 100 * time.Millisecond})
	for i, action := range []string{"pay", "card"} {
		form, pages := f.loadForm(link, action), make([]response, 5)
		var clicks sync.WaitGroup
		for j := range pages {
			clicks.Go(func() { pages[j] = f.sendRequest(http.MethodPost, link, form) })
		}
		clicks.Wait()
		for _, page := range pages {
			require.Contains(t, page.body, "Simulated")
			require.Equal(t, pages[0].url, page.url)
		}
		require.Equal(t, i+1, f.getCharge(id).Collection.LinkUseCount)
	}
	require.Len(t, f.sim.Requests(confirms), 2)
}

func TestReturnFromCheckoutIsCheckedAtStripeAndUsedOnce(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	_, otherLink := f.chargeCustomer("cus_hard_other")
	otherCheckout := f.clickButton(otherLink, "card")
	_, err := f.sim.CompleteCheckout(otherCheckout.url, stripesim.Pays)
	require.NoError(t, err)
	forgedReturn := link + "/card?session_id=" + otherCheckout.url[strings.LastIndex(otherCheckout.url, "/")+1:]

	f.getPage(forgedReturn)
	checkout := f.clickButton(link, "card")
	f.getPage(forgedReturn)
	require.Equal(t, 1, f.getCharge(id).GetAttemptNumber(), "the charge's own session is not complete")

	require.Contains(t, f.submitStripePage(checkout, stripesim.SoftDecline).body, "declined")
	f.getPage(link + "/card")
	require.Equal(t, 2, f.getCharge(id).GetAttemptNumber(), "a reload does not repeat the attempt")
	require.Equal(t, "pm_hard", f.sim.DefaultMethod("cus_hard"), "an existing default is kept")

	require.Contains(t, f.clickButton(otherLink, "card").body, "Paid", "a customer who did not return need not enter the card again")
	require.Len(t, f.sim.Payments(), 1)
}

func TestSessionOfAnotherCustomerIsIgnored(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	otherID, otherLink := f.chargeCustomer("cus_hard_other")
	_, err := f.sim.CompleteCheckout(f.clickButton(otherLink, "card").url, stripesim.Pays)
	require.NoError(t, err)
	c := f.getCharge(id)
	c.Collection.SessionID = f.getCharge(otherID).Collection.SessionID
	result, err := f.ledger.WriteCharge(t.Context(), billing.ChargeWrite{Charge: c, Expected: c.Version()})
	require.NoError(t, err)
	require.True(t, result.Written)
	require.Contains(t, f.getPage(link+"/card").body, "declined")
	require.Equal(t, 1, f.getCharge(id).GetAttemptNumber())
}

func TestNewCardBecomesTheDefaultOfACustomerWithoutOne(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_several")
	require.NotContains(t, f.getPage(link).body, `value="pay"`)
	bank := f.submitStripePage(f.clickButton(link, "card"), stripesim.Authenticate)
	require.Contains(t, f.submitStripePage(bank, stripesim.Pays).body, "Paid")
	require.Equal(t, f.getCharge(id).MethodID, f.sim.DefaultMethod("cus_several"))
}

func TestDeclinedNewCardIsNotFollowedByTheOldDefault(t *testing.T) {
	f := newFixture(t, func(config *payment.Config) { config.SweepInterval = 50 * time.Millisecond })
	id, link := f.chargeCustomer("cus_hard")
	f.submitStripePage(f.clickButton(link, "card"), stripesim.SoftDecline)
	polls := stripesim.Match{Op: stripesim.GetIntent}
	pollCount := len(f.sim.Requests(polls))
	f.waitUntil(func() bool { return len(f.sim.Requests(polls)) > pollCount+2 })
	require.Len(t, f.sim.Attempts(), 2)

	newDefault := f.sim.SetCustomer("cus_hard", stripesim.Pays)
	f.waitUntil(func() bool { return f.getCharge(id).State == billing.Succeeded })
	require.Equal(t, newDefault, f.getCharge(id).MethodID)
}

func TestTryAgainUsesTheNewCardUntilTheDefaultChanges(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	f.submitStripePage(f.clickButton(link, "card"), stripesim.SoftDecline)
	f.clickButton(link, "pay")
	require.Equal(t, f.getCharge(id).Collection.CardID, f.sim.Attempts()[2].Method)
	f.sim.SetCustomer("cus_hard", stripesim.Pays)
	require.Contains(t, f.clickButton(link, "pay").body, "Paid")
}

func TestAttemptsAndSessionsOfOneChargeAreLimited(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	for range billing.MaxLinkUses / 2 {
		f.clickButton(link, "pay")
		f.clickButton(link, "card")
		f.sim.ExpireSessions()
	}
	require.Contains(t, f.getPage(link).body, "Too many attempts")
	for _, action := range []string{"pay", "card"} {
		f.sendRequest(http.MethodPost, link, url.Values{"action": {action}, "version": {f.getCharge(id).ComputeFormVersion()}})
	}
	require.Len(t, f.sim.Attempts(), 1+billing.MaxLinkUses/2)
	require.Len(t, f.sim.Requests(stripesim.Match{Op: stripesim.CreateSession}), billing.MaxLinkUses/2)

	retried, err := f.operator.Retry(t.Context(), id, operator.ActionOptions{})
	require.NoError(t, err)
	require.True(t, retried.HasLinkUsesLeft())
}

func TestRateLimitsDoNotExcludeOtherCustomers(t *testing.T) {
	f := newFixture(t)
	_, link := f.chargeCustomer("cus_3ds")
	_, otherLink := f.chargeCustomer("cus_3ds_other")
	for _, target := range []string{link + "/bank", link, f.url + "/pay/unknown"} {
		for requestCount := 0; f.getPage(target).status != http.StatusTooManyRequests; requestCount++ {
			require.Less(t, requestCount, 5000)
		}
	}
	require.Less(t, len(f.sim.Requests(stripesim.Match{Op: stripesim.GetIntent})), 30)
	require.Contains(t, f.submitStripePage(f.clickButton(otherLink, "pay"), stripesim.Pays).body, "Paid")
}

func TestPausedChargeCannotBePaid(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_soft")
	checkout := f.clickButton(link, "card")
	forms := []url.Values{f.loadForm(link, "pay"), f.loadForm(link, "card")}
	f.sim.SetMethod("pm_soft", stripesim.Pays)
	f.setPaused(true)
	for _, form := range forms {
		require.Contains(t, f.sendRequest(http.MethodPost, link, form).body, "on hold")
	}
	require.Contains(t, f.submitStripePage(checkout, stripesim.Pays).body, "on hold")
	require.Equal(t, billing.Declined, f.getCharge(id).State)
	require.Len(t, f.sim.Requests(confirms), 1)

	f.setPaused(false)
	require.Contains(t, f.clickButton(link, "card").body, "Paid")
}

func TestPauseDuringAnAttemptHoldsTheCharge(t *testing.T) {
	f := newFixture(t)
	_, link := f.chargeCustomer("cus_3ds")
	list := f.sim.HoldReply(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_3ds"})
	pages := make(chan response, 1)
	go func() { pages <- f.clickButton(link, "pay") }()
	list.Wait(t)
	require.Contains(t, f.getPage(link).body, "in progress")
	f.setPaused(true)
	list.Release()
	require.Contains(t, (<-pages).body, "on hold")
	require.Len(t, f.sim.Requests(confirms), 1)
}

func TestHeldChargeCannotBePaid(t *testing.T) {
	f := newFixture(t, func(config *payment.Config) { config.RequireApproval = true })
	id, link := f.chargeCustomer("cus_ok")
	for _, action := range []string{"pay", "card"} {
		page := f.sendRequest(http.MethodPost, link, url.Values{"action": {action}, "version": {f.getCharge(id).ComputeFormVersion()}})
		require.Contains(t, page.body, "on hold")
		require.NotContains(t, page.body, "USD")
	}
	require.Equal(t, billing.Held, f.getCharge(id).State)
	require.Empty(t, f.sim.Intents())
}

func TestClosedChargesAreShownAndNotPaid(t *testing.T) {
	f := newFixture(t)
	for text, closeCharge := range map[string]func(id string) error{
		"<h1>Canceled": func(id string) error {
			_, err := f.operator.Cancel(t.Context(), id, operator.ActionOptions{})
			return err
		},
		">Paid</h1>": func(id string) error {
			_, err := f.operator.MarkPaid(t.Context(), id, operator.ActionOptions{})
			return err
		},
		"has expired": func(id string) error {
			intentID := f.getCharge(id).IntentID
			require.NoError(t, f.sim.Cancel(intentID))
			return f.payments.HandleWebhook(t.Context(), intentID, false)
		},
	} {
		id, link := f.chargeCustomer(stripesim.Authenticate.Customer(url.QueryEscape(text[4:7])))
		bank, checkout := f.clickButton(link, "pay"), f.clickButton(link, "card")
		form := f.loadForm(link, "pay")
		require.NoError(t, closeCharge(id))
		require.Contains(t, f.sendRequest(http.MethodPost, link, form).body, text)
		require.Contains(t, f.submitStripePage(checkout, stripesim.Pays).body, text)
		require.Equal(t, http.StatusGone, f.submitStripePage(bank, stripesim.Pays).status)
	}
	require.Empty(t, f.sim.Payments())
}

func TestLinkAdoptsAPaymentOfAnotherIntent(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_3ds")
	paidID := f.sim.Seed(stripesim.Intent{Charge: id, Customer: "cus_3ds", Amount: 125000, Metadata: f.sim.Intents()[0].Metadata})
	require.Contains(t, f.clickButton(link, "pay").body, "Paid")
	require.Equal(t, paidID, f.getCharge(id).IntentID)
	require.Len(t, f.sim.Requests(confirms), 1)
}

func TestCorrectedAmountIsShownBeforeItIsCharged(t *testing.T) {
	f := newFixture(t, withFrequentSweep)
	id, link := f.chargeCustomer("cus_3ds")
	form := f.loadForm(link, "pay")
	f.adjustCharge(id, 9900)
	f.waitUntil(func() bool { return f.getCharge(id).State == billing.RequiresAction })
	require.Contains(t, f.sendRequest(http.MethodPost, link, form).body, "99.00 USD")
	require.Len(t, f.sim.Requests(confirms), 2)
}

func TestSupplementHasItsOwnLink(t *testing.T) {
	f := newFixture(t, withFrequentSweep)
	id, link := f.chargeCustomer("cus_3ds")
	f.submitStripePage(f.clickButton(link, "pay"), stripesim.Pays)
	f.adjustCharge(id, 127500)
	f.waitUntil(func() bool { return f.getCharge(id+"_1").State == billing.RequiresAction })
	supplementLink := f.issueLink(f.getCharge(id+"_1"), time.Now())
	require.Contains(t, f.getPage(supplementLink).body, "additional amount")
	require.Contains(t, f.submitStripePage(f.clickButton(supplementLink, "pay"), stripesim.Pays).body, "25.00 USD")
	require.Len(t, f.sim.Payments(), 2)
	require.EqualValues(t, 2500, f.sim.Payments()[1].Amount)
}

func TestCheckoutErrorIsShownAndCostsNoAttempt(t *testing.T) {
	f := newFixture(t)
	id, link := f.chargeCustomer("cus_hard")
	stop := f.sim.RejectAll(stripesim.CreateSession, http.StatusBadRequest, "Invalid URL: "+link+"/card")
	page := f.clickButton(link, "card")
	require.Equal(t, http.StatusServiceUnavailable, page.status)
	require.Zero(t, f.getCharge(id).Collection.LinkUseCount)
	stop()
	require.Contains(t, f.submitStripePage(f.clickButton(link, "card"), stripesim.Pays).body, "Paid")
}

func TestPaidChargeShowsItsRefundAndEndsItsLinkWithAnotherCustomer(t *testing.T) {
	f := newFixture(t, withFrequentSweep)
	id, link := f.chargeCustomer("cus_3ds")
	f.submitStripePage(f.clickButton(link, "pay"), stripesim.Pays)
	f.adjustCharge(id, 100000)
	f.waitUntil(func() bool { return f.getCharge(id).RefundedMinor > 0 })
	assert.Contains(t, f.getPage(link).body, "250.00 USD of it was refunded")

	corrected := f.getCharge(id).GetRequest()
	corrected.CustomerID, corrected.Description = "cus_other", "The plan of another customer"
	require.NoError(t, f.payments.HandleRecord(t.Context(), allowConfirm, newDecodedEvent(event.Record{Raw: corrected.JSON(), Request: corrected}, "test #2"), 0))
	_, err := f.operator.Apply(t.Context(), billing.ComputeDeadLetterID(corrected.JSON()), operator.ActionOptions{IncludePaid: true})
	require.NoError(t, err)
	require.Equal(t, http.StatusNotFound, f.getPage(link).status)
}
