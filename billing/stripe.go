package billing

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Stripe is the part of Stripe's API that cannot move money. Each method is one request, and fails with a *StripeError.
type Stripe interface {
	// KeyID identifies the API key without revealing it.
	KeyID() string
	// Mode is "live" or "test".
	Mode() string

	CancelIntent(ctx context.Context, intentID string, reason CancelReason) (Intent, error)
	GetIntent(ctx context.Context, intentID string, expansion Expansion) (Intent, error)

	// Each list method returns one page, newest first.
	ListIntents(ctx context.Context, query ListQuery) (Page[Intent], error)
	ListCharges(ctx context.Context, query ListQuery) (Page[Payment], error)
	ListRefunds(ctx context.Context, query ListQuery) (Page[Reversal], error)
	ListDisputes(ctx context.Context, query ListQuery) (Page[Reversal], error)
}

// PaymentStripe adds the requests that move money. Only package payment is given one.
type PaymentStripe interface {
	Stripe
	LinkStripe
	// CreateIntent creates an unconfirmed PaymentIntent, and returns it with DefaultMethodID set.
	CreateIntent(ctx context.Context, scope string, charge Charge) (Intent, error)
	// ListPaymentMethodIDs returns the first limit payment methods that the customer has saved.
	// A key that lacks the permission gets KindInvalidRequest, because charging does not depend on it.
	ListPaymentMethodIDs(ctx context.Context, customerID string, limit int) ([]string, error)
	// CreateRefund moves the money at once.
	CreateRefund(ctx context.Context, request RefundRequest) (Reversal, error)
	// ConfirmIntent confirms the charge's PaymentIntent with its MethodID.
	ConfirmIntent(ctx context.Context, charge Charge) (Intent, error)
}

// LinkStripe has the requests that only payment links send.
type LinkStripe interface {
	// ConfirmIntentOnSession is ConfirmIntent with the customer present. After an authentication, Stripe redirects to returnURL.
	ConfirmIntentOnSession(ctx context.Context, charge Charge, returnURL string) (Intent, error)
	// GetAuthenticationURL returns the bank's page for a PaymentIntent, or "". It contains a client secret, so it must not be logged.
	GetAuthenticationURL(ctx context.Context, intentID string) (string, error)
	// CreateCheckoutSession creates a session that saves a card for the charge's customer, and moves no money.
	CreateCheckoutSession(ctx context.Context, charge Charge, urls LinkURLs) (CheckoutSession, error)
	GetCheckoutSession(ctx context.Context, sessionID string) (CheckoutSession, error)
	SetDefaultMethod(ctx context.Context, customerID, methodID string) error
}

// Expansion names a related object for GetIntent to include.
type Expansion string

// The expansions of a PaymentIntent.
const (
	ExpandNone         Expansion = ""
	ExpandCustomer     Expansion = "customer"
	ExpandLatestCharge Expansion = "latest_charge"
)

// CancelReason is stored on the PaymentIntent, so it survives the loss of the ledger.
type CancelReason string

// The reasons for which ehbilling cancels a PaymentIntent.
const (
	CancelDuplicate CancelReason = "duplicate" // the charge uses another PaymentIntent
	CancelAbandoned CancelReason = "abandoned" // an operator action
)

// ListQuery selects objects by creation time.
type ListQuery struct {
	TimeRange
	CustomerID string
	// IntentID selects the refunds or disputes of one payment.
	IntentID string
	// After is the Next of the previous page.
	After string
	// Limit is the page size; zero means Stripe's maximum.
	Limit int
}

// Page is one page of a list. Next is empty on the last.
type Page[T any] struct {
	Items []T
	Next  string
}

// IntentStatus groups Stripe's statuses into those that billing distinguishes.
type IntentStatus int

// The statuses of an Intent.
const (
	IntentOpen IntentStatus = iota // it can be confirmed or canceled
	IntentProcessing
	IntentPaid
	IntentCanceled
)

// Intent is a PaymentIntent. It has no client secret, so it is safe to log.
type Intent struct {
	// ChargeRequest is read from the PaymentIntent's fields and metadata.
	event.ChargeRequest

	ID             string
	Scope          string
	Status         IntentStatus
	Created        time.Time
	LatestChargeID string
	Decline        Decline
	CancelReason   CancelReason
	RequestID      string
	// Adjustment is read from the metadata, and is nil if that has none.
	Adjustment *Adjustment

	DefaultMethodID string // set by CreateIntent and ExpandCustomer
	RefundedMinor   int64  // set by ExpandLatestCharge
	Disputed        bool   // set by ExpandLatestCharge
}

// IsPaidOrProcessing reports whether money has moved or is moving.
func (i Intent) IsPaidOrProcessing() bool {
	return i.Status == IntentPaid || i.Status == IntentProcessing
}

// HasAttemptAfter reports whether Stripe attempted a payment after the Stripe Charge with the given id, which may be "".
func (i Intent) HasAttemptAfter(baselineChargeID string) bool {
	return i.LatestChargeID != "" && i.LatestChargeID != baselineChargeID
}

// HasSameTerms reports whether the amount, currency and customer are those of the charge.
func (i Intent) HasSameTerms(c Charge) bool {
	return i.AmountMinor == c.AmountMinor && i.Currency == c.Currency && i.CustomerID == c.CustomerID
}

// Decline says why a PaymentIntent's latest attempt failed.
type Decline struct {
	Reason                 string
	RequiresAuthentication bool
	// Soft means that the same payment method may succeed in a few days.
	Soft bool
}

// Payment is a Stripe Charge, created by any system.
type Payment struct {
	ID, IntentID, CustomerID string
	AmountMinor              int64
	Currency                 string
	Created                  time.Time
	// External is set if the payment lacks ehbilling's metadata, and Void if it failed or was refunded in full.
	External, Void bool
	// Refunded is the zero value for an external payment.
	Refunded RefundedAmount
}

// RefundedAmount is the sum of the refunds of the payment that collected one ledger row.
type RefundedAmount struct {
	Scope, RowID string
	AmountMinor  int64
}
