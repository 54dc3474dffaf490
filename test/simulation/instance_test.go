package simulation

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs/feed"
	"github.com/ehbilling/ehbilling/shutdown"
)

// superviseInstance restarts an instance whenever it exits, at random with its previous id or a new one.
func (d *deployment) superviseInstance(name string) {
	rng, id := d.newRandomStream(name), name
	for generation := 1; sleep(d.ctx, rng.drawDuration(3*time.Second)); generation++ {
		p := d.newProcess(fmt.Sprintf("%s.%d", name, generation))
		if rng.drawBool(0.5) {
			id = p.name
		}
		d.logf(p.name, "starts as %s", id)
		err := p.runInstance(id)
		d.logf(p.name, "exits: %v", err)
		if err != nil && (!errors.Is(err, checkpoint.ErrOperatorRequired) || !d.ledgerReplaced.Load()) {
			d.recordViolation(instanceFailed, "%s: %v", p.name, err)
		}
	}
}

// runInstance runs the workers of `ehbilling run` on the in-memory ledger, hub and Stripe.
func (p *process) runInstance(id string) error {
	defer p.kill()
	p.tasks.Go(func() {
		<-p.runCtx.Done()
		sleep(p.aliveCtx, drainTimeout)
		p.kill()
	})
	monitor := health.NewMonitor(zap.NewNop(), nil)
	options := p.newBillingOptions()
	options.HoldSettings = p.holds
	payments := payment.New(payment.Config{
		Options: options, Stripe: p.newStripeClient(), StripeRate: p.rate, ChargeLease: ownershipExpiry, Report: monitor.Report,
	})
	p.webhookTarget.Store(&webhookTarget{p.runCtx, payments})

	tracker := p.newTracker()
	source, err := feed.New(feed.Config{
		Attach: p.hub.Via(p.newNetwork("hub")).Attach, Tracker: tracker, Report: monitor.Report,
		Ownership: ownership.Config{
			ID: id, Store: p.blobs.Via(p.newNetwork("blob")).Claims(), Expiry: ownershipExpiry, Interval: ownershipInterval, Margin: stripeTimeout, Ready: monitor.Ready,
		},
	})
	if err != nil {
		return err
	}
	defer p.drain()
	return service.RunWorkers(shutdown.Stages{Running: p.runCtx, HardStop: p.aliveCtx, Drain: p.drain}, service.Workers{
		Payments: payments, RunSource: source.Run, VerifyCheckpoints: tracker.Verify,
		Processor: processor.Config{
			Handler: p.newHandler(payments), Filter: processor.NewBatchFilter(p.newDuplicateFilter(payments)),
			Concurrency: p.concurrency, CheckpointEvery: p.checkpointEvery, CheckpointInterval: time.Second,
		},
	})
}

func (p *process) newTracker() *checkpoint.Tracker {
	return checkpoint.New(checkpoint.Config{
		Source: sourceName, Start: p.getStartPosition(), Log: p.hub.Via(p.newNetwork("hub")),
		Store: p.blobs.Via(p.newNetwork("blob")).Checkpoints(), Mirror: p.ledger.Via(p.newNetwork("ledger")),
	})
}

// newHandler wraps the service's handler to record each completed call for checkPositionWrite.
func (p *process) newHandler(payments *payment.Service) processor.Handler {
	handle := service.NewHandler(payments, rules, service.NewEventRecorder(nil, sourceName, zap.NewNop(), nil))
	return func(e processor.Event) []processor.Call {
		partition, _ := strconv.Atoi(e.Partition)
		calls := handle(e)
		for i, call := range calls {
			key := recordKey{partition, e.Sequence, i}
			calls[i].FilterKey = filterKey{call.FilterKey.(billing.Occurrence), key}
			calls[i].Run = func(ctx context.Context, guard processor.Guard) error {
				err := call.Run(ctx, guard)
				if err == nil {
					p.completedRecords.Store(key, true)
				}
				return err
			}
		}
		return calls
	}
}

type filterKey struct {
	occurrence billing.Occurrence
	record     recordKey
}

// newDuplicateFilter returns a batch filter that records each filtered duplicate as a completed call.
func (p *process) newDuplicateFilter(payments *payment.Service) func(context.Context, []filterKey) []int {
	return func(ctx context.Context, keys []filterKey) []int {
		var occurrences []billing.Occurrence
		for _, key := range keys {
			occurrences = append(occurrences, key.occurrence)
		}
		duplicates := payments.FilterDuplicates(ctx, occurrences)
		for _, i := range duplicates {
			p.completedRecords.Store(keys[i].record, true)
		}
		return duplicates
	}
}
