package memledger_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/memledger"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func TestMain(m *testing.M) { child.Main(m) }

type store interface {
	billing.Ledger
	checkpoint.Mirror
}

func TestResultsMatchPostgreSQL(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			database, err := ledger.Open(ledger.Config{URL: postgres.New(t).URL})
			require.NoError(t, err)
			t.Cleanup(database.Close)
			_, err = database.Migrate(t.Context())
			require.NoError(t, err)

			model, actual := newScript(t, seed, memledger.New("ledger", nil)), newScript(t, seed, database)
			for step := range 600 {
				require.Equal(t, actual.runStep(t.Context()), model.runStep(t.Context()), "step %d", step)
			}
		})
	}
}

// script runs seeded random operations on a store. Two scripts with one seed run the same operations while their stores agree.
type script struct {
	*rand.Rand

	store  store
	server time.Time
	clock  time.Time
}

var unitCount int64 = 7

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func newScript(t *testing.T, seed uint64, s store) *script {
	controls, err := s.GetControls(t.Context())
	require.NoError(t, err)
	return &script{rand.New(rand.NewPCG(seed, 0)), s, controls.ServerStart, epoch}
}

func pickRandom[T any](s *script, options ...T) T { return options[s.IntN(len(options))] }

func (s *script) randomName(prefix string, count int) string {
	return fmt.Sprint(prefix, s.IntN(count))
}

func (s *script) isRare() bool { return s.IntN(12) == 0 }

// nextTime never returns the same time twice, because SQL does not define the order of ties.
func (s *script) nextTime() time.Time {
	s.clock = s.clock.Add(time.Second)
	return s.clock
}

func (s *script) randomPastTime() time.Time {
	return epoch.Add(time.Duration(s.Int64N(1+s.clock.Unix()-epoch.Unix())) * time.Second)
}

func (s *script) randomWatermark() billing.Watermark {
	return billing.Watermark{Time: pickRandom(s, time.Time{}, s.randomPastTime()), ServerStart: pickRandom(s, s.server, s.server, s.server, epoch)}
}

// randomWrite usually returns a valid write. The others expect a wrong version or violate a constraint.
func (s *script) randomWrite(ctx context.Context, id string) billing.ChargeWrite {
	previous, _ := s.store.GetCharge(ctx, id) // an error makes the results differ
	reason := pickRandom(s, billing.Reason{}, billing.Reason{Code: billing.ReasonPaused}, billing.PausedReason, billing.AlsoPaidElsewhereReason,
		billing.Reason{Code: billing.ReasonFuturePeriod, Text: "future"})
	c := billing.Charge{
		ChargeID: id, AccountID: "acc", Period: pickRandom(s, "2026-01", "2026-02"), AmountMinor: int64(100 * (1 + s.IntN(3))),
		Currency: pickRandom(s, "usd", "usd", "eur"), CustomerID: s.randomName("cus_", 2),
		Description: pickRandom(s, "", "a"), Units: pickRandom(s, nil, &unitCount), PaymentMethodID: pickRandom(s, "", "pm_0"), MethodID: pickRandom(s, "", "pm_1"),
		Source: pickRandom(s, "", "hub"), Review: pickRandom(s, billing.ReviewNone, billing.ReviewReleased), ReplacedMethodID: pickRandom(s, "", "pm_2"),
		State: pickRandom(s, billing.States...), ReasonCode: reason.Code, Reason: reason.Text, Attempt: s.IntN(2),
		IntentID: s.randomName("pi_"+id, 2), IntentCreated: s.nextTime(), DueAt: pickRandom(s, time.Time{}, s.nextTime()), CreatedAt: s.nextTime(), ChangedAt: s.nextTime(),
	}
	if slices.Contains([]billing.State{billing.PaidElsewhere, billing.Canceled, billing.Skipped}, c.State) != s.isRare() {
		c.IntentID = ""
	}
	if (c.State == billing.Succeeded || c.State == billing.PaidElsewhere) != s.isRare() {
		c.PaidAt = s.nextTime()
	}
	if s.IntN(5) == 0 {
		pickRandom(s, func() { c.AmountMinor = 0 }, func() { c.RetryAt = s.nextTime() }, func() { c.Disputed = true },
			func() { c.AccountID = "" }, func() { c.State = "unknown" })()
	}
	if c.State == billing.Succeeded && s.IntN(2) == 0 {
		c.RefundedMinor, c.DisputeStatus = pickRandom[int64](s, 0, 100), pickRandom(s, "", "won")
		c.ReasonCode, c.Reason = billing.ReasonAdjusting, "adjusting"
		c.Adjustment = pickRandom(s, nil, &billing.Adjustment{Revision: 1, Terms: billing.Terms{CustomerID: "cus_0", AmountMinor: 100, Currency: "usd"}})
	}
	if previous.Exists() && !s.isRare() {
		c.CreatedAt = previous.CreatedAt
	}
	expect := previous.Version()
	if s.IntN(4) == 0 {
		pickRandom(s, func() { expect = billing.Version{} }, func() { expect.State = billing.Pending },
			func() { expect.State, expect.Attempt = c.State, 1 }, func() { expect.State, expect.IntentID = c.State, c.IntentID })()
	}
	return billing.ChargeWrite{Charge: c, Expected: expect, Entry: billing.HistoryEntry{Action: pickRandom(s, "", billing.ActionIntentAttached)}}
}

// separateDueTimes gives every row a distinct DueAt, because ExpediteCharges creates ties, whose order ClaimDue does not define.
func (s *script) separateDueTimes(ctx context.Context) (result string) {
	isUsed := map[int64]bool{}
	for index := range 9 {
		for _, suffix := range []string{"", "_12"} {
			c, _ := s.store.GetCharge(ctx, fmt.Sprint("chg_", index, suffix)) // an error makes the results differ
			for !c.DueAt.IsZero() && isUsed[c.DueAt.UnixMicro()] {
				c.DueAt = c.DueAt.Add(time.Microsecond)
				result += formatResults(s.store.WriteCharge(ctx, billing.ChargeWrite{Charge: c, Expected: c.Version()}))
			}
			isUsed[c.DueAt.UnixMicro()] = true
		}
	}
	return result
}

func (s *script) runStep(ctx context.Context) string {
	l, id, deadLetter := s.store, s.randomName("chg_", 8), s.randomName("dl_", 3)
	capped := func() string {
		write := s.randomWrite(ctx, id)
		write.CustomerCap, write.MinGrowthBaseline = int64(100*s.IntN(6)), pickRandom[int64](s, 0, 0, 0, 200, 300)
		return formatResults(l.WriteCharge(ctx, write))
	}
	operations := []func() string{
		capped, capped, capped, capped, capped, capped,
		func() string {
			writes := []billing.ChargeWrite{s.randomWrite(ctx, id), s.randomWrite(ctx, "chg_8")}
			writes[0].CustomerCap, writes[1].CustomerCap = pickRandom[int64](s, 0, 400), pickRandom[int64](s, 0, 400)
			results, err := l.WriteCharges(ctx, writes)
			if err != nil {
				return "rejected" // PostgreSQL may report either of two invalid rows
			}
			return formatResults(results)
		},
		func() string {
			write, abort := s.randomWrite(ctx, id), pickRandom(s, nil, errors.New("abort"))
			return formatResults(l.WithTransaction(ctx, func(tx billing.BulkChargeStore) error {
				_, err := tx.WriteCharges(ctx, []billing.ChargeWrite{write})
				return errors.Join(err, abort)
			}))
		},
		func() string {
			return formatResults(l.AdvanceWatermark(ctx, s.randomName("cus_", 2), s.randomWatermark(), s.randomPastTime()))
		},
		func() string {
			return s.separateDueTimes(ctx) + formatResults(l.ClaimDue(ctx, billing.DueKind(s.IntN(2)), s.randomPastTime(), s.nextTime(), 1))
		},
		func() string {
			return formatResults(l.ExpediteCharges(ctx, s.randomName("cus_", 2), billing.RetryableStates, s.randomPastTime()))
		},
		func() string {
			c, _ := l.GetCharge(ctx, id) // an error makes the results differ
			c.ChargeRequest = pickRandom(s, c.ChargeRequest, c.GetRequest())
			other := c.ChargeRequest
			pickRandom(s, func() { other.AmountMinor++ }, func() { other.Currency = "jpy" }, func() { other.CustomerID = "cus_9" },
				func() { other.AccountID = "" }, func() { other.OrderID = "order" }, func() { other.ChargeID = "chg_9" },
				func() { other.Description = pickRandom(s, "", "b") }, func() { other.Units = pickRandom(s, nil, new(int64)) },
				func() { other.PaymentMethodID = s.randomName("pm_", 4) })()
			occurrences := []billing.Occurrence{{Request: &c.ChargeRequest}, {Request: &other}, {Request: &c.ChargeRequest}, {Request: &other}, {Request: &c.ChargeRequest}}
			skippable, err := l.RecordDuplicates(ctx, occurrences[s.IntN(len(occurrences)):])
			return formatResults(slices.Sorted(slices.Values(skippable)), err)
		},
		func() string { return formatResults(l.ExtendChargeLeases(ctx, []string{id}, s.nextTime())) },
		func() string { return formatResults(l.ListPausedCharges(ctx, 0, 1+s.IntN(2))) },
		func() string { return formatResults(l.FindChargeIDByIntent(ctx, s.randomName("pi_"+id, 2))) },
		func() string {
			return formatResults(l.WriteCharge(ctx, s.randomWrite(ctx, id+"_12"))) + formatResults(l.ListSupplements(ctx, id))
		},
		func() string { return formatResults(l.FindPaidIntentID(ctx)) },
		func() string {
			return formatResults(l.ListFutureCharges(ctx, pickRandom(s, "2026-01", "2026-02"), 0, 2))
		},
		func() string {
			return formatResults(l.GetGrowthBaseline(ctx, s.randomName("cus_", 2), pickRandom(s, "usd", "eur"), s.randomPastTime()))
		},
		func() string {
			return formatResults(l.ListPaidCharges(ctx, billing.TimeRange{From: pickRandom(s, epoch, s.randomPastTime()), To: pickRandom(s, time.Time{}, s.randomPastTime())}, billing.Charge{}, 2))
		},
		func() string { return s.changeExternalPayments(ctx, id) },
		func() string { return s.changeDifferences(ctx, id) },
		func() string { return s.saveScan(ctx) },
		func() string { return s.eraseCharge(ctx) },
		func() string {
			stored := billing.DeadLetter{ID: deadLetter, Raw: []byte(deadLetter), ReasonCode: pickRandom(s, billing.DeadLetterReasonCodes...), Reason: pickRandom(s, "", "a", "b"), ChargeID: id, Origin: s.randomName("origin", 6)}
			stored.Amounts.New = billing.Amount{Minor: s.clock.Unix(), Currency: "usd"}
			return formatResults(l.SaveDeadLetter(ctx, stored)) + formatResults(l.GetDeadLetter(ctx, deadLetter))
		},
		func() string {
			closed := billing.DeadLetter{ID: deadLetter, State: billing.DeadLetterApplied, ReasonCode: pickRandom(s, billing.DeadLetterReasonCodes...), Reason: "c", Actor: "ada", Note: id}
			return formatResults(l.UpdateDeadLetter(ctx, closed)) + formatResults(l.GetDeadLetter(ctx, deadLetter))
		},
		func() string {
			settings := billing.ImmutableSettings{Scope: s.randomName("scope", 2), Identity: event.ByAccount, PeriodKind: event.Month, Mode: pickRandom(s, "", "test", "live")}
			return formatResults(l.SaveImmutableSettings(ctx, settings))
		},
		func() string {
			return formatResults(l.PublishSettings(ctx, fmt.Sprint("hub-", s.IntN(2)), billing.SourceSettings{Caps: billing.Caps{PerCharge: map[string]int64{"usd": s.Int64N(9)}}}))
		},
		func() string {
			controls, _ := l.GetControls(ctx)
			streak := billing.ErrorStreak{Revision: controls.ErrorStreak.Revision + s.Int64N(2), CustomerIDs: map[string]string{id: "cus_1"}}
			return formatResults(l.SaveErrorStreak(ctx, streak, pickRandom(s, "", id)))
		},
		func() string { return formatResults(l.SetPaused(ctx, s.IntN(2) == 0, id)) },
		func() string {
			return formatResults(pickRandom(s, l.RequestRepair, func(ctx context.Context) error { return l.PauseForRollback(ctx, id) })(ctx))
		},
		func() string { return formatResults(l.FinishRepair(ctx, s.IntN(20), id, s.randomWatermark())) },
		func() string {
			return formatResults(l.ClaimJob(ctx, s.randomName("job", 9), s.randomName("instance", 2), pickRandom(s, 0, 0, time.Hour)))
		},
		func() string {
			wait, err := l.ReserveRateWindow(ctx, 24*time.Hour)
			return formatResults(wait.Round(24*time.Hour), err)
		},
		func() string { return s.movePosition(ctx) },
		func() string { return s.changeImports(ctx, id) },
		func() string { return formatResults(l.RecordOperatorAction(ctx)) },
	}
	result := pickRandom(s, operations...)()
	return strings.Join([]string{result, formatResults(l.GetCharges(ctx, []string{id, "chg_8"})), s.formatControls(ctx)}, "\n")
}

// formatControls omits the values that identify a database or come from its clock.
func (s *script) formatControls(ctx context.Context) string {
	controls, err := s.store.GetControls(ctx)
	hasLastAction, actionErr := s.store.HasOperatorAction(ctx, controls.LastActionAt)
	isVerified := controls.Database == controls.VerifiedDatabase
	controls.LastActionAt, controls.Database, controls.VerifiedDatabase = time.Time{}, billing.DatabaseIdentity{}, billing.DatabaseIdentity{}
	controls.LinkKey = nil
	return formatResults(controls, hasLastAction, isVerified, errors.Join(err, actionErr))
}

func (s *script) changeImports(ctx context.Context, id string) (result string) {
	err := s.store.StageImport(ctx, billing.Import{FileName: id, Actor: "ada"}, func(add billing.AddImportRows) error {
		for line := range 2 {
			request := event.ChargeRequest{ChargeID: s.randomName("chg_", 3), AmountMinor: s.Int64N(9)}
			result += formatResults(add(ctx, []billing.ImportRow{{Request: request, Line: line}}))
		}
		return pickRandom(s, nil, errors.New("abort"))
	})
	// PostgreSQL's numbers have gaps, so only their order is compared.
	var lastNumber int64
	formatRows := func(rows []billing.ImportRow, err error) string {
		for i := range rows {
			lastNumber, rows[i].Number = rows[i].Number, 0
		}
		return formatResults(rows, err)
	}
	result += formatResults(err) + formatRows(s.store.ListImportRows(ctx, 0, 2))
	result += formatResults(s.store.DeleteImportRows(ctx, []string{s.randomName("chg_", 3)}), s.store.DeleteFinishedImports(ctx))
	result += formatRows(s.store.ListImportRows(ctx, lastNumber, 2))
	found, err := s.store.FindImportRow(ctx, s.randomName("chg_", 3))
	return result + formatRows([]billing.ImportRow{found}, err)
}

func (s *script) movePosition(ctx context.Context) string {
	partition := s.randomName("", 2)
	snapshot, err := s.store.LoadPositions(ctx, "source", partition)
	from := pickRandom(s, snapshot.Entries[partition], snapshot.Entries[partition], checkpoint.Entry{}, checkpoint.Entry{Log: "log", Revision: 1})
	move := checkpoint.Move{Partition: partition, From: from, To: checkpoint.Entry{Log: "log", Revision: from.Revision + 1}}
	move.To.Sequence = s.Int64N(9)
	moved := s.store.MovePositions(ctx, "source", pickRandom(s, snapshot.Server, snapshot.Server, "another"), []checkpoint.Move{move}, nil)
	return formatResults(snapshot.Entries, err, errors.Is(moved, checkpoint.ErrConflict))
}

var (
	// Row numbers have gaps in PostgreSQL, and each store takes these times from its own clock.
	storeSpecificPattern = regexp.MustCompile(`\b(Number:\d+|(Units|Adjustment):0x\w+|(ServerStart|AcknowledgedAt|AuditFrom|FirstSeen|LastSeen):\S+ \S+ \S+ \w+( m=[+\d.]+)?)`)
	constraintPattern    = regexp.MustCompile(`(?s)(ERROR: new row for relation "\w+"|the row) (violates check constraint "\w+")( \(SQLSTATE \d+\))?`)
)

func init() { time.Local = time.UTC } // pgx returns local times

// formatResults formats results without the values that are specific to one store.
func formatResults(results ...any) string {
	if err, failed := results[len(results)-1].(error); failed {
		return constraintPattern.ReplaceAllString(err.Error(), "$2")
	}
	return storeSpecificPattern.ReplaceAllString(fmt.Sprintf("%+v", results), "")
}
