package main

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const replayEvents, rewindEvents = 200_000, 100_000

// runReplay measures the throughput of many duplicates of a few charges.
func runReplay(ctx context.Context, t *trial) error {
	if err := t.openStack(ctx, stack.Config{Partitions: defaultPartitionCount}); err != nil {
		return err
	}
	usages := newMixedUsages(t.scaleCount(400))
	if err := t.billAndStop(ctx, usages); err != nil {
		return err
	}
	return t.measureDuplicates(ctx, slices.Repeat(usages, t.scaleCount(replayEvents)/len(usages)))
}

// runRewind measures the throughput of duplicates that each belong to a different charge.
func runRewind(ctx context.Context, t *trial) error {
	if err := t.openStack(ctx, stack.Config{Partitions: defaultPartitionCount}); err != nil {
		return err
	}
	usages := newMixedUsages(t.scaleCount(rewindEvents))
	if err := t.billAndStop(ctx, usages); err != nil {
		return err
	}
	return t.measureDuplicates(ctx, usages)
}

// measureDuplicates publishes duplicates and measures the rate at which they are checkpointed.
func (t *trial) measureDuplicates(ctx context.Context, duplicates []stack.Usage) error {
	if err := t.publishUsages(ctx, duplicates, t.partitionRoundRobin); err != nil {
		return err
	}
	done := func(ctx context.Context) (int, error) {
		remaining, err := t.Backlog(ctx)
		return len(duplicates) - int(remaining), err
	}
	return t.measureThroughput(ctx, backlog{"events", len(duplicates), done, time.Second, 7 * time.Second}, "a")
}

// runLatency measures the time from event to payment for customers that are not slow, at a rate that ehbilling
// and both baselines sustain.
func runLatency(ctx context.Context, t *trial) error {
	const interval = 40 * time.Millisecond
	if err := t.openStack(ctx, stack.Config{Partitions: defaultPartitionCount, Stripe: stripesim.Config{Latency: fastLatency}}); err != nil {
		return err
	}
	if _, err := t.startWarmInstance(ctx); err != nil {
		return err
	}
	count, sentAt, startTime := t.scaleCount(500), map[string]time.Time{}, time.Now()
	for i := range count {
		if err := sleep(ctx, time.Until(startTime.Add(time.Duration(i)*interval))); err != nil {
			return err
		}
		customerID := formatCustomerID(stripesim.Pays, i)
		if i%101 == 20 { // 101 is coprime with the partition count, so slow customers rotate through the partitions
			customerID = formatCustomerID(stripesim.Slow, i)
		} else {
			sentAt[customerID] = time.Now()
		}
		if err := t.publishUsages(ctx, []stack.Usage{stack.NewUsage(customerID, 1000)}, func(int) int { return t.partitionRoundRobin(i) }); err != nil {
			return err
		}
	}
	err := t.waitForPayments(ctx, t.partitions+count)
	var latencies []float64
	for _, payment := range t.Stripe.Payments() {
		if sent, found := sentAt[payment.Customer]; found {
			latencies = append(latencies, toMilliseconds(payment.At.Sub(sent)))
		}
	}
	t.report("p99 ms", computeQuantile(latencies, 0.99))
	t.report("median ms", computeQuantile(latencies, 0.5))
	return err
}
