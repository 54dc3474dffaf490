package main

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// stripeLimits are Stripe's defaults in live mode.
var stripeLimits = stripesim.Limits{Global: 100, PerEndpoint: 25}

// rateLimited is a workload with realistic latencies and Stripe's rate limits.
type rateLimited struct {
	stripeRate        string
	otherInstances    []string
	postgresRoundTrip time.Duration
}

func (r rateLimited) run(ctx context.Context, t *trial) error {
	err := t.openStack(ctx, stack.Config{
		Partitions: defaultPartitionCount,
		Stripe:     stripesim.Config{Latency: realisticLatency, Limits: stripeLimits},
		Settings:   stack.Settings{"STRIPE_RATE": r.stripeRate},
	})
	if err != nil {
		return err
	}
	if r.postgresRoundTrip > 0 {
		if err := addNetworkLatency(r.postgresRoundTrip, 0)(ctx, t); err != nil {
			return err
		}
	}
	usages := newMixedUsages(t.scaleCount(4000))
	if err := t.publishUsages(ctx, usages, t.partitionRoundRobin); err != nil {
		return err
	}
	names := append([]string{"a"}, r.otherInstances...)
	t.Env = append(t.Env, "BASELINE_INSTANCES="+strconv.Itoa(len(names)))
	err = t.measureThroughput(ctx, t.newChargeBacklog(len(usages), 8*time.Second, 20*time.Second), names...)
	var requestCount, rateLimitedCount int
	for _, byStatus := range t.Stripe.CountRequests(stripesim.Match{}) {
		for _, count := range byStatus {
			requestCount += count
		}
		rateLimitedCount += byStatus[http.StatusTooManyRequests]
	}
	t.report("% of requests with status 429", 100*float64(rateLimitedCount)/float64(requestCount))
	return err
}
