package store

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// SaveExternalPayments stores the external payments of a page of Stripe Charges, and removes those that failed or were refunded.
func (w Writer) SaveExternalPayments(ctx context.Context, page []billing.Payment) error {
	var (
		external []billing.Payment
		voidIDs  []string
	)
	for _, payment := range page {
		switch {
		case !payment.External || payment.CustomerID == "":
		case payment.Void:
			voidIDs = append(voidIDs, payment.ID)
		default:
			external = append(external, payment)
		}
	}
	if external == nil && voidIDs == nil {
		return nil
	}
	return w.Ledger.SaveExternalPayments(ctx, external, voidIDs)
}

// LoadMatchGroups returns the groups that have a charge in one of the states, after it has recorded which payment each
// paid_elsewhere charge accounts for. loadedFrom is the time since which the ledger has every payment with these terms.
func (w Writer) LoadMatchGroups(ctx context.Context, terms []billing.Terms, states []billing.State, loadedFrom time.Time,
) (map[billing.Terms]billing.MatchGroup, error) {
	for {
		groups, err := w.Ledger.GetMatchGroups(ctx, terms, states)
		var links []billing.PaymentLink
		for _, group := range groups {
			links = append(links, group.LinkPaidElsewhere(w.Rules.PeriodKind, loadedFrom)...)
		}
		if err != nil || links == nil || w.DryRun {
			return groups, err
		}
		if count, err := w.Ledger.LinkExternalPayments(ctx, links); err != nil || count == len(links) {
			return groups, err
		}
	}
}

// ClaimExternalPayment links the charge to the external payment that matches it, and returns that payment or the zero
// value. It makes no query unless the ledger has a payment that is recent enough.
func (w Writer) ClaimExternalPayment(ctx context.Context, c billing.Charge, isInsert bool, controls billing.Controls) (billing.Payment, error) {
	query := billing.ExternalPaymentQuery{Terms: billing.GetTerms(c.ChargeRequest), ChargeID: c.ChargeID, From: c.GetMatchStart(w.Rules.PeriodKind), IsInsert: isInsert}
	if controls.NewestExternalPaymentAt.Before(query.From) || c.Review == billing.ReviewReleased {
		return billing.Payment{}, nil
	}
	for {
		payment, err := w.Ledger.FindExternalPayment(ctx, query)
		if err != nil || payment.ID == "" || payment.ChargeID == c.ChargeID {
			return payment.Payment, err
		}
		// A charge that was imported or marked paid has the first claim, although its payment may have been loaded later.
		groups, err := w.LoadMatchGroups(ctx, []billing.Terms{query.Terms}, []billing.State{billing.PaidElsewhere}, controls.Scan.Payments.From)
		if err != nil {
			return billing.Payment{}, err
		}
		if w.DryRun {
			if group, found := groups[query.Terms]; found {
				return group.FindUnlinkedPayment(query.From), nil
			}
			return payment.Payment, nil
		}
		if count, err := w.Ledger.LinkExternalPayments(ctx, []billing.PaymentLink{{Payment: payment, ChargeID: c.ChargeID}}); err != nil || count == 1 {
			return payment.Payment, err
		}
	}
}
