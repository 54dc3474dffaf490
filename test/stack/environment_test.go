package stack_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestMain(m *testing.M) { child.Main(m) }

func TestInstanceKilledAfterStripeAcceptsChargesOnce(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	reply := env.Stripe.HoldReply(stripesim.Match{Op: stripesim.ConfirmIntent, Caller: "first"})
	first := env.StartInstance("first")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	reply.Wait(t) // Stripe has collected the payment; the ledger has no outcome yet.
	first.Kill()
	require.Error(t, env.CheckIdle(t.Context()))
	second := env.StartInstance("second")
	env.RequireChargedOnce()

	require.Equal(t, map[string]int64{"0": 0}, env.Checkpoints())
	env.WaitForShares(map[string]int{"second": 1})
	env.WaitForMetric(second, 1, "ehbilling_dependency_up", `dependency="ledger"`)
	env.StopInstance(second)
	require.Empty(t, env.Owners())
	require.Positive(t, env.Blob.Count(netfault.Match{URL: "/checkpoint/0"}))
}

func TestEventsFromTheJavaScriptSDKAreBilled(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	object, text := stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_bob", 9900)
	env.ExpectPayment(object, text)
	env.RequireNoError(env.Hub.PublishWithJS(t.Context(), object, string(text.Message().Body), map[string]any{"accountId": "acc-eve"}))
	env.StartInstance("instance")
	env.RequireChargedOnce()
	require.Len(t, env.Charges("--state", "succeeded"), 2)
	require.Len(t, env.DeadLetters(), 1)
}
