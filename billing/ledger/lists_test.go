package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

func pickRandom[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

func TestListsAndSumsMatchAnInMemoryFilter(t *testing.T) {
	l, _ := newMigratedLedger(t)
	rng := rand.New(rand.NewPCG(1, 2))
	writes := make([]billing.ChargeWrite, 4500) // more than two pages
	for i := range writes {
		writes[i] = newChargeWrite(fmt.Sprint("acc-", i))
		c := &writes[i].Charge
		c.State = pickRandom(rng, billing.Succeeded, billing.Held, billing.Held, billing.Failed)
		c.Period, c.CustomerID = pickRandom(rng, "2026-09", "2026-10"), pickRandom(rng, "cus_1", "cus_2")
		if c.Reason = pickRandom(rng, "", "over the CAP", "100% wrong"); c.Reason != "" {
			c.ReasonCode = pickRandom(rng, billing.ChargeReasonCodes[:3]...)
		}
		if c.State == billing.Succeeded {
			c.IntentID, c.PaidAt = fmt.Sprint("pi_", i), time.Now()
		}
	}
	_, err := l.WriteCharges(t.Context(), writes)
	require.NoError(t, err)
	all, err := ledger.CollectRows(l.ListCharges(t.Context(), ledger.ChargeFilter{}, ledger.Range{}))
	require.NoError(t, err)
	require.Len(t, all, len(writes))

	for range 60 {
		f := ledger.ChargeFilter{
			States: pickRandom(rng, nil, []billing.State{billing.Succeeded}, []billing.State{billing.Held, billing.Failed, billing.Held}),
			Period: pickRandom(rng, "", "", "2026-10"), CustomerID: pickRandom(rng, "", "", "cus_2"), Reason: pickRandom(rng, "", "", "Cap", "%"),
			ReasonCodes: pickRandom(rng, nil, nil, billing.ChargeReasonCodes[:1], billing.ChargeReasonCodes[1:]),
		}
		r := ledger.Range{
			NewestFirst: pickRandom(rng, true, false), Limit: pickRandom(rng, 0, 1, 2000, 2001),
			Above: pickRandom[int64](rng, 0, 100), Below: pickRandom[int64](rng, 0, 4400),
		}
		var expected []int64
		var matching int64
		for _, c := range all {
			if (f.States == nil || slices.Contains(f.States, c.State)) && strings.HasPrefix(c.Period, f.Period) &&
				(f.ReasonCodes == nil || slices.Contains(f.ReasonCodes, c.ReasonCode)) &&
				strings.HasPrefix(c.CustomerID, f.CustomerID) && strings.Contains(strings.ToLower(c.Reason), strings.ToLower(f.Reason)) {
				if matching++; c.Number > r.Above && (r.Below == 0 || c.Number < r.Below) {
					expected = append(expected, c.Number)
				}
			}
		}
		if slices.Sort(expected); r.NewestFirst {
			slices.Reverse(expected)
		}
		if r.Limit > 0 {
			expected = expected[:min(len(expected), r.Limit)]
		}
		var actual []int64
		for c, err := range l.ListCharges(t.Context(), f, r) {
			require.NoError(t, err)
			actual = append(actual, c.Number)
		}
		require.Equal(t, expected, actual, "%+v %+v", f, r)

		totals, err := l.SumCharges(t.Context(), f)
		require.NoError(t, err)
		for _, total := range totals {
			matching -= total.Charges
		}
		require.Zero(t, matching, "%+v", f)
	}

	ids := []string{"cus_2", "acc-nobody"}
	for i := 0; i < len(writes); i += 2 { // more than a page
		ids = append(ids, pickRandom(rng, writes[i].Charge.ChargeID, writes[i].Charge.AccountID))
	}
	for _, states := range [][]billing.State{nil, {billing.Failed, billing.Held}} {
		expected := slices.DeleteFunc(slices.Clone(all), func(c billing.Charge) bool {
			isListed := c.CustomerID == "cus_2" || slices.Contains(ids, c.ChargeID) || slices.Contains(ids, c.AccountID)
			return !isListed || states != nil && (c.State == billing.Succeeded || c.Period != "2026-10")
		})
		f := ledger.ChargeFilter{States: states}
		if states != nil {
			f.Period = "2026-10"
		}
		actual, err := ledger.CollectRows(l.ListChargesByAnyID(t.Context(), f, ids))
		require.NoError(t, err)
		require.Equal(t, expected, actual)
	}

	periods, err := l.ListPeriods(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"2026-10", "2026-09"}, periods)
	hours, err := l.GetHourlyTotals(t.Context(), "", time.Time{})
	require.NoError(t, err)
	var counted int64
	for _, hour := range hours {
		counted += hour.Charges
	}
	require.EqualValues(t, len(all), counted)
}

func TestListChargesByAnyIDFollowsAdjustments(t *testing.T) {
	l, _ := newMigratedLedger(t)
	moved, supplement, other := newChargeWrite("ada"), newChargeWrite("ada_1"), newChargeWrite("2ada")
	moved.Charge.CustomerID, supplement.Charge.CustomerID, other.Charge.OrderID = "cus_first", "cus_second", "order-1"
	moved.Charge.Adjustment = &billing.Adjustment{Revision: 2, Terms: billing.Terms{CustomerID: "cus_third"}}
	for _, write := range []billing.ChargeWrite{moved, supplement, other} {
		_, err := l.WriteCharge(t.Context(), write)
		require.NoError(t, err)
	}
	for id, expected := range map[string][]string{
		"chg_ada": {"chg_ada", "chg_ada_1"}, "cus_third": {"chg_ada", "chg_ada_1"}, "cus_first": {"chg_ada"},
		"cus_second": {"chg_ada_1"}, "chg_ada_1": {"chg_ada_1"}, "order-1": {"chg_2ada"}, "chg_": nil, "chg": nil, "": nil,
	} {
		var actual []string
		for c, err := range l.ListChargesByAnyID(t.Context(), ledger.ChargeFilter{}, []string{id}) {
			require.NoError(t, err)
			actual = append(actual, c.ChargeID)
		}
		require.Equal(t, expected, actual, id)
	}
}

func TestChargeHistoryCountsEachOriginOnce(t *testing.T) {
	l, _ := newMigratedLedger(t)
	write := newChargeWrite("ada")
	write.Entry.Origin = "hub/0#0"
	_, err := l.WriteCharge(t.Context(), write)
	require.NoError(t, err)
	found, err := l.FindCharges(t.Context(), "ada", 5)
	require.NoError(t, err)
	require.Len(t, found, 1)
	var occurrences []billing.Occurrence
	for i := range 30 {
		occurrences = append(occurrences, billing.Occurrence{Request: &found[0].ChargeRequest, Origin: fmt.Sprint("hub/0#", i)})
	}
	conflict := found[0].ChargeRequest
	conflict.AmountMinor++
	for _, batch := range [][]billing.Occurrence{
		occurrences[:1], occurrences[1:2], occurrences[:7], slices.Concat(occurrences[5:], []billing.Occurrence{{Request: &conflict, Origin: "hub/0#99"}}),
	} {
		_, err := l.RecordDuplicates(t.Context(), batch)
		require.NoError(t, err)
	}
	body := make([]byte, 1<<20)
	require.NoError(t, l.SaveDeadLetter(t.Context(), billing.DeadLetter{ID: "dl_1", Raw: body, Reason: "conflict", ChargeID: "chg_ada", Origin: "hub/0#99"}))

	history, err := l.GetChargeHistory(t.Context(), found[0])
	require.NoError(t, err)
	require.EqualValues(t, 29, history.Duplicates.Total)
	require.Len(t, history.Duplicates.First, 20)
	require.Equal(t, "hub/0#13", history.Duplicates.First[0].Origin, "the latest 20; those of one batch sort as text")
	require.Len(t, history.Conflicts, 1)
	require.Nil(t, history.Conflicts[0].Raw)
	require.Equal(t, len(body), history.Conflicts[0].SizeBytes)
}
