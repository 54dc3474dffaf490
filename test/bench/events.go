package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var (
	realisticLatency = stripesim.Latency{Read: 250 * time.Millisecond, Write: 250 * time.Millisecond, Payment: 500 * time.Millisecond, Slow: 30 * time.Second}
	// fastLatency is a tenth of realisticLatency, so that a slow charge fits in a short trial.
	fastLatency = stripesim.Latency{Read: realisticLatency.Read / 10, Write: realisticLatency.Write / 10, Payment: realisticLatency.Payment / 10, Slow: realisticLatency.Slow / 10}
)

// formatCustomerID returns ids that are stable across trials. Those with behavior Pays match the seeded ledger.
func formatCustomerID(behavior stripesim.Behavior, number int) string {
	return behavior.Customer(strconv.Itoa(number))
}

// newMixedUsages returns one usage for each of count customers. A fixed 1% of them, approximately, are slow to
// charge.
func newMixedUsages(count int) []stack.Usage {
	rng := rand.New(rand.NewPCG(1, 2))
	usages := make([]stack.Usage, count)
	for i := range usages {
		behavior := stripesim.Pays
		if rng.IntN(100) == 0 {
			behavior = stripesim.Slow
		}
		usages[i] = stack.NewUsage(formatCustomerID(behavior, i), 500+rng.Int64N(20_000))
	}
	return usages
}

func (t *trial) partitionRoundRobin(i int) int { return i % t.partitions }

// partitionSkewed assigns 90% of events to partition 0.
func (t *trial) partitionSkewed(i int) int {
	if i%10 != 0 {
		return 0
	}
	return 1 + i/10%(t.partitions-1)
}

// publishUsages publishes usages and expects their payment. partitionOf applies only to Event Hubs.
func (t *trial) publishUsages(ctx context.Context, usages []stack.Usage, partitionOf func(int) int) error {
	if t.EventHubs == nil {
		return t.Publish(ctx, usages...)
	}
	t.ExpectPayment(usages...)
	events := make([]hub.Event, len(usages))
	for i, usage := range usages {
		events[i] = hub.Event{Body: usage.Message().Body, Partition: strconv.Itoa(partitionOf(i))}
	}
	_, err := t.Hub.Publish(ctx, events...)
	return err
}
