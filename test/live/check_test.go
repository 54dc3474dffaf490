package live

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var (
	useSandbox = flag.Bool("sandbox", false, "run against the services that the LIVE_ variables name, instead of the local stack")
	sandbox    sandboxConfig
	// results has one line for each finished check. The checks run sequentially, because they share a hub and a rate limit.
	results []string
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *useSandbox {
		var err error
		if sandbox, err = parseSandboxConfig(os.Environ()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
	}
	child.Main(m, func() error {
		fmt.Println("Assumptions:")
		for _, line := range results {
			fmt.Println(line)
		}
		return nil
	})
}

// check is one test of an assumption, with a Stripe account: the sandbox, or a new simulator.
type check struct {
	*testing.T
	sandboxConfig

	stripeURL string
	api       *client.API
}

// newCheck lists the assumption, with the test's result, at the end of the run.
func newCheck(t *testing.T, assumption string) *check {
	t.Helper()
	t.Cleanup(func() {
		result := "ok"
		if t.Failed() {
			result = "FAILED"
		} else if t.Skipped() {
			result = "not checked"
		}
		results = append(results, fmt.Sprintf("  %-11s  %s (%s)", result, assumption, t.Name()))
	})
	c := &check{T: t, sandboxConfig: sandbox, stripeURL: stripe.APIURL}
	if !*useSandbox {
		sim := stripesim.New(stripesim.Config{SettleAfter: 2 * time.Second})
		t.Cleanup(sim.Close)
		c.stripeURL, c.stripeKey, c.otherAccountKey, c.restrictedKey = sim.Serve(), stripesim.Key, "sk_test_other", "rk_test_restricted"
		sim.AddAccount(c.otherAccountKey)
		sim.AddKey(c.restrictedKey, stripesim.GetCustomer)
	}
	c.api = client.New(c.stripeKey, stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &c.stripeURL, EnableTelemetry: new(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	}))
	return c
}

// requireOptionalKey ends a check whose key the user did not give. The local stack has every key.
func (c *check) requireOptionalKey(key, variable string) {
	if key == "" {
		c.Skipf("set %s%s to check this assumption", variablePrefix, variable)
	}
}

// Stripe's test payment methods.
const (
	validCard         = "pm_card_visa"
	declinedCard      = "pm_card_chargeCustomerFail" // it can be attached, and every payment is declined
	authenticatedCard = "pm_card_authenticationRequired"
	bankAccount       = "pm_usBankAccount_success"
)

// createCustomer returns the id of a new customer whose default is the test payment method, unless that is empty.
func (c *check) createCustomer(testMethod string) string {
	c.Helper()
	customer, err := c.api.Customers.New(&stripe.CustomerParams{Description: new("ehbilling make test-live")})
	require.NoError(c, err)
	if testMethod != "" {
		c.setDefaultMethod(customer.ID, c.saveMethod(customer.ID, testMethod))
	}
	return customer.ID
}

// saveMethod returns the id of the customer's new payment method.
func (c *check) saveMethod(customerID, testMethod string) string {
	c.Helper()
	if testMethod == declinedCard || testMethod == authenticatedCard { // a SetupIntent could not complete with these
		method, err := c.api.PaymentMethods.Attach(testMethod, &stripe.PaymentMethodAttachParams{Customer: &customerID})
		require.NoError(c, err)
		return method.ID
	}
	params := &stripe.SetupIntentParams{Customer: &customerID, PaymentMethod: &testMethod, Confirm: new(true), PaymentMethodTypes: []*string{new("card")}}
	if testMethod == bankAccount {
		params.PaymentMethodTypes = []*string{new("us_bank_account")}
		params.AddExtra("mandate_data[customer_acceptance][type]", "offline")
	}
	setup, err := c.api.SetupIntents.New(params)
	require.NoError(c, err)
	require.Equal(c, stripe.SetupIntentStatusSucceeded, setup.Status)
	return setup.PaymentMethod.ID
}

func (c *check) setDefaultMethod(customerID, methodID string) {
	c.Helper()
	_, err := c.api.Customers.Update(customerID, &stripe.CustomerParams{InvoiceSettings: &stripe.CustomerInvoiceSettingsParams{DefaultPaymentMethod: &methodID}})
	require.NoError(c, err)
}

// listIntents returns the customer's PaymentIntents, newest first.
func (c *check) listIntents(customerID string) (intents []*stripe.PaymentIntent) {
	c.Helper()
	pages := c.api.PaymentIntents.List(&stripe.PaymentIntentListParams{Customer: &customerID, Limit: new(int64(100))})
	for pages.Next() {
		intents = append(intents, pages.PaymentIntent())
	}
	require.NoError(c, pages.Err())
	return intents
}

// requirePaymentCount requires that count of the customer's PaymentIntents succeeded, each for another charge.
func (c *check) requirePaymentCount(customerID string, count int) {
	c.Helper()
	paid := map[string]bool{}
	for _, intent := range c.listIntents(customerID) {
		if chargeID := intent.Metadata["ehbilling_charge"]; intent.Status == stripe.PaymentIntentStatusSucceeded {
			require.False(c, paid[chargeID], "charge %s was paid twice", chargeID)
			paid[chargeID] = true
		}
	}
	require.Len(c, paid, count, "payments of %s", customerID)
}
