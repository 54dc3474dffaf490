package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// PeriodBalance is the Balance of one billing period.
type PeriodBalance struct {
	Period string
	Balance
}

// LoadPeriodBalances returns one row for each period and currency in the inclusive range, oldest first.
// An empty bound is open, and a month stands for its days.
func LoadPeriodBalances(ctx context.Context, store *ledger.Ledger, from, to string) (rows []PeriodBalance, err error) {
	totals, err := store.GetTotalsByPeriod(ctx, from, to)
	if err != nil {
		return nil, err
	}
	refunds, err := store.GetRefundTotals(ctx, from, to)
	refundsByPeriod := map[string][]ledger.RefundTotal{}
	for _, refund := range refunds {
		refundsByPeriod[refund.Period] = append(refundsByPeriod[refund.Period], refund)
	}
	for _, period := range slices.Sorted(maps.Keys(totals)) {
		for _, balance := range computeBalances(convertTotals(totals[period]), refundsByPeriod[period]) {
			rows = append(rows, PeriodBalance{period, balance})
		}
	}
	return rows, err
}

// PeriodBalanceColumns are the columns of a list of PeriodBalance.
var PeriodBalanceColumns = slices.Concat(
	[]output.Column[PeriodBalance]{
		{Name: "billingPeriod", Title: "PERIOD", Value: func(b *PeriodBalance) any { return b.Period }},
		{Name: "currency", Value: func(b *PeriodBalance) any { return b.Currency }},
	},
	newBalanceColumns("billedCents", "BILLED", func(b Balance) int64 { return b.BilledMinor }),
	newBalanceColumns("collectedCents", "COLLECTED", func(b Balance) int64 { return b.CollectedMinor }),
	newBalanceColumns("refundedCents", "REFUNDED", func(b Balance) int64 { return b.RefundedMinor }),
	newBalanceColumns("netCents", "NET", func(b Balance) int64 { return b.NetMinor }),
	newBalanceColumns("paidElsewhereCents", "PAID ELSEWHERE", func(b Balance) int64 { return b.PaidElsewhereMinor }),
	newBalanceColumns("outstandingCents", "OUTSTANDING", func(b Balance) int64 { return b.OutstandingMinor }),
)

// newBalanceColumns returns one amount as a table column for people, and as a JSON and CSV column in minor units.
func newBalanceColumns(name, title string, getMinor func(Balance) int64) []output.Column[PeriodBalance] {
	return []output.Column[PeriodBalance]{
		{Title: title, Right: true, Value: func(b *PeriodBalance) any { return money.Format(getMinor(b.Balance), b.Currency) }},
		{Name: name, Value: func(b *PeriodBalance) any { return getMinor(b.Balance) }},
	}
}

// The age brackets are 0 to 30 days, 31 to 60, 61 to 90, and over 90.
const (
	daysPerAgeBracket = 30
	oldestAgeBracket  = 3
)

// AgingRow is the outstanding charges of one currency and age bracket.
type AgingRow struct {
	Currency             string
	Bracket              int
	Charges, AmountMinor int64
}

// LoadAging sums the outstanding charges of period, or of all periods if it is empty, by the days since their first event arrived.
func LoadAging(ctx context.Context, store *ledger.Ledger, period string, now time.Time) (rows []AgingRow, err error) {
	totals, err := store.GetHourlyTotals(ctx, period, time.Time{})
	for _, total := range totals {
		if !slices.Contains(OutstandingStates, total.State) || total.Charges == 0 {
			continue
		}
		ageDays := int(now.Sub(total.Hour) / (24 * time.Hour))
		bracket := min(max(ageDays-1, 0)/daysPerAgeBracket, oldestAgeBracket)
		index := slices.IndexFunc(rows, func(row AgingRow) bool { return row.Currency == total.Currency && row.Bracket == bracket })
		if index < 0 {
			index, rows = len(rows), append(rows, AgingRow{Currency: total.Currency, Bracket: bracket})
		}
		rows[index].Charges += total.Charges
		rows[index].AmountMinor += total.AmountMinor
	}
	slices.SortFunc(rows, func(a, b AgingRow) int { return cmp.Or(cmp.Compare(a.Currency, b.Currency), a.Bracket-b.Bracket) })
	return rows, err
}

// DescribeAge returns the row's bracket in days, such as "31-60" or "91+".
func (r AgingRow) DescribeAge() string {
	switch r.Bracket {
	case 0:
		return fmt.Sprint("0-", daysPerAgeBracket)
	case oldestAgeBracket:
		return fmt.Sprint(r.Bracket*daysPerAgeBracket+1, "+")
	}
	return fmt.Sprintf("%d-%d", r.Bracket*daysPerAgeBracket+1, (r.Bracket+1)*daysPerAgeBracket)
}

// AgingColumns are the columns of a list of AgingRow.
var AgingColumns = []output.Column[AgingRow]{
	{Name: "ageDays", Title: "AGE IN DAYS", Value: func(r *AgingRow) any { return r.DescribeAge() }},
	{Name: "charges", Title: "CHARGES", Right: true, Value: func(r *AgingRow) any { return r.Charges }},
	{Title: "OUTSTANDING", Right: true, Value: func(r *AgingRow) any { return money.Format(r.AmountMinor, r.Currency) }},
	{Name: "outstandingCents", Value: func(r *AgingRow) any { return r.AmountMinor }},
	{Name: "currency", Value: func(r *AgingRow) any { return r.Currency }},
}
