package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const (
	paidByBothSystems violation = "paid by both systems"
	heldWithoutMatch  violation = "held without its own external payment"

	// takeoverDelay is when the old consumer stops and the instances start. The first period's events precede it.
	takeoverDelay = 3 * time.Second
	// historyPaymentCount gives the repair several pages that are older than any charge needs.
	historyPaymentCount = 450
)

// takeoverPlan describes what happened on the hub and at Stripe before the first instance started.
type takeoverPlan struct {
	hasOldConsumer bool
	// oldCheckpointAt, unless zero, is the first start position. The old consumer has billed every earlier event.
	oldCheckpointAt time.Duration
	// hasHistory makes charges proceed while the repair still lists older payments.
	hasHistory bool
}

func newTakeoverPlan(rng randomStream) (p takeoverPlan) {
	p.hasOldConsumer, p.hasHistory = rng.drawBool(0.25), rng.drawBool(0.1)
	if p.hasOldConsumer && rng.drawBool(0.6) {
		p.oldCheckpointAt = rng.drawDuration(takeoverDelay)
	}
	return p
}

func (s *simulation) getStartPosition() checkpoint.Start {
	if s.oldCheckpointAt == 0 {
		return checkpoint.Earliest
	}
	return checkpoint.At(s.startTime.Add(s.oldCheckpointAt))
}

// isSkipped reports whether the first start is after the message.
func (s *simulation) isSkipped(m message) bool { return m.at < s.oldCheckpointAt }

// getMaxAdvance makes the repair's target one year before the virtual clock, which starts 26 years before the periods.
func (s *simulation) getMaxAdvance() time.Duration {
	if !s.hasHistory {
		return 0
	}
	return rules.PeriodKind.Start("2027-01").Sub(s.startTime)
}

// runOldConsumer publishes the messages that precede the takeover, and returns the others. The old consumer pays each
// charge id at most once, without metadata, and stops before it has billed all the messages after its checkpoint.
func (s *simulation) runOldConsumer() []message {
	if s.hasHistory {
		for i := range historyPaymentCount {
			s.stripe.Seed(stripesim.Intent{Customer: "cus_history", Amount: 700, Created: s.startTime.AddDate(-2, 0, i-historyPaymentCount)})
		}
	}
	if !s.hasOldConsumer {
		return s.messages
	}
	rng, billed, remaining := s.newRandomStream("old consumer"), map[string]bool{}, s.messages
	for ; len(remaining) > 0 && remaining[0].at < takeoverDelay; remaining = remaining[1:] {
		m := remaining[0]
		time.Sleep(m.at - time.Since(s.startTime))
		s.hub.Publish(m.partition, string(m.body))
		for _, record := range m.records {
			request := record.Request
			if record.Err == nil && request.AmountMinor >= minChargeCents && !billed[request.ChargeID] && (s.isSkipped(m) || rng.drawBool(0.6)) {
				billed[request.ChargeID] = true
				id := s.stripe.Seed(stripesim.Intent{Customer: request.CustomerID, Amount: request.AmountMinor})
				s.logf("old", "pays %d from %s for %s by %s", request.AmountMinor, request.CustomerID, request.ChargeID, id)
			}
		}
	}
	time.Sleep(takeoverDelay - time.Since(s.startTime))
	return remaining
}

// listOwnAttempts returns the payment attempts that have ehbilling's metadata.
func (s *simulation) listOwnAttempts() []stripesim.Attempt {
	return slices.DeleteFunc(s.stripe.Attempts(), func(attempt stripesim.Attempt) bool { return attempt.Charge == "" })
}

// checkTakeover counts by customer and amount, because a payment without metadata can match any charge that has those.
func (d *deployment) checkTakeover() {
	external, own, held := map[billing.Terms]int{}, map[billing.Terms]int{}, map[billing.Terms]int{}
	for _, attempt := range d.simulation.stripe.Attempts() {
		terms := billing.Terms{CustomerID: attempt.Customer, AmountMinor: attempt.Amount, Currency: attempt.Currency}
		if _, released := d.releaseAttempted.Load(attempt.Charge); attempt.Charge == "" {
			external[terms]++
		} else if attempt.Status != stripesim.Failed && !released {
			own[terms]++
		}
	}
	requested := map[billing.Terms]map[string]bool{}
	for _, m := range d.messages {
		for _, record := range m.records {
			terms := billing.GetTerms(record.Request)
			requested[terms] = maps.Collect(maps.All(requested[terms]))
			requested[terms][record.Request.ChargeID] = true
		}
	}
	for terms, count := range own {
		// Two ledgers may attribute one payment to different charges.
		if external[terms] > 0 && count+external[terms] > len(requested[terms]) && !d.twoLedgers {
			d.recordViolation(paidByBothSystems, "%+v: %d charges, %d external payments and %d of ours", terms, len(requested[terms]), external[terms], count)
		}
	}
	firstHeldTerms := map[string]billing.Terms{} // a hold outlasts a correction
	for _, write := range slices.Backward(d.ledger.History()) {
		if c := write.Charge; c.ReasonCode == billing.ReasonPossibleDuplicate {
			firstHeldTerms[c.ChargeID] = billing.GetTerms(c.ChargeRequest)
		}
	}
	// A conflicting event can link the payment of its own terms to the charge, which the old consumer has then billed.
	for terms, chargeIDs := range requested {
		for chargeID := range chargeIDs {
			if external[terms] > 0 && external[firstHeldTerms[chargeID]] == 0 {
				firstHeldTerms[chargeID] = terms
			}
		}
	}
	for _, c := range d.ledger.Rows() {
		switch terms := billing.GetTerms(c.ChargeRequest); {
		case c.ReasonCode == billing.ReasonPossibleDuplicate:
			held[firstHeldTerms[c.ChargeID]]++
		case c.State == billing.PaidElsewhere: // it may have taken the payment of a held charge
			external[terms]++
		}
	}
	for terms, count := range held {
		if count > external[terms] && d.hasCompleteHistory() {
			d.recordViolation(heldWithoutMatch, "%+v: %d charges are held for %d external payments", terms, count, external[terms])
		}
	}
}
