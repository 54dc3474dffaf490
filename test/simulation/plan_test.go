package simulation

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// The service's timeouts and intervals are short, so that each elapses many times in a run.
const (
	stripeTimeout     = 4 * time.Second
	ownershipInterval = 2 * time.Second
	ownershipExpiry   = stripeTimeout + 2*ownershipInterval
	drainTimeout      = 6 * time.Second

	// periodLength is long enough for a customer's scan watermark, which lags by ten seconds, to pass the previous
	// period.
	periodLength = 13 * time.Second
	// convergenceTimeout exceeds the wait for a new idempotency key after a 500 on a confirm.
	convergenceTimeout = 10 * time.Minute
)

var retrySchedule = []time.Duration{3 * time.Second, 5 * time.Second}

var rules = event.Rules{Scope: "default", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd"}

// plan holds the parameters that a seed determines before the run. Each kind of fault is disabled in many plans,
// because a fault that always occurs hides the bugs that appear only without it.
type plan struct {
	instanceCount, partitionCount, concurrency, checkpointEvery, periodCount int

	sweepInterval             time.Duration
	rate, conflictProbability float64
	caps                      billing.Caps
	holds                     billing.HoldSettings
	twoLedgers                bool
	stripeFaults              stripesim.Faults
	// listLag is how long lists omit a new PaymentIntent.
	listLag time.Duration

	// Fault probabilities for each call that a process makes.
	kill, drain, freeze, stall, lostRequest, lostReply float64
	// Probabilities of each fault or external action for each write to a charge.
	command, pause, reconcile, outage, stripeError, expireKeys, customerAction, webhook, restart, rollBack, loseLedger float64
}

// randomStream is a seeded random number generator. It is not safe for concurrent use.
type randomStream struct{ *rand.Rand }

func (rng randomStream) drawBool(p float64) bool { return rng.Float64() < p }

// drawProbability returns a probability of at most limit in one of n calls, and otherwise zero.
func (rng randomStream) drawProbability(n int, limit float64) float64 {
	if p := limit * (0.2 + 0.8*rng.Float64()); rng.IntN(n) == 0 {
		return p
	}
	return 0
}

// drawDuration returns a duration of at most limit. It favors short durations, which cause races, but also
// returns ones long enough for leases to expire.
func (rng randomStream) drawDuration(limit time.Duration) time.Duration {
	x := rng.Float64()
	return 1 + time.Duration(x*x*float64(limit))
}

func pickOne[T any](rng randomStream, options ...T) T { return options[rng.IntN(len(options))] }

func newPlan(rng randomStream) plan {
	p := plan{
		instanceCount: pickOne(rng, 1, 2, 2, 3), partitionCount: pickOne(rng, 1, 2, 2, 3), concurrency: pickOne(rng, 1, 4, 16), checkpointEvery: pickOne(rng, 1, 1000),
		periodCount: pickOne(rng, 1, 1, 2, 3), sweepInterval: pickOne(rng, time.Second, 3*time.Second, 3*time.Second), rate: pickOne(rng, 0., 0, 18),
		twoLedgers: rng.drawBool(0.12), conflictProbability: pickOne(rng, 0.1, 0.25, 0.7),
		stripeFaults: stripesim.Faults{
			ResetBefore: rng.drawProbability(3, 0.1), LostReply: rng.drawProbability(2, 0.2), ErrorBefore: rng.drawProbability(3, 0.1), ErrorAfter: rng.drawProbability(3, 0.2),
		},
		kill: rng.drawProbability(2, 0.03), drain: rng.drawProbability(3, 0.03), freeze: rng.drawProbability(2, 0.05), stall: rng.drawProbability(2, 0.1),
		lostRequest: rng.drawProbability(3, 0.08), lostReply: rng.drawProbability(2, 0.1),
		command: rng.drawProbability(2, 0.5), pause: rng.drawProbability(4, 0.1), reconcile: rng.drawProbability(4, 0.1), outage: rng.drawProbability(3, 0.1),
		stripeError: rng.drawProbability(4, 0.2), expireKeys: rng.drawProbability(2, 0.5), customerAction: rng.drawProbability(2, 1), webhook: rng.drawProbability(3, 0.5),
		restart: rng.drawProbability(6, 0.1), rollBack: rng.drawProbability(3, 0.2), loseLedger: rng.drawProbability(10, 0.1),
	}
	if rng.drawBool(0.3) {
		p.caps.PerCharge = map[string]int64{"usd": 5000}
	}
	if rng.drawBool(0.3) {
		p.caps.PerCustomerPeriod = map[string]int64{"usd": 2500}
	}
	if rng.drawBool(0.2) || p.twoLedgers && rng.drawBool(0.5) {
		p.listLag = rng.drawDuration(stripeTimeout)
	}
	if p.twoLedgers {
		p.instanceCount = min(p.instanceCount, 2)
	}
	return p
}

func (p plan) faultPhaseDuration() time.Duration { return time.Duration(p.periodCount) * periodLength }

// message is one event that a producer sends.
type message struct {
	at        time.Duration
	partition int
	body      []byte
	records   []event.Record
}

// customer is a Stripe customer that pays for one or more accounts.
type customer struct {
	id       string
	behavior stripesim.Behavior
}

func newCustomers(rng randomStream) []customer {
	customers := make([]customer, 1+rng.IntN(3))
	for i := range customers {
		behavior := stripesim.Pays
		if rng.drawBool(0.5) {
			behavior = pickOne(rng, stripesim.SoftDecline, stripesim.SoftDecline, stripesim.HardDecline, stripesim.Authenticate,
				stripesim.BankDebit, stripesim.BankReturn, stripesim.Slow, stripesim.NoMethod, stripesim.Missing, stripesim.SavedOnly)
		}
		customers[i] = customer{behavior.Customer(fmt.Sprint(i)), behavior}
	}
	return customers
}

// newMessages generates the events of a few accounts for each period, including duplicates, conflicts, batches
// and invalid events.
func newMessages(rng randomStream, p plan, customers []customer) (messages []message) {
	send := func(at time.Duration, body []byte) {
		if last := len(messages) - 1; last >= 0 && rng.drawBool(0.1) {
			messages[last].body = bytes.Join([][]byte{messages[last].body, body}, []byte("\n"))
			return
		}
		messages = append(messages, message{at: at, partition: rng.IntN(p.partitionCount), body: body})
	}
	accounts := 2 + rng.IntN(2)
	if p.periodCount == 1 {
		accounts += rng.IntN(3)
	}
	for period := range p.periodCount {
		for account := range accounts {
			at := time.Duration(period)*periodLength + rng.drawDuration(3*time.Second)
			request := event.ChargeRequest{
				AccountID: fmt.Sprint("acc-", account), Period: fmt.Sprintf("2026-%02d", period+1), Currency: "usd",
				CustomerID: customers[account%len(customers)].id, AmountMinor: pickOne[int64](rng, 1000, 1000, 1000, 1400, 1400, 2000, 9000, 20, 0),
			}
			if p.holds.GrowthLimit != 0 && rng.drawBool(0.3) {
				request.AmountMinor = inflatedAmount
			}
			send(at, request.JSON())
			if rng.drawBool(0.3) {
				send(at+rng.drawDuration(periodLength), request.JSON())
			}
			if rng.drawBool(p.conflictProbability) {
				if rng.drawBool(0.5) {
					request.AmountMinor += 100
				} else {
					request.CustomerID = pickOne(rng, customers...).id
				}
				send(at+rng.drawDuration(periodLength/2), request.JSON())
			}
			if rng.drawBool(0.05) {
				send(at, fmt.Appendf(nil, `{"accountId":%q}`, request.AccountID))
			}
		}
	}
	slices.SortStableFunc(messages, func(a, b message) int { return int(a.at - b.at) })
	for i := range messages {
		messages[i].records = rules.DecodeMessage(messages[i].body, nil)
	}
	return messages
}
