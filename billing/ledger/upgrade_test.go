package ledger_test

import (
	"context"
	"encoding/json/v2"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/test/postgres"
)

// releasedLedger is a database that was loaded from the dump of the released version, and is not migrated yet.
type releasedLedger struct {
	*ledger.Ledger

	// conn stands for a released instance. It has that version's statements prepared under their names.
	conn       *pgx.Conn
	statements map[string]*pgconn.StatementDescription
}

func loadReleasedLedger(t *testing.T) releasedLedger {
	t.Helper()
	t.Parallel()
	database := postgres.New(t)
	dump, err := os.ReadFile("testdata/released_ledger.sql")
	require.NoError(t, err)
	conn, err := pgx.Connect(t.Context(), database.URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	_, err = conn.Exec(t.Context(), string(dump)+"RESET ALL")
	require.NoError(t, err)

	released := releasedLedger{openLedger(t, database.URL()), conn, map[string]*pgconn.StatementDescription{}}
	statements, err := os.ReadFile("testdata/released_statements.sql")
	require.NoError(t, err)
	for _, statement := range strings.Split(string(statements), "-- name: ")[1:] {
		name := strings.Fields(statement)[0]
		released.statements[name], err = conn.Prepare(t.Context(), name, "-- "+statement)
		require.NoError(t, err, name)
	}
	return released
}

func (r releasedLedger) migrate(t *testing.T) {
	t.Helper()
	require.ErrorIs(t, r.CheckSchema(t.Context()), ledger.ErrOutdated)
	_, err := r.Migrate(t.Context())
	require.NoError(t, err)
	require.NoError(t, r.CheckSchema(t.Context()))
}

func (r releasedLedger) queryStrings(t *testing.T, sql string) []string {
	t.Helper()
	rows, _ := r.conn.Query(t.Context(), sql) // CollectRows returns the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err, sql)
	return values
}

func (r releasedLedger) getChargeHistory(t *testing.T, accountID string) ledger.ChargeHistory {
	t.Helper()
	charges, err := r.FindCharges(t.Context(), accountID, 2)
	require.NoError(t, err)
	require.Len(t, charges, 1, accountID)
	history, err := r.GetChargeHistory(t.Context(), charges[0])
	require.NoError(t, err)
	return history
}

func TestUpgradeKeepsEveryReleasedValue(t *testing.T) {
	r := loadReleasedLedger(t)
	// These queries name the released columns, so they ignore columns that a migration adds.
	queries := r.queryStrings(t, `
		SELECT format('SELECT (%s)::text FROM %I ORDER BY 1', string_agg(quote_ident(column_name), ', '), table_name)
		FROM information_schema.columns
		WHERE table_schema = 'public' AND table_name NOT LIKE 'ehbilling_migrations%' AND table_name NOT IN ('totals', 'total_changes')
		GROUP BY table_name`)
	queries = append(queries,
		"SELECT (period, hour, state, currency, sum(charges), sum(amount_minor))::text FROM totals GROUP BY period, hour, state, currency ORDER BY 1")
	const rowVersionsQuery = `
		SELECT xmin::text FROM charges WHERE reason = '' UNION SELECT xmin::text FROM history WHERE reason = ''`
	rowVersions, expected := r.queryStrings(t, rowVersionsQuery), map[string][]string{}
	for _, query := range queries {
		expected[query] = r.queryStrings(t, query)
	}
	r.migrate(t)
	for _, query := range queries {
		require.Equal(t, expected[query], r.queryStrings(t, query), query)
	}
	require.Equal(t, rowVersions, r.queryStrings(t, rowVersionsQuery), "rows without a reason must not be rewritten")

	summary, err := r.GetSummary(t.Context())
	require.NoError(t, err)
	require.True(t, summary.Paused)
	require.Equal(t, "paused by ada@laptop: upgrade", summary.PauseReason)
	require.Equal(t, map[string]int64{"usd": 50000}, summary.Caps.PerCharge)
	require.EqualValues(t, 3, summary.OpenDeadLetters)
	paid := r.getChargeHistory(t, "acc-paid")
	require.Equal(t, []int64{1250, 42, 2, 1}, []int64{paid.Charge.AmountMinor, *paid.Charge.Units, paid.Duplicates.Total, paid.ConflictCount})
	require.Len(t, paid.Entries, 3)
	positions, err := r.LoadPositions(t.Context(), "127.0.0.1:39947/billing/$default", "")
	require.NoError(t, err)
	require.EqualValues(t, 9, positions.Entries["1"].Sequence)
}

func TestUpgradeDerivesReasonCodes(t *testing.T) {
	r := loadReleasedLedger(t)
	r.migrate(t)
	expected := map[string]billing.ReasonCode{
		"acc-paid": "", "acc-refunded": "", "acc-large": "", "acc-bank": "", "acc-prepared": "",
		"acc-paused":        billing.ReasonPaused,
		"acc-overcap":       billing.ReasonOverChargeCap,
		"acc-euro":          billing.ReasonOverChargeCap,
		"acc-large-second":  billing.ReasonOverCustomerCap,
		"acc-zero":          billing.ReasonZeroAmount,
		"acc-small":         billing.ReasonAmountTooSmall,
		"acc-nomethod":      billing.ReasonNoPaymentMethod,
		"acc-missing":       billing.ReasonResourceMissing,
		"acc-rejected":      billing.ReasonRequestRejected,
		"acc-soft":          billing.ReasonPaymentDeclined,
		"acc-3ds":           billing.ReasonAuthenticationRequired,
		"acc-3ds_canceled":  billing.ReasonIntentCanceled,
		"acc-lost":          billing.ReasonOperatorActionLost,
		"acc-rebuilt":       billing.ReasonRebuilt,
		"acc-deferred":      billing.ReasonStripeError,
		"acc-hard_canceled": billing.ReasonCanceledByOperator,
		"acc-hard_marked":   billing.ReasonMarkedPaid,
		"acc-imported":      billing.ReasonImported,
		"acc-twice":         billing.ReasonAlsoPaidElsewhere,
	}
	actual, states := map[string]billing.ReasonCode{}, map[billing.State]bool{}
	for c, err := range r.ListCharges(t.Context(), ledger.ChargeFilter{}, ledger.Range{}) {
		require.NoError(t, err)
		actual[c.AccountID], states[c.State] = c.ReasonCode, true
		entries := r.getChargeHistory(t, c.AccountID).Entries
		require.Equal(t, c.ReasonCode, entries[len(entries)-1].ReasonCode, c.AccountID)
	}
	require.Equal(t, expected, actual)
	require.ElementsMatch(t, billing.States, slices.Collect(maps.Keys(states)))
	require.Equal(t, billing.ReasonPaymentDeclined, r.getChargeHistory(t, "acc-hard_marked").Entries[2].ReasonCode)

	paused, err := r.ListPausedCharges(t.Context(), 0, 10)
	require.NoError(t, err)
	require.Len(t, paused, 1)
	for code, expectedCount := range map[billing.ReasonCode]int{billing.ReasonInvalidEvent: 2, billing.ReasonBeforeFirstPeriod: 1, billing.ReasonConflict: 1} {
		filter := ledger.DeadLetterFilter{ReasonCodes: []billing.ReasonCode{code}}
		deadLetters, err := ledger.CollectRows(r.ListDeadLetters(t.Context(), filter, ledger.Range{}))
		require.NoError(t, err)
		require.Len(t, deadLetters, expectedCount, code)
		require.Equal(t, code, deadLetters[0].ReasonCode)
		count, err := r.CountDeadLetters(t.Context(), filter)
		require.NoError(t, err)
		require.EqualValues(t, expectedCount, count, code)
	}
}

// A released instance caches each statement's parameter and result types, so a migration must not change them.
func TestReleasedStatementsKeepTheirTypes(t *testing.T) {
	r := loadReleasedLedger(t)
	r.migrate(t)
	for name, before := range r.statements {
		after, err := r.conn.Prepare(t.Context(), "", before.SQL)
		require.NoError(t, err, name)
		require.Equal(t, before.ParamOIDs, after.ParamOIDs, name)
		require.Equal(t, before.Fields, after.Fields, name)
	}
}

func TestReleasedChargeWritesGetAReasonCode(t *testing.T) {
	r, ctx := loadReleasedLedger(t), t.Context()
	write := newChargeWrite("new")
	writeAsReleased := func(expectedState, state billing.State, reason string) {
		c := write.Charge
		input, err := json.Marshal([]map[string]any{{
			"id": c.ChargeID, "account_id": c.AccountID, "period": c.Period, "amount_minor": c.AmountMinor, "currency": c.Currency,
			"customer_id": c.CustomerID, "created_at": c.CreatedAt, "changed_at": c.ChangedAt, "action": "recorded",
			"expect_state": expectedState, "state": state, "reason": reason,
		}})
		require.NoError(t, err)
		result, err := r.conn.Exec(ctx, "ChargesWrite", input, []string{c.ChargeID})
		require.NoError(t, err)
		require.EqualValues(t, 1, result.RowsAffected())
	}
	requireCode := func(expected billing.ReasonCode) {
		t.Helper()
		history := r.getChargeHistory(t, write.Charge.AccountID)
		require.Equal(t, expected, history.Charge.ReasonCode)
		require.Equal(t, expected, history.Entries[len(history.Entries)-1].ReasonCode)
	}
	writeAsReleased("", billing.Pending, "") // the connection caches the plan of the released function
	r.migrate(t)
	writeAsReleased(billing.Pending, billing.Held, "charging is paused")
	requireCode(billing.ReasonPaused)
	writeAsReleased(billing.Held, billing.Pending, "")
	requireCode("")

	write = newChargeWrite("newer")
	writeAsReleased("", billing.Skipped, "the amount is zero")
	requireCode(billing.ReasonZeroAmount)
	require.True(t, r.getChargeHistory(t, write.Charge.AccountID).Charge.Collection.IgnoresMethodChange)
	write.Charge.Collection.RepeatCount = 2
	write.Expected = billing.Version{State: billing.Skipped}
	write.Charge.State, write.Charge.ReasonCode, write.Charge.Reason = billing.Held, "newer_code", "newer text"
	_, err := r.WriteCharge(ctx, write)
	require.NoError(t, err)
	writeAsReleased(billing.Held, billing.Held, "newer text")
	requireCode("newer_code")
	require.Equal(t, write.Charge.Collection, r.getChargeHistory(t, write.Charge.AccountID).Charge.Collection)
}

func TestReleasedDeadLetterWritesGetAReasonCode(t *testing.T) {
	r, ctx := loadReleasedLedger(t), t.Context()
	r.migrate(t)
	saveAsReleased := func(reason, chargeID string) error {
		_, err := r.conn.Exec(ctx, "LettersKeep", []string{"dl_1"}, [][]byte{{1}}, []string{reason}, []string{chargeID}, []string{"0#1"})
		return err
	}
	updateAsReleased := func(reason, chargeID string) error {
		_, err := r.conn.Exec(ctx, "LetterUpdate", "open", reason, chargeID, "ada", "", "dl_1")
		return err
	}
	requireCode := func(expected billing.ReasonCode, writeErr error) {
		t.Helper()
		require.NoError(t, writeErr)
		deadLetter, err := r.GetDeadLetter(ctx, "dl_1")
		require.NoError(t, err)
		require.Equal(t, expected, deadLetter.ReasonCode)
	}
	requireCode(billing.ReasonInvalidEvent, saveAsReleased("amountCents is missing", ""))
	requireCode(billing.ReasonBeforeFirstPeriod, saveAsReleased("billingPeriod 2026-09 is before EHBILLING_FIRST_PERIOD=2026-10", ""))
	requireCode(billing.ReasonConflict, updateAsReleased("conflict with chg_1: amountCents is 1 but the charge has 2", "chg_1"))

	newer := billing.DeadLetter{ID: "dl_1", State: billing.DeadLetterOpen, ReasonCode: "newer_code", Reason: "first text"}
	requireCode("newer_code", r.SaveDeadLetter(ctx, newer))
	newer.Reason = "second text"
	requireCode("newer_code", r.UpdateDeadLetter(ctx, newer))
	requireCode("newer_code", updateAsReleased(newer.Reason, ""))
	requireCode("newer_code", saveAsReleased(newer.Reason, ""))
}

func TestUpgradeRecordsTheQueueOfALedgerWithoutPositions(t *testing.T) {
	for expected, statement := range map[string]string{"": "SELECT", "billing": "DELETE FROM positions"} {
		t.Run(statement, func(t *testing.T) {
			r := loadReleasedLedger(t)
			_, err := r.conn.Exec(t.Context(), statement)
			require.NoError(t, err)
			r.migrate(t)
			controls, err := r.GetControls(t.Context())
			require.NoError(t, err)
			require.Equal(t, expected, controls.UpgradedQueue)
		})
	}
}

func TestReleasedInstanceCannotInsertAChargeThatAnImportHasStaged(t *testing.T) {
	r, ctx := loadReleasedLedger(t), t.Context()
	r.migrate(t)
	staged, other := newChargeWrite("staged").Charge, newChargeWrite("other").Charge
	require.NoError(t, r.StageImport(ctx, billing.Import{}, func(add billing.AddImportRows) error {
		_, err := add(ctx, []billing.ImportRow{{Request: staged.ChargeRequest}})
		return err
	}))
	for expectedCount, c := range []billing.Charge{staged, other} {
		input, err := json.Marshal([]map[string]any{{
			"id": c.ChargeID, "account_id": c.AccountID, "period": c.Period, "amount_minor": c.AmountMinor, "currency": c.Currency,
			"customer_id": c.CustomerID, "created_at": c.CreatedAt, "changed_at": c.ChangedAt, "state": "pending", "action": "admitted",
		}})
		require.NoError(t, err)
		result, err := r.conn.Exec(ctx, "ChargesWrite", input, []string{})
		require.NoError(t, err)
		require.EqualValues(t, expectedCount, result.RowsAffected(), c.ChargeID)
	}
}
