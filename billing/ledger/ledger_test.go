package ledger_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func openLedger(t testing.TB, url string) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(ledger.Config{URL: func() string { return url }})
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l
}

func newMigratedLedger(t *testing.T) (*ledger.Ledger, *postgres.Database) {
	t.Helper()
	t.Parallel()
	database := postgres.New(t)
	l := openLedger(t, database.URL())
	_, err := l.Migrate(t.Context())
	require.NoError(t, err)
	return l, database
}

func newChargeWrite(account string) billing.ChargeWrite {
	return billing.ChargeWrite{Entry: billing.HistoryEntry{Action: billing.ActionReceived}, Charge: billing.Charge{
		ChargeRequest: event.ChargeRequest{ChargeID: "chg_" + account, AccountID: account, Period: "2026-10", AmountMinor: 1000, Currency: "usd", CustomerID: "cus_1"},
		State:         billing.Pending, CreatedAt: time.Now(), ChangedAt: time.Now(),
	}}
}

func TestConstraintsRejectInvalidRows(t *testing.T) {
	l, database := newMigratedLedger(t)
	_, err := l.WriteCharge(t.Context(), newChargeWrite("a"))
	require.NoError(t, err)
	for statement, constraint := range map[string]string{
		"UPDATE charges SET state = 'lost'":                        "state_is_known",
		"UPDATE charges SET account_id = ''":                       "charge_says_who_owes_for_when",
		"UPDATE charges SET amount_minor = 0":                      "zero_is_never_charged",
		"UPDATE charges SET state = 'prepared'":                    "attempt_holds_an_intent",
		"UPDATE charges SET state = 'canceled', intent_id = 'pi'":  "closed_charge_holds_no_intent",
		"UPDATE charges SET state = 'succeeded', intent_id = 'pi'": "paid_exactly_when_it_has_a_time",
		"UPDATE charges SET retry_at = now()":                      "only_a_decline_is_retried_by_schedule",
		"UPDATE charges SET disputed = true":                       "only_a_payment_is_reversed",
		"DELETE FROM charges":                                      "not allowed",
		"UPDATE history SET actor = 'nobody'":                      "not allowed",
		"DELETE FROM history":                                      "not allowed",
		"TRUNCATE history":                                         "not allowed",
	} {
		require.ErrorContains(t, database.Exec(t.Context(), statement), constraint)
	}
}

func TestInvalidRowDoesNotFailItsBatch(t *testing.T) {
	l, _ := newMigratedLedger(t)
	var group errgroup.Group
	var written, failed atomic.Int64
	for i := range 200 {
		group.Go(func() error {
			write := newChargeWrite(fmt.Sprint(i / 2)) // two writes for each id, so one has a stale version
			if i == 101 {
				write.Charge.AmountMinor = -1
			}
			result, err := l.WriteCharge(t.Context(), write)
			if err != nil {
				failed.Add(1)
			} else if result.Written {
				written.Add(1)
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, failed.Load())
	require.EqualValues(t, 100, written.Load())
}

func TestTotalsMatchChargesAfterRandomWrites(t *testing.T) {
	l, _ := newMigratedLedger(t)
	rng := rand.New(rand.NewPCG(1, 2))
	rows := map[string]billing.Charge{}
	for range 300 {
		write := newChargeWrite(fmt.Sprint(rng.IntN(40)))
		if previous := rows[write.Charge.ChargeID]; previous.Exists() {
			write.Expected, write.Charge.CreatedAt = previous.Version(), previous.CreatedAt
		}
		write.Charge.State = []billing.State{billing.Pending, billing.Held, billing.Failed}[rng.IntN(3)]
		write.Charge.Currency, write.Charge.AmountMinor = []string{"usd", "jpy"}[rng.IntN(2)], 1+rng.Int64N(5000)
		result, err := l.WriteCharge(t.Context(), write)
		require.NoError(t, err)
		require.True(t, result.Written)
		if rows[write.Charge.ChargeID] = write.Charge; rng.IntN(20) == 0 {
			require.NoError(t, l.CompactTotals(t.Context()))
		}
	}
	totals, err := l.GetTotals(t.Context(), "2026-10")
	require.NoError(t, err)
	for _, total := range totals {
		for id, c := range rows {
			if c.State == total.State && c.Currency == total.Currency {
				total.Charges, total.AmountMinor = total.Charges-1, total.AmountMinor-c.AmountMinor
				delete(rows, id)
			}
		}
		require.Zero(t, total.Charges)
		require.Zero(t, total.AmountMinor)
	}
	require.Empty(t, rows)
}

func TestClosedDeadLetterReopensOnlyAtANewOrigin(t *testing.T) {
	l, _ := newMigratedLedger(t)
	saveAt := func(origin string) billing.DeadLetter {
		require.NoError(t, l.SaveDeadLetter(t.Context(), billing.DeadLetter{ID: "dl_1", Reason: "empty", Origin: origin}))
		deadLetter, err := l.GetDeadLetter(t.Context(), "dl_1")
		require.NoError(t, err)
		return deadLetter
	}
	saveAt("0#1")
	deadLetter := saveAt("0#2")
	deadLetter.State = billing.DeadLetterDiscarded
	require.NoError(t, l.UpdateDeadLetter(t.Context(), deadLetter))
	require.Equal(t, billing.DeadLetterDiscarded, saveAt("0#1").State)
	deadLetter = saveAt("0#3")
	require.Equal(t, billing.DeadLetterOpen, deadLetter.State)
	require.EqualValues(t, 4, deadLetter.Count)
}

func TestAdvanceWatermarkIgnoresStaleInput(t *testing.T) {
	l, _ := newMigratedLedger(t)
	result, err := l.WriteCharge(t.Context(), newChargeWrite("a"))
	require.NoError(t, err)
	to := time.Now().Truncate(time.Second)
	advance := func(from billing.Watermark) time.Time {
		require.NoError(t, l.AdvanceWatermark(t.Context(), "cus_1", from, to))
		c, err := l.GetCharge(t.Context(), "chg_a")
		require.NoError(t, err)
		return c.ScanWatermark.Time
	}
	require.True(t, advance(billing.Watermark{ServerStart: time.Now()}).IsZero())
	require.True(t, advance(billing.Watermark{Time: to.Add(-time.Hour), ServerStart: result.ScanWatermark.ServerStart}).IsZero())
	require.True(t, advance(result.ScanWatermark).Equal(to))
}

func TestInstancesMigrateConcurrentlyAndWriteThroughPgBouncer(t *testing.T) {
	t.Parallel()
	database := postgres.New(t)
	url := postgres.NewBouncer(t, postgres.Shared(t).Addr()).URL(database.Name)
	require.ErrorIs(t, openLedger(t, url).CheckSchema(t.Context()), ledger.ErrUnusable)
	var group errgroup.Group
	var migrators atomic.Int64
	for i := range 4 {
		l := openLedger(t, url)
		group.Go(func() error {
			applied, err := l.Migrate(t.Context())
			if err != nil {
				return err
			}
			migrators.Add(int64(min(applied, 1)))
			write := newChargeWrite(fmt.Sprint(i))
			write.CustomerCap = 2000
			_, err = l.WriteCharge(t.Context(), write)
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, migrators.Load())
	totals, err := openLedger(t, url).GetTotals(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, []ledger.Total{{State: billing.Pending, Currency: "usd", Charges: 2, AmountMinor: 2000}}, totals)
}

func TestWrongURLNamesTheSettingAndNotThePassword(t *testing.T) {
	t.Parallel()
	_, err := ledger.Open(ledger.Config{URL: func() string { return "postgres://user:hunter2@[bad" }})
	require.ErrorIs(t, err, ledger.ErrUnusable)
	require.NotContains(t, err.Error(), "hunter2")

	database := postgres.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = openLedger(t, strings.Replace(database.URL(), database.Name, "absent", 1)).CheckSchema(ctx)
	require.ErrorContains(t, err, "EHBILLING_DATABASE_URL")
}

// This test fails if a field is added to billing.Charge but is not inserted, updated or read back.
func TestEveryChargeFieldIsStored(t *testing.T) {
	l, database := newMigratedLedger(t)
	require.NoError(t, database.Exec(t.Context(), "ALTER TABLE charges DROP CONSTRAINT only_a_decline_is_retried_by_schedule"))
	var previous billing.Charge
	for version := range 2 {
		var c billing.Charge
		value := reflect.ValueOf(&c).Elem()
		for i, field := range reflect.VisibleFields(value.Type()) {
			number, target := int64(100*version+i+1), value.FieldByIndex(field.Index)
			switch {
			case field.Anonymous, field.Name == "ScanWatermark":
			case field.Name == "Adjustment":
				c.Adjustment = &billing.Adjustment{
					Revision: number, Terms: billing.Terms{CustomerID: "cus_1", AmountMinor: number, Currency: "eur"}, IntentID: "pi_1", Replaced: []string{"a"},
					PendingRefund: billing.PendingRefund{Key: "key", SentAt: time.Unix(number, 1).UTC(), HasStoredError: true},
					KeyVersion:    1, OwnRefundedMinor: map[string]int64{"pi_1": number},
				}
			case field.Name == "Collection":
				c.Collection = billing.Collection{
					RepeatCount: int(number), FirstAttemptAt: time.Unix(number, 1).UTC(), IgnoresMethodChange: version == 0, ViaLink: version == 0,
					LinkUseCount: 1, SessionID: "cs_1", CardID: "pm_1", BypassedMethodID: "pm_2",
				}
			case field.Name == "StripeOptions":
				c.StripeOptions.ReceiptEmail, c.StripeOptions.StatementDescriptorSuffix = fmt.Sprint(number, "@example.com"), "SUFFIX"
				c.StripeOptions.Metadata = `{"plan":"\"pro\""}`
			case target.CanInt():
				target.SetInt(number)
			case target.Kind() == reflect.String:
				target.SetString(fmt.Sprint(number))
			case target.Kind() == reflect.Bool:
				target.SetBool(version == 0)
			case target.Kind() == reflect.Pointer:
				target.Set(reflect.ValueOf(&number))
			default:
				target.Set(reflect.ValueOf(time.Unix(number, 0)))
			}
		}
		if c.Number, c.State = 1, billing.Succeeded; previous.Exists() {
			c.ChargeID, c.Period, c.CreatedAt, c.EnqueuedAt = previous.ChargeID, previous.Period, previous.CreatedAt, previous.EnqueuedAt // immutable
		}
		result, err := l.WriteCharge(t.Context(), billing.ChargeWrite{Charge: c, Expected: previous.Version()})
		require.NoError(t, err)
		c.ScanWatermark = result.ScanWatermark
		previous, err = l.GetCharge(t.Context(), c.ChargeID)
		require.NoError(t, err)
		require.Equal(t, c, previous)
	}
}
