// Package intents keeps ledger rows in agreement with their PaymentIntents, on behalf of
// packages payment, operator and reconcile.
//
// Invariant: it reads and cancels PaymentIntents and records their outcomes, but cannot
// move money, because billing.Stripe has no method that does. Stripe is the source of
// truth for what was paid.
package intents

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/internal/store"
)

// Syncer reads Stripe and writes the ledger for one unit of work.
type Syncer struct {
	store.Writer

	Stripe billing.Stripe
	// Record is the event's record, if an event started the work.
	Record *event.Record
	// CheckAccountError, unless nil, is given each rejection that is not about the customer, before it fails a charge
	// in progress. If it reports that charging is paused, the charge is held instead.
	CheckAccountError func(context.Context, billing.Charge, *billing.StripeError) (paused bool, err error)
}

// Listing is a customer's PaymentIntents since their scan watermark, newest first, or the error of the list request.
type Listing struct {
	own      []billing.Intent // of the charge for which the list was requested
	others   []billing.Intent
	newestAt time.Time
	from     time.Time // the created[gte] bound of the request
	err      error
}

// ListCustomerIntents lists the PaymentIntents of the charge's customer. It changes nothing, in the ledger or at Stripe.
func (s Syncer) ListCustomerIntents(ctx context.Context, c billing.Charge) Listing {
	intents, err := listAll(ctx, s.Stripe.ListIntents, billing.ListQuery{From: c.ScanWatermark.Time, CustomerID: c.CustomerID})
	listing := Listing{from: c.ScanWatermark.Time, err: err}
	for _, intent := range intents {
		listing.newestAt = billing.MaxTime(listing.newestAt, intent.Created)
		if intent.ChargeID == c.ChargeID {
			listing.own = append(listing.own, intent)
		} else {
			listing.others = append(listing.others, intent)
		}
	}
	return listing
}

// loadChargeIntents returns every PaymentIntent of the charge that may not be canceled, oldest first.
// If the customer does not exist at Stripe, it returns only the row's own. A stale listing is an error, so that the
// caller lists again: it may also lack an older PaymentIntent of the charge.
func (s Syncer) loadChargeIntents(ctx context.Context, c billing.Charge, listing Listing) ([]billing.Intent, error) {
	if listing.err != nil && !billing.HasErrorKind(listing.err, billing.KindNotFound) {
		return nil, listing.err
	}
	intents := listing.own
	if !slices.ContainsFunc(intents, func(i billing.Intent) bool { return i.ID == c.IntentID }) {
		attached, err := s.Stripe.GetIntent(ctx, c.IntentID, billing.ExpandNone)
		if err != nil {
			return nil, err
		}
		if listing.err == nil && attached.CustomerID == c.CustomerID && attached.Created.Unix() >= listing.from.Unix() {
			return nil, &billing.StripeError{
				Operation: billing.OpListIntents, Message: "the list of the customer's PaymentIntents is stale: it lacks " + attached.ID,
			}
		}
		intents = append(intents, attached)
	}
	slices.Reverse(intents) // Stripe's order breaks ties within a second, so that all instances agree
	slices.SortStableFunc(intents, func(a, b billing.Intent) int { return a.Created.Compare(b.Created) })
	return intents, nil
}

// CancelIntents cancels the open PaymentIntents except keepID. After an error, one of them may have been paid meanwhile.
func (s Syncer) CancelIntents(ctx context.Context, intents []billing.Intent, keepID string, reason billing.CancelReason) error {
	for _, intent := range intents {
		if intent.ID == keepID || intent.Status != billing.IntentOpen {
			continue
		}
		_, err := s.Stripe.CancelIntent(ctx, intent.ID, reason)
		if current := getIntentFromStateError(err); err != nil && (current == nil || current.Status != billing.IntentCanceled) {
			return err
		}
	}
	return nil
}

// getIntentFromStateError returns the PaymentIntent whose status caused err, or nil.
func getIntentFromStateError(err error) *billing.Intent {
	if failure := billing.AsStripeError(err, billing.KindUnexpectedState); failure != nil {
		return failure.Intent
	}
	return nil
}
