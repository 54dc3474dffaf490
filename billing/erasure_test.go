package billing_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/reconcile"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// erasureMarker is part of every id and text that a test expects to be erased.
const erasureMarker = "zelda"

func (env *environment) queryStrings(sql string, args ...any) []string {
	env.Helper()
	conn, err := pgx.Connect(env.Context(), env.database.URL())
	require.NoError(env, err)
	defer func() { _ = conn.Close(context.Background()) }()
	rows, _ := conn.Query(env.Context(), sql, args...) // CollectRows returns the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(env, err, sql)
	return values
}

// listTextColumns returns "table.column" for each column that can hold an id or text.
func (env *environment) listTextColumns() []string {
	return env.queryStrings(`
		SELECT c.table_name || '.' || c.column_name FROM information_schema.columns c JOIN information_schema.tables t USING (table_schema, table_name)
		WHERE c.table_schema = current_schema() AND t.table_type = 'BASE TABLE' AND t.table_name NOT LIKE 'ehbilling_migrations%'
		  AND c.udt_name NOT IN ('int2', 'int4', 'int8', 'bool', 'timestamptz', 'uuid') ORDER BY 1`)
}

// findColumnsContaining searches every row of every table.
func (env *environment) findColumnsContaining(text string) []string {
	var queries []string
	for _, name := range env.listTextColumns() {
		table, column, _ := strings.Cut(name, ".")
		queries = append(queries, fmt.Sprintf(`SELECT '%s' WHERE EXISTS (SELECT FROM %s
			WHERE strpos(%s::text, $1) > 0 OR strpos(%[3]s::text, encode(convert_to($1, 'UTF8'), 'hex')) > 0)`, name, table, column))
	}
	return env.queryStrings(strings.Join(queries, " UNION ALL "), text)
}

func (env *environment) erase(owner billing.Owner) (operator.ErasurePlan, error) {
	return env.newOperator().Erase(env.Context(), owner, operator.BulkOptions{Note: "requested by " + owner.CustomerID + owner.AccountID})
}

func (env *environment) listDifferenceKinds(repair bool) (kinds []billing.DifferenceKind) {
	_, err := env.newOperator().Reconcile(env.Context(), reconcile.Comparison{Repair: repair, OnDifference: func(d billing.Difference) error {
		kinds = append(kinds, d.Kind)
		return nil
	}}, "")
	require.NoError(env, err)
	return kinds
}

func (instance *testInstance) handleBody(body, origin string) {
	for _, record := range rules.DecodeMessage([]byte(body), nil) {
		require.NoError(instance.env, instance.HandleRecord(instance.ctx, allowConfirm, newDecodedEvent(record, origin), 0))
	}
}

func newPeriodRequest(account, customer, period string, amount int64) event.ChargeRequest {
	request := newRequest(account, customer, amount)
	request.ChargeID, request.Period = rules.ChargeID(account, period), period
	return request
}

// columnsWithoutCustomerData hold codes, hashes, Stripe's payment ids, positions, settings and the names of operators.
// Every other column that can hold text must be filled by TestErasureLeavesNothingInAnyColumn.
var columnsWithoutCustomerData = strings.Fields(`
	charges.id charges.period charges.currency charges.state charges.reason_code charges.intent_id charges.baseline charges.dispute_status
	charges.source charges.review
	history.action history.state history.reason_code history.currency history.intent_id history.actor history.request_id history.dispute_status
	dead_letters.id dead_letters.charge_id dead_letters.origin dead_letters.state dead_letters.actor dead_letters.reason_code dead_letters.amounts
	dead_letter_origins.letter_id dead_letter_origins.origin repeats.origins duplicates.latest_origins
	differences.charge_id differences.kind differences.payment_id differences.period differences.currency differences.acknowledged_by
	external_payments.id external_payments.intent_id external_payments.currency external_payments.charge_id erasures.id_hash
	ledger.scope ledger.identity ledger.period_kind ledger.stripe_mode ledger.caps ledger.repair_key_id ledger.sources ledger.scan
	ledger.verified_copy_id ledger.upgraded_queue ledger.verified_timeline ledger.link_key jobs.name jobs.holder
	event_samples.source event_samples.charge_id event_samples.origin ignored_events.source
	heartbeats.instance heartbeats.source heartbeats.version heartbeats.phase
	positions.source positions.partition_id positions.log_id positions.event_offset
	source_incidents.source source_incidents.partition_id source_incidents.log_id source_incidents.kind
	folded_totals.period folded_totals.state folded_totals.currency total_changes.period total_changes.state total_changes.currency
	refund_totals.period refund_totals.currency`)

// stagedImportColumns are empty whenever an erasure is allowed.
var stagedImportColumns = strings.Fields("imports.file_name imports.actor imports.note import_rows.charge_id import_rows.request")

// populateErasureFixture gives cus_zelda, whose only account is acc-zelda, data in every column. It returns the bodies of all events.
func populateErasureFixture(env *environment, instance *testInstance) (bodies []string) {
	ctx, op, store := env.Context(), env.newOperator(), env.config.Ledger.(*ledger.Ledger)
	require.NoError(env, store.EnableNotifications(ctx))
	send := func(request event.ChargeRequest) billing.Charge {
		bodies = append(bodies, string(request.JSON()))
		return instance.handleRequest(request)
	}
	note := operator.ActionOptions{Note: "called zelda at home"}
	requireAction := func(_ billing.Charge, err error) { env.Helper(); require.NoError(env, err) }

	paid := newPeriodRequest("acc-zelda", "cus_zelda", "2026-01", 1000)
	paid.OrderID, paid.Description, paid.PaymentMethodID, paid.Units = "order-zelda", "Plan of zelda", "pm_ok_zelda", new(int64(7))
	paid.StripeOptions.ReceiptEmail = "zelda@example.com"
	send(paid)
	require.NoError(env, store.SaveEventSamples(ctx, "test", map[int32]billing.EventSample{
		0: {ChargeID: paid.ChargeID, Body: paid.JSON(), Properties: `{"name":"zelda"}`},
	}))
	require.NoError(env, store.SaveDeadLetter(ctx, billing.DeadLetter{
		ID: "dl_properties", Raw: []byte("{}"), Reason: "invalid", Decoding: billing.Decoding{Properties: `{"account":"acc-zelda"}`},
	}))
	requireAction(op.Adjust(ctx, paid.ChargeID, operator.ActionOptions{Note: note.Note, TotalMinor: new(int64(1500))}))
	env.waitForState(event.ChargeRequest{ChargeID: paid.ChargeID + "_1"}, billing.Succeeded)
	refunded := newPeriodRequest("acc-zelda", "cus_zelda", "2026-02", 2000)
	send(refunded)
	requireAction(op.Adjust(ctx, refunded.ChargeID, operator.ActionOptions{TotalMinor: new(int64(1200))}))
	env.waitUntil(func() bool { return env.getCharge(paid).IsFinal() && env.getCharge(refunded).IsFinal() })

	canceled := newPeriodRequest("acc-zelda", "cus_zelda", "2026-03", 3000)
	canceled.PaymentMethodID = "pm_ok_zelda_old"
	stopRejecting := env.sim.RejectAll(stripesim.ConfirmIntent, 400, "cus_zelda may not be charged")
	require.Equal(env, billing.Failed, send(canceled).State)
	requireAction(op.Retry(ctx, canceled.ChargeID, operator.ActionOptions{PaymentMethod: "pm_ok_zelda_new"}))
	env.waitForState(canceled, billing.Failed)
	env.updateCharge(canceled, func(c *billing.Charge) {
		c.Collection.SessionID, c.Collection.CardID, c.Collection.BypassedMethodID = "cs_zelda", "pm_zelda_link", "pm_zelda_default"
	})
	requireAction(op.Cancel(ctx, canceled.ChargeID, note))
	// This charge of another account was first addressed to cus_zelda.
	misaddressed := newPeriodRequest("acc-bob", "cus_zelda", "2026-03", 700)
	require.Equal(env, billing.Failed, send(misaddressed).State)
	stopRejecting()
	misaddressed.CustomerID = "cus_bob"
	send(misaddressed)
	requireAction(op.Apply(ctx, billing.ComputeDeadLetterID(misaddressed.JSON()), operator.ActionOptions{Note: "it is not for cus_zelda."}))
	env.waitForState(misaddressed, billing.Succeeded)

	imported := newPeriodRequest("acc-zelda", "cus_zelda", "2026-04", 4000)
	_, err := op.Import(ctx, func(yield func(event.Record, error) bool) { yield(event.Record{Request: imported}, nil) }, "acc-zelda.csv", note, nil)
	require.NoError(env, err)
	send(imported)

	conflict := refunded
	conflict.AmountMinor = 2100
	send(conflict)
	invalid := []string{`{"accountId":"acc-zelda","amountCents":"zelda"}`, `{"stripeCustomerId":"cus_\u007aelda"}`, `{"accountId":"acc-bob"}`}
	for _, body := range invalid {
		instance.handleBody(body, "test #2")
	}
	require.NoError(env, op.Discard(ctx, billing.ComputeDeadLetterID([]byte(invalid[0])), note))

	env.sim.Seed(stripesim.Intent{Customer: "cus_zelda", Amount: 9900, Created: time.Now().Add(-time.Minute)})
	second := env.seedIntent(imported, stripesim.Succeeded, time.Minute)
	require.Equal(env, []billing.DifferenceKind{billing.PaidTwice}, env.listDifferenceKinds(false))
	_, err = operator.Bulk{Operator: op, Ledger: store}.AcknowledgeDifferences(ctx, []string{second}, note)
	require.NoError(env, err)
	require.NoError(env, env.database.Exec(ctx,
		`UPDATE differences SET order_id = 'order-zelda', detail = 'the ledger has 40.00 USD from cus_zelda'`,
		`UPDATE charges SET reason = 'it is not for cus_zelda', reason_code = 'rebuilt' WHERE account_id = 'acc-bob'`,
		`INSERT INTO marks VALUES ('cus_zelda', now() - interval '1 hour') ON CONFLICT DO NOTHING`,
		`INSERT INTO source_incidents VALUES ('hub', '0', 'log', 'reset', 1, 2, 'skipped the events of acc-zelda')`,
		`INSERT INTO heartbeats VALUES ('killed', 'hub', 'test', 'running', '{"hub: down", "stripe: GET /v1/customers/cus_zelda failed"}', now())`,
		`UPDATE ledger SET pause_reason = 'checking acc-zelda', error_streak = '{"revision": 90, "customerIds": {"chg_1": "cus_zelda", "chg_2": "cus_bob"}}'`))
	return append(bodies, invalid...)
}

func TestErasureLeavesNothingInAnyColumn(t *testing.T) {
	for name, owner := range map[string]billing.Owner{"customer": {CustomerID: "cus_zelda"}, "account": {AccountID: "acc-zelda"}} {
		t.Run(name, func(t *testing.T) {
			env, ctx := newEnvironment(t), t.Context()
			instance := env.startInstance()
			bodies := populateErasureFixture(env, instance)
			require.ElementsMatch(t, env.listTextColumns(), slices.Concat(env.findColumnsContaining(erasureMarker), columnsWithoutCustomerData, stagedImportColumns),
				"a new column must be listed as free of customer data, or be filled by populateErasureFixture and erased by queries/erasure.sql")
			listAmounts := func() []string {
				return env.queryStrings(`SELECT concat_ws(' ', id, period, state, amount_minor, refunded_minor, intent_id, adjustment #>> '{terms,amountMinor}') FROM charges
					UNION ALL SELECT concat_ws(' ', period, state, sum(charges), sum(amount_minor)) FROM totals GROUP BY period, state HAVING sum(charges) <> 0 ORDER BY 1`)
			}
			amounts, paymentCount := listAmounts(), env.sim.PaymentCount()

			plan, err := env.erase(owner)
			require.NoError(t, err)
			require.ElementsMatch(t, []string{"cus_zelda", "acc-zelda", "order-zelda"}, plan.IDs)
			require.Len(t, plan.Charges, 5)
			require.Empty(t, env.findColumnsContaining(erasureMarker))
			require.Empty(t, env.findColumnsContaining("u007aelda"))
			require.Equal(t, amounts, listAmounts())
			for _, c := range plan.Charges {
				expected, actual := c.Erase(), env.getCharge(c.ChargeRequest)
				expected.Attempt, expected.ScanWatermark = c.Attempt+1, actual.ScanWatermark
				require.Equal(t, expected, actual, "the SQL and Charge.Erase must agree")
			}
			require.Subset(t, env.findColumnsContaining("bob"), []string{"charges.account_id", "history.customer_id", "dead_letters.raw", "ledger.error_streak"})

			require.Empty(t, env.listDifferenceKinds(false), "the one difference is acknowledged")
			for _, body := range bodies {
				instance.handleBody(body, "test #3")
			}
			for _, c := range plan.Charges {
				require.NoError(t, instance.HandleWebhook(ctx, c.IntentID, true))
			}
			require.Equal(t, amounts, listAmounts())
			// The repair records the second payment of the imported charge, as it would without the erasure.
			require.NoError(t, env.config.Ledger.RequestRepair(ctx))
			env.waitUntil(func() bool {
				controls, err := env.config.Ledger.GetControls(ctx)
				return err == nil && !controls.NeedsRepair()
			})
			require.Empty(t, env.listDifferenceKinds(true))
			require.Empty(t, env.findColumnsContaining(erasureMarker))
			require.Empty(t, env.findColumnsContaining("u007aelda"))
			require.Equal(t, paymentCount, env.sim.PaymentCount())
			require.Len(t, env.sim.Refunds(), 1)
		})
	}
}

func TestErasureIsRejectedWhileSomethingIsOpen(t *testing.T) {
	env, ctx := newEnvironment(t), t.Context()
	instance, owner := env.startInstance(), billing.Owner{AccountID: "acc-zelda"}
	requireRejected := func(expected string) {
		t.Helper()
		_, err := env.erase(owner)
		require.ErrorIs(t, err, billing.ErrNotAllowed)
		require.ErrorContains(t, err, expected)
		require.Contains(t, env.findColumnsContaining("acc-zelda"), "charges.account_id")
	}
	paid := instance.handleRequest(newPeriodRequest("acc-zelda", "cus_zelda", "2026-01", 1000))
	declined := instance.handleRequest(newRequest("acc-zelda", stripesim.HardDecline.Customer("zelda"), 500))
	requireRejected(declined.ChargeID + ` is open: state is "declined"`)
	_, err := env.newOperator().Cancel(ctx, declined.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)

	heldRefund := env.sim.HoldRequest(stripesim.Match{Op: stripesim.CreateRefund})
	_, err = env.newOperator().Refund(ctx, paid.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	requireRejected("its adjustment is unfinished")
	heldRefund.Release()
	env.waitUntil(func() bool { return env.getCharge(paid.ChargeRequest).IsFinal() })

	batch := []byte("acc-zelda;cus_zelda;100\nacc-bob;cus_bob;200")
	deadLetter := billing.DeadLetter{ID: billing.ComputeDeadLetterID(batch), Raw: batch, Reason: "not JSON", Origin: "test #2"}
	require.NoError(t, env.config.Ledger.SaveDeadLetter(ctx, deadLetter))
	requireRejected("names 2 customers")
	require.NoError(t, env.newOperator().Discard(ctx, deadLetter.ID, operator.ActionOptions{}))

	instance.stop()
	require.NoError(t, env.config.Ledger.StageImport(ctx, billing.Import{FileName: "paid.csv"}, func(billing.AddImportRows) error { return nil }))
	requireRejected("an import is unfinished")
	require.NoError(t, env.config.Ledger.DeleteFinishedImports(ctx))
	_, err = env.erase(owner)
	require.NoError(t, err)
	require.Empty(t, env.findColumnsContaining(erasureMarker))
}

func TestErasingAnAccountKeepsTheCustomersOtherAccount(t *testing.T) {
	env := newEnvironment(t)
	instance := env.startInstance()
	instance.handleRequest(newRequest("acc-zelda", "cus_shared", 1000))
	kept := instance.handleRequest(newRequest("acc-zelda-2", "cus_shared", 1000))
	instance.handleBody(`{"accountId":"acc-zelda-2","stripeCustomerId":"cus_shared"}`, "test #2")

	plan, err := env.erase(billing.Owner{AccountID: "acc-zelda"})
	require.NoError(t, err)
	require.Equal(t, []string{"cus_shared"}, plan.SharedIDs)
	require.Empty(t, plan.DeadLetterIDs)
	require.Equal(t, kept.ChargeRequest, env.getCharge(kept.ChargeRequest).ChargeRequest)
	require.Empty(t, env.listDifferenceKinds(true))
	require.Equal(t, billing.Succeeded, instance.handleRequest(newPeriodRequest("acc-zelda-2", "cus_shared", "2026-11", 1000)).State)
}

func TestErasureKeepsAnIDThatAnotherOwnersDeadLetterHas(t *testing.T) {
	for sharedID, test := range map[string]struct {
		owner billing.Owner
		body  string
	}{
		"cus_zelda": {billing.Owner{AccountID: "acc-zelda"}, `{"accountId":"acc-bob","stripeCustomerId":"cus_zelda"}`},
		"acc-zelda": {billing.Owner{CustomerID: "cus_zelda"}, `{"accountId":"acc-zelda","stripeCustomerId":"cus_bob"}`},
	} {
		t.Run(sharedID, func(t *testing.T) {
			env := newEnvironment(t)
			instance := env.startInstance()
			instance.handleRequest(newRequest("acc-zelda", "cus_zelda", 1000))
			instance.handleBody(test.body, "test #2")

			plan, err := env.erase(test.owner)
			require.NoError(t, err)
			require.Equal(t, []string{sharedID}, plan.SharedIDs)
			require.Equal(t, []string{"dead_letters.raw"}, env.findColumnsContaining(erasureMarker))
		})
	}
}

func TestStripeChangesAfterAnErasureAreRecordedWithoutItsData(t *testing.T) {
	env, ctx := newEnvironment(t), t.Context()
	instance := env.startInstance()
	paid := instance.handleRequest(newRequest("acc-zelda", "cus_zelda", 1000))
	_, err := env.erase(billing.Owner{CustomerID: "cus_zelda"})
	require.NoError(t, err)

	_, err = env.newOperator().Refund(ctx, paid.ChargeID, operator.ActionOptions{})
	require.ErrorContains(t, err, "is erased")
	require.NoError(t, env.sim.Refund(paid.IntentID, 300))
	require.NoError(t, instance.HandleWebhook(ctx, paid.IntentID, true))
	require.EqualValues(t, 300, env.getCharge(paid.ChargeRequest).RefundedMinor)

	// An earlier repair did not read back to these two payments.
	old := newPeriodRequest("acc-zelda", "cus_zelda", "2020-01", 800)
	env.seedIntent(old, stripesim.Succeeded, time.Hour)
	env.sim.Seed(stripesim.Intent{Customer: "cus_zelda", Amount: 5500, Created: time.Now().Add(-time.Minute)})
	env.seedIntent(paid.ChargeRequest, stripesim.Succeeded, time.Minute)
	require.ElementsMatch(t, []billing.DifferenceKind{billing.PaidTwice, billing.NotInLedger}, env.listDifferenceKinds(false))
	require.Empty(t, env.findColumnsContaining(erasureMarker))
	env.listDifferenceKinds(true)
	require.True(t, instance.handleRequest(old).IsErased())
	require.Empty(t, env.findColumnsContaining(erasureMarker))

	// A new charge is billed as usual, and the external payment from before the erasure still holds the one that it matches.
	require.Equal(t, billing.Succeeded, instance.handleRequest(newPeriodRequest("acc-zelda", "cus_zelda", "2026-08", 900)).State)
	instance.ExpireControls() // the comparison has changed them
	require.Equal(t, billing.ReasonPossibleDuplicate, instance.handleRequest(newPeriodRequest("acc-zelda", "cus_zelda", "2026-09", 5500)).ReasonCode)
}

// An instance of the first release, and a writer that read the row earlier, know nothing of the erasure.
func TestLedgerRejectsWritesThatWouldUndoAnErasure(t *testing.T) {
	env, ctx := newEnvironment(t), t.Context()
	stale, store := env.startInstance().handleRequest(newRequest("acc-zelda", "cus_zelda", 1000)), env.config.Ledger
	_, err := env.erase(billing.Owner{CustomerID: "cus_zelda"})
	require.NoError(t, err)

	result, err := store.WriteCharge(ctx, billing.ChargeWrite{Charge: stale, Expected: stale.Version()})
	require.NoError(t, err)
	require.False(t, result.Written)
	_, err = store.WriteCharge(ctx, billing.ChargeWrite{Charge: stale, Expected: env.getCharge(stale.ChargeRequest).Version()})
	require.ErrorContains(t, err, "not allowed")
	require.NoError(t, store.SaveDeadLetter(ctx, billing.DeadLetter{ID: "dl_1", Raw: stale.JSON(), Reason: "conflict", ChargeID: stale.ChargeID}))
	other := env.startInstance().handleRequest(newRequest("acc-bob", "cus_bob", 700))
	require.NoError(t, store.(*ledger.Ledger).SaveEventSamples(ctx, "test", map[int32]billing.EventSample{
		0: {ChargeID: stale.ChargeID, Body: []byte("zelda")}, 1: {ChargeID: other.ChargeID, Body: stale.JSON()},
	}))
	require.NoError(t, store.AdvanceWatermark(ctx, "cus_zelda", stale.ScanWatermark, stale.CreatedAt))
	require.NoError(t, store.SaveDifferences(ctx, []billing.Difference{{
		Kind: billing.OtherAmount, ChargeID: stale.ChargeID, AccountID: "acc-zelda", CustomerID: "cus_zelda", Detail: "from cus_zelda",
	}}, nil))
	require.Empty(t, env.findColumnsContaining(erasureMarker))

	for _, statement := range []string{
		"UPDATE history SET note = ''",
		"SET LOCAL ehbilling.erasing = 'on'; UPDATE history SET amount_minor = 1",
		"SET LOCAL ehbilling.erasing = 'on'; DELETE FROM history",
	} {
		require.ErrorContains(t, env.database.Exec(ctx, statement), "on history is not allowed", statement)
	}
}
