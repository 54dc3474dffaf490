package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
)

// loadPayments stores the external payments of a page, and remembers the terms that both an external payment and a charge have.
// ehbilling's own payments count too, because the external payment that one of them duplicates may be older than the range.
func (c *comparer) loadPayments(ctx context.Context, page []billing.Payment) error {
	if err := c.syncer.SaveExternalPayments(ctx, page); err != nil {
		return err
	}
	terms := map[billing.Terms]bool{}
	for _, payment := range page {
		if !c.matchedTerms[payment.Terms()] {
			terms[payment.Terms()] = true
		}
	}
	groups, err := c.syncer.Ledger.GetMatchGroups(ctx, slices.Collect(maps.Keys(terms)), billing.States)
	if err != nil {
		return err
	}
	for matched := range groups {
		c.matchedTerms[matched] = true
	}
	c.reportProgress(len(page))
	return nil
}

// listRefundsAndDeleteRefundedPayments lists a page of refunds, and removes the external payments that those return in full.
// Otherwise a payment that was refunded after it was loaded would still hold a charge.
func (r Reconciler) listRefundsAndDeleteRefundedPayments(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Reversal], error) {
	page, err := r.Syncer.Stripe.ListRefunds(ctx, query)
	refunds := slices.DeleteFunc(slices.Clone(page.Items), func(refund billing.Reversal) bool { return refund.HasFailed() || refund.ChargeID != "" })
	if err != nil || len(refunds) == 0 {
		return page, err
	}
	return page, r.Syncer.Ledger.DeleteRefundedPayments(ctx, refunds)
}

// compareExternalPayments reports the external payments that duplicate a charge.
// It runs after the whole range is loaded, because a match depends on the customer's other payments.
func (r Reconciler) compareExternalPayments(ctx context.Context, c *comparer) error {
	controls, err := c.syncer.Ledger.GetControls(ctx)
	if err != nil {
		return err
	}
	loadedFrom := c.From
	if loaded := controls.Scan.Payments; loaded.Done {
		loadedFrom = billing.MinTime(loadedFrom, loaded.From)
	}
	allTerms := slices.SortedFunc(maps.Keys(c.matchedTerms), func(a, b billing.Terms) int {
		return cmp.Or(cmp.Compare(a.CustomerID, b.CustomerID), cmp.Compare(a.Currency, b.Currency), cmp.Compare(a.AmountMinor, b.AmountMinor))
	})
	for batch := range slices.Chunk(allTerms, billing.BatchSize) {
		groups, err := c.syncer.LoadMatchGroups(ctx, batch, billing.States, loadedFrom)
		if err != nil {
			return err
		}
		for _, terms := range batch {
			if err := r.compareGroup(ctx, c, terms, groups[terms]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Reconciler) compareGroup(ctx context.Context, c *comparer, terms billing.Terms, group billing.MatchGroup) error {
	kind := c.syncer.Rules.PeriodKind
	duplicates := findDuplicatePayments(group, c)
	earliest := time.Now()
	for _, charge := range group.Charges {
		earliest = billing.MinTime(earliest, charge.GetMatchStart(kind))
	}
	// A stored payment outside the range may have been refunded since, and one that an import accounts for may be missing.
	if len(duplicates) > 0 && (earliest.Before(c.From) || !c.To.IsZero()) {
		earliest = earliest.Truncate(time.Second)
		query := billing.ListQuery{From: earliest, CustomerID: terms.CustomerID}
		err := intents.ForEachPage(ctx, r.Retry.Do, query, c.syncer.Stripe.ListCharges, func(page []billing.Payment) error { return c.syncer.SaveExternalPayments(ctx, page) })
		if err != nil && !billing.HasErrorKind(err, billing.KindNotFound) { // the customer may have been deleted
			return err
		}
		groups, err := c.syncer.LoadMatchGroups(ctx, []billing.Terms{terms}, billing.States, earliest)
		if err != nil {
			return err
		}
		duplicates = findDuplicatePayments(groups[terms], c)
	}
	for _, d := range duplicates {
		if err := c.reportDifference(d); err != nil {
			return err
		}
	}
	return nil
}

// findDuplicatePayments returns the group's differences that the comparison selects.
func findDuplicatePayments(group billing.MatchGroup, c *comparer) (differences []billing.Difference) {
	for _, match := range group.MatchPayments(c.syncer.Rules.PeriodKind) {
		payment, charge := match.Payment, match.Charge
		detail := "another system's payment has the same customer and amount, and no other charge accounts for it"
		switch {
		case charge.State == billing.Held && payment.ChargeID == "":
			detail = "another system's payment has the same customer and amount as this held charge"
		case !charge.State.IsPaidOrProcessing(), charge.RefundedMinor >= charge.AmountMinor,
			charge.ReasonCode == billing.ReasonAlsoPaidElsewhere: // reported as PaidTwice
			continue
		}
		d := newDifference(billing.BilledElsewhere, charge, payment.DisplayID(), detail)
		d.OccurredAt = billing.MaxTime(payment.Created, cmp.Or(charge.PaidAt, charge.ChangedAt))
		startedAt := billing.MinTime(payment.Created, cmp.Or(charge.IntentCreated, charge.CreatedAt))
		if !d.OccurredAt.Before(c.From) && (c.To.IsZero() || startedAt.Before(c.To)) && c.selectsPeriod(charge.Period) {
			differences = append(differences, d)
		} else {
			delete(c.unconfirmed, d.DifferenceKey)
		}
	}
	return differences
}
