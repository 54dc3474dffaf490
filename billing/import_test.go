package billing_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/importfile"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func (env *environment) importText(ctx context.Context, text string) (operator.ImportResult, error) {
	records := importfile.ReadRecords(rules, strings.NewReader(text), "")
	return env.newOperator().Import(ctx, records, "paid.jsonl", noOptions, func(error) {})
}

func TestInterruptedImportChargesNothingAndIsFinishedByAnInstance(t *testing.T) {
	env := newEnvironment(t)
	first := env.startInstance()
	declined, unseen := first.handleRequest(newRequest("a", "cus_hard", 1000)), newRequest("b", "cus_b", 2000)
	first.stop()

	rule := env.sim.HoldRequest(stripesim.Match{Op: stripesim.CancelIntent})
	ctx, interrupt := context.WithCancel(t.Context())
	go func() { <-rule.Matched(); interrupt() }()
	_, err := env.importText(ctx, string(declined.JSON())+"\n"+string(unseen.JSON()))
	require.ErrorIs(t, err, operator.ErrImportUnfinished)
	rule.Release()
	require.False(t, env.getCharge(unseen).Exists())

	instance := env.startInstance()
	require.Equal(t, billing.PaidElsewhere, instance.handleRequest(unseen).State)
	require.Equal(t, billing.Succeeded, instance.handleRequest(newRequest("c", "cus_c", 3000)).State)
	env.waitForState(declined.ChargeRequest, billing.PaidElsewhere)
	env.waitUntil(func() bool {
		controls, err := env.config.Ledger.GetControls(t.Context())
		return err == nil && !controls.ImportPending
	})
	env.requirePaid(3000)
}

func TestRowsOfAnInterruptedImportApplyOnceAndBeforeThoseOfALaterOne(t *testing.T) {
	env := newEnvironment(t, withHourlySweep)
	instance := env.startInstance()
	paidLate := instance.handleRequest(newRequest("late", "cus_3ds_2", 2000))
	instance.stop()
	require.NoError(t, env.sim.Pay(paidLate.IntentID))
	older := newRequest("a", "cus_a", 2000)
	rows := []billing.ImportRow{{Request: paidLate.ChargeRequest}, {Request: older}}
	for i := len(rows); i < billing.BatchSize; i++ { // so that the later import's rows are on another page
		rows = append(rows, billing.ImportRow{Request: newRequest(fmt.Sprint(i), "cus_b", 100)})
	}
	require.NoError(t, env.config.Ledger.StageImport(t.Context(), billing.Import{FileName: "older.jsonl"}, func(add billing.AddImportRows) error {
		_, err := add(t.Context(), rows)
		return err
	}))

	result, err := env.importText(t.Context(), fmt.Sprintf("%s\n%s", paidLate.JSON(), newRequest("a", "cus_a", 2500).JSON()))
	require.NoError(t, err)
	require.Equal(t, 1, result.Collected)
	require.EqualValues(t, 2000, env.getCharge(older).AmountMinor)
	require.False(t, env.getControls().ImportPending)
}

func TestImportFindsDuplicatesAndConflictsInDifferentBatches(t *testing.T) {
	env := newEnvironment(t)
	var file strings.Builder
	for i := range 2*billing.BatchSize + 1 {
		fmt.Fprintf(&file, "%s\n", newRequest(fmt.Sprint(i), "cus_a", 100).JSON())
	}
	result, err := env.importText(t.Context(), file.String()+string(newRequest("0", "cus_a", 101).JSON()))
	require.ErrorIs(t, err, operator.ErrInvalidRows)
	require.Equal(t, 1, result.Invalid)
	require.False(t, env.getCharge(newRequest("1", "cus_a", 100)).Exists())

	result, err = env.importText(t.Context(), file.String()+string(newRequest("0", "cus_a", 100).JSON()))
	require.NoError(t, err)
	require.Equal(t, operator.ImportResult{Inserted: 2001, Duplicates: 1, TotalMinor: map[string]int64{"usd": 200100}}, result)
	result, err = env.importText(t.Context(), file.String())
	require.NoError(t, err)
	require.Equal(t, 2001, result.Duplicates)
}
