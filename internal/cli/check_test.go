package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckShowsChargesDuplicatesConflictsAndDeadLetters(t *testing.T) {
	file := eventLine("acc-42", "cus_a", 9900) + eventLine("acc-42", "cus_a", 9900) +
		eventLine("acc-42", "cus_b", 9900) + eventLine("acc-7", "cus_a", -5) + eventLine("acc-8", "cus_a", 100)
	stdout, stderr := shell{"CURRENCY=usd"}.requireExitWithInput(t, exitFailed, file, "check", "-", "--output", "json")
	require.Equal(t, "2 charges for 100.00 USD, 1 duplicate, 1 conflict, 1 dead letter.\n", stderr)

	rows := decoded[[]map[string]any](t, stdout)
	var results []any
	for _, row := range rows {
		results = append(results, row["result"])
	}
	require.Equal(t, []any{"charge", "repeat", "conflict", "dead_letter", "charge"}, results)
	require.Equal(t, "chg_49c227eba17c31e91b0dcd59e45f8edb", rows[0]["id"])
	require.Regexp(t, `stripeCustomerId.*cus_b.*cus_a.*line 1`, rows[2]["reason"])
	require.Contains(t, rows[3]["reason"], "amountCents")
	require.Nil(t, rows[3]["amountCents"])

	table, _ := shell{"CURRENCY=usd"}.requireExitWithInput(t, exitFailed, file, "check", "-", "--problems")
	require.Regexp(t, `^FROM.*\nline 3 +conflict.*\nline 4 +dead_letter.*\n$`, table)
}

func TestCheckByOrderFindsAnOrderThatChangedAccount(t *testing.T) {
	withOrder := strings.NewReplacer("{", `{"orderId":"o-1",`).Replace
	first, second := withOrder(eventLine("acc-1", "cus_a", 500)), withOrder(eventLine("acc-2", "cus_a", 500))
	byOrder := shell{"CURRENCY=jpy", "IDENTITY=order"}
	_, summary := byOrder.requireExitWithInput(t, exitOK, first+first, "check", "-")
	require.Contains(t, summary, "1 charge for 500 JPY, 1 duplicate")
	table, _ := byOrder.requireExitWithInput(t, exitFailed, first+second, "check", "-")
	require.Regexp(t, `conflict +o-1.*accountId.*acc-2.*acc-1`, table)
}

func TestCheckReportsFirstRecordOfEachConflict(t *testing.T) {
	const charges = 100
	var first, second strings.Builder
	for i := range charges {
		first.WriteString(eventLine(fmt.Sprint("acc-", i), fmt.Sprint("cus_", i), 0))
		second.WriteString(eventLine(fmt.Sprint("acc-", i), "cus_other", 0))
	}
	stdout, _ := shell{"CURRENCY=usd"}.requireExitWithInput(t, exitFailed, first.String()+first.String()+second.String(), "check", "-", "--problems", "--output", "json")
	rows := decoded[[]map[string]any](t, stdout)
	require.Len(t, rows, charges)
	for i, row := range rows {
		require.Equal(t, fmt.Sprintf(`stripeCustomerId is "cus_other" but the charge has "cus_%d" (from line %d)`, i, i+1), row["reason"])
	}
}

func TestCheckRejectsEmptyFile(t *testing.T) {
	require.Contains(t, shell{"CURRENCY=usd"}.requireExit(t, exitFailed, "check", "-"), "contains no events")
}

func TestAnInterruptEndsACheckThatWaitsForInput(t *testing.T) {
	stdinReader, stdinWriter := io.Pipe()
	defer stdinWriter.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		_, _ = io.WriteString(stdinWriter, "{")
		interrupt()
	}()
	var stderr syncBuffer
	a := &app{environ: []string{"EHBILLING_CURRENCY=usd"}, stdin: stdinReader, stdout: io.Discard, stderr: &stderr}
	require.Equal(t, exitFailed, a.run(ctx, []string{"check", "-"}))
	require.Equal(t, "Interrupted.\n", stderr.String())
}

func BenchmarkCheck(b *testing.B) {
	var file strings.Builder
	for i := range 10_000 {
		file.WriteString(eventLine(fmt.Sprint("acc-", i), fmt.Sprint("cus_", i), 9900))
	}
	b.SetBytes(int64(file.Len()))
	for b.Loop() {
		a := &app{environ: []string{"EHBILLING_CURRENCY=usd"}, stdin: strings.NewReader(file.String()), stdout: io.Discard, stderr: io.Discard}
		require.Zero(b, a.run(b.Context(), []string{"check", "-"}))
	}
}
