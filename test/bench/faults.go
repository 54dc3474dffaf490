package main

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// runFaults bills a backlog while Stripe loses replies, and kills the instance three times. Each outage stands for
// one that lasts a day, so Stripe's idempotency keys expire during it.
func runFaults(ctx context.Context, t *trial) error {
	const killCount = 3
	err := t.openStack(ctx, stack.Config{
		Partitions: defaultPartitionCount,
		Stripe:     stripesim.Config{Seed: 1, Latency: fastLatency, Faults: stripesim.Faults{LostReply: 0.02}},
		// Shorter leases only shorten the wait after each kill.
		Settings: stack.Settings{"STRIPE_TIMEOUT": "5s", "OWNERSHIP_INTERVAL": "500ms", "OWNERSHIP_EXPIRY": "7s", "SWEEP_INTERVAL": "1s"},
	})
	if err != nil {
		return err
	}
	t.allowsDoubleCharges = t.baseline != ""
	usages := stack.NewUsages("fault", t.scaleCount(4000))
	if err := t.publishUsages(ctx, usages, t.partitionRoundRobin); err != nil {
		return err
	}
	for i := range killCount {
		instance, err := t.startInstance("a")
		if err != nil {
			return err
		}
		if err := t.waitForPayments(ctx, (i+1)*len(usages)/(killCount+2)); err != nil {
			return err
		}
		instance.Kill()
		t.killedInstances = append(t.killedInstances, instance)
		if err := t.simulateDayOfOutage(ctx); err != nil {
			return err
		}
	}
	if _, err := t.startInstance("a"); err != nil {
		return err
	}
	// Timing out is a result here: the unpaid events are reported.
	paid := backlog{countCompleted: func(context.Context) (int, error) { return len(usages) - len(t.ComparePayments().Unpaid), nil }}
	if _, err := paid.waitForProgress(ctx, 2*time.Minute, len(usages)); err != nil {
		return err
	}
	err = sleep(ctx, 2*time.Second) // for a second payment that is in progress
	comparison := t.ComparePayments()
	t.report("events", float64(len(usages)))
	t.report("charged twice", float64(len(comparison.PaidTwice)))
	t.report("not charged", float64(len(comparison.Unpaid)))
	return err
}

// simulateDayOfOutage applies the effects of a day in which no instance runs.
func (t *trial) simulateDayOfOutage(ctx context.Context) error {
	if err := sleep(ctx, 4*fastLatency.Payment); err != nil { // Stripe completes the requests of the killed instance.
		return err
	}
	t.Stripe.ExpireKeys()
	if t.baseline != jobQueueBaseline {
		return nil
	}
	// River retries the jobs of a killed worker after an hour.
	return t.Database.Exec(ctx, "UPDATE river_job SET state = 'available', scheduled_at = now() WHERE state IN ('running', 'retryable')")
}
