package main

import (
	"cmp"
	"context"
	"time"

	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/stack"
)

const (
	monthEndEvents        = 40_000
	defaultPartitionCount = 4
	postgresRoundTrip     = 2 * time.Millisecond
	blobRoundTrip         = 20 * time.Millisecond
)

// monthEnd is a workload in which one instance processes a backlog of events. The zero value distributes them
// evenly over the partitions.
type monthEnd struct {
	events, partitions int
	skewed             bool
	// usesLongWindow measures from the first payment for up to a minute. A short sample is unfair to a job queue, which enqueues all events early.
	usesLongWindow bool
	settings       stack.Settings
	source         func(context.Context, *trial) (stack.Source, error)
	// prepare runs after the stack is opened and before Stripe latency is enabled.
	prepare workload
}

func (m monthEnd) run(ctx context.Context, t *trial) (err error) {
	config := stack.Config{Partitions: cmp.Or(m.partitions, defaultPartitionCount), Settings: m.settings}
	if m.source != nil {
		if config.Source, err = m.source(ctx, t); err != nil {
			return err
		}
	}
	if err := t.openStack(ctx, config); err != nil {
		return err
	}
	if m.prepare != nil {
		if err := m.prepare(ctx, t); err != nil {
			return err
		}
	}
	t.Stripe.SetLatency(fastLatency)
	partitionOf := t.partitionRoundRobin
	if m.skewed {
		partitionOf = t.partitionSkewed
	}
	count := t.scaleCount(cmp.Or(m.events, monthEndEvents))
	if err := t.publishUsages(ctx, newMixedUsages(count), partitionOf); err != nil {
		return err
	}
	charges := t.newChargeBacklog(count, 3*time.Second, 9*time.Second)
	if m.usesLongWindow {
		charges.warmUp, charges.window = 0, time.Minute
	}
	return t.measureThroughput(ctx, charges, "a")
}

// billLastMonth creates an intent and a ledger row in the previous period for each customer.
func billLastMonth(ctx context.Context, t *trial) error {
	usages := newMixedUsages(t.scaleCount(monthEndEvents))
	for i := range usages {
		usages[i].Period = "2026-09"
	}
	// An instance does more work for an intent that is over 10 s old, as last month's would be.
	aged := time.Now().Add(t.scaleDuration(12 * time.Second))
	if err := t.billAndStop(ctx, usages); err != nil {
		return err
	}
	return sleep(ctx, time.Until(aged))
}

// addNetworkLatency routes PostgreSQL and Blob Storage requests through proxies with the given round-trip times.
// The proxies use CPU even with no delay.
func addNetworkLatency(toPostgres, toBlob time.Duration) workload {
	return func(ctx context.Context, t *trial) error {
		proxy, err := netfault.Start(ctx, t.Database.Server.Addr())
		if err != nil {
			return err
		}
		t.addCleanup(proxy.Close)
		proxy.SetDelay(toPostgres / 2)
		t.Stack.Settings["DATABASE_URL"] = postgres.URL(proxy.Addr(), t.Database.Name)
		t.Blob.Fail(netfault.Match{}, netfault.Delay(toBlob))
		return nil
	}
}

func startKafka(_ context.Context, t *trial) (stack.Source, error) {
	broker, err := stack.StartKafka(defaultPartitionCount)
	if err == nil {
		t.addCleanup(broker.Close)
	}
	return broker, err
}

func startRabbitMQ(ctx context.Context, t *trial) (stack.Source, error) {
	broker, err := rabbitmq.Start(ctx, rabbitmq.Options{})
	if err != nil {
		return nil, err
	}
	t.addCleanup(broker.Close)
	queue, err := broker.CreateQueue(nil)
	return stack.RabbitMQ{Queue: queue}, err
}
