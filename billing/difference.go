package billing

import (
	"context"
	"time"
)

// DifferenceKind is a way in which Stripe and the ledger disagree.
type DifferenceKind string

// The kinds of Difference.
const (
	PaidTwice       DifferenceKind = "paid_twice"
	NotInLedger     DifferenceKind = "paid_not_in_ledger"
	NotPaid         DifferenceKind = "in_ledger_not_paid"
	OtherAmount     DifferenceKind = "other_amount"
	OtherNetAmount  DifferenceKind = "other_net_amount"
	BilledElsewhere DifferenceKind = "billed_by_another_system"
)

// DifferenceKey identifies a difference across comparisons.
type DifferenceKey struct {
	Kind     DifferenceKind
	ChargeID string
	// PaymentID is the id of a PaymentIntent, or of a Stripe Charge that has none.
	PaymentID string
}

// Difference is one disagreement between Stripe and the ledger. The terms are Stripe's, if Stripe has the payment.
type Difference struct {
	DifferenceKey
	Terms

	// AccountID, OrderID and Period are those of the charge, which may have no row.
	AccountID, OrderID, Period string
	Detail                     string
	// OccurredAt is the creation time of the payment, or of the later one if there are two.
	OccurredAt time.Time
	// Repaired is set if the comparison that found the difference also fixed it. Such a difference is not stored.
	Repaired bool

	// AcknowledgedAt, unless zero, is when an operator accepted the difference.
	AcknowledgedAt       time.Time
	AcknowledgedBy, Note string
}

// IsAcknowledged reports whether an operator has accepted the difference.
func (d Difference) IsAcknowledged() bool { return !d.AcknowledgedAt.IsZero() }

// DifferenceStore stores the differences that comparisons have found, until a later one finds them resolved.
type DifferenceStore interface {
	// ListDifferences returns the differences of a charge, or of all charges if chargeID is empty, oldest first.
	ListDifferences(ctx context.Context, chargeID string) ([]Difference, error)
	// SaveDifferences inserts the found differences that are new, and deletes the resolved ones.
	SaveDifferences(ctx context.Context, found []Difference, resolved []DifferenceKey) error
	// AcknowledgeDifference does nothing if the difference is not stored, or is already acknowledged.
	AcknowledgeDifference(ctx context.Context, key DifferenceKey, actor, note string) error
}
