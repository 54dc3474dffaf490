package stripesim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// adjustment is a refund or a dispute.
type adjustment struct {
	object

	Status string `json:"status"`
	Reason string `json:"reason"`
	Charge any    `json:"charge"`
	Intent any    `json:"payment_intent"`

	Metadata      map[string]string `json:"metadata"`
	FailureReason string            `json:"failure_reason,omitzero"`

	charge *charge
}

// Refund refunds amount, in minor units, of a succeeded intent, as someone does in the Dashboard.
func (a *Account) Refund(intentID string, amount int64) error {
	return a.updateIntent(intentID, func(in *intent) error {
		if in.Status != Succeeded || amount < 1 || amount > in.latest.Amount-in.latest.AmountRefunded {
			return fmt.Errorf("cannot refund %d of intent %s: status is %q or the amount is out of range", amount, in.ID, in.Status)
		}
		a.addRefund(in.latest, amount, nil)
		return nil
	})
}

func (a *Account) addRefund(ch *charge, amount int64, metadata map[string]string) *adjustment {
	ch.AmountRefunded += amount
	ch.Refunded = ch.AmountRefunded == ch.Amount
	refund := &adjustment{
		object: a.newObject("re", "refund", time.Now().Unix(), amount, ch.Currency),
		Status: Succeeded, Charge: ch.ID, Intent: ch.intent.ID, Metadata: metadata, charge: ch,
	}
	a.refunds.add(refund, ch.intent.ID)
	a.publishEvent("charge.refunded", ch)
	return refund
}

// createRefund refunds a disputed bank debit, as Stripe does, although that credits the customer twice.
func (a *Account) createRefund(c *call) *reply {
	in, found := a.intents.byID[c.Intent]
	switch {
	case !found:
		return newMissingReply(http.StatusBadRequest, "payment_intent", c.Intent)
	case in.Status != Succeeded:
		return newErrorReply(http.StatusBadRequest, "charge_not_refundable", "This PaymentIntent does not have a successful charge to refund.")
	case in.latest.Refunded:
		return newErrorReply(http.StatusBadRequest, "charge_already_refunded", "Charge "+in.latest.ID+" has already been refunded.")
	case in.latest.MethodDetails.Type == "card" && slices.ContainsFunc(a.disputes.byOwner[in.ID], func(d *adjustment) bool { return d.Status != "won" }):
		return newErrorReply(http.StatusBadRequest, "charge_disputed", "Charge "+in.latest.ID+" has been charged back; cannot issue a refund.")
	}
	remaining := in.latest.Amount - in.latest.AmountRefunded
	amount := c.getIntParam("amount", remaining)
	if amount > remaining {
		return newParamErrorReply("amount", "", "Refund amount is greater than unrefunded amount on charge.")
	}
	return newOKReply(a.addRefund(in.latest, amount, c.getMetadata()))
}

// FailRefund fails a succeeded refund, as a bank can up to 30 days later.
func (a *Account) FailRefund(refundID string) (err error) {
	a.sim.withLock(func() {
		refund, found := a.refunds.byID[refundID]
		if !found || refund.Status != Succeeded {
			err = fmt.Errorf("cannot fail refund %s: it does not exist or has not succeeded", refundID)
			return
		}
		refund.Status, refund.FailureReason = Failed, "expired_or_canceled_card"
		refund.charge.AmountRefunded, refund.charge.Refunded = refund.charge.AmountRefunded-refund.Amount, false
		a.publishEvent("refund.failed", refund)
	})
	return err
}

// RefundRecord is a refund. One that was not made through the API has no Metadata.
type RefundRecord struct {
	ID, Intent, Customer string
	Amount               int64
	Currency, Status     string
	Metadata             map[string]string
}

// Refunds returns every refund, oldest first.
func (a *Account) Refunds() (refunds []RefundRecord) {
	a.sim.withLock(func() {
		for _, r := range a.refunds.all {
			refunds = append(refunds, RefundRecord{r.ID, r.charge.intent.ID, r.charge.Customer, r.Amount, r.Currency, r.Status, maps.Clone(r.Metadata)})
		}
	})
	return refunds
}

// CloseDispute gives the disputes of an intent their result, such as "won" or "lost".
func (a *Account) CloseDispute(intentID, status string) {
	a.sim.withLock(func() {
		for _, dispute := range a.disputes.byOwner[intentID] {
			dispute.Status = status
			a.publishEvent("charge.dispute.closed", dispute)
		}
	})
}

// Dispute opens a dispute on a succeeded intent.
func (a *Account) Dispute(intentID string) error {
	return a.updateIntent(intentID, func(in *intent) error {
		if in.Status != Succeeded {
			return newStatusError(in)
		}
		ch := in.latest
		ch.Disputed = true
		dispute := &adjustment{
			object: a.newObject("dp", "dispute", time.Now().Unix(), ch.Amount, ch.Currency),
			Status: "needs_response", Reason: "fraudulent", Charge: ch.ID, Intent: in.ID, charge: ch,
		}
		a.disputes.add(dispute, in.ID)
		a.publishEvent("charge.dispute.created", dispute)
		return nil
	})
}

func (a *Account) listRefunds(c *call) *reply  { return listAdjustments(&a.refunds, c) }
func (a *Account) listDisputes(c *call) *reply { return listAdjustments(&a.disputes, c) }

func listAdjustments(adjustments *collection[*adjustment], c *call) *reply {
	return adjustments.listPage(c, "payment_intent", func(item *adjustment) any {
		v := *item
		if c.expands("charge") {
			v.Charge = item.charge
		}
		if c.expands("payment_intent") {
			v.Intent = item.charge.intent.toResponse()
		}
		return &v
	})
}
