package live

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/test/stack"
)

// withoutScheduledRetries keeps the sweeper from retrying a charge by itself when its customer gets a new card.
var withoutScheduledRetries = stack.Settings{"RETRY_SCHEDULE": "off"}

func TestDefaultCardIsChargedOnce(t *testing.T) {
	c := newCheck(t, "a default card is charged once, with metadata; a duplicate is not, and a conflict is a dead letter")
	env, customerID := c.startEnvironment(), c.createCustomer(validCard)
	env.StartInstance("a")
	usage := env.sendUsage(customerID, 1250)
	charge := env.waitForState(usage, "succeeded")
	conflict := usage
	conflict.AmountMinor++
	env.Send(usage.Message(), conflict.Message())
	env.WaitUntilIdle()
	require.Len(t, env.DeadLetters(), 1)

	intents := c.listIntents(customerID)
	require.Len(t, intents, 1)
	require.Equal(t, charge.ID, intents[0].Metadata["ehbilling_charge"])
	require.Equal(t, usage.AmountMinor, intents[0].AmountReceived)
}

func TestOnlySavedCardIsCharged(t *testing.T) {
	c := newCheck(t, "a SetupIntent does not make its card the default, and that card can be listed and charged")
	env, customerID := c.startEnvironment(), c.createCustomer("")
	c.saveMethod(customerID, validCard)
	customer, err := c.api.Customers.Get(customerID, nil)
	require.NoError(t, err)
	require.Nil(t, customer.InvoiceSettings.DefaultPaymentMethod)
	env.StartInstance("a")
	env.waitForState(env.sendUsage(customerID, 1250), "succeeded")
}

func TestDeclinedChargeIsRetriedOnItsIntent(t *testing.T) {
	c := newCheck(t, "a declined PaymentIntent can be confirmed again with a new card")
	env, customerID := c.startEnvironment(), c.createCustomer(declinedCard)
	env.StartInstance("a", withoutScheduledRetries)
	usage := env.sendUsage(customerID, 1250)
	declined := env.waitForState(usage, "declined")
	c.setDefaultMethod(customerID, c.saveMethod(customerID, validCard))
	env.RunCommand("charges", "retry", declined.ID)
	require.Equal(t, declined.Intent, env.waitForState(usage, "succeeded").Intent)
}

func TestCustomerPaysAfterAuthenticationIsRequired(t *testing.T) {
	c := newCheck(t, "3-D Secure leaves a PaymentIntent that the customer can pay on session")
	env, customerID := c.startEnvironment(), c.createCustomer(authenticatedCard)
	env.StartInstance("a", withoutScheduledRetries)
	usage := env.sendUsage(customerID, 1250)
	charge := env.waitForState(usage, "requires_action")
	// The bank's challenge needs a browser, so the customer pays with another card.
	_, err := c.api.PaymentIntents.Confirm(charge.Intent, &stripe.PaymentIntentConfirmParams{
		PaymentMethod: new(c.saveMethod(customerID, validCard)), ReturnURL: new("https://example.com/paid"),
	})
	require.NoError(t, err)
	require.Equal(t, charge.Intent, env.waitForState(usage, "succeeded").Intent)
}

func TestBankDebitSucceedsLater(t *testing.T) {
	c := newCheck(t, "a bank account with a mandate is debited off session (ACH Direct Debit must be enabled)")
	env, customerID := c.startEnvironment(), c.createCustomer(bankAccount)
	instance := env.StartInstance("a")
	usage := env.sendUsage(customerID, 1250)
	env.WaitForLog(instance, "charge processing")
	env.waitForState(usage, "succeeded")
}

func TestUnpayableChargesGetTheirStates(t *testing.T) {
	c := newCheck(t, "a deleted customer and one without a card fail, and 10 cents is skipped")
	env, deletedID := c.startEnvironment(), c.createCustomer(validCard)
	_, err := c.api.Customers.Del(deletedID, nil)
	require.NoError(t, err)
	env.StartInstance("a")
	require.Contains(t, env.waitForState(env.sendUsage(deletedID, 1250), "failed").Reason, "resource_missing")
	require.Contains(t, env.waitForState(env.sendUsage(c.createCustomer(""), 1250), "failed").Reason, "no default payment method")
	env.waitForState(env.sendUsage(c.createCustomer(validCard), 10), "skipped")
}
