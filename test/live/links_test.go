package live

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func (env *environment) startInstanceWithLinks() {
	settings, err := stack.NewLinkSettings()
	require.NoError(env.check, err)
	env.StartInstance("a", settings, withoutScheduledRetries)
}

// clickButton submits the form of the charge's link, and returns the link and the address of the redirect, which it does not follow.
func (env *environment) clickButton(chargeID, action string) (link, redirectURL string) {
	env.check.Helper()
	link = strings.TrimSpace(env.RunCommand("charges", "link", chargeID))
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	page, err := client.Get(link)
	require.NoError(env.check, err)
	defer page.Body.Close()
	body, err := io.ReadAll(page.Body)
	require.NoError(env.check, err)
	version := regexp.MustCompile(`name="version" value="([^"]+)"`).FindSubmatch(body)
	require.NotNil(env.check, version, "%s", body)
	response, err := client.PostForm(link, url.Values{"action": {action}, "version": {string(version[1])}})
	require.NoError(env.check, err)
	defer response.Body.Close()
	require.Equal(env.check, http.StatusSeeOther, response.StatusCode)
	return link, response.Header.Get("Location")
}

func TestNewDefaultCardIsFoundByAPoll(t *testing.T) {
	c := newCheck(t, "a PaymentIntent's expanded customer shows a new default card")
	env, customerID := c.startEnvironment(), c.createCustomer(declinedCard)
	env.StartInstance("a")
	usage := env.sendUsage(customerID, 1250)
	declined := env.waitForState(usage, "declined")
	c.setDefaultMethod(customerID, c.saveMethod(customerID, validCard))
	require.Equal(t, declined.Intent, env.waitForState(usage, "succeeded").Intent)
}

func TestLinkRedirectsToTheBankAgainAndThenPays(t *testing.T) {
	c := newCheck(t, "an on-session confirm gives the URL of the bank's page, and can be repeated after that was abandoned")
	env, customerID := c.startEnvironment(), c.createCustomer(authenticatedCard)
	env.startInstanceWithLinks()
	usage := env.sendUsage(customerID, 1250)
	charge := env.waitForState(usage, "requires_action")
	for range 2 {
		link, redirectURL := env.clickButton(charge.ID, "pay")
		require.NotEqual(t, link, redirectURL)
		require.Equal(t, c.listIntents(customerID)[0].NextAction.RedirectToURL.URL, redirectURL)
	}
	// The bank's challenge needs a browser, so the customer pays with a card that has none.
	c.setDefaultMethod(customerID, c.saveMethod(customerID, validCard))
	env.clickButton(charge.ID, "pay")
	require.Equal(t, charge.Intent, env.waitForState(usage, "succeeded").Intent)
}

func TestLinkOpensOneCheckoutSession(t *testing.T) {
	c := newCheck(t, "a Checkout Session in setup mode can be created for a customer, and read with its SetupIntent while it is open")
	env := c.startEnvironment()
	env.startInstanceWithLinks()
	charge := env.waitForState(env.sendUsage(c.createCustomer(declinedCard), 1250), "declined")
	link, checkoutURL := env.clickButton(charge.ID, "card")
	require.NotEqual(t, link, checkoutURL)
	_, secondURL := env.clickButton(charge.ID, "card")
	require.Equal(t, checkoutURL, secondURL)
}
