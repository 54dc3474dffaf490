package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
)

// operatorState records the effects of operator commands, by charge id.
type operatorState struct {
	commandCount atomic.Int64
	// cancelAttempted holds the charges whose intent a command may have canceled, even if the command was then
	// killed.
	cancelAttempted sync.Map
	// releaseAttempted holds the charges that an operator may have released from a hold.
	releaseAttempted sync.Map
	// closed holds the charges for which cancel, mark-paid or import succeeded.
	closed sync.Map
	// lostActions holds the closed charges whose action a rollback has lost, until an operator repeats it.
	lostActions     sync.Map
	runningCommands atomic.Int64
}

// runCommand runs an operator command in a process that is subject to the same faults as an instance.
func (d *deployment) runCommand(title string, command func(context.Context, *operator.Operator) error) error {
	p := d.newProcess(fmt.Sprint(d.label, "-cmd", d.commandCount.Add(1)))
	defer p.kill()
	d.runningCommands.Add(1)
	defer d.runningCommands.Add(-1)
	d.logf(p.name, "%s begins", title)
	options := p.newBillingOptions()
	client := billing.InterceptStripe(p.newStripeClient(), stripe.NewRateLimiter(options.Ledger, p.rate).Intercept)
	op, err := operator.New(p.runCtx, options, client)
	if err == nil {
		err = command(p.runCtx, op)
	}
	d.logf(p.name, "%s ends: %v", title, err)
	return err
}

type operatorAction func(*operator.Operator, context.Context, string, operator.ActionOptions) (billing.Charge, error)

func (d *deployment) runAction(title, id string, action operatorAction) error {
	return d.runCommand(title+" "+id, func(ctx context.Context, op *operator.Operator) error {
		_, err := action(op, ctx, id, operator.ActionOptions{})
		return err
	})
}

// runRandomAction runs a random operator action on c. Most choices are valid for c.State, which may be stale by
// now.
func (d *deployment) runRandomAction(rng randomStream, c billing.Charge) {
	id, deadLetterIDs := c.ChargeID, d.listOpenDeadLetters(c.ChargeID)
	switch {
	case deadLetterIDs != nil && rng.drawBool(0.6):
		d.cancelAttempted.Store(id, true)
		_ = d.runAction("apply to "+id, pickOne(rng, deadLetterIDs...), (*operator.Operator).Apply)
	case c.ReasonCode == billing.ReasonAwaitingApproval && rng.drawBool(0.7):
		d.reviewCharge(rng, c)
	case c.State == billing.Held && rng.drawBool(0.6):
		d.releaseAttempted.Store(id, true)
		_ = d.runAction("release", id, (*operator.Operator).Release)
	case !c.State.InProgress() && rng.drawBool(0.7):
		_ = d.runAction("retry", id, (*operator.Operator).Retry)
	default:
		d.closeCharge(rng, c)
	}
}

// closeCharge runs import, cancel or mark-paid.
func (d *deployment) closeCharge(rng randomStream, c billing.Charge) {
	d.cancelAttempted.Store(c.ChargeID, true)
	if rng.drawBool(0.2) {
		d.runImport(c.ChargeRequest)
		return
	}
	title, command := "cancel", operatorAction((*operator.Operator).Cancel)
	if rng.drawBool(0.5) {
		title, command = "mark-paid", (*operator.Operator).MarkPaid
	}
	if d.runAction(title, c.ChargeID, command) == nil {
		d.closed.Store(c.ChargeID, title)
	}
}

func (d *deployment) runImport(request event.ChargeRequest) {
	_ = d.runCommand("import "+request.ChargeID, func(ctx context.Context, op *operator.Operator) error {
		file := func(yield func(event.Record, error) bool) { yield(event.Record{Request: request}, nil) }
		imported, err := op.Import(ctx, file, "paid.csv", operator.ActionOptions{}, func(error) {})
		if err == nil && imported.Collected+imported.Unverified == 0 {
			d.closed.Store(request.ChargeID, "import")
		}
		return err
	})
}

// listOpenDeadLetters returns the ids of a charge's open dead letters.
func (d *deployment) listOpenDeadLetters(chargeID string) (ids []string) {
	for _, m := range d.messages {
		for _, record := range m.records {
			if record.Request.ChargeID == chargeID && d.getDeadLetter(record.Raw).State == billing.DeadLetterOpen {
				ids = append(ids, billing.ComputeDeadLetterID(record.Raw))
			}
		}
	}
	return ids
}

func (d *deployment) getDeadLetter(raw []byte) billing.DeadLetter {
	deadLetter, _ := d.ledger.GetDeadLetter(context.Background(), billing.ComputeDeadLetterID(raw)) // cannot fail without a simulated network
	return deadLetter
}

func (d *deployment) pauseAndResume(rng randomStream, _ billing.Charge) {
	_ = d.runCommand("pause", func(ctx context.Context, op *operator.Operator) error { return op.Pause(ctx, operator.ActionOptions{}) })
	sleep(d.ctx, rng.drawDuration(ownershipExpiry))
	d.runResume()
}

func (d *deployment) runResume() {
	if !d.repeatLostActions() {
		return
	}
	_ = d.runCommand("resume", func(ctx context.Context, op *operator.Operator) error {
		_, err := op.Resume(ctx, operator.ActionOptions{}, func(int) {})
		return err
	})
}

func (d *deployment) runRepair() {
	_ = d.runCommand("reconcile --repair", func(ctx context.Context, op *operator.Operator) error {
		_, err := op.Reconcile(ctx, reconcile.Comparison{Repair: true, OnDifference: func(billing.Difference) error { return nil }}, "")
		return err
	})
}

// followRunbooks performs the manual recovery steps, but only in the situations for which the runbooks require
// an operator.
func (d *deployment) followRunbooks() {
	if d.ledgerReplaced.Load() {
		d.resetCheckpoints()
	}
	if controls, _ := d.ledger.GetControls(d.ctx); controls.Paused {
		d.runResume()
	}
	d.approveAllCharges()
	for _, c := range d.ledger.Rows() {
		_, cancelAttempted := d.cancelAttempted.Load(c.ChargeID)
		if c.State == billing.Failed && d.isPayable(c) && (cancelAttempted || !d.hasCompleteHistory()) {
			_ = d.runAction("retry", c.ChargeID, (*operator.Operator).Retry)
		}
	}
	if !d.hasCompleteHistory() && d.checkAllCheckpointed() == nil && d.checkChargesFinal() == nil && d.compareWithStripe() != nil {
		d.runRepair()
	}
}

const resetProcessName = "reset"

// resetCheckpoints resets the checkpoints after the ledger was replaced. It does nothing while an instance owns
// a partition.
func (d *deployment) resetCheckpoints() {
	p := d.newProcess(resetProcessName)
	defer p.kill()
	tracker := p.newTracker()
	if !errors.Is(tracker.CheckStart(d.ctx), checkpoint.ErrOperatorRequired) {
		return
	}
	listing, _ := d.blobs.Claims().List(d.ctx)
	if slices.ContainsFunc(slices.Collect(maps.Values(listing.Claims)), func(c ownership.Claim) bool { return c.IsLive(ownershipExpiry) }) {
		return
	}
	_, err := tracker.Reset(d.ctx, checkpoint.Earliest, nil, false)
	d.logf(resetProcessName, "checkpoints reset ends: %v", err)
}
