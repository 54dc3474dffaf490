package stripesim

import (
	"cmp"
	"net/http"
	"strings"
)

// Behavior determines the result of charging a customer or a payment method. It is parsed from the id, so tests
// need no setup: cus_soft_7, cus_soft7 and pm_soft_x are all [SoftDecline]. Payments with any other id succeed.
type Behavior string

// The supported behaviors.
const (
	Pays         Behavior = "ok"
	Slow         Behavior = "slow"     // pays, in Latency.Slow; set by the customer's id only
	SoftDecline  Behavior = "soft"     // insufficient_funds, try_again_later
	HardDecline  Behavior = "hard"     // stolen_card, do_not_try_again
	ExpiredCard  Behavior = "expired"  // expired_card, with no advice
	Authenticate Behavior = "3ds"      // pays only on session, after FinishChallenge
	BankDebit    Behavior = "bank"     // processing, then paid
	BankReturn   Behavior = "bankfail" // processing, then insufficient_funds
	NoMethod     Behavior = "nomethod"
	SourceOnly   Behavior = "source"  // pays, but has only a default_source
	SavedOnly    Behavior = "saved"   // pays, but the only saved method is not the default, as Checkout leaves it
	SeveralSaved Behavior = "several" // has two saved methods and no default
	NoMandate    Behavior = "mandate" // a bank account that was saved without a mandate
	OverLimit    Behavior = "limit"   // a confirm gets a 400 charge_exceeds_source_limit
	Missing      Behavior = "missing"
	Deleted      Behavior = "deleted"
)

// Customer returns the id of a customer with behavior b.
func (b Behavior) Customer(name string) string {
	return "cus_" + string(b) + "_" + name
}

func parseBehavior(id string) Behavior {
	_, rest, _ := strings.Cut(id, "_")
	word, _, _ := strings.Cut(rest, "_")
	return Behavior(strings.TrimRight(word, "0123456789"))
}

type customer struct {
	behavior     Behavior
	method       string   // id of the default payment method; empty if there is none
	savedMethods []string // ids of the other attached payment methods
}

func newCustomer(behavior Behavior, name string) *customer {
	c := &customer{behavior: behavior}
	switch behavior {
	case NoMethod, Missing, Deleted:
	case SavedOnly:
		c.savedMethods = []string{"pm_" + name}
	case SeveralSaved:
		c.savedMethods = []string{"pm_" + name + "_1", "pm_" + name + "_2"}
	case SourceOnly:
		c.method = "card_" + name
	default:
		c.method = "pm_" + name
	}
	return c
}

// SetCustomer creates or replaces a customer, and returns the id of the new default payment method. The previous
// payment method keeps its behavior.
func (a *Account) SetCustomer(id string, behavior Behavior) (method string) {
	a.sim.withLock(func() {
		a.customers[id] = newCustomer(behavior, a.sim.newID(string(behavior)))
		method = a.customers[id].method
		a.publishEvent("customer.updated", a.buildCustomerResponse(id))
	})
	return method
}

// SetMethod changes a payment method's behavior, for example to simulate funds arriving on a card.
func (a *Account) SetMethod(id string, behavior Behavior) {
	a.sim.withLock(func() { a.methods[id] = behavior })
}

// DefaultMethod returns the id of a customer's default payment method.
func (a *Account) DefaultMethod(customerID string) (method string) {
	a.sim.withLock(func() { method = a.lookUpCustomer(customerID).method })
	return method
}

func (a *Account) lookUpCustomer(id string) *customer {
	if c, changed := a.customers[id]; changed {
		return c
	}
	if !a.autoCreateCustomers {
		return newCustomer(Missing, "")
	}
	return newCustomer(parseBehavior(id), strings.TrimPrefix(id, "cus_"))
}

func (c *customer) isMissingOrDeleted() bool {
	return c.behavior == Missing || c.behavior == Deleted
}

type method struct {
	ID       string `json:"id"`
	Object   string `json:"object"`
	Type     string `json:"type"`
	behavior Behavior
}

func (a *Account) lookUpMethod(id string) *method {
	m := &method{ID: id, Object: "payment_method", Type: "card", behavior: cmp.Or(a.methods[id], parseBehavior(id))}
	if m.behavior == BankDebit || m.behavior == BankReturn || m.behavior == NoMandate {
		m.Type = "us_bank_account"
	}
	return m
}

func (a *Account) getCustomer(c *call) *reply {
	if a.lookUpCustomer(c.objectID).behavior == Missing {
		return newMissingReply(http.StatusNotFound, "customer", c.objectID)
	}
	return newOKReply(a.buildCustomerResponse(c.objectID))
}

func (a *Account) listMethods(c *call) *reply {
	payer := a.lookUpCustomer(c.objectID)
	if payer.isMissingOrDeleted() {
		return newMissingReply(http.StatusNotFound, "customer", c.objectID)
	}
	methods := []*method{}
	for _, id := range append([]string{payer.method}, payer.savedMethods...) {
		if id != "" {
			methods = append(methods, a.lookUpMethod(id))
		}
	}
	count := min(len(methods), int(c.getIntParam("limit", 10)))
	return newOKReply(map[string]any{"object": "list", "url": c.path, "has_more": count < len(methods), "data": methods[:count]})
}

func (a *Account) buildCustomerResponse(id string) any {
	c := a.lookUpCustomer(id)
	if c.isMissingOrDeleted() {
		return map[string]any{"id": id, "object": "customer", "deleted": true}
	}
	type invoiceSettings struct {
		Method any `json:"default_payment_method"`
	}
	object := struct {
		ID       string          `json:"id"`
		Object   string          `json:"object"`
		Live     bool            `json:"livemode"`
		Source   any             `json:"default_source"`
		Settings invoiceSettings `json:"invoice_settings"`
	}{ID: id, Object: "customer", Live: a.live}
	if c.behavior == SourceOnly {
		object.Source = c.method
	} else {
		object.Settings.Method = nullIfEmpty(c.method)
	}
	return object
}

func nullIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}
