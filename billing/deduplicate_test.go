package billing_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// startRebuiltInstance returns an instance whose rebuild has ended, so that only DeduplicateIntents can find message is seeded next.
func (env *environment) startRebuiltInstance() *testInstance {
	instance := env.startInstance()
	instance.handleRequest(newRequest("zero", "cus_zero", 0))
	return instance
}

func TestDeduplicateIntentsKeepsOneIntent(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startRebuiltInstance()

	paid := newRequest("paid", "cus_a", 1000)
	id := env.seedIntent(paid, stripesim.Succeeded, time.Hour)
	require.Equal(t, id, instance.handleRequest(paid).IntentID)

	open := newRequest("open", "cus_b", 2000)
	wrong := env.seedIntent(newRequest("open", "cus_b", 5), stripesim.RequiresPaymentMethod, 3*time.Hour)
	oldest := env.seedIntent(open, stripesim.RequiresPaymentMethod, 2*time.Hour)
	younger := env.seedIntent(open, stripesim.RequiresPaymentMethod, time.Hour)
	require.Equal(t, oldest, instance.handleRequest(open).IntentID)
	require.Equal(t, stripesim.Canceled, env.getIntentStatus(wrong))
	require.Equal(t, stripesim.Canceled, env.getIntentStatus(younger))

	asked := newRequest("other", "cus_c", 3000)
	env.seedIntent(newRequest("other", "cus_c", 3500), stripesim.Succeeded, time.Minute)
	require.EqualValues(t, 3500, instance.handleRequest(asked).AmountMinor)
	require.Equal(t, billing.DeadLetterOpen, env.getDeadLetter(asked).State)

	require.Len(t, env.listRequests(stripesim.ConfirmIntent), 1)
	for _, intent := range env.sim.Intents() {
		require.Contains(t, []string{stripesim.Succeeded, stripesim.Canceled}, intent.Status)
	}
}

func TestDeduplicateIntentsListsALongHistoryOnce(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startRebuiltInstance()
	lost := newRequest("lost", "cus_a", 700)
	env.seedIntent(lost, stripesim.Succeeded, 2000*time.Hour)
	for i := range 1000 {
		env.sim.Seed(stripesim.Intent{Customer: "cus_a", Amount: 500, Created: time.Now().Add(-time.Duration(1000-i) * time.Hour)})
	}
	lists := func() int {
		return len(env.sim.Requests(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_a"}))
	}
	instance.handleRequest(newRequest("first", "cus_a", 1000))
	require.Equal(t, 11, lists())
	instance.handleRequest(newRequest("second", "cus_a", 1000))
	require.Equal(t, 12, lists())
	require.Equal(t, billing.Succeeded, instance.handleRequest(lost).State, "the watermark passed a payment with no row")
	require.Len(t, env.listRequests(stripesim.ConfirmIntent), 2)
}

func TestHistoryFromBeforeTheRepairIsNeverListed(t *testing.T) {
	env := newEnvironment(t)
	for i := range 500 {
		env.sim.Seed(stripesim.Intent{Customer: "cus_a", Amount: 500, Created: time.Now().Add(-time.Duration(500-i) * time.Hour)})
	}
	instance := env.startInstance()
	// A charge can start once the scan has ended, which is before FinishRepair stores the watermark.
	env.waitUntil(func() bool { return !env.getControls().NeedsRepair() })
	instance.handleRequest(newRequest("a", "cus_a", 1000))
	require.Len(t, env.sim.Requests(stripesim.Match{Op: stripesim.ListIntents, Customer: "cus_a"}), 1)
}

func TestLostLedgerIsRepairedBeforeAConflictNamesAnotherCustomer(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	paid, declined, markedPaid := newRequest("a", "cus_a", 1000), newRequest("b", "cus_soft", 1000), newRequest("c", "cus_hard", 1000)
	instance.handleRequest(paid)
	instance.handleRequest(declined)
	instance.handleRequest(markedPaid)
	_, err := env.newOperator().MarkPaid(t.Context(), markedPaid.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	instance.stop()
	unconfirmed := newRequest("d", "cus_d", 4000)
	env.seedIntent(unconfirmed, stripesim.RequiresPaymentMethod, 0)
	env.sim.SetCustomer("cus_hard", stripesim.Pays)
	env.sim.ExpireKeys()
	env.replaceLedger()

	instance = env.startInstance()
	moved := newRequest("a", "cus_other", 1000)
	require.Equal(t, "cus_a", instance.handleRequest(moved).CustomerID)
	require.Contains(t, env.getDeadLetter(moved).Reason, "stripeCustomerId")
	require.Equal(t, billing.Declined, instance.handleRequest(declined).State)
	require.Equal(t, billing.Failed, instance.handleRequest(markedPaid).State)
	require.Zero(t, env.getCharge(unconfirmed).DueAt, "a repair must not move money")
	env.requirePaid(1000)
	require.Equal(t, billing.Succeeded, instance.handleRequest(unconfirmed).State)
	env.requirePaid(1000, 4000)
}

func TestRepairAgainstTheWrongAccountHidesNothing(t *testing.T) {
	env := newEnvironment(t)
	request := newRequest("a", "cus_a", 1000)
	env.seedIntent(request, stripesim.Succeeded, time.Hour)
	other := env.sim.AddAccount("sk_test_other")
	other.SetCustomer("cus_theirs", stripesim.Pays)
	other.Seed(stripesim.Intent{Customer: "cus_theirs", Amount: 100})
	env.key.Store("", "sk_test_other")
	instance := env.startInstance()
	require.Equal(t, billing.Failed, instance.handleRequest(request).State)

	env.key.Store("", stripesim.Key)
	env.waitForState(request, billing.Succeeded)
	require.Empty(t, env.listRequests(stripesim.ConfirmIntent))
}

func TestTwoLedgersAtOnceChargeOnce(t *testing.T) {
	env := newEnvironment(t)
	env.sim.SetLatency(stripesim.Latency{Read: 20 * time.Millisecond, Write: 20 * time.Millisecond, Payment: 40 * time.Millisecond, Jitter: 1})
	first := env.startRebuiltInstance()
	env.replaceLedger()
	second := env.startRebuiltInstance()
	var waiters []func() billing.Charge
	for i := range 30 {
		request := newRequest(fmt.Sprint(i), fmt.Sprint("cus_n", i), 1000)
		other := request
		other.Description = "so that its create has another key"
		waiters = append(waiters, first.beginRequest(request), second.beginRequest(other))
	}
	for _, waitForCharge := range waiters {
		waitForCharge()
	}
	require.Len(t, env.sim.Payments(), 30)
	require.Empty(t, env.sim.PaidTwice())
}

// attachHookLedger calls beforeAttach before the write that attaches a PaymentIntent.
type attachHookLedger struct {
	billing.Ledger

	beforeAttach func()
}

func (l attachHookLedger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	if write.Entry.Action == billing.ActionIntentAttached {
		l.beforeAttach()
	}
	return l.Ledger.WriteCharge(ctx, write)
}

func TestListSentDuringTheAttachCountsOnlyIfNothingHasChanged(t *testing.T) {
	request := newRequest("a", "cus_a", 1000)
	for name, test := range map[string]struct {
		beforeAttach func(*environment) error
		lists        int
		paid         []int64
	}{
		"nothing changes": {func(*environment) error { return nil }, 1, []int64{1000}},
		"an operator cancels": {func(env *environment) error {
			_, err := env.newOperator().Cancel(env.Context(), request.ChargeID, operator.ActionOptions{})
			return err
		}, 1, nil},
		"the watermark changes": {func(env *environment) error {
			return env.database.Exec(env.Context(), "INSERT INTO marks VALUES ('cus_a', now() - interval '1 minute')")
		}, 2, []int64{1000}},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t, withHourlySweep)
			attaching, proceed := make(chan struct{}), make(chan struct{})
			finished := env.startInstance(func(config *payment.Config) {
				config.Ledger = attachHookLedger{config.Ledger, func() { close(attaching); <-proceed }}
			}).beginRequest(request)
			lists := func() int {
				return len(env.sim.Requests(stripesim.Match{Op: stripesim.ListIntents, Customer: request.CustomerID}))
			}
			<-attaching
			env.waitUntil(func() bool { return lists() == 1 })
			require.NoError(t, test.beforeAttach(env))
			require.Empty(t, env.listRequests(stripesim.ConfirmIntent))
			close(proceed)
			finished()
			require.Equal(t, test.lists, lists())
			env.requirePaid(test.paid...)
		})
	}
}
