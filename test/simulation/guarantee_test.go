package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// violation is a kind of failure of the guarantee.
type violation string

const (
	paidTwice             violation = "paid twice"
	paidAfterClosing      violation = "paid although closed"
	paidOverCap           violation = "paid over a cap"
	paidWithoutEvent      violation = "paid without an event"
	eventLost             violation = "event lost"
	checkpointPassedEvent violation = "checkpoint passed an unfinished event"
	checkpointMovedBack   violation = "checkpoint moved back"
	notConverged          violation = "not converged"
	constraintViolated    violation = "constraint violated"
	instanceFailed        violation = "instance exited with an error"
)

// recordKey identifies one record of one event.
type recordKey struct {
	partition int
	sequence  int64
	index     int
}

// checkpointMonitor holds the state needed to validate each checkpoint write.
type checkpointMonitor struct {
	completedRecords sync.Map // set of the recordKeys whose handler call returned nil

	positionsMu sync.Mutex // makes a write atomic with the reads before and after it
}

func (d *deployment) withPositionsLocked(change func()) {
	d.positionsMu.Lock()
	defer d.positionsMu.Unlock()
	change()
}

// storedPosition is one partition's sequence number in the ledger and in its checkpoint blob.
type storedPosition struct{ ledger, blob int64 }

func (d *deployment) loadCheckpoints() (map[string]checkpoint.Entry, map[string]checkpoint.Record) {
	snapshot, _ := d.ledger.LoadPositions(context.Background(), sourceName, "")
	records, _ := d.blobs.Checkpoints().List(context.Background())
	return snapshot.Entries, records
}

func (d *deployment) loadPositions() []storedPosition {
	entries, records := d.loadCheckpoints()
	sequence := func(entry checkpoint.Entry) int64 {
		if entry.Revision == 0 {
			return checkpoint.Beginning.Sequence
		}
		return entry.Sequence
	}
	all := make([]storedPosition, d.partitionCount)
	for i := range all {
		all[i] = storedPosition{sequence(entries[strconv.Itoa(i)]), sequence(records[strconv.Itoa(i)].Entry)}
	}
	return all
}

// checkPositionWrite runs write, and records a violation if it moves a position back or past an unfinished
// record.
func (d *deployment) checkPositionWrite(writer *process, write func() error) error {
	d.positionsMu.Lock()
	defer d.positionsMu.Unlock()
	before := d.loadPositions()
	err := write()
	for partition, now := range d.loadPositions() {
		previous := before[partition]
		if now == previous {
			continue
		}
		d.logf(writer.name, "partition %d is at %+v", partition, now)
		if (now.ledger < previous.ledger || now.blob < previous.blob) && writer.name != resetProcessName {
			d.recordViolation(checkpointMovedBack, "%s moved partition %d from %+v to %+v", writer.name, partition, previous, now)
		}
		for sequence := min(previous.ledger, previous.blob) + 1; sequence <= max(now.ledger, now.blob); sequence++ {
			if d.isSkipped(d.events[partition][sequence]) {
				continue
			}
			for i, record := range d.events[partition][sequence].records {
				_, returned := d.completedRecords.Load(recordKey{partition, sequence, i})
				if !returned || previous.ledger < sequence && sequence <= now.ledger && !d.isRecorded(record) {
					d.recordViolation(checkpointPassedEvent, "%s passed %d/%d, %s", writer.name, partition, sequence, record.Raw)
				}
			}
		}
	}
	return err
}

// isRecorded reports whether the ledger has the record as a charge, a duplicate or a dead letter, or had it as a
// charge until an operator replaced it.
func (d *deployment) isRecorded(record event.Record) bool {
	if d.getDeadLetter(record.Raw).ID != "" || d.isErased(record) {
		return true
	}
	c, _ := d.ledger.GetCharge(context.Background(), record.Request.ChargeID)
	if c.Exists() && c.DescribeConflict(record.Request) == "" {
		return true
	}
	matched := false
	return slices.ContainsFunc(d.listHistory(record.Request.ChargeID), func(write billing.ChargeWrite) bool {
		replaced := matched && slices.Contains([]billing.Action{
			billing.ActionCorrected, billing.ActionImported, billing.ActionAdjusted, billing.ActionAdjustmentRestored,
		}, write.Entry.Action)
		matched = write.Charge.DescribeConflict(record.Request) == ""
		return replaced
	})
}

func (d *deployment) listHistory(chargeID string) (writes []billing.ChargeWrite) {
	for _, write := range d.ledger.History() {
		if write.Charge.ChargeID == chargeID {
			writes = append(writes, write)
		}
	}
	return writes
}

// checkConverged returns an error that describes unfinished work, or nil if there is none.
func (d *deployment) checkConverged() error {
	for _, check := range []func() error{d.checkAllCheckpointed, d.checkChargesFinal, d.checkPayableChargesPaid, d.compareWithStripe} {
		if err := check(); err != nil {
			return fmt.Errorf("deployment %s: %w", d.label, err)
		}
	}
	return nil
}

func (d *deployment) checkAllCheckpointed() error {
	for partition, at := range d.loadPositions() {
		if last := int64(len(d.events[partition]) - 1); at != (storedPosition{last, last}) {
			return fmt.Errorf("partition %d is at %+v, expected %d", partition, at, last)
		}
	}
	return nil
}

func (d *deployment) checkChargesFinal() error {
	for _, c := range d.ledger.Rows() {
		if c.State.InProgress() || c.State == billing.Processing || !c.RetryAt.IsZero() ||
			slices.Contains([]billing.ReasonCode{billing.ReasonPaused, billing.ReasonFuturePeriod, billing.ReasonAwaitingApproval}, c.ReasonCode) {
			return fmt.Errorf("%s is still %s (%s)", c.ChargeID, c.State, c.Reason)
		}
		policy := billing.Policy{RetrySchedule: retrySchedule}
		if policy.RetriesOnMethodChange(c) && c.IsNewMethod(d.simulation.stripe.DefaultMethod(c.CustomerID)) {
			return fmt.Errorf("%s is not yet retried with its customer's new payment method", c.ChargeID)
		}
	}
	return nil
}

func (d *deployment) isPayable(c billing.Charge) bool {
	return slices.ContainsFunc(d.customers, func(payer customer) bool {
		return payer.id == c.CustomerID && (payer.behavior == stripesim.Pays || payer.behavior == stripesim.SavedOnly ||
			payer.behavior == stripesim.Slow || payer.behavior == stripesim.BankDebit)
	})
}

// minChargeCents is Stripe's minimum charge in USD.
const minChargeCents = 50

// checkPayableChargesPaid returns an error if a payable charge is unpaid although no cap or operator stopped it.
func (d *deployment) checkPayableChargesPaid() error {
	for _, c := range d.ledger.Rows() {
		_, cancelAttempted := d.cancelAttempted.Load(c.ChargeID)
		switch {
		case c.State == billing.Succeeded, !d.isPayable(c):
		case c.ReasonCode == billing.ReasonPossibleDuplicate: // checkTakeover checks these
		case c.ReasonCode == billing.ReasonOverGrowthLimit && c.AmountMinor >= inflatedAmount:
		case c.State == billing.Skipped && c.AmountMinor < minChargeCents:
		case c.State == billing.Held && (d.caps.PerCustomerPeriod != nil || d.caps.PerCharge != nil && c.AmountMinor > d.caps.PerCharge["usd"]):
		case (c.State == billing.Canceled || c.State == billing.PaidElsewhere) && cancelAttempted:
		default:
			return fmt.Errorf("%s is payable, but its state is %s (%s)", c.ChargeID, c.State, c.Reason)
		}
	}
	return nil
}

// compareWithStripe returns an error if the ledger lacks a payment that Stripe has, or the reverse.
func (d *deployment) compareWithStripe() error {
	paid := map[string]billing.Charge{}
	for _, c := range d.ledger.Rows() {
		if c.State == billing.Succeeded {
			paid[c.ChargeID] = c
		}
	}
	paidTwiceIDs := d.simulation.stripe.PaidTwice() // checkGuarantee reports these
	for _, payment := range d.listOwnAttempts() {
		c := paid[payment.Charge]
		switch {
		case payment.Status == stripesim.Failed:
			continue
		case slices.Contains(paidTwiceIDs, payment.Charge):
		case c.IntentID != payment.Intent || c.AmountMinor != payment.Amount || c.CustomerID != payment.Customer:
			return fmt.Errorf("the ledger lacks the payment of %d for %s by %s", payment.Amount, payment.Charge, payment.Intent)
		}
		delete(paid, payment.Charge)
	}
	for id := range paid {
		return fmt.Errorf("the ledger has %s as paid, and Stripe does not", id)
	}
	return nil
}

// checkGuarantee records the violations that Stripe's payments and the ledgers show at the end of a run.
func (s *simulation) checkGuarantee() {
	// Intent deduplication lists the intents of one customer. If conflicting events name two customers, only a
	// repair finds the other customer's payment, and nothing triggers a repair between two live ledgers. That case
	// is a documented limit, not a violation.
	first := map[string]stripesim.Attempt{}
	for _, payment := range s.listOwnAttempts() {
		if payment.Status == stripesim.Failed {
			continue
		}
		if !s.hasEventFor(payment) {
			s.recordViolation(paidWithoutEvent, "%d from %s for %s", payment.Amount, payment.Customer, payment.Charge)
		}
		if other, found := first[payment.Charge]; found && (other.Customer == payment.Customer || !s.twoLedgers) {
			s.recordViolation(paidTwice, "%s by %s and %s", payment.Charge, other.Intent, payment.Intent)
		}
		first[payment.Charge] = payment
	}
	for _, d := range s.deployments {
		if d.hasCompleteHistory() {
			d.checkClosedCharges(first)
			d.checkCaps(first)
			d.checkHolds()
		}
		d.checkTakeover()
		if d.checkAllCheckpointed() == nil {
			d.checkEvents()
		}
	}
}

func (s *simulation) hasEventFor(payment stripesim.Attempt) bool {
	return slices.ContainsFunc(s.messages, func(m message) bool {
		return slices.ContainsFunc(m.records, func(r event.Record) bool {
			return r.Request.ChargeID == payment.Charge && r.Request.AmountMinor == payment.Amount && r.Request.CustomerID == payment.Customer
		})
	})
}

func (d *deployment) checkEvents() {
	for _, m := range d.messages {
		for _, record := range m.records {
			if !d.isRecorded(record) && !d.isSkipped(m) {
				d.recordViolation(eventLost, "deployment %s has no record of %s", d.label, record.Raw)
			}
		}
	}
}

// checkClosedCharges records a violation if a closed charge was paid, unless a correction reopened it.
func (d *deployment) checkClosedCharges(payments map[string]stripesim.Attempt) {
	for id, payment := range payments {
		command, closed := d.closed.Load(id)
		for _, write := range d.listHistory(id) {
			switch write.Entry.Action {
			case billing.ActionCanceled, billing.ActionMarkedPaid, billing.ActionImported:
				command, closed = write.Entry.Action, true
			case billing.ActionCorrected:
				closed = closed && write.Expected.State != billing.Canceled
			default:
			}
		}
		if closed {
			d.recordViolation(paidAfterClosing, "%s by %s, despite %s", id, payment.Intent, command)
		}
	}
}

func (d *deployment) checkCaps(payments map[string]stripesim.Attempt) {
	totals := map[string]int64{}
	for id, payment := range payments {
		released := false
		for _, write := range d.listHistory(id) {
			released = write.Entry.Action == billing.ActionReleased || released && write.Entry.Action != billing.ActionCorrected
		}
		if released {
			continue
		}
		if limit, capped := d.caps.PerCharge["usd"]; capped && payment.Amount > limit {
			d.recordViolation(paidOverCap, "%d for %s", payment.Amount, id)
		}
		totals[payment.Customer+" in "+payment.Metadata["ehbilling_period"]] += payment.Amount
	}
	for customerPeriod, total := range totals {
		if limit, capped := d.caps.PerCustomerPeriod["usd"]; capped && total > limit {
			d.recordViolation(paidOverCap, "%d from %s", total, customerPeriod)
		}
	}
}
