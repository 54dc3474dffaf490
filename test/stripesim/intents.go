package stripesim

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// The statuses of an intent. An [Attempt] is Succeeded, Pending or Failed.
const (
	RequiresPaymentMethod = "requires_payment_method"
	RequiresConfirmation  = "requires_confirmation"
	RequiresAction        = "requires_action"
	Processing            = "processing"
	Succeeded             = "succeeded"
	Canceled              = "canceled"
	Pending               = "pending"
	Failed                = "failed"
)

type intent struct {
	object

	Status             string            `json:"status"`
	AmountReceived     int64             `json:"amount_received"`
	ClientSecret       string            `json:"client_secret"`
	Description        any               `json:"description"`
	ReceiptEmail       any               `json:"receipt_email"`
	DescriptorSuffix   any               `json:"statement_descriptor_suffix"`
	Metadata           map[string]string `json:"metadata"`
	LastError          *apiError         `json:"last_payment_error"`
	CanceledAt         int64             `json:"canceled_at,omitzero"`
	CancellationReason string            `json:"cancellation_reason,omitzero"`

	// These fields are set only on the copy that toResponse returns.
	Customer     any `json:"customer"`
	Method       any `json:"payment_method"`
	LatestCharge any `json:"latest_charge"`
	NextAction   any `json:"next_action"`

	customerID          string
	methodID            string
	latest              *charge
	confirmCount        int
	challengeURL        string // of the latest challenge
	mayRedirect         bool
	disabledMethodTypes []string  // as the account had them at creation
	listedAt            time.Time // when lists begin to include the intent
	lock                chan struct{}
}

func (in *intent) isOpen() bool {
	return in.Status == RequiresPaymentMethod || in.Status == RequiresConfirmation || in.Status == RequiresAction
}

// toResponse returns a copy of the intent for serialization, with no field expanded.
func (in *intent) toResponse() *intent {
	v := *in
	v.Customer, v.Method = nullIfEmpty(in.customerID), nullIfEmpty(in.methodID)
	if in.latest != nil {
		v.LatestCharge = in.latest.ID
	}
	if in.Status == RequiresAction && in.challengeURL != "" {
		v.NextAction = map[string]any{"type": "redirect_to_url", "redirect_to_url": map[string]string{"url": in.challengeURL}}
	} else if in.Status == RequiresAction {
		v.NextAction = map[string]string{"type": "use_stripe_sdk"}
	}
	return &v
}

func (a *Account) expandIntent(in *intent, c *call) *intent {
	v := in.toResponse()
	if c.expands("customer") && in.customerID != "" {
		v.Customer = a.buildCustomerResponse(in.customerID)
	}
	if c.expands("latest_charge") && in.latest != nil {
		v.LatestCharge = in.latest
	}
	return v
}

func (a *Account) addIntent(created time.Time, customerID string, amount int64, currency string, metadata map[string]string) *intent {
	in := &intent{
		object:     a.newObject("pi", "payment_intent", created.Unix(), amount, strings.ToLower(currency)),
		Status:     RequiresPaymentMethod,
		Metadata:   metadata,
		customerID: customerID,
		lock:       make(chan struct{}, 1),
	}
	in.ClientSecret = in.ID + "_secret_simulated"
	a.intents.add(in, customerID)
	return in
}

func (a *Account) createIntent(c *call) *reply {
	customerID, methodID := c.form.Get("customer"), c.form.Get("payment_method")
	if r := cmp.Or(checkAmount(c), a.checkPayer(customerID, methodID)); r != nil {
		return r
	}
	in := a.addIntent(time.Now(), customerID, c.getIntParam("amount", 0), c.form.Get("currency"), c.getMetadata())
	c.Intent = in.ID
	in.disabledMethodTypes, in.listedAt = a.disabledMethodTypes, time.Now().Add(a.listLag)
	in.Description = nullIfEmpty(c.form.Get("description"))
	in.ReceiptEmail, in.DescriptorSuffix = nullIfEmpty(c.form.Get("receipt_email")), nullIfEmpty(c.form.Get("statement_descriptor_suffix"))
	in.mayRedirect = c.form.Get("automatic_payment_methods[allow_redirects]") != "never" &&
		!c.form.Has("payment_method_types[0]") && !c.form.Has("payment_method_types[]")
	if methodID != "" {
		in.methodID, in.Status = methodID, RequiresConfirmation
	}
	if !c.getBoolParam("confirm") {
		return newOKReply(a.expandIntent(in, c))
	}
	// Stripe falls back to default_source only, never to the invoice settings.
	if payer := a.lookUpCustomer(customerID); methodID == "" && payer.behavior == SourceOnly {
		in.methodID = payer.method
	}
	return a.applyConfirm(in, c)
}

func (a *Account) withIntent(c *call, use func(*intent, *call) *reply) *reply {
	in, found := a.intents.byID[c.objectID]
	if !found {
		return newMissingReply(http.StatusNotFound, "intent", c.objectID)
	}
	return use(in, c)
}

func (a *Account) getIntent(c *call) *reply {
	return a.withIntent(c, func(in *intent, c *call) *reply { return newOKReply(a.expandIntent(in, c)) })
}

func (a *Account) listIntents(c *call) *reply {
	if id := c.form.Get("customer"); id != "" && a.lookUpCustomer(id).behavior == Missing {
		return newMissingReply(http.StatusBadRequest, "customer", id)
	}
	return a.intents.listPage(c, "customer", func(in *intent) any {
		if time.Now().Before(in.listedAt) {
			return nil
		}
		return a.expandIntent(in, c)
	})
}

func (a *Account) confirmIntent(c *call) *reply {
	return a.withIntent(c, a.applyConfirm)
}

func (a *Account) applyConfirm(in *intent, c *call) *reply {
	methodID := cmp.Or(c.form.Get("payment_method"), in.methodID)
	offSession := c.getBoolParam("off_session")
	switch {
	case !in.isOpen():
		return newUnexpectedStateReply(in, "You cannot confirm this PaymentIntent because it has a status of "+in.Status+".")
	case methodID == "":
		return newUnexpectedStateReply(in, "You cannot confirm this PaymentIntent because it's missing a payment method.")
	case in.mayRedirect && c.getBoolParam("error_on_requires_action"):
		return newParamErrorReply("error_on_requires_action", "", "This parameter cannot be used with automatic payment methods.")
	case in.mayRedirect && !offSession && !c.form.Has("return_url"):
		return newParamErrorReply("return_url", "", "This PaymentIntent accepts payment methods that may redirect, so you must provide a `return_url`.")
	}
	if r := cmp.Or(a.checkPayer(in.customerID, methodID), checkMethodAllowed(in, a.lookUpMethod(methodID))); r != nil {
		return r
	}
	if in.confirmCount++; in.confirmCount > a.sim.config.ConfirmLimit {
		a.applyCancel(in, "automatic")
		return newUnexpectedStateReply(in, "This PaymentIntent was canceled because it was confirmed too many times.")
	}

	m := a.lookUpMethod(methodID)
	if m.behavior == Authenticate && !offSession {
		a.startChallenge(in, methodID, c.form.Get("return_url"))
		return newOKReply(a.expandIntent(in, c))
	}
	a.attemptPayment(in, m, time.Now())
	if in.LastError != nil {
		declined := *in.LastError
		declined.Intent = in.toResponse()
		return declined.toReply(http.StatusPaymentRequired)
	}
	return newOKReply(a.expandIntent(in, c))
}

func (a *Account) cancelIntent(c *call) *reply {
	return a.withIntent(c, func(in *intent, c *call) *reply {
		if !in.isOpen() {
			return newUnexpectedStateReply(in, "You cannot cancel this PaymentIntent because it has a status of "+in.Status+".")
		}
		a.applyCancel(in, c.form.Get("cancellation_reason"))
		return newOKReply(a.expandIntent(in, c))
	})
}

func (a *Account) applyCancel(in *intent, reason string) {
	in.Status, in.CancellationReason, in.CanceledAt, in.LastError = Canceled, reason, time.Now().Unix(), nil
	a.publishEvent("payment_intent.canceled", in.toResponse())
}

func newUnexpectedStateReply(in *intent, message string) *reply {
	return apiError{Type: invalidRequest, Code: "payment_intent_unexpected_state", Message: message, Intent: in.toResponse()}.toReply(http.StatusBadRequest)
}
