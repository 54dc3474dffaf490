package memledger_test

import (
	"context"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
)

// eraseCharge erases rarely, and only one of two charges, because an erased charge rejects most later writes.
func (s *script) eraseCharge(ctx context.Context) string {
	l, customerID := s.store, s.randomName("cus_", 2)
	result := formatResults(l.ListChargesOfOwner(ctx, pickRandom(s, billing.Owner{CustomerID: customerID}, billing.Owner{AccountID: "acc"}))) +
		formatResults(l.FindUnusedIDs(ctx, []string{"cus_9", customerID, "acc"}, []string{s.randomName("chg_", 8)}))
	c, _ := l.GetCharge(ctx, s.randomName("chg_", 2)) // an error makes the results differ
	if c.Exists() && s.IntN(3) == 0 {
		c.Attempt += s.IntN(3) / 2
		result += formatResults(l.Erase(ctx, billing.Erasure{Charges: []billing.Charge{c}, IDs: []string{"cus_0"}, TextIDs: []string{"cus_0"}}))
	}
	erasedAt, err := l.GetErasureTimes(ctx, []string{"cus_0", "cus_1", "dl_0", "dl_1", "dl_2"})
	return result + formatResults(slices.Sorted(maps.Keys(erasedAt)), err) + formatResults(l.ScanDeadLetters(ctx, 0, 2)) +
		formatResults(l.GetCharge(ctx, c.ChargeID)) + formatResults(l.ListDifferences(ctx, ""))
}
