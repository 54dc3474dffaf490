package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestFirstStartAtLatestIsSharedWhenOneOfTwoInstancesIsKilled(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Settings: stack.Settings{"START_POSITION": "latest"}})
	for _, usage := range stack.NewUsages("history", 20) {
		env.Send(usage.Message())
	}
	env.LaunchInstance("a")
	env.LaunchInstance("b")
	env.WaitFor(func(context.Context) error {
		for _, instance := range env.Instances() {
			if strings.Contains(instance.Output(), "first start") {
				instance.Kill()
				return nil
			}
		}
		return errors.New("neither instance has logged its first start")
	})
	// If the remaining instance resolved "latest" again, it would skip these events.
	publishAndRequireChargedOnce(env, stack.NewUsages("new", 20)...)
	require.Len(t, env.Stripe.Intents(), 20)
}

// This test is not parallel: the final blob writes of a handover time out within seconds if Azurite is under load.
func TestScalingUpAndDownProcessesEachChargeOnOneInstance(t *testing.T) {
	slow := stripesim.Config{Latency: stripesim.Latency{Payment: time.Second, Jitter: 0.5}}
	env := newEnvironment(t, stack.Config{Partitions: 8, Stripe: slow, Settings: longTimeouts})
	// Each scaling step starts while every partition has confirm requests in flight.
	scaleUnderLoad := func(change func(), partitionCounts map[string]int) {
		t.Helper()
		replies := env.Stripe.HoldReply(confirmRequests).Always()
		paid := env.Stripe.PaymentCount()
		env.Publish(stack.NewUsages(fmt.Sprint(paid, "x"), 60)...)
		waitForPayments(env, paid+60)
		change()
		time.AfterFunc(time.Second, replies.Release)
		env.WaitForShares(partitionCounts)
		env.RequireChargedOnce()
	}
	env.StartInstance("a")
	scaleUnderLoad(func() {
		for _, name := range []string{"b", "c", "d"} {
			env.StartInstance(name)
		}
	}, map[string]int{"a": 2, "b": 2, "c": 2, "d": 2})
	terminated := env.Instances()[:3]
	scaleUnderLoad(func() {
		for _, instance := range terminated {
			instance.Terminate()
		}
	}, map[string]int{"d": 8})

	for _, instance := range terminated {
		require.Zero(t, env.WaitForExit(instance))
	}
	requireOneInstancePerCharge(t, env)
	requireOneConfirmPerCharge(t, env)
}

func TestStripeRateLimitIsSharedByAllInstances(t *testing.T) {
	t.Parallel()
	const rate, charges = 30, 40
	env := newEnvironment(t, stack.Config{Partitions: 8, Settings: longTimeouts.With(stack.Settings{"STRIPE_RATE": fmt.Sprint(rate)})})
	partitionCounts := map[string]int{"a": 2, "b": 2, "c": 2, "d": 2}
	for name := range partitionCounts {
		env.LaunchInstance(name)
	}
	env.WaitForShares(partitionCounts)
	partitionOf := map[string]string{}
	for partition, owner := range env.Owners() {
		partitionOf[owner] = partition
	}
	var events []hub.Event
	for i, usage := range stack.NewUsages("x", charges) {
		env.ExpectPayment(usage)
		events = append(events, hub.Event{Partition: partitionOf[[]string{"a", "b"}[i%2]], Body: usage.Message().Body})
	}
	startTime := time.Now()
	_, err := env.Hub.Publish(t.Context(), events...)
	require.NoError(t, err)
	env.RequireChargedOnce()

	// CPU load can only delay requests, so it cannot make this upper bound fail.
	const burstAllowance = 9 // the first charge of each active instance, plus one advance reservation
	requestCount := 0
	for _, request := range env.Stripe.Requests(stripesim.Match{}) {
		if request.At.After(startTime) {
			requestCount++
			require.LessOrEqual(t, float64(requestCount), burstAllowance+rate*request.At.Sub(startTime).Seconds())
		}
	}
	require.GreaterOrEqual(t, requestCount, 3*charges)
}

func TestDrainTimeoutExitsWithCodeOneAndNextInstanceCompletesCharge(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1, Settings: longTimeouts})
	reply := env.Stripe.HoldReply(confirmRequests)
	instance := env.StartInstance("a", stack.Settings{"DRAIN_TIMEOUT": "500ms"})
	env.Publish(stack.NewUsage("cus_ada", 1250))
	reply.Wait(t)
	instance.Terminate()
	require.Equal(t, 1, env.WaitForExit(instance))
	require.Error(t, env.CheckIdle(t.Context()))

	env.StartInstance("a")
	env.RequireChargedOnce()
	requireOneConfirmPerCharge(t, env)
}
