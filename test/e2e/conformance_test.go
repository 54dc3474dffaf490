package e2e

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestDuplicateAndInvalidEventsAreNotChargedAndDoNotBlock(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		usages := stack.NewUsages("x", 10)
		conflict := usages[0]
		conflict.AmountMinor++
		instance := env.StartInstance("a")
		for _, poison := range []string{"", "{broken", "\xff\x00", `{"accountId":"acc-eve"}`} {
			env.Send(stack.Message{Key: usages[0].Customer, Body: []byte(poison)})
		}
		env.Publish(slices.Concat(usages, usages)...)
		env.Send(conflict.Message())
		env.RequireChargedOnce()

		requireOneConfirmPerCharge(t, env.Environment)
		require.Len(t, env.DeadLetters(), 5)
		env.WaitForMetric(instance, 10, "ehbilling_repeats_total")
		env.WaitForMetric(instance, 4, "ehbilling_dead_letters_total", `kind="invalid"`) // Each was delivered once.
	})
}

func TestSlowChargeDoesNotBlockOtherCustomersAndSurvivesKill(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		slow := stack.NewUsage("cus_ada", 1250)
		queued := slow
		queued.Account = "acc-ada-2"
		reply := env.Stripe.HoldReply(matchConfirmRequests(slow))
		instance := env.StartInstance("a")
		env.Publish(slow, queued)
		reply.Wait(t)
		env.Publish(stack.NewUsages("x", 30)...)
		env.WaitForStates(map[string]int{"succeeded": 30, "prepared": 1})
		instance.Kill()

		// The ledger has no row for the queued event, so it is charged only if the source redelivers it.
		env.StartInstance("a")
		env.RequireChargedOnce()
		requireOneConfirmPerCharge(t, env.Environment)
	})
}

// This test is not parallel, so that RabbitMQ starts before the other tests compete for CPU.
func TestBrokerRestartDuringChargesLosesNoEvent(t *testing.T) {
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		replies := env.Stripe.HoldReply(confirmRequests).Always()
		instance := env.StartInstance("a")
		env.Publish(stack.NewUsages("before", 10)...)
		waitForPayments(env.Environment, 10)
		env.RequireNoError(env.stopBroker(t.Context()))
		replies.Release()
		env.RequireNoError(instance.WaitUntilUnready(t.Context(), path.Base(t.Name())+":"))
		env.RequireNoError(env.startBroker(t.Context()))

		publishAndRequireChargedOnce(env.Environment, stack.NewUsages("after", 10)...)
		env.RequireNoError(instance.WaitUntilReady(t.Context()))
		requireOneConfirmPerCharge(t, env.Environment)
	})
}

func TestDrainCompletesInFlightConfirmsAndStartsNoNewCharge(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		replies := env.Stripe.HoldReply(confirmRequests).Always()
		old := env.StartInstance("old")
		env.Publish(stack.NewUsages("sent", 10)...)
		waitForPayments(env.Environment, 10)
		old.Terminate()
		env.RequireNoError(old.WaitUntilUnready(t.Context(), "draining"))
		env.Publish(stack.NewUsages("unread", 10)...)
		replies.Release()
		require.Zero(t, env.WaitForExit(old))
		env.WaitForStates(map[string]int{"succeeded": 10})
		waitForBacklog(env.Environment, env.Source, 10)

		env.StartInstance("new") // It would block for OWNERSHIP_EXPIRY on any partition that the old instance had not released.
		env.RequireChargedOnce()
		requireOneInstancePerCharge(t, env.Environment)
	})
}

func TestRebalanceDuringChargesChargesOnce(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		replies := env.Stripe.HoldReply(confirmRequests).Always()
		env.StartInstance("a")
		env.Publish(stack.NewUsages("held", 30)...)
		waitForPayments(env.Environment, 30)
		second := env.StartInstance("b")
		ownsPartition := func() bool {
			count, err := second.Metric(t.Context(), "ehbilling_partitions_owned")
			return err == nil && count > 0
		}
		if env.Settings["SOURCE"] != "rabbitmq" { // All instances consume a RabbitMQ queue concurrently, so there is no handover.
			require.Never(t, ownsPartition, 1500*time.Millisecond, 100*time.Millisecond, "no partition may move while it has a confirm request in flight")
		}
		replies.Release()
		env.RequireChargedOnce()
		env.WaitFor(func(context.Context) error {
			if !ownsPartition() {
				return errors.New("the second instance has no partition")
			}
			return nil
		})
		requireOneInstancePerCharge(t, env.Environment)

		publishAndRequireChargedOnce(env.Environment, stack.NewUsages("shared", 30)...)
		requireOneConfirmPerCharge(t, env.Environment)
		for _, instance := range env.Instances() {
			require.NotEmpty(t, env.Stripe.Requests(stripesim.Match{Op: stripesim.ConfirmIntent, Caller: instance.Name}))
		}
	})
}

func TestRedeliveryAndReplayAfterKeyExpiryChargeOnce(t *testing.T) {
	t.Parallel()
	runForEachSource(t, func(t *testing.T, env sourceEnvironment) {
		usages := stack.NewUsages("x", 5)
		replies := env.Stripe.HoldReply(confirmRequests).Always()
		instance := env.StartInstance("a")
		env.Publish(usages...)
		waitForPayments(env.Environment, len(usages))
		instance.Kill()
		replies.Release()
		env.Stripe.ExpireKeys()
		env.StartInstance("a")
		env.RequireChargedOnce()

		env.Stripe.ExpireKeys()
		publishAndRequireChargedOnce(env.Environment, usages...)
		requireOneConfirmPerCharge(t, env.Environment)
	})
}

func TestMissingOrChangedIdempotencyHeaderChargesOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"kafka", "rabbitmq"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := sourceFactories[name](t)
			ada, bob := stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_bob", 9900)
			env.ExpectPayment(ada, bob)
			env.RequireNoError(env.sendWithKey(ada.Message().Body, "key-1"))
			env.Send(ada.Message())
			env.RequireNoError(env.sendWithKey(ada.Message().Body, "key-2"))
			env.RequireNoError(env.sendWithKey(bob.Message().Body, "key-1")) // Different events with the same header are not duplicates.
			env.StartInstance("a")
			env.RequireChargedOnce()
			requireOneConfirmPerCharge(t, env.Environment)
		})
	}
}

func TestSameEventFromThreeConcurrentSourcesChargesOnce(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Settings: longTimeouts, Stripe: stripesim.Config{Latency: stripesim.Latency{Write: 100 * time.Millisecond}}})
	all := []stack.Source{env.Source, newKafka(t), stack.RabbitMQ{Queue: rabbitmq.New(t)}}
	for i, source := range all {
		env.StartInstance(fmt.Sprint("instance-", i), source.Settings())
	}
	usages := stack.NewUsages("x", 20)
	env.ExpectPayment(usages...)
	for _, usage := range usages {
		for _, source := range all {
			env.RequireNoError(source.Send(t.Context(), usage.Message()))
		}
	}
	for _, source := range all {
		waitForBacklog(env, source, 0)
	}
	env.RequireChargedOnce()
	require.Empty(t, env.DeadLetters())
}

func waitForBacklog(env *stack.Environment, source stack.Source, expected int64) {
	env.RequireNoError(child.Poll(context.Background(), func(ctx context.Context) error {
		backlog, err := source.Backlog(ctx)
		if err == nil && backlog != expected {
			return fmt.Errorf("backlog is %d, expected %d", backlog, expected)
		}
		return err
	}))
}
