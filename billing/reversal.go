package billing

import "time"

// Reversal is a refund or a dispute.
type Reversal struct {
	ID, IntentID string
	// PaymentID is the id of the Stripe Charge.
	PaymentID   string
	AmountMinor int64
	// Status is Stripe's, such as "pending" for a refund or "lost" for a dispute.
	Status        string
	FailureReason string
	Created       time.Time
	RequestID     string

	// The remaining fields are set only for a refund that an adjustment made. Key is its idempotency key.
	ChargeID, Scope, Key string
	Adjustment           *Adjustment
}

// HasFailed reports whether a refund has ended without returning the money.
func (r Reversal) HasFailed() bool { return r.Status == "failed" || r.Status == "canceled" }
