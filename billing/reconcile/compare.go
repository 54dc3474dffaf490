package reconcile

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Comparison holds the options of Compare.
type Comparison struct {
	// TimeRange selects PaymentIntents by creation time.
	billing.TimeRange
	// CustomerID, if set, selects that customer's payments at Stripe. NotPaid is then not reported.
	CustomerID string
	// Period, if set, selects the payments of that billing period's charges.
	Period string
	// Repair rebuilds rows from Stripe, cancels duplicate PaymentIntents and records refunds.
	Repair bool
	// OnDifference is called for each difference that is not acknowledged. An error from it ends the comparison.
	OnDifference func(billing.Difference) error
	// OnProgress, unless nil, is given the number of Stripe objects compared so far.
	OnProgress func(objectCount int)
}

// Result holds the counts of a comparison.
type Result struct {
	Payments, Differences, Repaired int
	// Acknowledged differences are not included in Differences.
	Acknowledged int
}

// comparer holds the state of one comparison.
type comparer struct {
	Comparison

	syncer      intents.Syncer
	result      Result
	startedAt   time.Time
	objectCount int
	// paidIntents has a hash of each paid PaymentIntent's id, so a million take 20 MB.
	paidIntents map[uint64]struct{}
	hashSeed    maphash.Seed
	// unrecordedIntents has, by charge id, the first payment seen of each charge whose row shows none.
	unrecordedIntents map[string]string
	// adjustedIDs has the adjusted charges whose first payment was compared.
	adjustedIDs map[string]bool
	// matchedTerms has the terms that an external payment and a charge share.
	matchedTerms map[billing.Terms]bool

	acknowledged map[billing.DifferenceKey]bool
	// unconfirmed has the stored differences that this comparison covers and has not found again.
	unconfirmed map[billing.DifferenceKey]bool
	unsaved     []billing.Difference
}

// Compare compares Stripe's payments with the ledger, and stores the differences and the external payments that it finds.
func (r Reconciler) Compare(ctx context.Context, comparison Comparison) (Result, error) {
	// Stripe's filters take whole seconds, and the ledger must be queried for the same range.
	comparison.From, comparison.To = comparison.From.Truncate(time.Second), comparison.To.Truncate(time.Second)
	c := &comparer{
		Comparison: comparison, syncer: r.Syncer, startedAt: time.Now(),
		paidIntents: map[uint64]struct{}{}, hashSeed: maphash.MakeSeed(), unrecordedIntents: map[string]string{},
		adjustedIDs:  map[string]bool{},
		matchedTerms: map[billing.Terms]bool{}, acknowledged: map[billing.DifferenceKey]bool{}, unconfirmed: map[billing.DifferenceKey]bool{},
	}
	query := billing.ListQuery{TimeRange: c.TimeRange, CustomerID: c.CustomerID}
	err := r.Retry.Do(ctx, func() error { _, err := r.Account.CheckAccount(ctx); return err })
	if err == nil {
		err = c.loadStoredDifferences(ctx)
	}
	if err == nil {
		err = intents.ForEachPage(ctx, r.Retry.Do, query, r.Syncer.Stripe.ListIntents, func(page []billing.Intent) error { return c.compareIntents(ctx, page) })
	}
	if err == nil && c.CustomerID == "" {
		err = c.findUnpaidCharges(ctx)
	}
	if err == nil {
		err = intents.ForEachPage(ctx, r.Retry.Do, query, r.Syncer.Stripe.ListCharges, func(page []billing.Payment) error { return c.loadPayments(ctx, page) })
	}
	if err == nil && c.Repair {
		err = r.syncReversals(ctx, c.TimeRange)
	}
	if err == nil {
		err = r.compareNetAmounts(ctx, c)
	}
	if err == nil {
		err = r.compareExternalPayments(ctx, c)
	}
	if err == nil {
		err = c.saveDifferences(ctx, slices.Collect(maps.Keys(c.unconfirmed)))
	}
	return c.result, err
}

func (c *comparer) reportProgress(count int) {
	if c.objectCount += count; c.OnProgress != nil {
		c.OnProgress(c.objectCount)
	}
}

// compareIntents compares one page. Every step that may be retried comes before the first difference is reported.
func (c *comparer) compareIntents(ctx context.Context, page []billing.Intent) error {
	if err := c.saveDifferences(ctx, nil); err != nil {
		return err
	}
	if err := c.syncer.CheckIntentSettings(page); err != nil && c.Repair {
		return err
	}
	own, rows, err := c.syncer.LoadCharges(ctx, page)
	if err != nil {
		return err
	}
	own = slices.DeleteFunc(own, func(intent billing.Intent) bool { return !c.selectsPeriod(intent.Period) })
	for i, intent := range own {
		if row := rows[intent.ChargeID]; intent.Status == billing.IntentPaid && row.State == billing.Succeeded && row.IntentID != intent.ID {
			if own[i], err = c.syncer.Stripe.GetIntent(ctx, intent.ID, billing.ExpandLatestCharge); err != nil {
				return err
			}
		}
	}
	if c.Repair {
		if _, err := c.syncer.ReconcileIntents(ctx, own, time.Time{}); err != nil {
			return err
		}
		clear(c.unrecordedIntents) // those of earlier pages now have rows
	}
	for _, intent := range own {
		if !intent.IsPaidOrProcessing() {
			continue
		}
		if intent.Status == billing.IntentPaid {
			c.paidIntents[maphash.String(c.hashSeed, intent.ID)] = struct{}{}
		}
		if rows[intent.ChargeID].IsAdjusted() {
			c.adjustedIDs[intent.ChargeID] = true
		}
		c.result.Payments++
		kind, detail := c.comparePayment(intent, rows[intent.ChargeID])
		if kind == "" {
			continue
		}
		d := newDifference(kind, billing.Charge{ChargeRequest: intent.ChargeRequest}.WithIntent(intent), intent.ID, detail)
		d.Repaired = c.Repair && kind == billing.NotInLedger
		if err := c.reportDifference(d); err != nil {
			return err
		}
	}
	c.reportProgress(len(page))
	return nil
}

// comparePayment compares a paid or processing PaymentIntent with its row. It returns no kind if they agree.
func (c *comparer) comparePayment(intent billing.Intent, row billing.Charge) (kind billing.DifferenceKind, detail string) {
	recorded := row.State.IsPaidOrProcessing()
	switch firstIntentID := c.unrecordedIntents[intent.ChargeID]; {
	case recorded && row.IntentID != intent.ID && intent.RefundedMinor >= intent.AmountMinor:
		return "", "" // a second payment that was refunded in full
	case recorded && row.IntentID != intent.ID:
		return billing.PaidTwice, "also paid by " + row.IntentID
	case row.State == billing.PaidElsewhere, row.ReasonCode == billing.ReasonAlsoPaidElsewhere && row.RefundedMinor < row.AmountMinor:
		return billing.PaidTwice, "also marked paid elsewhere"
	case recorded && !intent.HasSameTerms(row):
		return billing.OtherAmount, fmt.Sprintf("the ledger has %s from %s", money.Format(row.AmountMinor, row.Currency), row.CustomerID)
	case recorded:
		return "", ""
	case firstIntentID != "":
		return billing.PaidTwice, "also paid by " + firstIntentID
	case row.State == billing.Prepared && row.IntentID == intent.ID && row.DueAt.After(c.startedAt):
		return "", "" // an instance has the charge in flight
	}
	c.unrecordedIntents[intent.ChargeID] = intent.ID
	if !row.Exists() {
		return billing.NotInLedger, "the ledger has no such charge"
	}
	return billing.NotInLedger, "the ledger has it as " + string(row.State)
}

// findUnpaidCharges reports the rows that have succeeded although Stripe did not list their PaymentIntent as paid.
func (c *comparer) findUnpaidCharges(ctx context.Context) error {
	var after billing.Charge
	for {
		page, err := c.syncer.Ledger.ListPaidCharges(ctx, c.TimeRange, after, billing.BatchSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, row := range page {
			if _, listed := c.paidIntents[maphash.String(c.hashSeed, row.IntentID)]; listed || !c.selectsPeriod(row.Period) || c.wasPaidAfterListing(ctx, row) {
				continue
			}
			if err := c.reportDifference(newDifference(billing.NotPaid, row, row.IntentID, "Stripe shows no such payment")); err != nil {
				return err
			}
		}
		after = page[len(page)-1]
	}
}

func (c *comparer) wasPaidAfterListing(ctx context.Context, row billing.Charge) bool {
	switch {
	case row.ChangedAt.After(c.startedAt):
		return true
	case row.ChangedAt.After(c.startedAt.Add(-intents.WatermarkMargin)): // within the clock skew of two machines
		intent, err := c.syncer.Stripe.GetIntent(ctx, row.IntentID, billing.ExpandNone)
		return err == nil && intent.Status == billing.IntentPaid
	}
	return false
}
