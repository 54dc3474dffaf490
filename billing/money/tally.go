package money

// A Tally is a count of items and the sum of their amounts in each currency.
type Tally struct {
	Count      int64
	TotalMinor map[string]int64
}

// Add adds count items whose amounts sum to amountMinor. An empty currency means that they have no amount.
func (t *Tally) Add(count, amountMinor int64, currency string) {
	if t.Count += count; currency == "" {
		return
	}
	if t.TotalMinor == nil {
		t.TotalMinor = map[string]int64{}
	}
	t.TotalMinor[currency] += amountMinor
}
