package stripesim

import (
	"net/http"
	"slices"
	"time"
)

// RejectAll makes every request to op return status and message, until the returned function is called. Unlike the
// errors of [Sim.FailRequest] and [Account.AddKey], the reply is stored under the request's idempotency key.
func (a *Account) RejectAll(op Op, status int, message string) (stop func()) {
	a.sim.withLock(func() { a.rejections[op] = newErrorReply(status, "", message) })
	return func() { a.sim.withLock(func() { delete(a.rejections, op) }) }
}

// SetDisabledMethodTypes turns off payment method types, such as "us_bank_account", for the intents created from now on.
func (a *Account) SetDisabledMethodTypes(types ...string) {
	a.sim.withLock(func() { a.disabledMethodTypes = types })
}

// SetListLag sets how long lists omit each intent that is created from now on.
func (a *Account) SetListLag(lag time.Duration) {
	a.sim.withLock(func() { a.listLag = lag })
}

func checkMethodAllowed(in *intent, m *method) *reply {
	switch {
	case slices.Contains(in.disabledMethodTypes, m.Type):
		return newParamErrorReply("payment_method", "payment_intent_incompatible_payment_method",
			"The PaymentMethod "+m.ID+" has the type "+m.Type+", which is not allowed for this PaymentIntent.")
	case m.behavior == OverLimit:
		return newErrorReply(http.StatusBadRequest, "charge_exceeds_source_limit", "This payment would exceed the weekly limit for its type of source.")
	case m.behavior == NoMandate:
		return newParamErrorReply("mandate", "", "This payment method needs `mandate` or `mandate_data` to be confirmed.")
	}
	return nil
}
