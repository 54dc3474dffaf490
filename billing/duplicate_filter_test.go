package billing_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestFilterDuplicatesMatchesOnlyExactDuplicatesOfChargesNotInProgress(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	paid, inProgress := newRequest("a", "cus_a", 1000), newRequest("b", "cus_b", 1000)
	instance.handleRequest(paid)
	held := env.sim.HoldRequest(stripesim.Match{Op: stripesim.ConfirmIntent})
	finished := instance.beginRequest(inProgress)
	env.waitForState(inProgress, billing.Prepared)

	var occurrences []billing.Occurrence
	for _, request := range []event.ChargeRequest{newRequest("new", "cus_a", 1000), paid, newRequest("a", "cus_a", 1200), newRequest("a", "cus_b", 1000), inProgress, {}, paid} {
		occurrences = append(occurrences, billing.Occurrence{Request: &request, Origin: fmt.Sprint("test #", 2+len(occurrences))})
	}
	require.ElementsMatch(t, []int{1, 6}, instance.FilterDuplicates(t.Context(), occurrences))
	for i := range occurrences {
		require.Equal(t, i == 1 || i == 6, len(instance.FilterDuplicates(t.Context(), occurrences[i:i+1])) == 1, "occurrence %d", i)
	}
	held.Release()
	finished()
	env.requirePaid(1000, 1000)
}

// countingLedger counts writes and duplicate lookups. While hung is set, a lookup blocks until its context waiters.
type countingLedger struct {
	billing.Ledger

	writes, lookups atomic.Int64
	hung            atomic.Bool
}

func (l *countingLedger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	l.writes.Add(1)
	return l.Ledger.WriteCharge(ctx, write)
}

func (l *countingLedger) RecordDuplicates(ctx context.Context, occurrences []billing.Occurrence) ([]int, error) {
	if l.lookups.Add(1); l.hung.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return l.Ledger.RecordDuplicates(ctx, occurrences)
}

func (env *environment) startCountingInstance() (*testInstance, *countingLedger) {
	counted := &countingLedger{Ledger: env.config.Ledger}
	return env.startInstance(func(config *payment.Config) { config.Ledger = counted }), counted
}

func TestFilterDuplicatesStopsAmongNewChargesAndResumesAfterADuplicate(t *testing.T) {
	instance, counted := newEnvironment(t, withHourlySweep).startCountingInstance()
	for i := range 10 {
		instance.handleRequest(newRequest(fmt.Sprint(i), "cus_a", 1000))
	}
	require.EqualValues(t, 4, counted.lookups.Swap(0))
	counted.writes.Store(0)
	for i := range 10 {
		instance.handleRequest(newRequest(fmt.Sprint(i), "cus_a", 1000))
	}
	require.EqualValues(t, 1, counted.writes.Load(), "only the first duplicate is treated as a new charge")
	require.EqualValues(t, 10, counted.lookups.Load())
}

func TestHangingDuplicateLookupDoesNotBlockACharge(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance, counted := env.startCountingInstance()
	counted.hung.Store(true)
	instance.handleRequest(newRequest("a", "cus_a", 1000))
	env.requirePaid(1000)
}

func TestEmptyDuplicateLookupDoesNotHideAFullDisk(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	instance.handleRequest(newRequest("a", "cus_a", 1000))
	require.NoError(t, env.database.Exec(t.Context(),
		"CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$",
		"CREATE TRIGGER full_disk BEFORE INSERT ON charges FOR EACH ROW EXECUTE FUNCTION full_disk()"))
	request := newRequest("b", "cus_b", 1000)
	finished := instance.beginRequest(request)
	require.ErrorContains(t, env.waitForHealth("ledger", false), "disk_full")
	for range 50 {
		require.Empty(t, instance.FilterDuplicates(t.Context(), []billing.Occurrence{{Request: &request}}))
		time.Sleep(50 * time.Millisecond)
		outage, _ := env.health.Load("ledger")
		require.NotNil(t, outage)
	}
	require.NoError(t, env.database.Exec(t.Context(), "DROP TRIGGER full_disk ON charges"))
	require.Equal(t, billing.Succeeded, finished().State)
}
