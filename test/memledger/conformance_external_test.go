package memledger_test

import (
	"cmp"
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

func (s *script) changeExternalPayments(ctx context.Context, chargeID string) string {
	l := s.store
	terms := billing.Terms{CustomerID: s.randomName("cus_", 2), AmountMinor: pickRandom[int64](s, 100, 100, 200), Currency: "usd"}
	payment := billing.Payment{
		ID: s.randomName("ch_", 6), CustomerID: terms.CustomerID, AmountMinor: 100, Currency: "usd", Created: s.randomPastTime(), External: true,
	}
	saveErr := l.SaveExternalPayments(ctx, []billing.Payment{payment}, []string{s.randomName("other_", 1)})
	found, findErr := l.FindExternalPayment(ctx, billing.ExternalPaymentQuery{Terms: terms, ChargeID: chargeID, From: s.randomPastTime(), IsInsert: s.IntN(2) == 0})
	link := billing.PaymentLink{Payment: pickRandom(s, found, billing.ExternalPayment{Payment: payment}), ChargeID: pickRandom(s, chargeID, "")}
	return formatResults(found, saveErr, findErr) + formatResults(l.LinkExternalPayments(ctx, []billing.PaymentLink{link})) +
		formatResults(l.GetMatchGroups(ctx, []billing.Terms{terms}, billing.States[s.IntN(3):])) +
		formatResults(l.DeleteRefundedPayments(ctx, []billing.Reversal{{PaymentID: s.randomName("ch_", 12), AmountMinor: 99 + s.Int64N(2)}})) +
		formatResults(l.SaveExternalPayments(ctx, nil, []string{s.randomName("ch_", 20)}))
}

func (s *script) changeDifferences(ctx context.Context, chargeID string) string {
	l := s.store
	newKey := func(kind billing.DifferenceKind) billing.DifferenceKey {
		return billing.DifferenceKey{Kind: kind, ChargeID: chargeID, PaymentID: s.randomName("pi_", 2)}
	}
	kinds := pickRandom(s, [2]billing.DifferenceKind{billing.PaidTwice, billing.NotPaid}, [2]billing.DifferenceKind{billing.NotPaid, billing.PaidTwice})
	found := billing.Difference{DifferenceKey: newKey(kinds[0]), AccountID: "acc", AmountMinor: 100, Detail: s.randomName("detail", 3), OccurredAt: s.randomPastTime()}
	return formatResults(l.SaveDifferences(ctx, []billing.Difference{found}, []billing.DifferenceKey{newKey(kinds[1])})) +
		formatResults(l.AcknowledgeDifference(ctx, newKey(billing.PaidTwice), "ada", s.randomName("note", 3))) +
		formatResults(l.ListDifferences(ctx, pickRandom(s, chargeID, "")))
}

func (s *script) saveScan(ctx context.Context) string {
	controls, err := s.store.GetControls(ctx)
	if err != nil {
		return formatResults(err)
	}
	scan := billing.Scan{
		StartedAt: s.nextTime(), Repair: controls.RepairsRequested - s.IntN(4)/3, KeyID: "key", Settings: "settings",
		Intents: billing.ListProgress{From: s.randomPastTime(), Count: s.IntN(9)}, Payments: billing.ListProgress{Done: true},
	}
	scan.StartedAt = pickRandom(s, scan.StartedAt, cmp.Or(controls.Scan.StartedAt, scan.StartedAt))
	storedStartedAt := pickRandom(s, controls.Scan.StartedAt, controls.Scan.StartedAt, time.Time{})
	return formatResults(s.store.SaveScan(ctx, scan, storedStartedAt, pickRandom(s, controls.ServerStart, controls.ServerStart, epoch)))
}
