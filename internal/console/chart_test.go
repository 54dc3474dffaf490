package console

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

func TestChartCountsEveryChargeWithinBounds(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var hours []ledger.HourTotal
		var expected, actual int64
		at, gap, maxCharges := time.Unix(1_790_000_000, 0).Truncate(time.Hour), 2<<rng.IntN(10), int64(1)<<rng.IntN(24)
		for range 1 + rng.IntN(80) {
			at = at.Add(time.Duration(rng.IntN(gap)) * time.Hour)
			total := ledger.Total{State: billing.States[rng.IntN(len(billing.States))], Charges: 1 + rng.Int64N(maxCharges)}
			hours, expected = append(hours, ledger.HourTotal{Total: total, Hour: at}), expected+total.Charges
		}
		c := newChart(hours)
		require.LessOrEqual(t, len(c.Bars), maxBars, "seed %d", seed)
		require.Equal(t, c.AxisMax, 2*c.AxisMidpoint, "seed %d", seed)
		for _, b := range c.Bars {
			require.Less(t, b.X+b.Width, percent(100), "seed %d", seed)
			for _, s := range b.Segments {
				require.Greater(t, s.Start, percent(-0.001), "seed %d", seed)
				actual += s.Charges
			}
		}
		require.Equal(t, expected, actual, "seed %d", seed)
	}
}
