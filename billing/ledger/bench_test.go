package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/test/postgres"
)

// BenchmarkCharge measures the three writes of a charge at several batch sizes.
func BenchmarkCharge(b *testing.B) {
	for _, size := range []int{1, 16, 128} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l := openLedger(b, postgres.New(b).URL())
			_, err := l.Migrate(b.Context())
			require.NoError(b, err)
			writes, count := make([]billing.ChargeWrite, size), 0
			for b.Loop() {
				for _, state := range []billing.State{billing.Pending, billing.Prepared, billing.Succeeded} {
					for i := range writes {
						w := &writes[i]
						c := &w.Charge
						switch w.Expected, c.State = c.Version(), state; state {
						case billing.Pending:
							count++
							*w = newChargeWrite(fmt.Sprintf("%032x", uint64(count)*0x9e3779b97f4a7c15))
							c.CustomerID, c.DueAt = fmt.Sprint("cus_", count), time.Now()
						case billing.Prepared:
							c.IntentID, c.IntentCreated, c.DueAt = fmt.Sprint("pi_", c.AccountID), time.Now(), time.Now()
						default:
							c.PaidAt, c.DueAt = time.Now(), time.Time{}
						}
					}
					results, err := l.WriteCharges(b.Context(), writes)
					require.NoError(b, err)
					require.True(b, results[0].Written)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(count), "µs/charge")
		})
	}
}
