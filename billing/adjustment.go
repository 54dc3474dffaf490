package billing

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// ComputeDigest returns the form in which Adjustment.Replaced stores the terms.
func (t Terms) ComputeDigest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %s", t.AmountMinor, t.Currency, t.CustomerID))
	return fmt.Sprintf("%x", sum[:4])
}

// maxReplacedTerms is the number of digests that fit in one value of Stripe metadata.
const maxReplacedTerms = 50

// Adjustment is the latest correction of a charge. Rows share it by pointer, so it is replaced and never modified.
// All but its last four fields are copied to the metadata of the payments and refunds that follow from it.
type Adjustment struct {
	// Revision orders the adjustments of one charge, across ledgers: it is the time of the command in Unix microseconds.
	// It is zero if the charge was corrected only while unpaid. Terms and IntentID are then empty.
	Revision int64 `json:"revision,omitzero"`
	// Terms are the correct total of the paid charge.
	Terms Terms `json:"terms,omitzero"`
	// IntentID is the charge's first payment.
	IntentID string `json:"intentId,omitzero"`
	// Replaced has the digests of the terms that corrections have rejected, oldest first.
	Replaced []string `json:"replaced,omitzero"`
	// PaidElsewhereMinor is ChargeGroup.SumPaidElsewhere at the time of the command. It shows that a rebuilt ledger lacks a mark-paid.
	PaidElsewhereMinor int64 `json:"paidElsewhereMinor,omitzero"`

	// PendingRefund is stored before a refund is requested, and until its outcome is known.
	PendingRefund PendingRefund `json:"pendingRefund,omitzero"`
	// KeyVersion is part of a refund's idempotency key. It is incremented only when the previous key moved no money.
	KeyVersion int `json:"keyVersion,omitzero"`
	// OwnRefundedMinor has, by PaymentIntent id, what adjustments had refunded when the last one finished. No transfer is computed from it.
	OwnRefundedMinor map[string]int64 `json:"ownRefundedMinor,omitzero"`
	// ManualRefundsMinor has, by the id of a paid_elsewhere supplement, what an operator has returned outside ehbilling.
	ManualRefundsMinor map[string]int64 `json:"manualRefundsMinor,omitzero"`
}

// PendingRefund is a refund request that Stripe may have executed, or may still execute.
type PendingRefund struct {
	Key    string    `json:"key"`
	SentAt time.Time `json:"sentAt"`
	// HasStoredError is set after a 500 response. The request is then never sent again.
	HasStoredError bool `json:"hasStoredError,omitzero"`
}

// GetAdjustment returns a copy of the charge's adjustment, which is the zero value if there is none.
func (c Charge) GetAdjustment() Adjustment {
	if c.Adjustment == nil {
		return Adjustment{}
	}
	return *c.Adjustment
}

// IsAdjusted reports whether an adjustment has stated the total of this paid charge. It is false for a supplement.
func (c Charge) IsAdjusted() bool { return c.GetAdjustment().Revision != 0 && !c.IsSupplement() }

// GetTotal returns the terms in force for the whole charge: those of its adjustment, or else the row's own.
func (c Charge) GetTotal() Terms {
	if adjustment := c.GetAdjustment(); adjustment.Revision != 0 {
		return adjustment.Terms
	}
	return GetTerms(c.ChargeRequest)
}

// GetRequest returns the request that a duplicate event makes: the row's, with the terms in force. A supplement keeps its own.
func (c Charge) GetRequest() event.ChargeRequest {
	if !c.IsAdjusted() {
		return c.ChargeRequest
	}
	return SetTerms(c.ChargeRequest, c.GetTotal())
}

// SetTerms returns request with the given terms.
func SetTerms(request event.ChargeRequest, terms Terms) event.ChargeRequest {
	request.AmountMinor, request.Currency, request.CustomerID = terms.AmountMinor, terms.Currency, terms.CustomerID
	return request
}

// GetNetMinor returns the row's amount less its refunds.
func (c Charge) GetNetMinor() int64 { return c.AmountMinor - c.RefundedMinor }

// HasReplaced reports whether an earlier correction rejected the terms.
func (c Charge) HasReplaced(terms Terms) bool {
	return slices.Contains(c.GetAdjustment().Replaced, terms.ComputeDigest())
}

// NewCorrection returns the charge's adjustment after a correction to terms, which rejects the
// terms in force and all of rejected. For a paid charge it has a new revision.
func (c Charge) NewCorrection(terms Terms, rejected []Terms) Adjustment {
	adjustment := c.GetAdjustment()
	replaced := slices.Clone(adjustment.Replaced)
	for _, old := range append(slices.Clip(rejected), c.GetTotal()) {
		if digest := old.ComputeDigest(); !slices.Contains(replaced, digest) {
			replaced = append(replaced, digest)
		}
	}
	replaced = slices.DeleteFunc(replaced, func(digest string) bool { return digest == terms.ComputeDigest() })
	adjustment.Replaced = replaced[max(0, len(replaced)-maxReplacedTerms):]
	if c.State == Succeeded {
		adjustment.Revision = max(time.Now().UnixMicro(), adjustment.Revision+1)
		adjustment.Terms, adjustment.IntentID = terms, c.IntentID
	}
	return adjustment
}

// WithAdjustment replaces the adjustment of a paid charge. It increments Attempt, which a paid
// row does not otherwise use, so that every write based on the previous adjustment fails.
func (c Charge) WithAdjustment(adjustment Adjustment) Charge {
	c.Adjustment = &adjustment
	c.Attempt++
	return c
}

// OpenAdjustment is WithAdjustment that also makes the charge due for the sweeper.
func (c Charge) OpenAdjustment(adjustment Adjustment) Charge {
	text := "adjusting the total to " + money.Format(adjustment.Terms.AmountMinor, adjustment.Terms.Currency)
	if adjustment.Terms.CustomerID != c.CustomerID {
		text += " from " + adjustment.Terms.CustomerID
	}
	c = c.WithAdjustment(adjustment).WithState(Succeeded, Reason{ReasonAdjusting, text})
	c.DueAt = time.Now()
	return c
}

// StoppedAdjustmentCodes are the reason codes of a paid charge whose adjustment needs an operator.
var StoppedAdjustmentCodes = []ReasonCode{
	ReasonRefundFailed, ReasonRefundRejected, ReasonRefundUnknown, ReasonRefundNotPermitted, ReasonPaymentDisputed, ReasonManualRefundRequired,
}

// UnfinishedAdjustmentCodes adds the code of an adjustment in progress.
var UnfinishedAdjustmentCodes = append([]ReasonCode{ReasonAdjusting}, StoppedAdjustmentCodes...)

// IsAdjustmentStopped reports whether the charge's adjustment needs an operator.
func (c Charge) IsAdjustmentStopped() bool {
	return slices.Contains(StoppedAdjustmentCodes, c.ReasonCode)
}

// IsAdjustmentOpen reports whether the sweeper is working on the charge's adjustment.
func (c Charge) IsAdjustmentOpen() bool { return c.IsAdjusted() && !c.DueAt.IsZero() }

// HasActiveDispute reports whether a dispute is open or was lost. An unknown status counts as open.
func (c Charge) HasActiveDispute() bool {
	return c.Disputed && c.DisputeStatus != "won" && c.DisputeStatus != "warning_closed"
}

// WithRefundedMinor sets the refunded amount. On an adjusted charge that increments Attempt, as WithAdjustment does.
func (c Charge) WithRefundedMinor(refundedMinor int64) Charge {
	if c.RefundedMinor = refundedMinor; c.IsAdjusted() {
		c.Attempt++
	}
	return c
}
