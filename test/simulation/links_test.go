package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// linkPlan has probabilities for each write to a charge.
type linkPlan struct{ link, race float64 }

func newLinkPlan(rng randomStream) linkPlan {
	return linkPlan{link: rng.drawProbability(2, 0.8), race: rng.drawProbability(4, 0.8)}
}

var linkURLs = billing.LinkURLs{Page: "https://pay.example/page", AfterBank: "https://pay.example/bank", AfterCheckout: "https://pay.example/card"}

type linkAction func(*payment.Service, context.Context, billing.Charge, billing.LinkURLs) (redirectURL string, err error)

// requestLink is one request to the link's pages. It returns the page at Stripe to which the customer is redirected, or "".
func (d *deployment) requestLink(rng randomStream, title string, issued billing.Charge, action linkAction) string {
	target := d.webhookTarget.Load()
	c, _ := d.ledger.GetCharge(d.ctx, issued.ChargeID)
	if target == nil || c.CustomerID != issued.CustomerID {
		return ""
	}
	ctx, cancel := context.WithTimeout(target.ctx, 2*ownershipExpiry)
	defer cancel()
	sleep(ctx, rng.drawDuration(time.Second)) // the row can change after the page has read it
	redirectURL, err := action(target.payments, ctx, c, linkURLs)
	d.logf("customer", "%s for %s: %q, %v", title, c.ChargeID, redirectURL, err)
	return redirectURL
}

// useLink clicks one of the link's buttons, and follows the redirects. The customer may stop at any page.
func (d *deployment) useLink(rng randomStream, c billing.Charge) {
	if !c.AwaitsCustomer() || d.isPayable(c) {
		return
	}
	var page string
	if rng.drawBool(0.5) {
		page = d.requestLink(rng, "clicks pay", c, (*payment.Service).PayWithSavedMethod)
	} else {
		page = d.requestLink(rng, "clicks another card", c, (*payment.Service).OpenCheckout)
	}
	for page != "" && rng.drawBool(0.9) && sleep(d.ctx, rng.drawDuration(3*time.Second)) {
		submit, finish := d.simulation.stripe.FinishChallenge, linkAction((*payment.Service).FinishAuthentication)
		if strings.Contains(page, "/checkout/") {
			submit, finish = d.simulation.stripe.CompleteCheckout, (*payment.Service).FinishCheckout
		}
		_, err := submit(page, pickOne(rng, stripesim.Pays, stripesim.Pays, stripesim.Authenticate, stripesim.SoftDecline))
		if d.logf("customer", "submits %s: %v", page, err); err != nil || rng.drawBool(0.1) {
			return
		}
		page = d.requestLink(rng, "returns", c, finish)
	}
}

// raceOnCharge runs two uses of the link, a new default card and mark-paid at about the time of the charge's scheduled retry.
// Funds arrive on the old card first, so each of them could pay.
func (d *deployment) raceOnCharge(rng randomStream, c billing.Charge) {
	if c.RetryAt.IsZero() {
		return
	}
	d.simulation.stripe.SetMethod(c.MethodID, pickOne(rng, stripesim.Pays, stripesim.Pays, stripesim.Authenticate))
	for _, compete := range []func(randomStream, billing.Charge){d.useLink, d.useLink, d.changeDefaultCard, d.markPaid} {
		stream := d.newRandomStream(fmt.Sprint(rng.Uint64()))
		d.scheduleFault(time.Duration(rng.Float64()*2.5*float64(time.Until(c.RetryAt))), func() { compete(stream, c) })
	}
}

func (d *deployment) changeDefaultCard(rng randomStream, c billing.Charge) {
	d.logf("customer", "%s adds a valid card", c.CustomerID)
	d.simulation.stripe.SetCustomer(c.CustomerID, stripesim.Pays)
	if target := d.webhookTarget.Load(); target != nil && rng.drawBool(0.5) {
		_ = target.payments.HandleCustomerWebhook(target.ctx, c.CustomerID) // the next poll covers a failure
	}
}

func (d *deployment) markPaid(_ randomStream, c billing.Charge) {
	d.cancelAttempted.Store(c.ChargeID, true)
	if d.runAction("mark-paid", c.ChargeID, (*operator.Operator).MarkPaid) == nil {
		d.closed.Store(c.ChargeID, "mark-paid")
	}
}

// The other seeds have this race among their faults.
// Here it follows every soft decline of the fault phase, and each competitor must win in some seeds.
func TestLinkRetryNewCardAndMarkPaidRaceOnOneCharge(t *testing.T) {
	winCounts := map[billing.Action]int{}
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount, 150) && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Hour) // lets goroutines that outlive their instance finish before the bubble ends
			s := runSimulation(seed, planOneDeclinedCharge)
			if s.hasViolations() {
				t.Errorf("seed %d: %s", seed, s.formatTrace())
			}
			winCounts[s.deployments[0].findWinner()]++
		})
	}
	t.Log(winCounts)
	for _, action := range raceActions {
		require.NotZero(t, winCounts[action], "%s never won", action)
	}
}

var raceActions = []billing.Action{billing.ActionLinkUsed, billing.ActionRetried, billing.ActionMethodChanged, billing.ActionMarkedPaid}

func planOneDeclinedCharge(s *simulation) {
	s.linkPlan, s.takeoverPlan, s.caps, s.holds = linkPlan{race: 1}, takeoverPlan{}, billing.Caps{}, billing.HoldSettings{}
	s.command, s.customerAction, s.sweepInterval, s.periodCount = 0, 0, time.Second, 2
	s.customers = []customer{{"cus_soft", stripesim.SoftDecline}}
	body := event.ChargeRequest{AccountID: "acc-0", Period: "2026-01", Currency: "usd", CustomerID: "cus_soft", AmountMinor: 1000}.JSON()
	s.messages = []message{{body: body, records: rules.DecodeMessage(body, nil)}}
}

// findWinner returns the last of raceActions before the first charge was paid, or "".
func (d *deployment) findWinner() (winner billing.Action) {
	for _, write := range d.ledger.History() {
		if slices.Contains(raceActions, write.Entry.Action) {
			winner = write.Entry.Action
		}
		if state := write.Charge.State; state == billing.Succeeded || state == billing.PaidElsewhere {
			return winner
		}
	}
	return ""
}
