package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// importUsage imports one payment whose event has not been published.
func importUsage(t *testing.T, env *stack.Environment, usage stack.Usage) {
	t.Helper()
	result, err := env.Exec(t.Context(), stack.Command{Args: []string{"charges", "import", "-"}, Stdin: string(usage.Message().Body)})
	require.NoError(t, err)
	require.NoError(t, result.Err())
}

// importAndWaitForCheckpoint calls importUsage, and waits until the running instance has recorded an action of the import
// by raising the revision of its checkpoint. env must be idle and have one partition.
func importAndWaitForCheckpoint(t *testing.T, env *stack.Environment, usage stack.Usage) {
	t.Helper()
	previous, err := env.GetCheckpointRevisions(t.Context())
	require.NoError(t, err)
	importUsage(t, env, usage)
	env.WaitFor(func(ctx context.Context) error {
		current, err := env.GetCheckpointRevisions(ctx)
		if err == nil && current["0"] == previous["0"] {
			return fmt.Errorf("the checkpoint revision of partition 0 is still %q", current["0"])
		}
		return err
	})
}

func requireHeldByRollback(t *testing.T, env *stack.Environment, usage stack.Usage) {
	t.Helper()
	env.Send(usage.Message())
	env.WaitForStates(map[string]int{"succeeded": 1, "held": 1})
	require.Contains(t, env.RunCommand("status", "--exit-zero"), "database rollback detected")
	require.Empty(t, env.Stripe.Requests(stripesim.Match{Customer: usage.Customer}))
}

func TestRestoreThatLosesOnlyAnImportPausesCharging(t *testing.T) {
	t.Parallel()
	env, ctx := newEnvironment(t, stack.Config{Partitions: 1}), t.Context()
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))
	env.StopInstance(instance)
	backup, err := env.Database.Backup(ctx)
	require.NoError(t, err)
	imported := stack.NewUsage("cus_wire", 900)
	importUsage(t, env, imported)
	require.NoError(t, env.Database.Restore(ctx, backup))

	env.StartInstance("a")
	requireHeldByRollback(t, env, imported)
}

func TestFailoverPausesChargingOnlyIfItMayHaveLostAnAction(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t), t.Context()
	lossless, lossy, stopped := c.newEnvironment(t, c.proxy.Addr()), c.newEnvironment(t, c.proxy.Addr()), c.newEnvironment(t, c.proxy.Addr())
	environments := []*stack.Environment{lossless, lossy, stopped}
	for _, env := range environments {
		env.StartInstance("a")
		publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))
	}
	stopped.StopInstance(stopped.Instances()[0])
	imported := stack.NewUsage("cus_wire", 900)
	importAndWaitForCheckpoint(t, lossless, imported)
	time.Sleep(3 * time.Second) // an import is several actions, and the instance may record the last one in a second write
	require.NoError(t, c.standby.CatchUp(ctx, c.primary))
	require.NoError(t, c.standby.StopReplicating(ctx))
	importAndWaitForCheckpoint(t, lossy, imported)
	importUsage(t, stopped, imported)

	c.primary.Crash()
	require.NoError(t, c.standby.Promote(ctx))
	c.proxy.SetTarget(c.standby.Addr())
	for _, env := range environments {
		require.NoError(t, env.FollowFailover(ctx, c.standby))
	}
	stopped.LaunchInstance("a")
	lossless.Send(imported.Message())
	lossless.Publish(stack.NewUsage("cus_bob", 700))
	lossless.WaitForStates(map[string]int{"succeeded": 2, "paid_elsewhere": 1})
	requireHeldByRollback(t, lossy, imported)
	requireHeldByRollback(t, stopped, imported)
}
