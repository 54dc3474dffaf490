package ledger

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// ChargeFilter selects the charges that match each field that is set.
type ChargeFilter struct {
	// States matches any one of them.
	States                                           []billing.State
	Period, CustomerID, AccountID, OrderID, Currency string
	// Month matches the daily periods of that month.
	Month string
	// Reason is a case-insensitive substring of the reason.
	Reason string
	// ReasonCodes matches any one of them.
	ReasonCodes []billing.ReasonCode

	// numbers, unless empty, matches any one of them. Only ListChargesByAnyID sets it.
	numbers []int64
}

// ListCharges streams charges in insertion order.
func (l *Ledger) ListCharges(ctx context.Context, f ChargeFilter, r Range) iter.Seq2[billing.Charge, error] {
	return func(yield func(billing.Charge, error) bool) {
		states := slices.Compact(slices.Sorted(slices.Values(f.States)))
		if len(states) == 0 {
			states = []billing.State{""}
		}
		paginate(r, func(c billing.Charge) int64 { return c.Number }, func(page Range) ([]billing.Charge, error) {
			return l.fetchChargePage(ctx, f, states, page)
		})(yield)
	}
}

// fetchChargePage makes one query for each state, because an index returns sorted rows for only one.
// It moves the most frequent state to the front of states, so that the next page reads few rows that it discards.
func (l *Ledger) fetchChargePage(ctx context.Context, f ChargeFilter, states []billing.State, page Range) (charges []billing.Charge, _ error) {
	for i, state := range states {
		part, err := toCharges(l.queries.ListCharges(ctx, db.ListChargesParams{
			State: string(state), Period: f.Period, Month: f.Month, CustomerID: f.CustomerID, AccountID: f.AccountID, OrderID: f.OrderID, Currency: f.Currency,
			Reason: f.Reason, ReasonCodes: billing.ToStrings(f.ReasonCodes), Numbers: f.numbers,
			Above: page.Above, Below: page.Below, NewestFirst: page.NewestFirst, RowLimit: int32(page.Limit),
		}))
		if err != nil || len(states) == 1 {
			return part, err
		}
		if len(part) == page.Limit { // the page cannot extend past this part
			if end := part[len(part)-1].Number; page.NewestFirst {
				page.Above = end
			} else {
				page.Below = end
			}
			states[0], states[i] = states[i], states[0]
		}
		charges = append(charges, part...)
	}
	slices.SortFunc(charges, func(a, b billing.Charge) int { return cmp.Compare(a.Number, b.Number) })
	if page.NewestFirst {
		slices.Reverse(charges)
	}
	return charges[:min(len(charges), page.Limit)], nil
}

// ListChargesByAnyID streams, oldest first, the existing charges that match f and have one of ids as their charge, account, order
// or customer id. An adjusted charge matches both its original and its current customer.
// A supplement also matches its charge's id and current customer.
func (l *Ledger) ListChargesByAnyID(ctx context.Context, f ChargeFilter, ids []string) iter.Seq2[billing.Charge, error] {
	return func(yield func(billing.Charge, error) bool) {
		var numbers []int64
		for chunk := range slices.Chunk(ids, pageSize) {
			found, err := l.queries.FindChargeNumbers(ctx, db.FindChargeNumbersParams{Ids: chunk, States: billing.ToStrings(f.States)})
			if err != nil {
				yield(billing.Charge{}, err)
				return
			}
			numbers = append(numbers, found...)
		}
		slices.Sort(numbers)
		pageFilter := f
		for pageFilter.numbers = range slices.Chunk(slices.Compact(numbers), pageSize) {
			first, last := pageFilter.numbers[0], pageFilter.numbers[len(pageFilter.numbers)-1]
			for c, err := range l.ListCharges(ctx, pageFilter, Range{Above: first - 1, Below: last + 1, Limit: pageSize}) {
				if !yield(c, err) || err != nil {
					return
				}
			}
		}
	}
}

// SumCharges totals the charges that match f. A filter with only States, Period and Currency is answered from the precomputed totals.
func (l *Ledger) SumCharges(ctx context.Context, f ChargeFilter) ([]Total, error) {
	if cmp.Or(f.CustomerID, f.AccountID, f.OrderID, f.Reason) == "" && len(f.ReasonCodes) == 0 {
		totals, err := l.GetTotals(ctx, cmp.Or(f.Period, f.Month))
		return slices.DeleteFunc(totals, func(t Total) bool {
			return len(f.States) > 0 && !slices.Contains(f.States, t.State) || f.Currency != "" && f.Currency != t.Currency
		}), err
	}
	params := db.SumChargesParams{
		Period: f.Period, Month: f.Month, CustomerID: f.CustomerID, AccountID: f.AccountID, OrderID: f.OrderID, Currency: f.Currency, Reason: f.Reason, ReasonCodes: billing.ToStrings(f.ReasonCodes),
		States: billing.ToStrings(f.States),
	}
	rows, err := l.queries.SumCharges(ctx, params)
	totals := make([]Total, len(rows))
	for i, row := range rows {
		totals[i] = Total{billing.State(row.State), row.Currency, row.Charges, row.AmountMinor}
	}
	slices.SortFunc(totals, compareTotals)
	return totals, err
}

// FindMissingChargeIDs returns the set of those charge ids that have no row.
func (l *Ledger) FindMissingChargeIDs(ctx context.Context, chargeIDs []string) (map[string]bool, error) {
	ids, err := l.queries.FindMissingChargeIDs(ctx, chargeIDs)
	missing := make(map[string]bool, len(ids))
	for _, id := range ids {
		missing[id] = true
	}
	return missing, err
}
