package billing_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

func TestMatchingInvariantsOnRandomGroups(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		drawTime := func() time.Time { return start.AddDate(0, 0, rng.IntN(200)) }
		var group billing.MatchGroup
		for i := range rng.IntN(8) {
			c := billing.Charge{ChargeID: fmt.Sprint("chg_", i), Period: drawTime().Format("2006-01"), EnqueuedAt: drawTime(), PaidAt: drawTime()}
			c.State = billing.States[rng.IntN(2)*rng.IntN(len(billing.States))]
			if rng.IntN(3) == 0 {
				c.State = billing.PaidElsewhere
			}
			group.Charges = append(group.Charges, c)
		}
		for i := range rng.IntN(8) {
			group.Payments = append(group.Payments, billing.ExternalPayment{ID: fmt.Sprint("ch_", i), Created: drawTime()})
		}
		slices.SortFunc(group.Payments, func(a, b billing.ExternalPayment) int { return a.Created.Compare(b.Created) })

		group.LinkPaidElsewhere(event.Month, time.Time{})
		require.Empty(t, group.LinkPaidElsewhere(event.Month, time.Time{}), "seed %d: linking again must change nothing", seed)
		matchedPayments, matchedCharges := map[string]bool{}, map[string]bool{}
		for _, match := range group.MatchPayments(event.Month) {
			payment, c := match.Payment, match.Charge
			require.False(t, matchedPayments[payment.ID], "seed %d: %s matches two charges", seed, payment.ID)
			require.False(t, matchedCharges[c.ChargeID] && !c.State.IsPaidOrProcessing(), "seed %d: %s accounts for two payments", seed, c.ChargeID)
			require.False(t, payment.Created.Before(c.GetMatchStart(event.Month)), "seed %d: %s is too old for %s", seed, payment.ID, c.ChargeID)
			matchedPayments[payment.ID], matchedCharges[c.ChargeID] = true, true
		}
		for _, payment := range group.Payments {
			duplicatesPaidCharge := slices.ContainsFunc(group.Charges, func(c billing.Charge) bool {
				return c.State == billing.Succeeded && !payment.Created.Before(c.GetMatchStart(event.Month))
			})
			require.True(t, matchedPayments[payment.ID] || !duplicatesPaidCharge, "seed %d: %s is not matched", seed, payment.ID)
		}
	}
}

func TestImportOlderThanTheLoadedPaymentsAccountsForNone(t *testing.T) {
	november := time.Date(2026, 11, 1, 2, 0, 0, 0, time.UTC)
	group := billing.MatchGroup{
		Payments: []billing.ExternalPayment{{ID: "ch_for_october", Created: november}},
		Charges:  []billing.Charge{{ChargeID: "chg_july", Period: "2026-07", State: billing.PaidElsewhere, CreatedAt: november, PaidAt: november}},
	}
	require.Empty(t, group.LinkPaidElsewhere(event.Month, november.AddDate(0, -2, 0)))
	require.Len(t, group.LinkPaidElsewhere(event.Month, time.Time{}), 1)
}

func TestEstimateEnqueuedAt(t *testing.T) {
	for origin, expected := range map[string]time.Time{
		"a@b/0#7@2026-11-01T02:00:00.5Z":   time.Date(2026, 11, 1, 2, 0, 0, 5e8, time.UTC),
		"topic/0#7@1969-12-31T23:59:59.9Z": {}, // Kafka's timestamp -1
		"queue/#7@0001-01-01T00:00:00Z":    {},
		"queue/0#7@<2026-11-22T02:00:00Z":  time.Date(2026, 11, 1, 2, 0, 0, 0, time.UTC),
		"the ledger":                       {},
		"":                                 {},
	} {
		require.Equal(t, expected, billing.EstimateEnqueuedAt(origin, event.Month), origin)
	}
	require.Equal(t, time.Date(2026, 11, 1, 2, 0, 0, 0, time.UTC), billing.EstimateEnqueuedAt("queue/0#7@<2026-11-01T20:00:00Z", event.Day))
}
