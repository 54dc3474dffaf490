package live

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func TestDoctorPasses(t *testing.T) {
	newCheck(t, "doctor's requests show that the key and the roles are sufficient").startEnvironment().RunCommand("doctor")
}

func TestDoctorNamesAMissingPermission(t *testing.T) {
	c := newCheck(t, "Stripe checks a key's permission before it looks for the object")
	c.requireOptionalKey(c.restrictedKey, "STRIPE_RESTRICTED_KEY")
	result := c.startEnvironment().TryCommand(stack.Command{Args: []string{"doctor"}, Settings: stack.Settings{"STRIPE_API_KEY": c.restrictedKey}})
	require.NotZero(t, result.Code)
	require.Regexp(t, `Customers: read.*403`, result.Stdout)
}

func TestKeyOfAnotherAccountFailsNoCharge(t *testing.T) {
	c := newCheck(t, "another account's key cannot read a paid PaymentIntent, so the instance is unready")
	c.requireOptionalKey(c.otherAccountKey, "STRIPE_OTHER_ACCOUNT_KEY")
	env, customerID := c.startEnvironment(), c.createCustomer(validCard)
	first := env.StartInstance("a")
	env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
	env.StopInstance(first)
	env.sendUsage(customerID, 1250)
	env.RequireNoError(env.LaunchInstance("b", stack.Settings{"STRIPE_API_KEY": c.otherAccountKey}).WaitUntilUnready(t.Context(), "another account"))
	require.Empty(t, env.Charges("--state", "failed"))
}

func TestKillAndRestartUnderLoadChargeOnce(t *testing.T) {
	const customerCount, chargesPerCustomer = 10, 20
	c := newCheck(t, "after a kill and a restart under load, each event is paid once and partitions are shared evenly")
	env := c.startEnvironment()
	var customerIDs []string
	for range customerCount {
		customerIDs = append(customerIDs, c.createCustomer(validCard))
	}
	var messages []stack.Message
	for i := range customerCount * chargesPerCustomer {
		messages = append(messages, env.newUsage(customerIDs[i%customerCount], int64(1000+i)).Message())
	}
	if !*useSandbox {
		env.Settings["STRIPE_RATE"] = "150" // otherwise the events are billed before the kill
	}
	killed, drained := env.StartInstance("a"), env.StartInstance("b")
	env.Send(messages...)
	env.waitForPaidCount(len(messages) / 10)
	killed.Kill()
	env.StartInstance("c")
	env.waitForPaidCount(len(messages) / 4)
	env.StopInstance(drained)
	env.StartInstance("d")
	env.waitForPaidCount(len(messages))
	env.WaitUntilIdle()
	for _, customerID := range customerIDs {
		c.requirePaymentCount(customerID, chargesPerCustomer)
	}
	env.RunCommand("reconcile")
	env.WaitFor(func(ctx context.Context) error {
		partitions, err := env.source.listPartitions(ctx)
		counts := map[string]int{}
		for _, partition := range partitions {
			counts[partition.Owner]++
		}
		if err == nil && min(counts["c"], counts["d"]) < len(partitions)/2 {
			return fmt.Errorf("partitions by owner are %v, expected equal shares of c and d", counts)
		}
		return err
	})
}

func (env *environment) waitForPaidCount(minimum int) {
	env.check.Helper()
	env.WaitFor(func(ctx context.Context) error {
		states, err := env.CountStates(ctx)
		if err == nil && states["succeeded"] < minimum {
			return fmt.Errorf("charges by state are %v, expected at least %d succeeded", states, minimum)
		}
		return err
	})
}

func TestEventAfterIdleTimeIsCharged(t *testing.T) {
	idleTime := max(sandbox.idleTime, time.Second)
	c := newCheck(t, fmt.Sprintf("links and tokens still work after %s without an event", idleTime))
	env, customerID := c.startEnvironment(), c.createCustomer(validCard)
	env.StartInstance("a")
	env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
	time.Sleep(idleTime)
	env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
}

func TestRestoredLedgerPausesAndChargesOnce(t *testing.T) {
	c := newCheck(t, "a restored ledger pauses, is repaired from Stripe's metadata, and charges no one again")
	env, customerID := c.startEnvironment(), c.createCustomer(validCard)
	billOneEvent := func() {
		instance := env.StartInstance("a")
		env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
		env.WaitUntilIdle()
		env.StopInstance(instance)
	}
	billOneEvent()
	backup, err := env.Database.Backup(t.Context())
	require.NoError(t, err)
	billOneEvent()
	require.NoError(t, env.Database.Restore(t.Context(), backup))

	env.WaitForMetric(env.StartInstance("a"), 1, "ehbilling_paused")
	env.WaitForStates(map[string]int{"succeeded": 2})
	env.RunCommand("resume", "--yes")
	env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
	env.WaitUntilIdle()
	c.requirePaymentCount(customerID, 3)
}
