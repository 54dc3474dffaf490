package stripesim

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
)

// session is a Checkout Session in setup mode.
type session struct {
	id, customerID, status string
	successURL, cancelURL  string
	methodID               string
}

func (a *Account) createSession(c *call) *reply {
	if c.form.Get("mode") != "setup" {
		return newParamErrorReply("mode", "", "The simulator supports only the mode `setup`.")
	}
	if r := a.checkPayer(c.form.Get("customer"), ""); r != nil {
		return r
	}
	s := &session{
		id: a.sim.newID("cs"), customerID: c.form.Get("customer"), status: "open",
		successURL: c.form.Get("success_url"), cancelURL: c.form.Get("cancel_url"),
	}
	a.sessions[s.id] = s
	return newOKReply(a.buildSessionResponse(s, c))
}

func (a *Account) getSession(c *call) *reply {
	s, found := a.sessions[c.objectID]
	if !found {
		return newMissingReply(http.StatusNotFound, "checkout.session", c.objectID)
	}
	return newOKReply(a.buildSessionResponse(s, c))
}

func (a *Account) buildSessionResponse(s *session, c *call) any {
	response := map[string]any{
		"id": s.id, "object": "checkout.session", "mode": "setup", "status": s.status, "url": nil, "customer": s.customerID, "setup_intent": "seti_" + s.id,
	}
	setupStatus := RequiresPaymentMethod
	switch s.status {
	case "open":
		response["url"] = a.sim.formatPageURL(checkoutPage, s.id)
	case "complete":
		setupStatus = Succeeded
	}
	if c.expands("customer") {
		response["customer"] = a.buildCustomerResponse(s.customerID)
	}
	if c.expands("setup_intent") {
		response["setup_intent"] = map[string]any{"id": "seti_" + s.id, "object": "setup_intent", "status": setupStatus, "payment_method": nullIfEmpty(s.methodID)}
	}
	return response
}

// getSetupIntent finds nothing, because only the check of a key's permissions calls it.
func (*Account) getSetupIntent(c *call) *reply {
	return newMissingReply(http.StatusNotFound, "setup_intent", c.objectID)
}

// CompleteCheckout simulates the customer saving a card on the Checkout page at pageURL, and returns the session's success_url.
// As at Stripe, the card does not become the default.
func (a *Account) CompleteCheckout(pageURL string, card Behavior) (returnURL string, err error) {
	a.sim.withLock(func() {
		s := a.sessions[path.Base(pageURL)]
		if s == nil || s.status != "open" {
			err = fmt.Errorf("no open Checkout Session has the URL %q", pageURL)
			return
		}
		s.status, s.methodID, returnURL = "complete", a.sim.newID("pm_"+string(cmp.Or(card, Pays))), s.successURL
		payer := a.lookUpCustomer(s.customerID)
		payer.savedMethods, a.customers[s.customerID] = append(payer.savedMethods, s.methodID), payer
		a.publishEvent("payment_method.attached", map[string]any{"id": s.methodID, "object": "payment_method", "customer": s.customerID})
	})
	return returnURL, err
}

// ExpireSessions expires every open Checkout Session, as Stripe does after 24 hours.
func (a *Account) ExpireSessions() {
	a.sim.withLock(func() {
		for _, s := range a.sessions {
			if s.status == "open" {
				s.status = "expired"
			}
		}
	})
}
