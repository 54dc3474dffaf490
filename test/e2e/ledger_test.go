package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestRepublishAfterDatabaseRestoreOrLossChargesOnce(t *testing.T) {
	t.Parallel()
	env, ctx := newEnvironment(t, stack.Config{Partitions: 2}), t.Context()
	yesterday, today := stack.NewUsages("yesterday", 10), stack.NewUsages("today", 10)
	month := slices.Concat(yesterday, today)
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, yesterday...)
	backup, err := env.Database.Backup(ctx)
	require.NoError(t, err)
	publishAndRequireChargedOnce(env, today...)

	republishMonth := func(newUsage stack.Usage) {
		t.Helper()
		env.Stripe.ExpireKeys()
		instance = env.StartInstance("a")
		paid := len(month)
		month = append(month, newUsage)
		env.Publish(month...)
		env.WaitForStates(map[string]int{"succeeded": paid, "held": 1})
		env.WaitForMetric(instance, 1, "ehbilling_paused")
		env.RunCommand("resume", "--yes")
		env.RequireChargedOnce()
		requireOneConfirmPerCharge(t, env)
	}

	env.StopInstance(instance)
	env.RequireNoError(env.Database.Restore(ctx, backup))
	republishMonth(stack.NewUsage("cus_ada", 1250))

	env.StopInstance(instance)
	env.RequireNoError(env.Database.Wipe(ctx))
	rejected := env.LaunchInstance("a")
	require.Equal(t, 2, env.WaitForExit(rejected))
	require.Contains(t, rejected.Output(), "checkpoints reset")
	env.RunCommand("checkpoints", "reset", "--yes")
	republishMonth(stack.NewUsage("cus_bob", 9900))
	env.RunCommand("reconcile")
}

// cluster is a primary and a standby, with a proxy that routes clients to the current primary.
type cluster struct {
	primary, standby *postgres.Server
	proxy            *netfault.Proxy
}

func newCluster(t *testing.T) cluster {
	primary := postgres.NewServer(t, "fsync=off")
	return cluster{primary, primary.NewStandby(t), netfault.New(t, primary.Addr())}
}

func (c cluster) newEnvironment(t *testing.T, addr string) *stack.Environment {
	env := newEnvironment(t, stack.Config{Partitions: 1, Postgres: c.primary})
	env.Settings["DATABASE_URL"] = postgres.URL(addr, env.Database.Name)
	return env
}

// One failover affects two instances. One connects directly; the other connects through PgBouncer and sees no
// disconnect.
func TestFailoverThatLosesMarkPaidPausesChargingWithAndWithoutPgBouncer(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t), t.Context()
	environments := []*stack.Environment{c.newEnvironment(t, c.proxy.Addr()), c.newEnvironment(t, postgres.NewBouncer(t, c.proxy.Addr()).Addr())}
	wireTransfer := stack.NewUsage("cus_wire", 500000)
	markPaidAndResume := func(env *stack.Environment) {
		env.WaitForStates(map[string]int{"succeeded": 3, "held": 1})
		env.RunCommand("charges", "mark-paid", "--customer", wireTransfer.Customer, "--note", "paid by wire", "--yes")
		env.RunCommand("resume", "--yes")
		env.WaitUntilIdle()
	}
	for _, env := range environments {
		env.StartInstance("a")
		publishAndRequireChargedOnce(env, stack.NewUsages("before", 3)...)
	}
	env := environments[0]
	env.RequireNoError(c.standby.CatchUp(ctx, c.primary))
	env.RequireNoError(c.standby.StopReplicating(ctx))
	for _, env := range environments {
		env.PauseCharging()
		env.Send(wireTransfer.Message())
		markPaidAndResume(env)
	}

	c.primary.Crash()
	env.RequireNoError(c.standby.Promote(ctx))
	c.proxy.SetTarget(c.standby.Addr())
	for _, env := range environments {
		env.RequireNoError(env.FollowFailover(ctx, c.standby))
		env.WaitForMetric(env.Instances()[0], 1, "ehbilling_ledger_rewound")
		require.Contains(t, env.RunCommand("status", "--exit-zero"), "database rollback detected")
		markPaidAndResume(env)
		publishAndRequireChargedOnce(env, stack.NewUsages("after", 3)...)
		require.Empty(t, env.Stripe.Requests(stripesim.Match{Customer: wireTransfer.Customer}))
	}
}

func TestReadOnlyOldPrimaryGetsNoConfirmAndItsConnectionsAreReplaced(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t), t.Context()
	env := c.newEnvironment(t, c.proxy.Addr())
	instance := env.StartInstance("a")
	creates := env.Stripe.HoldReply(stripesim.Match{Op: stripesim.CreateIntent}).Always()
	env.Publish(stack.NewUsages("x", 10)...)
	env.WaitForStates(map[string]int{"pending": 10})

	env.RequireNoError(c.primary.Exec(ctx, "postgres", "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"))
	env.RequireNoError(instance.WaitUntilUnready(ctx, "ledger:"))
	creates.Release()
	require.Never(t, func() bool { return len(env.Stripe.Requests(confirmRequests)) > 0 }, time.Second, 50*time.Millisecond)

	env.RequireNoError(c.standby.CatchUp(ctx, c.primary))
	env.RequireNoError(c.standby.Promote(ctx))
	c.proxy.SetTarget(c.standby.Addr()) // The old primary stays up, and no connection to it is cut.
	env.RequireNoError(env.FollowFailover(ctx, c.standby))
	env.RequireChargedOnce()
	env.RequireNoError(instance.WaitUntilReady(ctx))
}

func TestLostCommitReplyAtEachStepChargesOnce(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, stack.Config{Partitions: 1, Settings: longTimeouts})
	proxy := netfault.New(t, env.Database.Server.Addr())
	database := stack.Settings{"DATABASE_URL": postgres.URL(proxy.Addr(), env.Database.Name)}
	env.StartInstance("a", database, stack.Settings{"CAP_PER_CUSTOMER_PERIOD": "usd:100000"})
	// With a cap, a charge is inserted in an explicit transaction. The other writes use autocommit.
	for i, write := range []string{"commit", `"state":"prepared"`, `"state":"succeeded"`} {
		usage := stack.NewUsage(fmt.Sprint("cus_", i), 1250)
		replyDropped, confirm := proxy.DropReply(write), env.Stripe.HoldRequest(matchConfirmRequests(usage))
		env.Publish(usage)
		intent := confirm.Wait(t).Intent
		durable := env.Charges("--state", "prepared")
		require.Len(t, durable, 1)
		require.Equal(t, intent, durable[0].Intent)
		confirm.Release()
		env.RequireChargedOnce()
		select {
		case <-replyDropped:
		default:
			require.FailNow(t, "the proxy dropped no reply", write)
		}
	}
	requireOneConfirmPerCharge(t, env)
	require.Len(t, env.Stripe.Intents(), 3)
}

func TestInstanceRestartedDuringLedgerOutageChargesOnce(t *testing.T) {
	t.Parallel()
	env, ctx := newEnvironment(t, stack.Config{Partitions: 1, Settings: longTimeouts}), t.Context()
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))
	replies := env.Stripe.HoldReply(confirmRequests).Always()
	env.Publish(stack.NewUsages("unrecorded", 5)...)
	waitForPayments(env, 6)
	env.RequireNoError(env.Database.SetReachable(ctx, false))
	replies.Release()
	env.Publish(stack.NewUsages("uninserted", 5)...)
	env.RequireNoError(instance.WaitUntilUnready(ctx, "ledger:"))
	instance.Kill()

	env.RequireNoError(env.LaunchInstance("a").WaitUntilUnready(ctx, "ledger:"))
	require.Equal(t, map[string]int64{"0": 0}, env.Checkpoints())
	env.RequireNoError(env.Database.SetReachable(ctx, true))
	env.RequireChargedOnce()
	requireOneConfirmPerCharge(t, env)
}
