package billing

import (
	"cmp"
	"slices"
	"time"
)

const (
	// MaxAttempts is the number of attempts after which a new payment method starts no retry. Card networks limit reattempts.
	MaxAttempts = 8
	// MethodChangeWindow is how long after the first attempt a new payment method starts a retry.
	MethodChangeWindow = 30 * 24 * time.Hour
	// MaxLinkUses bounds the attempts and Checkout Sessions that the links of one charge start, so that they cannot test cards.
	MaxLinkUses = 10
)

// Collection is the state of the attempts to collect a charge. It is the zero value until the first retry or use of a link.
type Collection struct {
	// RepeatCount is the number of attempts after the first. Unlike Charge.Attempt, a new idempotency key does not change it.
	RepeatCount int `json:"repeatCount,omitzero"`
	// FirstAttemptAt is set by the first retry.
	FirstAttemptAt time.Time `json:"firstAttemptAt,omitzero"`
	// IgnoresMethodChange is set for a row that the first release inserted, or that was rebuilt from Stripe.
	// Its attempts are unknown, and it may have been collected another way.
	IgnoresMethodChange bool `json:"ignoresMethodChange,omitzero"`

	// ViaLink is set if the customer started the latest attempt.
	ViaLink      bool `json:"viaLink,omitzero"`
	LinkUseCount int  `json:"linkUseCount,omitzero"`
	// SessionID is the Checkout Session that a link created, until its card is used.
	SessionID string `json:"sessionId,omitzero"`
	// CardID is the card that the customer saved through a link.
	CardID string `json:"cardId,omitzero"`
	// BypassedMethodID was the customer's default when they saved CardID, so it is not a new method.
	BypassedMethodID string `json:"bypassedMethodId,omitzero"`
}

// GetAttemptNumber returns the number, from 1, of the latest attempt.
func (c Charge) GetAttemptNumber() int { return c.Collection.RepeatCount + 1 }

func (c Charge) getFirstAttemptTime() time.Time {
	return cmp.Or(c.Collection.FirstAttemptAt, c.IntentCreated, c.ChangedAt)
}

// WithRetry is WithNextAttempt for a retry, which counts toward MaxAttempts.
func (c Charge) WithRetry() Charge {
	c.Collection.RepeatCount, c.Collection.FirstAttemptAt, c.Collection.ViaLink = c.GetAttemptNumber(), c.getFirstAttemptTime().UTC(), false
	return c.WithNextAttempt()
}

// WithoutLinkCard makes the next attempt use the event's or the customer's payment method again.
func (c Charge) WithoutLinkCard() Charge {
	c.Collection.CardID, c.Collection.BypassedMethodID = "", ""
	return c
}

// SelectMethodID returns the card that a link saved, else the named method, else defaultID, which may be "".
// A default that the customer chose after saving that card replaces it.
func (c Charge) SelectMethodID(defaultID string) string {
	if c.PaymentMethodID == "" && defaultID != "" && defaultID != c.Collection.BypassedMethodID {
		return defaultID
	}
	return cmp.Or(c.Collection.CardID, c.PaymentMethodID, defaultID)
}

// AwaitsCustomer reports whether the customer can resolve the charge, by authenticating or with another payment method.
// A failed charge without a PaymentIntent needs an operator: its customer does not exist, or someone canceled the payment.
func (c Charge) AwaitsCustomer() bool {
	return slices.Contains(RetryableStates, c.State) && c.IntentID != ""
}

// IsNewMethod reports whether methodID, which the customer now has, differs from the methods of the latest attempt.
func (c Charge) IsNewMethod(methodID string) bool {
	return methodID != "" && methodID != c.MethodID && methodID != c.Collection.BypassedMethodID
}

// RetriesOnMethodChange reports whether a new default payment method would start another attempt.
// It is false if the event or an operator named a method, because the retry would not use the default.
func (p Policy) RetriesOnMethodChange(c Charge) bool {
	return c.AwaitsCustomer() && len(p.RetrySchedule) > 0 && c.PaymentMethodID == "" && !c.Collection.IgnoresMethodChange &&
		c.GetAttemptNumber() < MaxAttempts && time.Since(c.getFirstAttemptTime()) < MethodChangeWindow
}

// hasScheduledRetry reports whether RetrySchedule has a step left. A schedule that is itself longer than MaxAttempts is followed.
func (p Policy) hasScheduledRetry(c Charge) bool {
	return c.RetryCount < len(p.RetrySchedule) && c.GetAttemptNumber() < max(MaxAttempts, len(p.RetrySchedule)+1)
}
