package billing_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/payment"
)

func TestResumeAppliesTheCustomerCapInOrderAcrossPages(t *testing.T) {
	const chargeCount, allowedCount = billing.BatchSize + 200, billing.BatchSize + 100
	env := newEnvironment(t, withHourlySweep, func(c *payment.Config) { c.Caps.PerCustomerPeriod = map[string]int64{"usd": allowedCount * 100} })
	require.NoError(t, env.newOperator().Pause(t.Context(), noOptions))
	instance := env.startInstance()
	for i := range chargeCount {
		require.NoError(t, instance.tryHandleRequest(newRequest(fmt.Sprint(i), "cus_a", 100)))
	}
	instance.stop()

	count, err := env.newOperator().Resume(t.Context(), noOptions, func(int) {})
	require.NoError(t, err)
	require.Equal(t, chargeCount, count)
	for i := range chargeCount {
		c := env.getCharge(newRequest(fmt.Sprint(i), "cus_a", 100))
		require.Equal(t, i < allowedCount, c.State == billing.Pending, i)
		require.Equal(t, i >= allowedCount, c.ReasonCode == billing.ReasonOverCustomerCap, i)
	}
}

// latePauseLedger pauses charging just before it lists the charges that a pause holds.
type latePauseLedger struct{ billing.Ledger }

func (l latePauseLedger) ListPausedCharges(ctx context.Context, afterNumber int64, limit int) ([]billing.Charge, error) {
	if err := l.SetPaused(ctx, true, "paused again"); err != nil {
		return nil, err
	}
	return l.Ledger.ListPausedCharges(ctx, afterNumber, limit)
}

func TestResumeDoesNotScheduleTheChargesOfALaterPause(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	request, options := newRequest("a", "cus_a", 1000), env.config.Options
	env.insertHeldCharge(request)
	options.Ledger = latePauseLedger{options.Ledger}
	op, err := operator.New(t.Context(), options, nil)
	require.NoError(t, err)
	_, err = op.Resume(t.Context(), noOptions, func(int) {})
	require.NoError(t, err)
	env.requireHeld(request, billing.ReasonPaused)
}

func TestCompactionKeepsTheCountAndTheLatestOriginsOfDuplicates(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance, request := env.startInstance(), newRequest("a", "cus_a", 1000)
	c := instance.handleRequest(request)
	store, ok := env.config.Ledger.(*ledger.Ledger)
	require.True(t, ok)
	deliver := func(origin string) {
		require.NoError(t, instance.HandleRecord(t.Context(), allowConfirm, newDecodedEvent(event.Record{Request: request}, origin), 0))
	}
	requireDuplicates := func(expectedCount int) {
		history, err := store.GetChargeHistory(t.Context(), c)
		require.NoError(t, err)
		require.EqualValues(t, expectedCount, history.Duplicates.Total)
		require.Less(t, len(history.Duplicates.First), expectedCount)
		require.Equal(t, fmt.Sprint("copy ", expectedCount), history.Duplicates.First[len(history.Duplicates.First)-1].Origin)
	}
	for count := 150; count <= 300; count += 150 {
		for i := count - 149; i <= count; i++ {
			deliver(fmt.Sprint("copy ", i))
		}
		deliver("test #1") // the first event, read again
		requireDuplicates(count)
		require.NoError(t, store.CompactTotals(t.Context()))
		deliver(fmt.Sprint("copy ", count))
		requireDuplicates(count)
		require.NoError(t, store.CompactTotals(t.Context()))
		requireDuplicates(count)
	}
	require.NoError(t, env.database.Exec(t.Context(), "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM repeats); END $$"))
}
