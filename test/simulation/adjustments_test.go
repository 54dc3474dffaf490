package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const (
	refundRepeated    violation = "refund repeated"
	adjustmentOverdid violation = "adjustment moved too much"
	wrongNetAmount    violation = "wrong net amount"
)

// adjustmentState is the state of the second part of a run, in which operators adjust the charges that the first part paid.
type adjustmentState struct {
	isAdjusting atomic.Bool
	adjusted    []*adjustedCharge

	// refundsInFlight and lastRefundAt keep idempotency keys from expiring sooner than a request can be delayed.
	refundsInFlight atomic.Int64
	lastRefundAt    atomic.Int64
}

// adjustedCharge is the operator's record of one charge.
type adjustedCharge struct {
	id string

	mu sync.Mutex
	// latest has the terms of the operator's latest command, and isConfirmed is set once that command has succeeded.
	latest      event.ChargeRequest
	isConfirmed bool
}

// runAdjustments adjusts paid charges, some several times, under the plan's faults, and checks the result.
func (s *simulation) runAdjustments() {
	d, rng := s.deployments[0], s.newRandomStream("adjustments")
	if !rng.drawBool(0.4) || s.hasViolations() {
		return
	}
	for _, c := range d.ledger.Rows() {
		if c.State == billing.Succeeded && d.isPayable(c) && len(s.adjusted) < 3 && !slices.Contains(s.stripe.PaidTwice(), c.ChargeID) {
			s.adjusted = append(s.adjusted, &adjustedCharge{id: c.ChargeID, latest: c.ChargeRequest, isConfirmed: true})
		}
	}
	if s.adjusted == nil {
		return
	}
	s.logf("test", "adjustments and fault injection start")
	s.isAdjusting.Store(true)
	s.faultsStopped.Store(false)
	s.stripe.SetFaults(s.stripeFaults)
	for _, a := range s.adjusted {
		s.scheduleFault(rng.drawDuration(3*time.Second), func() { d.adjustRepeatedly(s.newRandomStream("adjust "+a.id), a) })
		for i := range rng.IntN(3) {
			s.scheduleFault(rng.drawDuration(2*periodLength), func() { d.changeRefunds(s.newRandomStream(fmt.Sprint("refund ", a.id, i)), a.id) })
		}
	}
	time.Sleep(2 * periodLength)
	s.faultsStopped.Store(true)
	s.stripe.SetFaults(stripesim.Faults{})
	s.logf("test", "fault injection stops")
	time.Sleep(3 * ownershipExpiry) // frozen processes send their last requests
	s.waitForAdjustments()
	s.checkAdjustments()
}

func (d *deployment) adjustRepeatedly(rng randomStream, a *adjustedCharge) {
	for range 1 + rng.IntN(3) {
		a.mu.Lock()
		a.latest.AmountMinor = pickOne[int64](rng, 0, 500, 900, 1000, 1300, 1800, 2400)
		if other := pickOne(rng, d.customers...).id; rng.drawBool(0.2) && d.isPayable(billing.Charge{CustomerID: other}) {
			a.latest.CustomerID = other
		}
		d.stateLatestTotal(a)
		a.mu.Unlock()
		sleep(d.ctx, rng.drawDuration(periodLength))
	}
}

// stateLatestTotal runs `charges adjust`, or applies a conflict if the customer has changed.
func (d *deployment) stateLatestTotal(a *adjustedCharge) {
	request := a.latest
	a.isConfirmed = nil == d.runCommand(fmt.Sprintf("adjust %s to %d from %s", a.id, request.AmountMinor, request.CustomerID),
		func(ctx context.Context, op *operator.Operator) error {
			c, _ := d.ledger.GetCharge(context.Background(), a.id)
			if c.State != billing.Succeeded {
				return errors.New("the charge is not rebuilt yet")
			}
			if c.GetTotal().CustomerID == request.CustomerID {
				c, err := op.Adjust(ctx, a.id, operator.ActionOptions{TotalMinor: &request.AmountMinor})
				if err == nil && c.GetTotal() != billing.GetTerms(request) {
					return errors.New("the customer changed meanwhile")
				}
				return err
			}
			raw := request.JSON()
			conflict := billing.DeadLetter{ID: billing.ComputeDeadLetterID(raw), Raw: raw, Reason: "conflict", ChargeID: a.id, Origin: time.Now().String()}
			if err := d.ledger.SaveDeadLetter(context.Background(), conflict); err != nil {
				return err
			}
			_, err := op.Apply(ctx, conflict.ID, operator.ActionOptions{IncludePaid: true})
			return err
		})
}

// changeRefunds refunds part of a payment from the Dashboard, fails a refund, or injects errors into refund requests.
func (d *deployment) changeRefunds(rng randomStream, chargeID string) {
	sim := d.simulation.stripe
	payments, refunds := d.listGroupRecords(chargeID)
	intentID := pickOne(rng, payments...).Intent
	switch choice := rng.IntN(4); {
	case choice == 0:
		d.logf("dashboard", "refunds 100 of %s: %v", intentID, sim.Refund(intentID, 100))
	case choice == 1:
		d.logf("stripe", "will return 500 for a refund, and then execute it")
		defer sim.FailThenFinish(stripesim.Match{Op: stripesim.CreateRefund}, rng.drawDuration(stripeTimeout)).Release()
		sleep(d.ctx, periodLength)
	case refunds != nil:
		refund := pickOne(rng, refunds...)
		intentID = refund.Intent
		d.logf("stripe", "fails refund %s of %d: %v", refund.ID, refund.Amount, sim.FailRefund(refund.ID))
	}
	if target := d.webhookTarget.Load(); target != nil && rng.drawBool(0.7) {
		_ = target.payments.HandleWebhook(target.ctx, intentID, true) // the periodic comparison covers a failure
	}
}

// trackRefundRequest counts a refund request as in flight until the returned function is called.
func (s *simulation) trackRefundRequest(request *http.Request) (finish func()) {
	if request.Method != http.MethodPost || request.URL.Path != "/v1/refunds" {
		return func() {}
	}
	s.refundsInFlight.Add(1)
	return func() { s.lastRefundAt.Store(time.Now().UnixNano()); s.refundsInFlight.Add(-1) }
}

// mayExpireKeys is false while a refund request is in flight or has just been. Stripe keeps a key for 24 hours, and a refund,
// unlike a payment, is safe only because no request is delayed that long after Stripe's refunds were listed.
func (s *simulation) mayExpireKeys() bool {
	return s.refundsInFlight.Load() == 0 && time.Since(time.Unix(0, s.lastRefundAt.Load())) > ownershipExpiry
}

// listGroupRecords returns Stripe's payments and refunds for a charge and its supplements.
func (s *simulation) listGroupRecords(chargeID string) (payments []stripesim.Attempt, refunds []stripesim.RefundRecord) {
	for _, payment := range s.stripe.Payments() {
		if id, _ := billing.SplitSupplementID(payment.Charge); id == chargeID {
			payments = append(payments, payment)
		}
	}
	for _, refund := range s.stripe.Refunds() {
		if slices.ContainsFunc(payments, func(payment stripesim.Attempt) bool { return payment.Intent == refund.Intent }) {
			refunds = append(refunds, refund)
		}
	}
	return payments, refunds
}

// waitForAdjustments waits until every net amount is correct, while an operator follows the runbooks.
func (s *simulation) waitForAdjustments() {
	for startTime := time.Now(); !s.hasViolations(); time.Sleep(2 * time.Second) {
		pendingErr := errors.New("commands or faults have not finished")
		if s.activeFaultCount.Load() == 0 {
			pendingErr = nil
			for _, d := range s.deployments {
				d.followRunbooks()
			}
			for _, a := range s.adjusted {
				pendingErr = errors.Join(pendingErr, s.deployments[0].followAdjustmentRunbook(a), s.checkNetAmounts(a))
			}
		}
		if pendingErr == nil {
			return
		}
		if time.Since(startTime) > convergenceTimeout {
			s.recordViolation(wrongNetAmount, "%v", pendingErr)
			return
		}
	}
}

// followAdjustmentRunbook takes only the steps that the documentation asks of an operator. It returns an error while work remains.
func (d *deployment) followAdjustmentRunbook(a *adjustedCharge) error {
	c, _ := d.ledger.GetCharge(context.Background(), a.id)
	supplements, _ := d.ledger.ListSupplements(context.Background(), a.id)
	supplement, hasSupplement := billing.NewChargeGroup(c, supplements).FindCurrentSupplement()
	switch {
	case !a.isConfirmed, !d.hasCompleteHistory() && c.GetTotal() != billing.GetTerms(a.latest), supplement.State == billing.Canceled:
		d.stateLatestTotal(a)
	case c.IsAdjustmentStopped():
		_ = d.runAction("retry", a.id, (*operator.Operator).Retry)
	case supplement.State == billing.Held:
		_ = d.runAction("release", supplement.ChargeID, (*operator.Operator).Release)
	case supplement.State == billing.Failed:
		_ = d.runAction("retry", supplement.ChargeID, (*operator.Operator).Retry)
	case !c.IsAdjustmentOpen() && !hasSupplement:
		return nil
	}
	return fmt.Errorf("%s is %s (%s), and its supplement is %q (%s)", a.id, c.State, c.Reason, supplement.State, supplement.Reason)
}

// checkNetAmounts returns an error unless each customer's net payment is their latest total. Only refunds from the Dashboard may lower it.
func (s *simulation) checkNetAmounts(a *adjustedCharge) error {
	net, dashboardMinor := map[string]int64{a.latest.CustomerID: 0}, map[string]int64{}
	payments, refunds := s.listGroupRecords(a.id)
	for _, payment := range payments {
		net[payment.Customer] += payment.Amount
	}
	for _, refund := range refunds {
		if refund.Status == stripesim.Failed {
			continue
		}
		if net[refund.Customer] -= refund.Amount; refund.Metadata == nil {
			dashboardMinor[refund.Customer] += refund.Amount
		}
	}
	for customerID, actual := range net {
		var expected int64
		if customerID == a.latest.CustomerID {
			expected = a.latest.AmountMinor
		}
		if actual > expected || actual < expected-dashboardMinor[customerID] {
			return fmt.Errorf("%s has paid %d net for %s, expected %d", customerID, actual, a.id, expected)
		}
	}
	return nil
}

// checkAdjustments records a violation if one adjustment refunded a payment twice, collected twice, or undid its own transfer.
// A refund that failed may be made again.
func (s *simulation) checkAdjustments() {
	for _, id := range s.stripe.PaidTwice() {
		if _, sequence := billing.SplitSupplementID(id); sequence > 0 {
			s.recordViolation(paidTwice, "%s", id)
		}
	}
	for _, a := range s.adjusted {
		payments, refunds := s.listGroupRecords(a.id)
		hasFailedRefund := slices.ContainsFunc(refunds, func(refund stripesim.RefundRecord) bool { return refund.Status == stripesim.Failed })
		refundIDs, transferCounts := map[string]string{}, map[string]int{}
		for _, refund := range refunds {
			revision := refund.Metadata["ehbilling_revision"]
			if revision == "" || refund.Status == stripesim.Failed {
				continue
			}
			for _, key := range []string{refund.Metadata["ehbilling_refund"], revision + refund.Intent} {
				if other := refundIDs[key]; other != "" && (!hasFailedRefund || key == refund.Metadata["ehbilling_refund"]) {
					s.recordViolation(refundRepeated, "%s by %s and %s", a.id, other, refund.ID)
				}
				refundIDs[key] = refund.ID
			}
			transferCounts[revision+refund.Customer] = 1
		}
		// Without the stored pending refund, which a rollback loses, or with a process that froze for longer than its lease,
		// a request can be executed after the next adjustment. That adjustment then collects the excess again.
		if !s.deployments[0].hasCompleteHistory() || s.plan.freeze > 0 || hasFailedRefund {
			continue
		}
		for _, payment := range payments[1:] {
			key := payment.Metadata["ehbilling_revision"] + payment.Customer
			if transferCounts[key]++; transferCounts[key] > 1 {
				s.recordViolation(adjustmentOverdid, "%s collected %d in addition to another transfer of its adjustment", payment.Charge, payment.Amount)
			}
		}
	}
}
