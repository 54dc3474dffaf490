package simulation

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/memledger"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const sourceName = "billing"

// deployment is one installation: a ledger, a consumer group's blobs, instances and operators.
type deployment struct {
	*simulation
	label string

	ledger memledger.Ledger
	blobs  memhub.Blobs
	checkpointMonitor
	operatorState

	webhookTarget atomic.Pointer[webhookTarget]
	downUntil     sync.Map // end of each dependency's outage, by dependency name
	// lostWrites is set once the ledger has lost any write, and ledgerReplaced once it has lost all of them.
	lostWrites, ledgerReplaced atomic.Bool
	// restoring prevents an older backup from being restored over a later restore.
	restoring   atomic.Bool
	writeCounts map[string]int // by charge id; guarded by the ledger's lock
}

type webhookTarget struct {
	ctx      context.Context
	payments *payment.Service
}

func (s *simulation) newDeployment(label string) *deployment {
	d := &deployment{simulation: s, label: label, blobs: memhub.NewBlobs(), writeCounts: map[string]int{}}
	d.ledger = memledger.New(label, d.onChargeWrite)
	return d
}

func (d *deployment) startInstances() {
	for i := range d.instanceCount {
		d.tasks.Go(func() { d.superviseInstance(fmt.Sprint(d.label, i)) })
	}
}

// hasCompleteHistory reports whether this is the only ledger and it has lost no write.
func (d *deployment) hasCompleteHistory() bool { return !d.twoLedgers && !d.lostWrites.Load() }

func (d *deployment) isDown(dependency string) bool {
	until, found := d.downUntil.Load(dependency)
	return found && time.Now().Before(until.(time.Time))
}

// onChargeWrite is called for each write to a charge. Faults are scheduled from here, so that they occur while a
// charge is in progress.
func (d *deployment) onChargeWrite(write billing.ChargeWrite, constraintErr error) {
	c := write.Charge
	if constraintErr != nil {
		d.recordViolation(constraintViolated, "%s wrote %s as %s: %v", write.Entry.Actor, c.ChargeID, c.State, constraintErr)
		return
	}
	if write.Entry.Action == "" {
		return
	}
	d.logf(write.Entry.Actor, "%s %s: %s %d %s attempt %d %s %s",
		write.Entry.Action, c.ChargeID, c.State, c.AmountMinor, c.CustomerID, c.Attempt, c.IntentID, c.Reason)
	if d.faultsStopped.Load() {
		return
	}
	d.writeCounts[c.ChargeID]++
	name := fmt.Sprint(d.label, c.ChargeID, d.writeCounts[c.ChargeID])
	rng, command := d.newRandomStream(name), d.command
	if d.isAdjusting.Load() {
		command = 0 // runAdjustments runs the commands
	}
	for i, fault := range []struct {
		probability float64
		maxDelay    time.Duration
		inject      func(randomStream, billing.Charge)
	}{
		{command, 2 * time.Second, d.runRandomAction},
		{d.pause, time.Second, d.pauseAndResume},
		{d.reconcile, time.Second, func(randomStream, billing.Charge) { d.runRepair() }},
		{d.outage, time.Second, d.injectOutage},
		{d.stripeError, time.Millisecond, d.failChargeRequests},
		{d.expireKeys, 3 * time.Second, d.expireIdempotencyKeys},
		{d.customerAction, periodLength, d.simulateCustomerAction},
		{d.webhook, 3 * time.Second, d.sendWebhook},
		{d.restart, time.Second, d.restartDatabase},
		{d.rollBack, time.Second, d.restoreBackup},
		{d.loseLedger, 3 * time.Second, d.replaceLedger},
		{command, 2 * time.Second, d.loseOperatorAction},
		{d.link, 3 * time.Second, d.useLink},
		{d.race, time.Millisecond, d.raceOnCharge},
	} {
		if rng.drawBool(fault.probability) {
			d.scheduleFault(rng.drawDuration(fault.maxDelay), func() { fault.inject(d.newRandomStream(fmt.Sprint(name, " ", i)), c) })
		}
	}
}

func (d *deployment) injectOutage(rng randomStream, _ billing.Charge) {
	dependency, duration := pickOne(rng, "ledger", "blob", "hub", "stripe", "stripe servers", "stripe key", "stripe permission"), rng.drawDuration(3*ownershipExpiry)
	d.logf(d.label, "outage of %s for %s", dependency, duration)
	switch sim := d.simulation.stripe; dependency {
	case "stripe servers":
		sim.SetOutage(pickOne(rng, stripesim.Unavailable, stripesim.Broken))
		defer sim.SetOutage(stripesim.Up)
	case "stripe permission":
		defer sim.RejectAll(pickOne(rng, stripesim.CreateIntent, stripesim.ConfirmIntent), http.StatusForbidden, "The key lacks a permission.")()
	case "stripe key":
		sim.RevokeKey(stripesim.Key)
		defer sim.AddKey(stripesim.Key)
	default:
		d.downUntil.Store(dependency, time.Now().Add(duration))
	}
	sleep(d.ctx, duration)
}

// failChargeRequests injects Stripe errors into the requests of one charge only.
func (d *deployment) failChargeRequests(rng randomStream, c billing.Charge) {
	sim, match := d.simulation.stripe, stripesim.Match{Charge: c.ChargeID, Op: pickOne(rng, stripesim.ConfirmIntent, stripesim.CreateIntent, "")}
	status, duration := pickOne(rng, 0, 0, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway), rng.drawDuration(4*ownershipExpiry)
	if status == 0 {
		d.logf("stripe", "will return 500 for %q of %s, and then execute it", match.Op, c.ChargeID)
		defer sim.FailThenFinish(match, rng.drawDuration(stripeTimeout)).Release()
		sleep(d.ctx, 2*stripeTimeout)
		return
	}
	d.logf("stripe", "returns %d for %q of %s for %s", status, match.Op, c.ChargeID, duration)
	defer sim.FailRequest(match, status).Always().Release()
	sleep(d.ctx, duration)
}

func (d *deployment) expireIdempotencyKeys(randomStream, billing.Charge) {
	for !d.mayExpireKeys() && sleep(d.ctx, time.Second) {
		continue
	}
	d.logf("stripe", "expires all idempotency keys")
	d.simulation.stripe.ExpireKeys()
}

// simulateCustomerAction makes the customer of an unpaid charge pay its intent or add a valid card.
func (d *deployment) simulateCustomerAction(rng randomStream, c billing.Charge) {
	switch {
	case c.State != billing.Declined && c.State != billing.RequiresAction:
	case rng.drawBool(0.5):
		d.logf("customer", "pays %s: %v", c.IntentID, d.simulation.stripe.Pay(c.IntentID))
	default:
		d.changeDefaultCard(rng, c)
	}
}

func (d *deployment) sendWebhook(_ randomStream, c billing.Charge) {
	if target := d.webhookTarget.Load(); target != nil && c.IntentID != "" {
		d.logf("stripe", "sends a webhook for %s", c.IntentID)
		_ = target.payments.HandleWebhook(target.ctx, c.IntentID, false) // the guarantee must hold even if the webhook fails
	}
}

func (d *deployment) restartDatabase(randomStream, billing.Charge) {
	d.logf(d.label, "the database server restarts")
	d.withPositionsLocked(d.ledger.Restart)
}

func (d *deployment) restoreBackup(rng randomStream, _ billing.Charge) {
	if !d.restoring.CompareAndSwap(false, true) {
		return
	}
	defer d.restoring.Store(false)
	d.logf(d.label, "the ledger is backed up")
	backup := d.ledger.Backup()
	if sleep(d.ctx, rng.drawDuration(2*periodLength)) {
		d.logf(d.label, "the ledger is rolled back")
		d.lostWrites.Store(true)
		d.withPositionsLocked(func() { d.ledger.Restore(backup) })
	}
}

func (d *deployment) replaceLedger(randomStream, billing.Charge) {
	if !d.restoring.CompareAndSwap(false, true) {
		return
	}
	d.logf(d.label, "the ledger is lost")
	d.lostWrites.Store(true)
	d.ledgerReplaced.Store(true)
	d.withPositionsLocked(func() { d.ledger.Replace(d.label + "-new") })
}
