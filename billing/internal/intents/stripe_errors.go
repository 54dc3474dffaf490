package intents

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

const (
	minConfirmRekeyDelay   = time.Second
	maxConfirmRekeyDelay   = 30 * time.Minute
	maxForbiddenRekeyDelay = 30 * time.Second
)

// RecordStripeError stores a failed request as the charge's outcome, if the error is about the charge.
// Otherwise it returns err, and the caller retries from the stored row.
func (s Syncer) RecordStripeError(ctx context.Context, c billing.Charge, err error) (billing.Charge, error) {
	failure, ok := errors.AsType[*billing.StripeError](err)
	if !ok {
		return c, err
	}
	if rekeyAt, needed := getRekeyTime(c, failure); needed {
		if time.Now().Before(rekeyAt) {
			failure.RetryAt = rekeyAt
			return c, err
		}
		next := c
		next.Attempt++
		c, _, writeErr := s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionRekeyed, RequestID: failure.RequestID})
		return c, cmp.Or(writeErr, err)
	}
	state, reason := billing.Failed, billing.Reason{Code: billing.ReasonRequestRejected, Text: failure.Message}
	switch kind := failure.Kind; {
	case kind == billing.KindAmountTooSmall && c.IntentID == "":
		state, reason.Code = billing.Skipped, billing.ReasonAmountTooSmall
	case kind == billing.KindAmountTooSmall:
		reason.Code = billing.ReasonAmountTooSmall
	case kind == billing.KindDeclined && c.IntentID != "" && failure.Decline.Soft:
		return s.RecordOutcome(ctx, c, billing.Intent{ID: c.IntentID, Created: c.IntentCreated, Decline: failure.Decline, RequestID: failure.RequestID})
	case kind == billing.KindDeclined && c.IntentID != "":
		state, reason.Code = billing.Declined, billing.ReasonPaymentDeclined
	case kind == billing.KindNotFound:
		reason.Code = billing.ReasonResourceMissing
	case kind == billing.KindUnexpectedState, failure.Subject == billing.SubjectAmount:
	case kind == billing.KindDeclined, kind == billing.KindInvalidRequest:
		return s.recordRejection(ctx, c, failure)
	default:
		return c, err
	}
	return s.RecordUnpaidOutcome(ctx, c, state, reason, failure.RequestID)
}

// getRekeyTime reports whether the attempt's idempotency key has stored an error that need not recur under a new key,
// and when to change the key. ChangedAt is about when the key was first used, so the delays grow without a counter.
func getRekeyTime(c billing.Charge, failure *billing.StripeError) (rekeyAt time.Time, needed bool) {
	switch kind := failure.Kind; {
	case failure.Operation != billing.OpCreateIntent && failure.Operation != billing.OpConfirmIntent:
		return time.Time{}, false
	case kind == billing.KindStored && failure.Operation == billing.OpConfirmIntent:
		// Stripe may still complete this confirm, and it cancels a PaymentIntent that is confirmed too often.
		return c.ChangedAt.Add(max(minConfirmRekeyDelay, min(3*c.ChangedAt.Sub(c.IntentCreated), maxConfirmRekeyDelay))), true
	case kind == billing.KindUnauthorized:
		// Each new key appends to the history, and the permission may be missing for hours.
		return c.ChangedAt.Add(min(c.ChangedAt.Sub(c.CreatedAt)/2, maxForbiddenRekeyDelay)), failure.Replayed
	default:
		return time.Time{}, kind == billing.KindStored || failure.Replayed && (kind == billing.KindNotFound || kind == billing.KindInvalidRequest)
	}
}

// recordRejection stores an error that may be one of the whole Stripe account.
func (s Syncer) recordRejection(ctx context.Context, c billing.Charge, failure *billing.StripeError) (billing.Charge, error) {
	if s.CheckAccountError != nil && c.State.InProgress() {
		switch paused, err := s.CheckAccountError(ctx, c, failure); {
		case err != nil:
			return c, err
		case paused:
			next := s.Hold(c, billing.PausedReason)
			next.Attempt++ // the current idempotency key would replay the error after the resume
			c, _, err = s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionPaused, RequestID: failure.RequestID})
			return c, err
		}
	}
	return s.RecordUnpaidOutcome(ctx, c, billing.Failed, describeRejection(failure), failure.RequestID)
}

func describeRejection(failure *billing.StripeError) billing.Reason {
	switch failure.Subject {
	case billing.SubjectMethodType:
		return billing.Reason{Code: billing.ReasonMethodNotAllowed, Text: "the payment method's type is not enabled for this currency: " + failure.Message}
	case billing.SubjectMandate:
		return billing.Reason{Code: billing.ReasonMandateRequired, Text: "the payment method needs a mandate from the customer: " + failure.Message}
	default:
		return billing.Reason{Code: billing.ReasonRequestRejected, Text: failure.Message}
	}
}
