package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// If a checkpoint passed a queued event, a crash would lose that event, and republishing the batch to recover it would
// deliver the other events twice.
func TestCheckpointNeverPassesAnEventThatIsOnlyQueued(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1, Settings: longTimeouts.With(stack.Settings{"CHECKPOINT_EVERY": "1"})})
	done, blocked, later := stack.NewUsage("cus_done", 1000), stack.NewUsage("cus_ada", 2000), stack.NewUsage("cus_later", 3000)
	queued := blocked
	queued.Account = "acc-ada-2"
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, done)

	request := env.Stripe.HoldRequest(matchConfirmRequests(blocked))
	env.Publish(blocked, queued, later)
	request.Wait(t)
	env.WaitForStates(map[string]int{"succeeded": 2, "prepared": 1})
	instance.Kill()
	require.Equal(t, map[string]int64{"0": 0}, env.Checkpoints())

	request.Release()
	env.StartInstance("a")
	env.RequireChargedOnce()
	env.Stripe.ExpireKeys()
	publishAndRequireChargedOnce(env, done, blocked, queued, later)
}

func TestRetryAfterLostResponseAndExpiredKeyChargesOnce(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1})
	env.StartInstance("a")
	reply := env.Stripe.HoldReply(confirmRequests)
	env.Publish(stack.NewUsage("cus_ada", 1250))
	reply.Wait(t) // The reply is never released, so the instance times out.
	env.Stripe.ExpireKeys()
	env.RequireChargedOnce()
	require.Len(t, env.Stripe.Intents(), 1)
}

func TestRestartDuringSlow3DSecureRequestChargesOnce(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1, Settings: longTimeouts})
	ada := stack.NewUsage(stripesim.Authenticate.Customer("ada"), 1250)
	call := env.Stripe.HoldWork(confirmRequests)
	instance := env.StartInstance("a")
	env.Publish(ada)
	call.Wait(t)
	instance.Kill()

	env.StartInstance("a")
	env.WaitFor(func(context.Context) error {
		if countByStatus := env.Stripe.CountRequests(confirmRequests)[stripesim.ConfirmIntent]; countByStatus[409] == 0 {
			return fmt.Errorf("no retried confirm request has received status 409; responses by status: %v", countByStatus)
		}
		return nil
	})
	env.Publish(stack.NewUsage("cus_bob", 9900))
	env.WaitForStates(map[string]int{"prepared": 1, "succeeded": 1})
	call.Release()
	env.WaitForStates(map[string]int{"requires_action": 1, "succeeded": 1})
	intents := env.Stripe.Intents()
	require.Len(t, intents, 2)
	require.Len(t, env.Stripe.Attempts(), 2, "expected one payment attempt per customer")

	env.RequireNoError(env.Stripe.Pay(intents[0].ID))
	env.Stripe.ExpireKeys()
	env.Publish(ada)
	env.RunCommand("reconcile", "--repair")
	env.RequireChargedOnce()
}
