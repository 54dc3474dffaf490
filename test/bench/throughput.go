package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// backlog is a quantity of work whose steady-state throughput is measured.
type backlog struct {
	unit           string
	total          int
	countCompleted func(context.Context) (int, error)
	warmUp, window time.Duration
}

// newChargeBacklog returns a backlog of total charges that are published but not yet started.
func (t *trial) newChargeBacklog(total int, warmUp, window time.Duration) backlog {
	before := t.Stripe.PaymentCount()
	return backlog{"charges", total, func(context.Context) (int, error) { return t.Stripe.PaymentCount() - before, nil }, warmUp, window}
}

// measureThroughput starts the named instances and reports their throughput, CPU time and memory. It excludes
// the warm-up and the last tenth of the backlog, when concurrency falls.
func (t *trial) measureThroughput(ctx context.Context, b backlog, instanceNames ...string) error {
	for _, name := range instanceNames {
		if _, err := t.startInstance(name); err != nil {
			return err
		}
	}
	err := t.WaitUntil(ctx, func(ctx context.Context) error {
		done, err := b.countCompleted(ctx)
		if err == nil && done == 0 {
			return errors.New("no backlog item has completed yet")
		}
		return err
	})
	if err != nil {
		return err
	}
	first, err := b.waitForProgress(ctx, t.scaleDuration(b.warmUp), b.total/4)
	if err != nil {
		return err
	}
	startTime, cpuBefore, finishProfiling := time.Now(), t.readCPUSeconds(), t.startProfiling(ctx, t.scaleDuration(b.window))
	last, err := b.waitForProgress(ctx, t.scaleDuration(b.window), b.total*9/10)
	elapsed, cpu, done := time.Since(startTime), t.readCPUSeconds(), float64(last-first)

	t.report(b.unit+" per second", done/elapsed.Seconds())
	for _, component := range slices.Sorted(maps.Keys(cpu)) {
		t.report("CPU seconds per 1,000 "+b.unit+": "+component, 1000*(cpu[component]-cpuBefore[component])/done)
	}
	t.reportPeakMemory()
	return errors.Join(err, finishProfiling())
}

// waitForProgress waits until targetCount items are complete or timeout elapses, and returns the completed
// count.
func (b backlog) waitForProgress(ctx context.Context, timeout time.Duration, targetCount int) (int, error) {
	const pollInterval = 100 * time.Millisecond
	for end := time.Now().Add(timeout); ; {
		done, err := b.countCompleted(ctx)
		if err != nil || done >= targetCount || time.Now().After(end) {
			return done, err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return 0, err
		}
	}
}
