package stripesim

import (
	"cmp"
	"net/http"
	"slices"
)

// testMethods has the behavior of each of Stripe's test payment methods that the sandbox checks use.
var testMethods = map[string]Behavior{
	"pm_card_visa":                   Pays,
	"pm_card_chargeCustomerFail":     HardDecline,
	"pm_card_authenticationRequired": Authenticate,
	"pm_usBankAccount_success":       BankDebit,
}

func (a *Account) createCustomer(*call) *reply {
	id := a.sim.newID("cus")
	a.customers[id] = &customer{behavior: Pays}
	return newOKReply(a.buildCustomerResponse(id))
}

// updateCustomer sets the default payment method, which must be attached.
func (a *Account) updateCustomer(c *call) *reply {
	payer, methodID := a.lookUpCustomer(c.objectID), c.form.Get("invoice_settings[default_payment_method]")
	switch {
	case payer.isMissingOrDeleted():
		return newMissingReply(http.StatusNotFound, "customer", c.objectID)
	case methodID == payer.method:
	case !slices.Contains(payer.savedMethods, methodID):
		return newMissingReply(http.StatusBadRequest, "payment_method", methodID)
	default:
		others := slices.Concat(payer.savedMethods, []string{payer.method})
		payer.method, payer.savedMethods = methodID, slices.DeleteFunc(others, func(id string) bool { return id == methodID || id == "" })
		a.customers[c.objectID] = payer
	}
	return newOKReply(a.buildCustomerResponse(c.objectID))
}

func (a *Account) deleteCustomer(c *call) *reply {
	if a.lookUpCustomer(c.objectID).isMissingOrDeleted() {
		return newMissingReply(http.StatusNotFound, "customer", c.objectID)
	}
	a.customers[c.objectID] = newCustomer(Deleted, "")
	return newOKReply(a.buildCustomerResponse(c.objectID))
}

// saveTestMethod attaches a new payment method with the behavior of a test method. It does not become the default.
func (a *Account) saveTestMethod(customerID, testMethod string) (*method, *reply) {
	behavior := cmp.Or(testMethods[testMethod], Missing)
	methodID := a.sim.newID("pm_" + string(behavior))
	if r := a.checkPayer(customerID, methodID); r != nil {
		return nil, r
	}
	payer := a.lookUpCustomer(customerID)
	payer.savedMethods, a.customers[customerID] = append(payer.savedMethods, methodID), payer
	return a.lookUpMethod(methodID), nil
}

func (a *Account) attachMethod(c *call) *reply {
	m, r := a.saveTestMethod(c.form.Get("customer"), c.objectID)
	return cmp.Or(r, newOKReply(m))
}

// createSetupIntent supports only a SetupIntent that is confirmed at creation.
func (a *Account) createSetupIntent(c *call) *reply {
	m, r := a.saveTestMethod(c.form.Get("customer"), c.form.Get("payment_method"))
	if r != nil {
		return r
	}
	return newOKReply(map[string]any{"id": a.sim.newID("seti"), "object": "setup_intent", "status": Succeeded, "payment_method": m.ID})
}
