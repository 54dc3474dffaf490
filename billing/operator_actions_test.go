package billing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/importfile"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var noOptions = operator.ActionOptions{}

func withHourlySweep(c *payment.Config) { c.SweepInterval = time.Hour }

func TestCancelAndMarkPaidCancelTheIntentFirst(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	open, paid := instance.handleRequest(newRequest("a", "cus_3ds_1", 1000)), instance.handleRequest(newRequest("b", "cus_3ds_2", 2000))
	require.NoError(t, env.sim.Pay(paid.IntentID))

	_, err := env.newOperator().Cancel(t.Context(), open.ChargeID, operator.ActionOptions{DryRun: true})
	require.NoError(t, err)
	require.Equal(t, open.Version(), env.getCharge(open.ChargeRequest).Version())
	require.Empty(t, env.listRequests(stripesim.CancelIntent))

	c, err := env.newOperator().Cancel(t.Context(), open.ChargeID, noOptions)
	require.NoError(t, err)
	require.Equal(t, billing.Canceled, c.State)
	require.Error(t, env.sim.Pay(open.IntentID))

	_, err = env.newOperator().MarkPaid(t.Context(), paid.ChargeID, noOptions)
	require.ErrorIs(t, err, billing.ErrNotAllowed)
	require.Equal(t, billing.Succeeded, env.getCharge(paid.ChargeRequest).State)
}

func TestRetryNeverChargesWhatIsPaidOrUnknown(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	paid := instance.handleRequest(newRequest("a", "cus_3ds", 1000))
	require.NoError(t, env.sim.Pay(paid.IntentID))
	env.sim.SetCustomer("cus_3ds", stripesim.Pays)
	_, err := env.newOperator().Retry(t.Context(), paid.ChargeID, noOptions)
	require.NoError(t, err)
	require.Equal(t, billing.Succeeded, instance.handleRequest(paid.ChargeRequest).State)

	rule := env.sim.HoldReply(confirms)
	unknown := newRequest("b", "cus_b", 2000)
	waitForCharge := instance.beginRequest(unknown)
	rule.Wait(t)
	_, err = env.newOperator().Retry(t.Context(), unknown.ChargeID, noOptions)
	require.ErrorIs(t, err, billing.ErrNotAllowed)
	rule.Release()
	waitForCharge()
	env.requirePaid(1000, 2000)
}

func TestRetryReplacesACanceledIntent(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	c := instance.handleRequest(newRequest("a", "cus_hard", 1000))
	require.NoError(t, env.sim.Cancel(c.IntentID))
	env.sim.SetCustomer("cus_hard", stripesim.Pays)
	_, err := env.newOperator().Retry(t.Context(), c.ChargeID, noOptions)
	require.NoError(t, err)
	require.NotEqual(t, c.IntentID, instance.handleRequest(c.ChargeRequest).IntentID)
	env.requirePaid(1000)
}

func TestCapIsExactAcrossInstances(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.Caps.PerCustomerPeriod = map[string]int64{"usd": 5000} })
	instances := []*testInstance{env.startInstance(), env.startInstance(), env.startInstance()}
	var waiters []func() billing.Charge
	for i := range 90 {
		waiters = append(waiters, instances[i%3].beginRequest(newRequest(fmt.Sprint(i), fmt.Sprint("cus_n", i/9), 1000)))
	}
	states := map[billing.State]int{}
	for _, waitForCharge := range waiters {
		states[waitForCharge().State]++
	}
	require.Equal(t, map[billing.State]int{billing.Succeeded: 50, billing.Held: 40}, states)

	euros := newRequest("euros", "cus_e", 1000)
	euros.Currency = "eur"
	require.Contains(t, instances[0].handleRequest(euros).Reason, "no cap for eur")
}

func TestCommandsApplyThePublishedCaps(t *testing.T) {
	env := newEnvironment(t, func(c *payment.Config) { c.Caps.PerCustomerPeriod = map[string]int64{"usd": 5000} })
	instance := env.startInstance()
	require.NoError(t, env.newOperator().Pause(t.Context(), noOptions))
	time.Sleep(time.Second)
	first, second := newRequest("a", "cus_a", 3000), newRequest("b", "cus_a", 3000)
	instance.handleRequest(first)
	instance.handleRequest(second)
	_, err := env.newOperator().Resume(t.Context(), noOptions, func(int) {})
	require.NoError(t, err)
	env.waitForState(first, billing.Succeeded)
	require.Contains(t, env.getCharge(second).Reason, "over the cap")

	stillOver := newRequest("b", "cus_a", 2500)
	instance.handleRequest(stillOver)
	c, err := env.newOperator().Apply(t.Context(), env.getDeadLetter(stillOver).ID, noOptions)
	require.NoError(t, err)
	require.Equal(t, billing.Held, c.State)

	_, err = env.newOperator().Release(t.Context(), c.ChargeID, noOptions)
	require.NoError(t, err)
	env.waitForState(second, billing.Succeeded)
	env.requirePaid(3000, 2500)
}

func TestApplyReplacesOnlyAnUnpaidCharge(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	wrong := instance.handleRequest(newRequest("a", "cus_3ds", 100000))
	right, late := newRequest("a", "cus_a", 1000), newRequest("a", "cus_a", 1100)
	instance.handleRequest(right)
	_, err := env.newOperator().Apply(t.Context(), env.getDeadLetter(right).ID, noOptions)
	require.NoError(t, err)
	env.waitForState(right, billing.Succeeded)
	require.Equal(t, stripesim.Canceled, env.getIntentStatus(wrong.IntentID))
	require.Equal(t, billing.DeadLetterApplied, env.getDeadLetter(right).State)

	instance.handleRequest(late)
	_, err = env.newOperator().Apply(t.Context(), env.getDeadLetter(late).ID, noOptions)
	require.ErrorIs(t, err, billing.ErrNotAllowed)
	env.requirePaid(1000)
}

func TestImportIsAllOrNothing(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	declined, unseen := instance.handleRequest(newRequest("a", "cus_hard", 1000)), newRequest("b", "cus_b", 2000)
	file := string(declined.JSON()) + "\n" + strings.Repeat(string(unseen.JSON())+"\n", 2)
	var rowErrors []error
	run := func(text string) (operator.ImportResult, error) {
		records := importfile.ReadRecords(rules, strings.NewReader(text), "")
		return env.newOperator().Import(t.Context(), records, "paid.jsonl", noOptions, func(err error) { rowErrors = append(rowErrors, err) })
	}

	_, err := run(file + string(newRequest("b", "cus_b", 2100).JSON()))
	require.ErrorIs(t, err, operator.ErrInvalidRows)
	require.Len(t, rowErrors, 1)
	require.ErrorContains(t, rowErrors[0], "line 4")
	require.False(t, env.getCharge(unseen).Exists())
	require.Empty(t, env.listRequests(stripesim.CancelIntent))

	imported, err := run(file)
	require.NoError(t, err)
	require.Equal(t, operator.ImportResult{Inserted: 1, Updated: 1, Duplicates: 1, TotalMinor: map[string]int64{"usd": 3000}}, imported)
	require.Equal(t, stripesim.Canceled, env.getIntentStatus(declined.IntentID))
	require.Equal(t, billing.PaidElsewhere, instance.handleRequest(unseen).State)
	env.requirePaid()
}
