package intents

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// DeduplicateIntents is payment step 4. It reports true if the row's PaymentIntent is the only one of its charge that is
// not canceled, and Stripe has not processed this attempt. Otherwise it has recorded what it found, or the row has changed.
func (s Syncer) DeduplicateIntents(ctx context.Context, c billing.Charge, listing Listing) (_ billing.Charge, mayConfirm bool, err error) {
	intents, err := s.loadChargeIntents(ctx, c, listing)
	if err != nil {
		c, err = s.RecordStripeError(ctx, c, err)
		return c, false, err
	}
	selected, found := selectIntent(c, intents)
	if found && selected.Status == billing.IntentOpen && selected.ID != c.IntentID {
		var written bool
		if c, written, err = s.WriteCharge(ctx, c, c.WithIntent(selected), billing.HistoryEntry{Action: billing.ActionAdopted}); !written {
			return c, false, err
		}
	}
	if err := s.CancelIntents(ctx, intents, selected.ID, billing.CancelDuplicate); err != nil {
		return c, false, err
	}
	switch {
	case !found:
		c, err = s.RecordOutcome(ctx, c, billing.Intent{Status: billing.IntentCanceled})
	case selected.IsPaidOrProcessing() || selected.HasAttemptAfter(c.BaselineChargeID):
		c, err = s.adoptOutcome(ctx, c, selected)
	case listing.err != nil: // the customer does not exist
		c, err = s.RecordStripeError(ctx, c, listing.err)
	default:
		return c, true, nil
	}
	return c, false, err
}

// selectIntent picks the one PaymentIntent that a charge keeps: a paid one, else a processing one,
// else an open one with the charge's terms. intents must be sorted oldest first.
func selectIntent(c billing.Charge, intents []billing.Intent) (billing.Intent, bool) {
	for _, status := range [...]billing.IntentStatus{billing.IntentPaid, billing.IntentProcessing, billing.IntentOpen} {
		for _, intent := range intents {
			if intent.Status == status && (intent.IsPaidOrProcessing() || intent.HasSameTerms(c)) {
				return intent, true
			}
		}
	}
	return billing.Intent{}, false
}

// CancelChargeIntents makes sure that Stripe cannot collect the charge, before an operator closes or changes it.
// If Stripe has already collected it, that payment is recorded and the error matches billing.ErrNotAllowed.
func (s Syncer) CancelChargeIntents(ctx context.Context, c billing.Charge) error {
	// Without an attached PaymentIntent nothing can be confirmed, because attaching one fails once the row has changed.
	if c.IntentID == "" || s.DryRun {
		return nil
	}
	intents, err := s.loadChargeIntents(ctx, c, s.ListCustomerIntents(ctx, c))
	if err != nil {
		return err
	}
	selected, found := selectIntent(c, intents)
	if !found || !selected.IsPaidOrProcessing() {
		return s.CancelIntents(ctx, intents, "", billing.CancelAbandoned)
	}
	if c, err = s.adoptPayment(ctx, c, selected); err != nil {
		return err
	}
	return billing.NewNotAllowedError("Stripe has already collected charge %s: its state is now %q", c.ChargeID, c.State)
}
