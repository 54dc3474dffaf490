package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

// defaultSettings restores the defaults of the intervals that the test stack shortens.
var defaultSettings = stack.Settings{
	"STRIPE_TIMEOUT": "", "OWNERSHIP_INTERVAL": "", "OWNERSHIP_EXPIRY": "",
	"CHECKPOINT_INTERVAL": "", "SWEEP_INTERVAL": "", "DRAIN_TIMEOUT": "",
}

// trial is one run of one variant, on its own stack.
type trial struct {
	*bench
	*stack.Stack

	name              string
	report            func(figure string, value float64)
	baseline          string // empty for ehbilling
	partitions        int
	ledgerChargeCount int
	pprofAddr         string // of the newest instance; empty unless -profile is set
	cleanups          []func()

	killedInstances     []*stack.Instance
	allowsDoubleCharges bool
}

// runWorkload runs w and checks the payments that Stripe recorded. Unpaid charges are allowed, because a trial
// ends after a fixed duration.
func (t *trial) runWorkload(ctx context.Context, w workload) error {
	defer runtime.GC() // Keep this trial's garbage out of the next trial's CPU time.
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	err := w(ctx, t)
	if t.Stack == nil {
		return err
	}
	for _, instance := range t.Instances() {
		if slices.Contains(t.killedInstances, instance) {
			continue
		}
		if instance.Exited() {
			if code, _ := instance.Wait(ctx); code == 0 {
				continue
			}
		} else if instance.Kill(); err == nil {
			continue
		}
		err = errors.Join(err, instance.ExitError())
	}
	comparison := t.ComparePayments()
	comparison.Unpaid = nil
	if t.allowsDoubleCharges {
		comparison.PaidTwice = nil
	}
	return errors.Join(err, comparison.Err())
}

func (t *trial) addCleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) openStack(ctx context.Context, config stack.Config) (err error) {
	config.Settings = defaultSettings.With(config.Settings)
	if t.Stack, err = t.servers.Open(ctx, config); err != nil {
		return err
	}
	t.addCleanup(func() {
		t.Close()
		_ = t.Database.Drop(ctx) // A leftover database only adds autovacuum load.
	})
	t.partitions = config.Partitions
	if t.baseline != "" {
		t.Binary, t.Env = t.baselinePath, []string{"BASELINE_KIND=" + t.baseline}
	}
	return nil
}

func (t *trial) startInstance(name string) (*stack.Instance, error) {
	if t.profileDirectory != "" && t.baseline == "" {
		port, err := child.FindFreePort()
		if err != nil {
			return nil, err
		}
		t.pprofAddr = child.FormatLoopbackAddr(port)
	}
	return t.Start(name, stack.Settings{"PPROF_ADDR": t.pprofAddr})
}

// startWarmInstance starts an instance and waits until it has billed an event on every partition.
func (t *trial) startWarmInstance(ctx context.Context) (*stack.Instance, error) {
	instance, err := t.startInstance("a")
	if err != nil {
		return nil, err
	}
	return instance, t.publishAndWait(ctx, stack.NewUsages("warm", t.partitions))
}

// publishAndWait publishes usages and waits until they are paid.
func (t *trial) publishAndWait(ctx context.Context, usages []stack.Usage) error {
	expectedCount := t.Stripe.PaymentCount() + len(usages)
	if err := t.publishUsages(ctx, usages, t.partitionRoundRobin); err != nil {
		return err
	}
	return t.waitForPayments(ctx, expectedCount)
}

func (t *trial) waitForPayments(ctx context.Context, expectedCount int) error {
	return t.WaitUntil(ctx, func(context.Context) error {
		if paid := t.Stripe.PaymentCount(); paid < expectedCount {
			return fmt.Errorf("found %d payments, expected %d", paid, expectedCount)
		}
		return nil
	})
}

func (t *trial) waitForCheckpoints(ctx context.Context) error {
	return t.WaitUntil(ctx, func(ctx context.Context) error {
		backlog, err := t.Backlog(ctx)
		if backlog > 0 {
			return fmt.Errorf("%d events are not checkpointed", backlog)
		}
		return err
	})
}

// billAndStop runs an instance until usages are paid and checkpointed, and then stops it.
func (t *trial) billAndStop(ctx context.Context, usages []stack.Usage) error {
	instance, err := t.startInstance("earlier")
	if err != nil {
		return err
	}
	if err := t.publishAndWait(ctx, usages); err != nil {
		return err
	}
	if err := t.waitForCheckpoints(ctx); err != nil {
		return err
	}
	instance.Terminate()
	_, err = instance.Wait(ctx)
	return err
}

// scaleCount multiplies count by -scale. It does not reduce a count below 100.
func (b *bench) scaleCount(count int) int { return max(int(float64(count)*b.scale), min(count, 100)) }

// scaleDuration multiplies d by -scale, with a minimum of one second.
func (b *bench) scaleDuration(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*b.scale), time.Second)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
