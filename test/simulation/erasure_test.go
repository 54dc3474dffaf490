package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const (
	erasedDataStored     violation = "erased data stored"
	erasureChangedMoney  violation = "erasure changed an amount"
	erasureFalseMismatch violation = "erasure caused a difference"
)

// runErasure is the last part of a run. It erases a customer or an account while every event is delivered again and
// repairs run, under the plan's faults. The ledger loses no write, because that requires an operator to erase again.
func (s *simulation) runErasure() {
	d, rng := s.deployments[0], s.newRandomStream("erasure")
	if !rng.drawBool(0.3) || s.twoLedgers || s.hasViolations() || len(d.ledger.Rows()) == 0 {
		return
	}
	c := pickOne(rng, d.ledger.Rows()...)
	owner := pickOne(rng, billing.Owner{CustomerID: c.CustomerID}, billing.Owner{AccountID: c.AccountID})
	d.runRepair()
	if !d.waitUntil("the charges are closed", func() bool { return d.closeChargesOf(owner) }) {
		return
	}
	amounts, paymentCount, differences := d.formatAmounts(), s.stripe.PaymentCount(), d.listDifferences()

	s.logf("test", "erasure of %+v and fault injection start", owner)
	s.rollBack, s.loseLedger, s.customerAction = 0, 0, 0
	s.isAdjusting.Store(true)
	s.faultsStopped.Store(false)
	s.stripe.SetFaults(s.stripeFaults)
	s.scheduleFault(rng.drawDuration(time.Second), d.runRepair)
	d.redeliverEvents()
	time.Sleep(rng.drawDuration(time.Second))
	erasedIDs := []string{owner.CustomerID + owner.AccountID}
	erase := func() bool {
		return nil == d.runCommand("erase", func(ctx context.Context, op *operator.Operator) error {
			plan, err := op.Erase(ctx, owner, operator.BulkOptions{})
			if err == nil {
				erasedIDs = append(erasedIDs, plan.IDs...)
			}
			return err
		})
	}
	isErased := erase()
	s.faultsStopped.Store(true)
	s.stripe.SetFaults(stripesim.Faults{})
	if !isErased && !d.waitUntil("the erasure succeeds", func() bool { return d.closeChargesOf(owner) && erase() }) {
		return
	}

	d.redeliverEvents()
	_ = d.ledger.RequestRepair(context.Background()) // cannot fail without a simulated network
	d.runRepair()
	for _, c := range d.ledger.Rows() {
		if target := d.webhookTarget.Load(); target != nil && c.IntentID != "" {
			_ = target.payments.HandleWebhook(target.ctx, c.IntentID, true)
		}
	}
	if !d.waitUntil("the events and the repair are finished", func() bool {
		controls, _ := d.ledger.GetControls(context.Background())
		return s.activeFaultCount.Load() == 0 && !controls.NeedsRepair() && d.checkAllCheckpointed() == nil
	}) {
		return
	}
	if now := d.formatAmounts(); now != amounts || s.stripe.PaymentCount() != paymentCount {
		s.recordViolation(erasureChangedMoney, "%d payments and %s became %d and %s", paymentCount, amounts, s.stripe.PaymentCount(), now)
	}
	for _, key := range d.listDifferences() {
		if !slices.Contains(differences, key) {
			s.recordViolation(erasureFalseMismatch, "%+v", key)
		}
	}
	if dump := d.ledger.Dump(); event.NewIDSetMatcher(erasedIDs)([]byte(dump)) {
		s.recordViolation(erasedDataStored, "one of %v is in:\n%s", erasedIDs, dump)
	}
}

// waitUntil follows the runbooks until isDone reports true. It records a violation after convergenceTimeout.
func (d *deployment) waitUntil(description string, isDone func() bool) bool {
	for startTime := time.Now(); !isDone(); time.Sleep(time.Second) {
		if d.followRunbooks(); time.Since(startTime) > convergenceTimeout {
			d.recordViolation(notConverged, "timed out waiting until %s", description)
			return false
		}
	}
	return true
}

// closeChargesOf cancels the owner's unpaid charges, and reports whether nothing is left to change any charge.
func (d *deployment) closeChargesOf(owner billing.Owner) bool {
	for _, c := range d.ledger.Rows() {
		if !c.IsFinal() && (c.CustomerID == owner.CustomerID || c.AccountID == owner.AccountID) {
			_ = d.runAction("cancel", c.ChargeID, (*operator.Operator).Cancel)
			return false
		}
		if c.IsAdjustmentStopped() {
			_ = d.runAction("retry", c.ChargeID, (*operator.Operator).Retry)
		}
		if c.State == billing.Succeeded && !c.IsFinal() {
			return false
		}
	}
	controls, _ := d.ledger.GetControls(context.Background())
	return !controls.ImportPending && d.activeFaultCount.Load() == 0 && d.checkChargesFinal() == nil
}

func (d *deployment) redeliverEvents() {
	for _, m := range d.messages {
		if !d.isSkipped(m) {
			d.withPositionsLocked(func() { d.events[m.partition] = append(d.events[m.partition], m) })
			d.hub.Publish(m.partition, string(m.body))
		}
	}
}

func (d *deployment) formatAmounts() string {
	var rows []string
	for _, c := range d.ledger.Rows() {
		rows = append(rows, fmt.Sprint(c.ChargeID, " ", c.Period, " ", c.State, " ", c.AmountMinor, " ", c.GetTotal().AmountMinor))
	}
	return strings.Join(rows, ", ")
}

func (d *deployment) listDifferences() (keys []billing.DifferenceKey) {
	d.waitUntil("a comparison succeeds", func() bool {
		keys = nil
		return nil == d.runCommand("reconcile", func(ctx context.Context, op *operator.Operator) error {
			_, err := op.Reconcile(ctx, reconcile.Comparison{OnDifference: func(found billing.Difference) error {
				keys = append(keys, found.DifferenceKey)
				return nil
			}}, "")
			return err
		})
	})
	return keys
}

// isErased reports whether an erasure has removed the record's charge, dead letter or customer.
func (d *deployment) isErased(record event.Record) bool {
	c, _ := d.ledger.GetCharge(context.Background(), record.Request.ChargeID)
	erasedAt, _ := d.ledger.GetErasureTimes(context.Background(), []string{billing.ComputeDeadLetterID(record.Raw), record.Request.CustomerID})
	return c.IsErased() || len(erasedAt) > 0
}
