package billing

import (
	"context"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// ErasedID replaces the customer, account and order id of an erased charge. No event can have it as its customer.
const ErasedID = event.ErasedID

// ActionErased is the history entry of an erasure. It keeps the charge's state.
const ActionErased Action = "erased"

// An Owner selects charges by exactly one of its fields.
type Owner struct{ CustomerID, AccountID string }

// Validate returns an ErrNotAllowed error unless the owner is one Stripe customer or one account.
func (o Owner) Validate() error {
	switch {
	case (o.CustomerID == "") == (o.AccountID == ""):
		return NewNotAllowedError("expected exactly one of --customer and --account")
	case o.CustomerID != "" && !strings.HasPrefix(o.CustomerID, "cus_"):
		return NewNotAllowedError("--customer %q: expected a Stripe customer id, which starts with cus_; for an account, use --account", o.CustomerID)
	case o.AccountID == ErasedID:
		return NewNotAllowedError("--account %q: expected the id of an account that is not erased", o.AccountID)
	}
	return nil
}

// An Erasure is everything that is removed for one Owner.
type Erasure struct {
	// Charges keep their ids, periods, states, amounts and PaymentIntents. They include whole ChargeGroups.
	Charges []Charge
	// DeadLetterIDs are deleted, and so is every conflict with one of Charges.
	DeadLetterIDs []string
	// IDs are the customer, account and order ids that no other charge has.
	IDs []string
	// TextIDs are those of IDs that are also replaced in the history of other charges, and in all notes and reasons.
	TextIDs []string

	Actor, Note string
}

// ErasureStore removes a customer's data. After Erase, the ledger does not store again an erased dead letter, a conflict
// with an erased charge, or an erased id in a difference, an external payment or a watermark that predates the erasure.
type ErasureStore interface {
	// ListChargesOfOwner returns, oldest first, the rows of the account, or those that the customer has or that are adjusted to them.
	ListChargesOfOwner(ctx context.Context, owner Owner) ([]Charge, error)
	// FindUnusedIDs returns, sorted, those of ids that no charge but the given ones has as its account, order or customer.
	FindUnusedIDs(ctx context.Context, ids, exceptChargeIDs []string) ([]string, error)
	// ScanDeadLetters pages by Number through the dead letters of every state.
	ScanDeadLetters(ctx context.Context, afterNumber int64, limit int) ([]DeadLetter, error)
	// Erase applies all of the erasure, or nothing and reports false if a charge has another Version. It increments each Attempt.
	Erase(ctx context.Context, erasure Erasure) (bool, error)
	// GetErasureTimes returns the time of the latest erasure of each of ids that was in Erasure.IDs, or was a dead letter.
	GetErasureTimes(ctx context.Context, ids []string) (map[string]time.Time, error)
}

// IsErased reports whether the charge's ids and text were erased. Every event for such a charge is a duplicate.
func (c Charge) IsErased() bool { return c.CustomerID == ErasedID }

// IsFinal reports whether nothing remains to be collected, refunded or decided for the charge.
func (c Charge) IsFinal() bool {
	switch c.State {
	case Succeeded:
		return c.DueAt.IsZero() && !c.IsAdjustmentStopped()
	case PaidElsewhere, Canceled, Skipped:
		return true
	default:
		return false
	}
}

// Erase returns the charge without the ids and text of its customer. The reason code replaces the reason.
func (c Charge) Erase() Charge {
	c.ChargeRequest, c.Adjustment, c.Reason = eraseRequest(c.ChargeRequest), eraseAdjustment(c.Adjustment), string(c.ReasonCode)
	c.MethodID, c.ReplacedMethodID, c.BaselineChargeID = "", "", ""
	c.Collection.SessionID, c.Collection.CardID, c.Collection.BypassedMethodID = "", "", ""
	return c
}

// Erase returns the PaymentIntent as it corresponds to an erased charge.
func (i Intent) Erase() Intent {
	i.ChargeRequest, i.Adjustment = eraseRequest(i.ChargeRequest), eraseAdjustment(i.Adjustment)
	return i
}

// eraseRequest lists the fields that are kept, so that a new field is erased by default.
func eraseRequest(request event.ChargeRequest) event.ChargeRequest {
	erased := event.ChargeRequest{
		ChargeID: request.ChargeID, Period: request.Period, AmountMinor: request.AmountMinor, Currency: request.Currency, CustomerID: ErasedID,
	}
	if request.AccountID != "" {
		erased.AccountID = ErasedID
	}
	if request.OrderID != "" {
		erased.OrderID = ErasedID
	}
	return erased
}

func eraseAdjustment(adjustment *Adjustment) *Adjustment {
	if adjustment == nil {
		return nil
	}
	erased := *adjustment
	if erased.Replaced, erased.PendingRefund = nil, (PendingRefund{}); erased.Terms.CustomerID != "" {
		erased.Terms.CustomerID = ErasedID
	}
	return &erased
}
