package billing

// CapUsage is how much of a customer's cap is used before a write, in the write's period and currency.
type CapUsage struct {
	// CustomerMinor is the sum of the customer's charges that count toward the cap. OwnMinor is the written charge's part of it.
	CustomerMinor, OwnMinor int64
}

// FindWritesOverCap reports, for each write in order, whether it exceeds its CustomerCap. Each write that
// does not is counted against the later ones. getUsage is called for each write that has a cap.
func FindWritesOverCap(writes []ChargeWrite, getUsage func(Charge) CapUsage) []bool {
	overCap := make([]bool, len(writes))
	addedMinor := map[[3]string]int64{}
	for i, write := range writes {
		if write.CustomerCap == 0 {
			continue
		}
		c := write.Charge
		key, usage := [3]string{c.CustomerID, c.Period, c.Currency}, getUsage(c)
		othersMinor := usage.CustomerMinor - usage.OwnMinor + addedMinor[key]
		if overCap[i] = othersMinor > 0 && othersMinor+c.AmountMinor > write.CustomerCap; !overCap[i] {
			addedMinor[key] += max(0, c.AmountMinor-usage.OwnMinor) // the write may fail, so a lower amount frees nothing
		}
	}
	return overCap
}
