package report

import (
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

// A Balance sums the charges of one currency. Canceled and skipped charges count toward no field.
type Balance struct {
	Currency string `json:"currency"`
	// BilledMinor is the sum of CollectedMinor, PaidElsewhereMinor and OutstandingMinor.
	BilledMinor int64 `json:"billedCents"`
	// CollectedMinor is what ehbilling collected, and NetMinor that less RefundedMinor.
	CollectedMinor     int64 `json:"collectedCents"`
	RefundedMinor      int64 `json:"refundedCents"`
	NetMinor           int64 `json:"netCents"`
	PaidElsewhereMinor int64 `json:"paidElsewhereCents"`
	// OutstandingMinor is the sum of the charges in OutstandingStates.
	OutstandingMinor int64 `json:"outstandingCents"`
}

// OutstandingStates are the states of a charge that is owed and whose payment has not arrived.
var OutstandingStates = slices.Concat([]billing.State{billing.Processing}, billing.UnpaidStates)

// computeBalances returns one Balance for each currency, in alphabetical order.
func computeBalances(totals []Total, refunds []ledger.RefundTotal) (balances []Balance) {
	byCurrency := map[string]Balance{}
	for _, total := range totals {
		balance := byCurrency[total.Currency]
		switch {
		case total.State == billing.Succeeded:
			balance.CollectedMinor += total.AmountMinor
		case total.State == billing.PaidElsewhere:
			balance.PaidElsewhereMinor += total.AmountMinor
		case slices.Contains(OutstandingStates, total.State):
			balance.OutstandingMinor += total.AmountMinor
		}
		byCurrency[total.Currency] = balance
	}
	for _, refund := range refunds {
		balance := byCurrency[refund.Currency]
		balance.RefundedMinor += refund.RefundedMinor
		byCurrency[refund.Currency] = balance
	}
	for _, currency := range slices.Sorted(maps.Keys(byCurrency)) {
		balance := byCurrency[currency]
		balance.Currency, balance.NetMinor = currency, balance.CollectedMinor-balance.RefundedMinor
		balance.BilledMinor = balance.CollectedMinor + balance.PaidElsewhereMinor + balance.OutstandingMinor
		balances = append(balances, balance)
	}
	return balances
}
