package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// newLargeEventsWorkload publishes more bytes than the chart's memory limit. Publishing smallEventCount small
// events first is the worst case, because they raise each link's prefetch count.
func newLargeEventsWorkload(smallEventCount int) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{Partitions: 32}); err != nil {
			return err
		}
		t.Env = append(t.Env, "GOMEMLIMIT=409MiB") // as the chart sets it
		t.Stripe.HoldRequest(stripesim.Match{Op: stripesim.CreateIntent}).Always()
		if err := t.publishUsages(ctx, stack.NewUsages("small", t.scaleCount(smallEventCount)), t.partitionRoundRobin); err != nil {
			return err
		}
		padding := strings.Repeat("x", 1_000_000)
		for _, usage := range newMixedUsages(t.scaleCount(768)) {
			body := fmt.Appendf(nil, `{"padding":"%s",%s`, padding, usage.Message().Body[1:])
			if _, err := t.Hub.Publish(ctx, hub.Event{Body: body}); err != nil {
				return err
			}
		}
		if _, err := t.startInstance("a"); err != nil {
			return err
		}
		err := t.waitAndProfile(ctx, 15*time.Second)
		t.reportPeakMemory()
		return err
	}
}

func newIdleWorkload(partitions int) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{Partitions: partitions}); err != nil {
			return err
		}
		if _, err := t.startWarmInstance(ctx); err != nil {
			return err
		}
		if err := sleep(ctx, t.scaleDuration(3*time.Second)); err != nil { // wait for the last checkpoint writes
			return err
		}
		startTime, cpu, requests := time.Now(), t.readCPUSeconds(), t.Blob.Count(netfault.Match{})
		err := t.waitAndProfile(ctx, 30*time.Second) // covers every periodic job except the hourly reconciliation
		elapsed := time.Since(startTime)
		if now, known := t.readCPUSeconds()[instancesComponent]; known {
			t.report("% of a core", 100*(now-cpu[instancesComponent])/elapsed.Seconds())
		}
		t.report("Blob requests per minute", float64(t.Blob.Count(netfault.Match{})-requests)/elapsed.Minutes())
		t.reportPeakMemory()
		return err
	}
}

// waitAndProfile waits for the scaled duration d, and profiles the instance if -profile is set.
func (t *trial) waitAndProfile(ctx context.Context, d time.Duration) error {
	finishProfiling := t.startProfiling(ctx, t.scaleDuration(d))
	return errors.Join(sleep(ctx, t.scaleDuration(d)), finishProfiling())
}

// newRollingUpdateWorkload terminates the old instance once the new one is ready, as Kubernetes does.
func newRollingUpdateWorkload(partitions int) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{Partitions: t.scaleCount(partitions)}); err != nil {
			return err
		}
		launched := time.Now()
		old, err := t.startWarmInstance(ctx)
		if err != nil {
			return err
		}
		firstStart := time.Since(launched)
		next, err := t.startInstance("b")
		if err != nil {
			return err
		}
		if err := next.WaitUntilReady(ctx); err != nil {
			return err
		}
		startTime := time.Now()
		old.Terminate()
		if _, err := old.Wait(ctx); err != nil {
			return err
		}
		exited := time.Since(startTime)
		err = t.publishAndWait(ctx, stack.NewUsages("after", t.partitions))
		t.report("seconds until every partition is billed again", time.Since(startTime).Seconds())
		t.report("seconds until the old instance has exited", exited.Seconds())
		t.report("seconds that the first instance took to bill on every partition", firstStart.Seconds())
		t.reportPeakMemory()
		return err
	}
}
