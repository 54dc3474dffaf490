package stripesim

import (
	"fmt"
	"net/url"
	"path"
	"time"
)

// challenge is a 3-D Secure authentication. The intent's next confirm, or its cancellation, ends it.
type challenge struct {
	id, returnURL string
	intent        *intent
}

func (a *Account) startChallenge(in *intent, methodID, returnURL string) {
	started := &challenge{id: a.sim.newID("3ds"), returnURL: returnURL, intent: in}
	in.Status, in.methodID, in.LastError = RequiresAction, methodID, nil
	in.challengeURL, a.challenges[started.id] = a.sim.formatPageURL(bankPage, started.id), started
	a.publishEvent("payment_intent.requires_action", in.toResponse())
}

// findOpenChallenge needs mu held.
func (a *Account) findOpenChallenge(id string) *challenge {
	if found := a.challenges[id]; found != nil && found.intent.Status == RequiresAction && path.Base(found.intent.challengeURL) == id {
		return found
	}
	return nil
}

// FinishChallenge simulates the customer on the bank's page at pageURL, and returns the URL that Stripe then redirects to.
// With the result [Authenticate] the authentication fails. Otherwise it succeeds, and the card has that behavior.
func (a *Account) FinishChallenge(pageURL string, result Behavior) (returnURL string, err error) {
	a.sim.withLock(func() {
		open := a.findOpenChallenge(path.Base(pageURL))
		if open == nil {
			err = fmt.Errorf("no open challenge has the URL %q", pageURL)
			return
		}
		in, m := open.intent, a.lookUpMethod(open.intent.methodID)
		returnURL = open.returnURL + "?" + url.Values{"payment_intent": {in.ID}, "payment_intent_client_secret": {in.ClientSecret}}.Encode()
		if result != Authenticate {
			m.behavior = result
			a.attemptPayment(in, m, time.Now())
			return
		}
		in.Status, in.methodID = RequiresPaymentMethod, ""
		in.LastError = &apiError{Type: invalidRequest, Code: "payment_intent_authentication_failure", Message: "The payment method has failed authentication.", Method: m}
		a.publishEvent("payment_intent.payment_failed", in.toResponse())
	})
	return returnURL, err
}
