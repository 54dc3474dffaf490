package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
)

// loseOperatorAction closes a charge, and then rolls the ledger back if that loses nothing else. The ledger still
// counts as having a complete history, so the run fails if the charge is paid.
func (d *deployment) loseOperatorAction(rng randomStream, c billing.Charge) {
	if !d.restoring.CompareAndSwap(false, true) {
		return
	}
	defer d.restoring.Store(false)
	backup, writeCount := d.ledger.Backup(), len(d.ledger.History())
	entries, _ := d.loadCheckpoints()
	d.closeCharge(rng, c)
	if !sleep(d.ctx, rng.drawDuration(3*time.Second)) {
		return
	}
	d.withPositionsLocked(func() {
		lost := d.ledger.History()[writeCount:]
		if len(lost) != 1 || lost[0].Charge.ChargeID != c.ChargeID || d.runningCommands.Load() > 0 ||
			!slices.Contains([]billing.State{billing.Canceled, billing.PaidElsewhere}, lost[0].Charge.State) {
			return
		}
		d.lostActions.Store(c.ChargeID, true)
		d.closed.Store(c.ChargeID, "a lost "+string(lost[0].Entry.Action))
		_, records := d.loadCheckpoints()
		for partition, record := range records {
			if record.Revision > entries[partition].Revision {
				d.logf(d.label, "a disk snapshot from before the action on %s is restored", c.ChargeID)
				d.ledger.Restore(backup)
				return
			}
		}
		d.logf(d.label, "a dump from before the action on %s is restored", c.ChargeID)
		d.ledger.RestoreAsCopy(backup)
	})
}

// repeatLostActions is the runbook's step before a resume. It reports whether every lost action is in the ledger again.
// Until a pause tells the operator of a rollback, it repeats nothing.
func (d *deployment) repeatLostActions() (done bool) {
	controls, _ := d.ledger.GetControls(context.Background())
	done = true
	for id := range d.lostActions.Range {
		if !controls.RollbackDetected {
			return false
		}
		if err := d.runAction("cancel again", id.(string), (*operator.Operator).Cancel); err == nil || errors.Is(err, billing.ErrNotAllowed) {
			d.lostActions.Delete(id)
		} else {
			done = false
		}
	}
	return done
}
