package billing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
)

// SplitSupplementID splits the id of a supplement, such as chg_49c2_1, into the id of the adjusted
// charge and a sequence number from 1. For any other id it returns that id and 0.
func SplitSupplementID(id string) (chargeID string, sequence int) {
	if chargeID, suffix, found := strings.CutLast(id, "_"); found && strings.Contains(chargeID, "_") {
		if sequence, err := strconv.Atoi(suffix); err == nil && sequence > 0 {
			return chargeID, sequence
		}
	}
	return id, 0
}

// IsSupplement reports whether the row collects the difference of another charge's adjustment.
func (c Charge) IsSupplement() bool { return c.GetAdjustedChargeID() != "" }

// GetAdjustedChargeID returns the id of the charge to which a supplement belongs, or "" for any other row.
func (c Charge) GetAdjustedChargeID() string {
	if chargeID, sequence := SplitSupplementID(c.ChargeID); sequence > 0 {
		return chargeID
	}
	return ""
}

// A ChargeGroup is a paid charge followed by its supplements, in the order of their sequence numbers.
type ChargeGroup []Charge

// NewChargeGroup takes the supplements in any order.
func NewChargeGroup(c Charge, supplements []Charge) ChargeGroup {
	group := append(ChargeGroup{c}, supplements...)
	slices.SortFunc(group, func(a, b Charge) int { return getSequence(a) - getSequence(b) })
	return group
}

func getSequence(c Charge) int {
	_, sequence := SplitSupplementID(c.ChargeID)
	return sequence
}

// NewSupplement returns the group's next supplement. It is not due, so nothing collects it until it is scheduled.
func (g ChargeGroup) NewSupplement(amountMinor int64) Charge {
	c := g[0]
	request, adjustment := c.GetRequest(), c.GetAdjustment()
	request.ChargeID, request.AmountMinor, request.Units = fmt.Sprintf("%s_%d", c.ChargeID, getSequence(g[len(g)-1])+1), amountMinor, nil
	adjustment.PendingRefund, adjustment.KeyVersion, adjustment.OwnRefundedMinor, adjustment.ManualRefundsMinor = PendingRefund{}, 0, nil, nil
	return Charge{ChargeRequest: request, State: Pending, Source: c.Source, Adjustment: &adjustment}
}

// FindCurrentSupplement returns the supplement of the latest adjustment, unless Stripe has collected it or it is superseded.
func (g ChargeGroup) FindCurrentSupplement() (Charge, bool) {
	for _, c := range slices.Backward(g[1:]) {
		if c.State != Succeeded && c.ReasonCode != ReasonSuperseded && c.GetAdjustment().Revision == g[0].GetAdjustment().Revision {
			return c, true
		}
	}
	return Charge{}, false
}

// A RefundPlan is the amount to refund from one payment.
type RefundPlan struct {
	Payment     Charge
	AmountMinor int64
}

// PlanRefunds returns, newest payment first, the refunds that reduce the net payment to the total.
// Every refund counts, whoever made it. A payment by another customer or in another currency is refunded in full.
func (g ChargeGroup) PlanRefunds() []RefundPlan { return g.planRefundsByState()[Succeeded] }

// PlanManualRefunds returns what still exceeds the total after PlanRefunds. It was paid elsewhere, so only an operator can return it.
func (g ChargeGroup) PlanManualRefunds() []RefundPlan { return g.planRefundsByState()[PaidElsewhere] }

func (g ChargeGroup) planRefundsByState() map[State][]RefundPlan {
	terms, plans := g[0].GetTotal(), map[State][]RefundPlan{}
	excess := -terms.AmountMinor
	for _, c := range g {
		if isPaymentOf(terms, c) {
			excess += c.GetNetMinor() - g.getManualRefundMinor(c)
		}
	}
	for _, state := range []State{Succeeded, PaidElsewhere} {
		for _, c := range slices.Backward(g) {
			if c.State != state {
				continue
			}
			amount := c.GetNetMinor() - g.getManualRefundMinor(c)
			if isPaymentOf(terms, c) {
				amount = min(amount, excess)
				excess -= amount
			}
			if amount > 0 {
				plans[state] = append(plans[state], RefundPlan{c, amount})
			}
		}
	}
	return plans
}

func (g ChargeGroup) getManualRefundMinor(c Charge) int64 {
	return g[0].GetAdjustment().ManualRefundsMinor[c.ChargeID]
}

// SumPaidElsewhere returns what the paid_elsewhere supplements contribute to the total of adjustment.
func (g ChargeGroup) SumPaidElsewhere(adjustment Adjustment) (amountMinor int64) {
	for _, c := range g {
		if c.State == PaidElsewhere && isPaymentOf(adjustment.Terms, c) {
			amountMinor += c.AmountMinor - adjustment.ManualRefundsMinor[c.ChargeID]
		}
	}
	return amountMinor
}

// ComputeShortfall returns the amount to collect. ownRefundedMinor has, by PaymentIntent id, the
// refunds that adjustments made: a refund that someone else made is never collected again.
func (g ChargeGroup) ComputeShortfall(ownRefundedMinor map[string]int64) int64 {
	terms := g[0].GetTotal()
	shortfall := terms.AmountMinor
	for _, c := range g {
		if isPaymentOf(terms, c) {
			shortfall -= c.AmountMinor - ownRefundedMinor[c.IntentID] - g.getManualRefundMinor(c)
		}
	}
	return max(0, shortfall)
}

// SumOwnRefunds returns, by PaymentIntent id, the refunds that adjustments made and that have not failed.
func SumOwnRefunds(refunds []Reversal) map[string]int64 {
	ownRefundedMinor := map[string]int64{}
	for _, refund := range refunds {
		if refund.Key != "" && !refund.HasFailed() {
			ownRefundedMinor[refund.IntentID] += refund.AmountMinor
		}
	}
	return ownRefundedMinor
}

func isPaymentOf(terms Terms, c Charge) bool {
	return (c.State == Succeeded || c.State == PaidElsewhere) && c.Currency == terms.Currency && c.CustomerID == terms.CustomerID
}

// RefundRequest asks Stripe to refund part of a payment.
type RefundRequest struct {
	RefundPlan

	Scope      string
	Adjustment Adjustment
	// RefundCount is the number of refunds that the payment has, including failed ones.
	RefundCount int
}

// ComputeKey returns the idempotency key. It has nothing that is particular to one ledger or instance, so that two which
// plan the same refund send the same key. RefundCount keeps a new refund from replaying the reply of one that later failed.
func (r RefundRequest) ComputeKey() string {
	return fmt.Sprintf("%s:refund:%d:%d:%d:%s:%d", r.Payment.IntentID, r.RefundCount, r.Payment.RefundedMinor, r.AmountMinor,
		r.Adjustment.Terms.ComputeDigest(), r.Adjustment.KeyVersion)
}

// GetChargeID returns the id of the charge to which a request belongs, also for a supplement.
func GetChargeID(request event.ChargeRequest) string {
	chargeID, _ := SplitSupplementID(request.ChargeID)
	return chargeID
}

// FindDispute reports whether any payment has an active dispute. No money then moves for the charge,
// because the bank may already have returned it.
func (g ChargeGroup) FindDispute() (_ Reason, found bool) {
	for _, c := range g {
		if c.HasActiveDispute() {
			return Reason{ReasonPaymentDisputed, fmt.Sprintf("payment %s is disputed", c.IntentID)}, true
		}
	}
	return Reason{}, false
}
