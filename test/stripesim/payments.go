package stripesim

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// charge is Stripe's Charge: one payment attempt.
type charge struct {
	object

	Status         string            `json:"status"`
	Paid           bool              `json:"paid"`
	Customer       string            `json:"customer,omitzero"`
	Intent         any               `json:"payment_intent"`
	Method         string            `json:"payment_method"`
	MethodDetails  methodDetails     `json:"payment_method_details"`
	Metadata       map[string]string `json:"metadata"`
	FailureCode    string            `json:"failure_code,omitzero"`
	FailureMessage string            `json:"failure_message,omitzero"`
	Outcome        outcome           `json:"outcome"`
	AmountRefunded int64             `json:"amount_refunded"`
	Refunded       bool              `json:"refunded"`
	Disputed       bool              `json:"disputed"`

	createdAt time.Time
	intent    *intent // nil for a direct charge
	method    *method
}

type methodDetails struct {
	Type string `json:"type"`
}

type outcome struct {
	Type       string `json:"type"`
	Reason     string `json:"reason,omitzero"`
	AdviceCode string `json:"advice_code,omitzero"`
}

const cardError = "card_error"

var declines = map[Behavior]apiError{
	SoftDecline:  {Type: cardError, Code: "card_declined", DeclineCode: "insufficient_funds", AdviceCode: "try_again_later", Message: "Your card has insufficient funds."},
	HardDecline:  {Type: cardError, Code: "card_declined", DeclineCode: "stolen_card", AdviceCode: "do_not_try_again", Message: "Your card was declined."},
	ExpiredCard:  {Type: cardError, Code: "expired_card", DeclineCode: "expired_card", Message: "Your card has expired."},
	Authenticate: {Type: cardError, Code: "authentication_required", DeclineCode: "authentication_required", Message: "Your card was declined. This transaction requires authentication."},
	BankReturn:   {Type: cardError, Code: "insufficient_funds", Message: "The customer's account has insufficient funds to cover this payment."},
}

func checkAmount(c *call) *reply {
	amount, currency := c.getIntParam("amount", 0), strings.ToLower(c.form.Get("currency"))
	minimum := int64(50)
	if currency == "gbp" {
		minimum = 30
	}
	switch {
	case len(currency) != 3 || currency == "xxx":
		return newParamErrorReply("currency", "", "Invalid currency: "+currency+".")
	case amount < minimum:
		return newParamErrorReply("amount", "amount_too_small", "Amount is below the minimum for "+currency+".")
	case amount > 99_999_999:
		return newParamErrorReply("amount", "amount_too_large", "Amount must have no more than 8 digits.")
	}
	return nil
}

func (a *Account) checkPayer(customerID, methodID string) *reply {
	switch {
	case customerID != "" && a.lookUpCustomer(customerID).isMissingOrDeleted():
		return newMissingReply(http.StatusBadRequest, "customer", customerID)
	case methodID != "" && a.lookUpMethod(methodID).behavior == Missing:
		return newMissingReply(http.StatusBadRequest, "payment_method", methodID)
	}
	return nil
}

func (a *Account) addCharge(at time.Time, customerID string, amount int64, currency string, metadata map[string]string, m *method) *charge {
	ch := &charge{
		object:        a.newObject("ch", "charge", at.Unix(), amount, strings.ToLower(currency)),
		Status:        Pending,
		Customer:      customerID,
		Method:        m.ID,
		MethodDetails: methodDetails{m.Type},
		Metadata:      metadata,
		Outcome:       outcome{Type: "authorized"},
		createdAt:     at,
		method:        m,
	}
	a.charges.add(ch, customerID)
	return ch
}

// attemptPayment creates a charge for an open intent. A card settles immediately and a bank debit later.
func (a *Account) attemptPayment(in *intent, m *method, at time.Time) {
	ch := a.addCharge(at, in.customerID, in.Amount, in.Currency, in.Metadata, m)
	ch.intent, ch.Intent = in, in.ID
	in.Status, in.latest, in.methodID, in.LastError = Processing, ch, m.ID, nil
	if m.Type == "card" {
		a.settleCharge(ch)
		return
	}
	a.publishEvent("payment_intent.processing", in.toResponse())
	if delay := a.sim.config.SettleAfter; delay > 0 {
		a.sim.scheduleChange(delay, func() { a.settleCharge(ch) })
	}
}

// settleCharge completes a pending charge. It returns the decline error, or nil if there is none.
func (a *Account) settleCharge(ch *charge) (apiErr *apiError) {
	if ch.Status != Pending {
		return nil
	}
	if declined, found := declines[ch.method.behavior]; found {
		declined.Charge, declined.Method = ch.ID, ch.method
		apiErr = &declined
		ch.Status, ch.FailureCode, ch.FailureMessage = Failed, declined.Code, declined.Message
		ch.Outcome = outcome{"issuer_declined", declined.DeclineCode, declined.AdviceCode}
	} else {
		ch.Status, ch.Paid = Succeeded, true
		a.paymentCount++
	}

	switch in := ch.intent; {
	case in == nil:
	case ch.Paid:
		in.Status, in.AmountReceived = Succeeded, in.Amount
		a.publishEvent("payment_intent.succeeded", in.toResponse())
	default:
		in.Status, in.methodID, in.LastError = RequiresPaymentMethod, "", apiErr
		a.publishEvent("payment_intent.payment_failed", in.toResponse())
	}
	return apiErr
}

// createCharge accepts any default payment method, so that clients of the Charges API and of PaymentIntents can
// bill the same customers.
func (a *Account) createCharge(c *call) *reply {
	customerID := c.form.Get("customer")
	methodID := cmp.Or(c.form.Get("source"), a.lookUpCustomer(customerID).method)
	if r := cmp.Or(checkAmount(c), a.checkPayer(customerID, methodID)); r != nil {
		return r
	}
	if methodID == "" {
		return apiError{Type: cardError, Code: "missing", Message: "Cannot charge a customer that has no active card"}.toReply(http.StatusPaymentRequired)
	}
	ch := a.addCharge(time.Now(), customerID, c.getIntParam("amount", 0), c.form.Get("currency"), c.getMetadata(), a.lookUpMethod(methodID))
	if apiErr := a.settleCharge(ch); apiErr != nil {
		return apiErr.toReply(http.StatusPaymentRequired)
	}
	return newOKReply(ch)
}

func (ch *charge) expand(c *call) any {
	v := *ch
	if c.expands("payment_intent") && ch.intent != nil {
		v.Intent = ch.intent.toResponse()
	}
	return &v
}

func (a *Account) getCharge(c *call) *reply {
	ch, found := a.charges.byID[c.objectID]
	if !found {
		return newMissingReply(http.StatusNotFound, "charge", c.objectID)
	}
	return newOKReply(ch.expand(c))
}

func (a *Account) listCharges(c *call) *reply {
	return a.charges.listPage(c, "customer", func(ch *charge) any { return ch.expand(c) })
}
