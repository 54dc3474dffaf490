package billing

import (
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Charge is one row of the ledger.
type Charge struct {
	event.ChargeRequest

	// Number is assigned by the ledger, in insertion order.
	Number     int64
	State      State
	ReasonCode ReasonCode
	Reason     string

	// Source names the hub, topic or queue whose hold settings apply. It is empty if it is unknown.
	Source string
	Review Review
	// ReplacedMethodID is the event's PaymentMethodID, if an operator has replaced it.
	ReplacedMethodID string

	// Attempt is part of each idempotency key. IntentID, MethodID and BaselineChargeID are constant
	// within one attempt, except when the row adopts an older PaymentIntent.
	Attempt  int
	IntentID string
	MethodID string
	// BaselineChargeID is the PaymentIntent's latest_charge, a Stripe Charge and not a ledger row, when the attempt began.
	// Any other value means that Stripe has already processed this attempt.
	BaselineChargeID string
	IntentCreated    time.Time

	// RetryCount is the number of steps of the retry schedule used so far. RetryAt is the time of the next, or zero.
	RetryCount int
	RetryAt    time.Time
	Collection Collection
	// DueAt is when the sweeper claims the row; zero means never.
	DueAt time.Time

	PaidAt        time.Time
	RefundedMinor int64
	Disputed      bool
	// DisputeStatus is Stripe's, such as "won" or "lost". It is empty if there is no dispute, or if the key may not list disputes.
	DisputeStatus string
	// Adjustment is nil unless the charge was corrected or adjusted, or is a supplement.
	Adjustment *Adjustment

	// EnqueuedAt is when the source received the first event, as EstimateEnqueuedAt returns it.
	EnqueuedAt time.Time
	CreatedAt  time.Time
	ChangedAt  time.Time

	// ScanWatermark is the customer's: each of their older PaymentIntents is canceled or attached to a row.
	// It is read in the same statement as the row, because a database rollback invalidates both.
	ScanWatermark Watermark
}

// Watermark is a time that is valid only on the database server that reported it. It is unrelated to a stream's watermark.
type Watermark struct {
	Time time.Time
	// ServerStart is the start time of that server, which changes with a restart or a failover.
	ServerStart time.Time
}

// Equal reports whether both times are equal.
func (w Watermark) Equal(other Watermark) bool {
	return w.Time.Equal(other.Time) && w.ServerStart.Equal(other.ServerStart)
}

// Version is the precondition of a conditional update.
type Version struct {
	State    State
	Attempt  int
	IntentID string
}

// Version is the zero Version for a charge that has no row yet.
func (c Charge) Version() Version { return Version{c.State, c.Attempt, c.IntentID} }

// Exists reports whether the ledger has the row.
func (c Charge) Exists() bool { return c.State != noRow }

// WithState sets the state and the reason, and clears DueAt and RetryAt so that ClaimDue skips the row.
// The change is checked against the transition table when it is written.
func (c Charge) WithState(state State, reason Reason) Charge {
	c.State, c.ReasonCode, c.Reason = state, reason.Code, reason.Text
	c.DueAt, c.RetryAt = time.Time{}, time.Time{}
	return c
}

// WithIntent attaches a PaymentIntent.
func (c Charge) WithIntent(intent Intent) Charge {
	c.IntentID, c.IntentCreated = intent.ID, intent.Created
	return c
}

// WithoutIntent detaches the PaymentIntent, which Stripe must have reported as canceled.
func (c Charge) WithoutIntent() Charge {
	c.MethodID, c.BaselineChargeID = "", ""
	return c.WithIntent(Intent{})
}

// WithNextAttempt increments Attempt and clears MethodID, so that the customer's payment method is read again.
func (c Charge) WithNextAttempt() Charge {
	c.Attempt++
	c.MethodID = ""
	return c
}

// DescribeReversals returns a text such as "3.00 USD refunded, and disputed", or "" if there is no refund or dispute.
func (c Charge) DescribeReversals() string {
	var parts []string
	if c.RefundedMinor > 0 {
		parts = append(parts, money.Format(c.RefundedMinor, c.Currency)+" refunded")
	}
	if c.DisputeStatus == "won" || c.DisputeStatus == "lost" {
		parts = append(parts, "disputed ("+c.DisputeStatus+")")
	} else if c.Disputed {
		parts = append(parts, "disputed")
	}
	return strings.Join(parts, ", and ")
}
