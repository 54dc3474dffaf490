package billing

import (
	"errors"
	"slices"
	"time"
)

// ErrorKind says what a failed Stripe request proves.
type ErrorKind int

// The kinds of StripeError.
const (
	KindUnknown         ErrorKind = iota // there was no usable reply, so money may have moved
	KindStored                           // as KindUnknown, and the idempotency key now replays this error
	KindBusy                             // another request has locked the idempotency key or the PaymentIntent
	KindRateLimited                      // the request was not executed
	KindUnauthorized                     // the API key or the base URL is wrong, whatever the charge
	KindNotFound                         // the customer, method or PaymentIntent does not exist in the key's account
	KindDeclined                         // Stripe attempted the payment, and it failed
	KindUnexpectedState                  // the PaymentIntent's status does not allow the request
	KindAmountTooSmall                   // the amount is below Stripe's minimum
	KindInvalidRequest                   // Stripe rejected the parameters
)

// RejectionSubject says which part of a request Stripe rejected.
type RejectionSubject int

// The subjects of a KindInvalidRequest error.
const (
	SubjectUnknown RejectionSubject = iota
	SubjectAmount
	SubjectMethodType // the PaymentIntent does not allow the payment method's type
	SubjectMandate    // the payment method needs a mandate, and has no valid one
)

// StripeError is a failed request. It contains no secret.
type StripeError struct {
	Kind      ErrorKind
	Message   string
	RequestID string
	// Status is the HTTP status, or zero if there was no error response.
	Status int
	// Replayed is set when Stripe returned the reply that it had stored under the idempotency key.
	Replayed bool
	// ConcurrencyLimited is set for a KindRateLimited error whose cause is the number of requests in flight.
	ConcurrencyLimited bool
	// Intent is the PaymentIntent in the reply, or nil.
	Intent *Intent
	// Decline is set with KindDeclined.
	Decline Decline
	// Subject is set with KindInvalidRequest.
	Subject RejectionSubject
	// RetryAt, unless zero, is the time before which sending the request again only replays this error.
	RetryAt time.Time
	// Operation is set by InterceptStripe.
	Operation StripeOperation
}

func (e *StripeError) Error() string { return "Stripe: " + e.Message }

// AsStripeError returns the *StripeError in err if it has one of the kinds, and otherwise nil.
func AsStripeError(err error, kinds ...ErrorKind) *StripeError {
	if failure, ok := errors.AsType[*StripeError](err); ok && slices.Contains(kinds, failure.Kind) {
		return failure
	}
	return nil
}

// HasErrorKind reports whether err is a *StripeError with one of the kinds.
func HasErrorKind(err error, kinds ...ErrorKind) bool { return AsStripeError(err, kinds...) != nil }
