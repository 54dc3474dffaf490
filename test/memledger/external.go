package memledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// SaveScan implements billing.ControlStore.
func (l Ledger) SaveScan(ctx context.Context, scan billing.Scan, storedStartedAt, serverStart time.Time) (bool, error) {
	return query(ctx, l, "SaveScan", func() bool {
		c := &l.controls
		if c.RepairsRequested != scan.Repair || !serverStart.Equal(l.startTime) || !c.Scan.StartedAt.Equal(storedStartedAt) {
			return false
		}
		if !scan.StartedAt.Equal(storedStartedAt) {
			c.LastVerified = billing.Watermark{Time: scan.StartedAt, ServerStart: serverStart}
		}
		c.Scan = scan
		return true
	})
}

// SaveExternalPayments implements billing.ExternalPaymentStore.
func (l Ledger) SaveExternalPayments(ctx context.Context, payments []billing.Payment, voidIDs []string) error {
	return l.exec(ctx, "SaveExternalPayments", func() {
		stored := slices.DeleteFunc(slices.Clone(l.externalPayments), func(p billing.ExternalPayment) bool { return slices.Contains(voidIDs, p.ID) })
		for _, payment := range payments {
			if l.isErasedSince(payment.CustomerID, payment.Created) {
				payment.CustomerID = hashID(payment.CustomerID)
			}
			if !slices.ContainsFunc(stored, func(p billing.ExternalPayment) bool { return p.ID == payment.ID }) {
				stored = append(stored, billing.ExternalPayment{Payment: payment})
				l.controls.NewestExternalPaymentAt = maxTime(l.controls.NewestExternalPaymentAt, payment.Created)
			}
		}
		slices.SortFunc(stored, func(a, b billing.ExternalPayment) int {
			return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
		})
		l.externalPayments = stored
	})
}

// DeleteRefundedPayments implements billing.ExternalPaymentStore.
func (l Ledger) DeleteRefundedPayments(ctx context.Context, refunds []billing.Reversal) error {
	return l.exec(ctx, "DeleteRefundedPayments", func() {
		l.externalPayments = slices.DeleteFunc(slices.Clone(l.externalPayments), func(p billing.ExternalPayment) bool {
			return slices.ContainsFunc(refunds, func(r billing.Reversal) bool { return r.PaymentID == p.ID && r.AmountMinor >= p.AmountMinor })
		})
	})
}

func (s *server) listExternalPayments(terms ...billing.Terms) []billing.ExternalPayment {
	return slices.DeleteFunc(slices.Clone(s.externalPayments), func(p billing.ExternalPayment) bool { return !slices.Contains(terms, p.Terms()) })
}

// FindExternalPayment implements billing.ExternalPaymentStore.
func (l Ledger) FindExternalPayment(ctx context.Context, q billing.ExternalPaymentQuery) (billing.ExternalPayment, error) {
	return query(ctx, l, "FindExternalPayment", func() (none billing.ExternalPayment) {
		erasedTerms := q.Terms
		erasedTerms.CustomerID = hashID(q.CustomerID)
		payments := l.listExternalPayments(q.Terms, erasedTerms)
		index := slices.IndexFunc(payments, func(p billing.ExternalPayment) bool { return p.ChargeID == q.ChargeID })
		if q.IsInsert && l.charges[q.ChargeID].Exists() {
			return none
		}
		if index < 0 {
			index = slices.IndexFunc(payments, func(p billing.ExternalPayment) bool { return p.ChargeID == "" && !p.Created.Before(q.From) })
		}
		if index < 0 && !q.IsInsert {
			payments = l.externalPayments
			index = slices.IndexFunc(payments, func(p billing.ExternalPayment) bool {
				return p.ChargeID == q.ChargeID && (p.CustomerID == q.CustomerID || p.CustomerID == erasedTerms.CustomerID)
			})
		}
		if index < 0 {
			return none
		}
		return payments[index]
	})
}

// LinkExternalPayments implements billing.ExternalPaymentStore.
func (l Ledger) LinkExternalPayments(ctx context.Context, links []billing.PaymentLink) (int, error) {
	return query(ctx, l, "LinkExternalPayments", func() (count int) {
		l.externalPayments = slices.Clone(l.externalPayments)
		for _, link := range links {
			for i, p := range l.externalPayments {
				if p.ID == link.Payment.ID && p.ChargeID == link.Payment.ChargeID {
					l.externalPayments[i].ChargeID = link.ChargeID
					count++
				}
			}
		}
		return count
	})
}

// GetMatchGroups implements billing.ExternalPaymentStore.
func (l Ledger) GetMatchGroups(ctx context.Context, terms []billing.Terms, states []billing.State) (map[billing.Terms]billing.MatchGroup, error) {
	return query(ctx, l, "GetMatchGroups", func() map[billing.Terms]billing.MatchGroup {
		groups := map[billing.Terms]billing.MatchGroup{}
		for _, t := range terms {
			charges := l.filterCharges(func(c billing.Charge) bool {
				return billing.GetTerms(c.ChargeRequest) == t && slices.Contains(states, c.State)
			})
			if payments := l.listExternalPayments(t); len(payments) > 0 && len(charges) > 0 {
				groups[t] = billing.MatchGroup{Payments: payments, Charges: charges}
			}
		}
		return groups
	})
}

// ListDifferences implements billing.DifferenceStore.
func (l Ledger) ListDifferences(ctx context.Context, chargeID string) ([]billing.Difference, error) {
	return query(ctx, l, "ListDifferences", func() []billing.Difference {
		all := slices.SortedFunc(maps.Values(l.differences), func(a, b billing.Difference) int {
			return cmp.Or(a.OccurredAt.Compare(b.OccurredAt), cmp.Compare(a.ChargeID, b.ChargeID), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.PaymentID, b.PaymentID))
		})
		return slices.DeleteFunc(all, func(d billing.Difference) bool { return chargeID != "" && d.ChargeID != chargeID })
	})
}

// SaveDifferences implements billing.DifferenceStore.
func (l Ledger) SaveDifferences(ctx context.Context, found []billing.Difference, resolved []billing.DifferenceKey) error {
	return l.exec(ctx, "SaveDifferences", func() {
		next := map[billing.DifferenceKey]billing.Difference{}
		for _, d := range found {
			next[d.DifferenceKey] = l.eraseNewDifference(d)
		}
		maps.Copy(next, l.differences)
		for _, key := range resolved {
			delete(next, key)
		}
		l.differences = next
	})
}

// AcknowledgeDifference implements billing.DifferenceStore.
func (l Ledger) AcknowledgeDifference(ctx context.Context, key billing.DifferenceKey, actor, note string) error {
	return l.exec(ctx, "AcknowledgeDifference", func() {
		if d, found := l.differences[key]; found && !d.IsAcknowledged() {
			d.AcknowledgedAt, d.AcknowledgedBy, d.Note = time.Now(), actor, note
			l.differences = maps.Clone(l.differences)
			l.differences[key] = d
		}
	})
}
