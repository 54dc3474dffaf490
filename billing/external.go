package billing

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

const (
	// enqueueMargin allows for a system that charges shortly before the event is published.
	enqueueMargin = time.Hour
	// clockSkewMargin allows for the difference between Stripe's clock and that of an operator's machine.
	clockSkewMargin = time.Minute
)

// Terms returns the payment's customer, currency and amount.
func (p Payment) Terms() Terms {
	return Terms{CustomerID: p.CustomerID, AmountMinor: p.AmountMinor, Currency: p.Currency}
}

// DisplayID is the id that the Stripe Dashboard shows: that of the PaymentIntent, if there is one.
func (p Payment) DisplayID() string { return cmp.Or(p.IntentID, p.ID) }

// ExternalPayment is a stored payment that another system made.
type ExternalPayment struct {
	Payment

	// ChargeID is the charge that is linked to the payment, because it was held for it or is marked paid by it.
	ChargeID string
}

// ExternalPaymentQuery selects the external payment of one charge.
type ExternalPaymentQuery struct {
	Terms

	ChargeID string
	// From is the start of the charge's match window.
	From time.Time
	// IsInsert makes the query select nothing if the charge already has a row.
	IsInsert bool
}

// MatchGroup is the external payments, oldest first, and the charges, in insertion order, that have the same terms.
type MatchGroup struct {
	Payments []ExternalPayment
	Charges  []Charge
}

// PaymentLink changes an external payment's ChargeID, if that still has the value in Payment.
type PaymentLink struct {
	Payment  ExternalPayment
	ChargeID string
}

// PaymentMatch is an external payment and the one charge that it matches.
type PaymentMatch struct {
	Payment ExternalPayment
	Charge  Charge
}

// ExternalPaymentStore stores the Stripe account's external payments.
type ExternalPaymentStore interface {
	// SaveExternalPayments inserts the payments that are new, and deletes those with the ids in voidIDs.
	SaveExternalPayments(ctx context.Context, payments []Payment, voidIDs []string) error
	// DeleteRefundedPayments deletes each payment whose whole amount one of the refunds returns.
	DeleteRefundedPayments(ctx context.Context, refunds []Reversal) error
	// FindExternalPayment returns the payment that is linked to the charge, or else the oldest one in the window that has no
	// link, or else one that was linked to the charge before its amount or currency was corrected, or else the zero value.
	FindExternalPayment(ctx context.Context, query ExternalPaymentQuery) (ExternalPayment, error)
	// LinkExternalPayments returns the number of links that it stored.
	LinkExternalPayments(ctx context.Context, links []PaymentLink) (int, error)
	// GetMatchGroups returns the groups that have an external payment and a charge in one of the states. terms must be distinct.
	GetMatchGroups(ctx context.Context, terms []Terms, states []State) (map[Terms]MatchGroup, error)
}

// GetMatchStart returns the time from which an external payment can match the charge: the end of its period, or one hour
// before its event was enqueued, whichever is earlier. A payment for the previous period is older than both.
func (c Charge) GetMatchStart(kind event.PeriodKind) time.Time {
	if c.IsSupplement() {
		return c.CreatedAt // no other system knew of the difference before
	}
	enqueuedAt := cmp.Or(c.EnqueuedAt, c.CreatedAt, time.Now())
	return MinTime(kind.End(c.Period), enqueuedAt.Add(-enqueueMargin))
}

func checkExternalPayment(input HoldInput) Reason {
	if input.ExternalPayment.ID == "" {
		return Reason{}
	}
	return NewPossibleDuplicateReason(input.Charge, input.ExternalPayment)
}

// NewPossibleDuplicateReason describes the hold for an external payment.
func NewPossibleDuplicateReason(c Charge, payment Payment) Reason {
	match := "has the same customer and amount"
	if payment.AmountMinor != c.AmountMinor || payment.Currency != c.Currency {
		match = "has the amount that the charge had before its correction, " + money.Format(payment.AmountMinor, payment.Currency)
	}
	return Reason{ReasonPossibleDuplicate, fmt.Sprintf("another system may have billed it: payment %s of %s %s",
		payment.DisplayID(), payment.Created.UTC().Format("2006-01-02 15:04 UTC"), match)}
}

// LinkPaidElsewhere links one payment to each paid_elsewhere charge that has none, and returns the new links. A charge takes
// the oldest payment between its match start and the operator's action. If all of those are linked, it takes one from
// a charge that was only held for it. loadedFrom is the time from which the group has every payment: a charge whose
// match start is earlier is skipped, because it would take a later period's payment in place of its own.
func (g MatchGroup) LinkPaidElsewhere(kind event.PeriodKind, loadedFrom time.Time) (links []PaymentLink) {
	linked, paidElsewhere := map[string]bool{}, map[string]bool{}
	for _, payment := range g.Payments {
		linked[payment.ChargeID] = true
	}
	var unlinked []Charge
	for _, c := range g.Charges {
		paidElsewhere[c.ChargeID] = c.State == PaidElsewhere
		if c.State == PaidElsewhere && !linked[c.ChargeID] && !c.GetMatchStart(kind).Before(loadedFrom) {
			unlinked = append(unlinked, c)
		}
	}
	// Latest first, so that a period that was paid outside Stripe does not take the next period's payment.
	sortByMatchStart(unlinked, kind)
	slices.Reverse(unlinked)
	for _, takesLinked := range []bool{false, true} {
		var available []*ExternalPayment
		for i, payment := range g.Payments {
			if payment.ChargeID == "" || takesLinked && !paidElsewhere[payment.ChargeID] {
				available = append(available, &g.Payments[i])
			}
		}
		unlinked = slices.DeleteFunc(unlinked, func(c Charge) bool {
			index, _ := slices.BinarySearchFunc(available, c.GetMatchStart(kind), func(p *ExternalPayment, t time.Time) int { return p.Created.Compare(t) })
			if index == len(available) || available[index].Created.After(c.PaidAt.Add(clockSkewMargin)) {
				return false
			}
			links = append(links, PaymentLink{*available[index], c.ChargeID})
			available[index].ChargeID = c.ChargeID
			available = slices.Delete(available, index, index+1)
			return true
		})
	}
	return links
}

// MatchPayments returns the charge of each payment that matches one. A payment without a link matches the charge with the
// latest match start before it. That choice is not stored, so the payment can still hold a charge whose event is read later.
func (g MatchGroup) MatchPayments(kind event.PeriodKind) (matches []PaymentMatch) {
	linked, byID := map[string]bool{}, map[string]Charge{}
	for _, payment := range g.Payments {
		linked[payment.ChargeID] = true
	}
	var upcoming []Charge
	for _, c := range g.Charges {
		byID[c.ChargeID] = c
		if c.State.IsPaidOrProcessing() || !linked[c.ChargeID] && c.State != PaidElsewhere && c.State != Skipped {
			upcoming = append(upcoming, c)
		}
	}
	sortByMatchStart(upcoming, kind)
	var (
		candidates []Charge // a stack, with the latest match start on top
		lastPaid   Charge
	)
	for _, payment := range g.Payments {
		if payment.ChargeID != "" {
			if c, found := byID[payment.ChargeID]; found {
				matches = append(matches, PaymentMatch{payment, c})
			}
			continue
		}
		for len(upcoming) > 0 && !upcoming[0].GetMatchStart(kind).After(payment.Created) {
			candidates, upcoming = append(candidates, upcoming[0]), upcoming[1:]
		}
		// A third payment of a paid charge belongs to that charge too, and not to an earlier period.
		c, last := lastPaid, len(candidates)-1
		if last >= 0 && candidates[last].Period >= lastPaid.Period {
			c, candidates = candidates[last], candidates[:last]
		}
		if c.State.IsPaidOrProcessing() {
			lastPaid = c
		}
		if c.Exists() {
			matches = append(matches, PaymentMatch{payment, c})
		}
	}
	return matches
}

// ListPaymentsOfCharge returns the payments that match one charge of the group.
func (g MatchGroup) ListPaymentsOfCharge(chargeID string, controls Controls) (payments []ExternalPayment) {
	g.LinkPaidElsewhere(controls.Settings.PeriodKind, controls.Scan.Payments.From)
	for _, match := range g.MatchPayments(controls.Settings.PeriodKind) {
		if match.Charge.ChargeID == chargeID {
			payments = append(payments, match.Payment)
		}
	}
	return payments
}

func sortByMatchStart(charges []Charge, kind event.PeriodKind) {
	slices.SortStableFunc(charges, func(a, b Charge) int {
		return cmp.Or(a.GetMatchStart(kind).Compare(b.GetMatchStart(kind)), cmp.Compare(a.Period, b.Period))
	})
}

// FindUnlinkedPayment returns the oldest payment without a link that was created at from or later, or the zero value.
func (g MatchGroup) FindUnlinkedPayment(from time.Time) Payment {
	for _, payment := range g.Payments {
		if payment.ChargeID == "" && !payment.Created.Before(from) {
			return payment.Payment
		}
	}
	return Payment{}
}
