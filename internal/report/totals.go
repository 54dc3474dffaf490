package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// Total is ledger.Total with its JSON field names.
type Total struct {
	State       billing.State `json:"state"`
	Currency    string        `json:"currency"`
	Charges     int64         `json:"charges"`
	AmountMinor int64         `json:"amountCents"`
}

func convertTotals(rows []ledger.Total) (totals []Total) {
	for _, row := range rows {
		totals = append(totals, Total(row))
	}
	return totals
}

// DescribeTally returns text such as "3 charges for 12.50 USD".
func DescribeTally(t money.Tally, noun string) string {
	return output.FormatCount(t.Count, noun) + formatIfSet(" for %s", FormatTotals(t.TotalMinor))
}

// SumTotals adds up totals across states.
func SumTotals[T Total | ledger.Total](totals []T) (tally money.Tally) {
	for _, row := range totals {
		total := Total(row)
		tally.Add(total.Charges, total.AmountMinor, total.Currency)
	}
	return tally
}

// FormatTotals formats amounts keyed by currency, such as "90.00 EUR and 12.50 USD".
func FormatTotals(totalMinor map[string]int64) string {
	var amounts []string
	for _, currency := range slices.Sorted(maps.Keys(totalMinor)) {
		amounts = append(amounts, money.Format(totalMinor[currency], currency))
	}
	return strings.Join(amounts, " and ")
}
