package live

import (
	"crypto/rand"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"
)

func (c *check) createIntent(customerID, idempotencyKey string) *stripe.PaymentIntent {
	c.Helper()
	intent, err := c.api.PaymentIntents.New(&stripe.PaymentIntentParams{
		Amount: new(int64(1250)), Currency: new("usd"), Customer: &customerID, IdempotencyKey: &idempotencyKey, Expand: []*string{new("customer")},
	})
	require.NoError(c, err)
	return intent
}

func (c *check) confirmIntent(intent *stripe.PaymentIntent, idempotencyKey string) error {
	_, err := c.api.PaymentIntents.Confirm(intent.ID, &stripe.PaymentIntentConfirmParams{
		PaymentMethod: &intent.Customer.InvoiceSettings.DefaultPaymentMethod.ID, OffSession: new(true), IdempotencyKey: &idempotencyKey,
	})
	return err
}

func (c *check) requireAPIError(err error, status int, code stripe.ErrorCode) *stripe.Error {
	c.Helper()
	var apiErr *stripe.Error
	require.ErrorAs(c, err, &apiErr)
	require.Equal(c, code, apiErr.Code, apiErr.Msg)
	require.Equal(c, status, apiErr.HTTPStatusCode, apiErr.Msg)
	return apiErr
}

func TestListsShowAWriteAtOnce(t *testing.T) {
	c := newCheck(t, "a list shows a PaymentIntent and its status immediately after the write, newest first")
	customerID := c.createCustomer(validCard)
	for i := range 20 {
		intent := c.createIntent(customerID, rand.Text())
		listed := c.listIntents(customerID)
		require.Len(t, listed, i+1)
		require.Equal(t, intent.ID, listed[0].ID)

		var err error
		expected := stripe.PaymentIntentStatusSucceeded
		if i%2 == 0 {
			err = c.confirmIntent(intent, rand.Text())
		} else {
			expected = stripe.PaymentIntentStatusCanceled
			_, err = c.api.PaymentIntents.Cancel(intent.ID, &stripe.PaymentIntentCancelParams{})
		}
		require.NoError(t, err)
		require.Equal(t, expected, c.listIntents(customerID)[0].Status)
	}
}

func TestIdempotencyKeyReplaysSuccessAndDecline(t *testing.T) {
	c := newCheck(t, "an idempotency key replays a success and a decline, with the header Idempotent-Replayed")
	customerID, createKey, confirmKey := c.createCustomer(declinedCard), rand.Text(), rand.Text()
	intent := c.createIntent(customerID, createKey)
	require.Equal(t, intent.ID, c.createIntent(customerID, createKey).ID)
	for _, expected := range []string{"", "true"} {
		declined := c.requireAPIError(c.confirmIntent(intent, confirmKey), http.StatusPaymentRequired, stripe.ErrorCodeCardDeclined)
		require.Equal(t, expected, declined.LastResponse.Header.Get("Idempotent-Replayed"))
		require.NotNil(t, declined.PaymentIntent)
	}
}

func TestFinishedIntentCannotBeConfirmed(t *testing.T) {
	c := newCheck(t, "a paid or canceled PaymentIntent rejects a confirm under a new key, and the error has its status")
	customerID := c.createCustomer(validCard)
	paid, canceled := c.createIntent(customerID, rand.Text()), c.createIntent(customerID, rand.Text())
	require.NoError(t, c.confirmIntent(paid, rand.Text()))
	_, err := c.api.PaymentIntents.Cancel(canceled.ID, &stripe.PaymentIntentCancelParams{})
	require.NoError(t, err)
	for status, intent := range map[stripe.PaymentIntentStatus]*stripe.PaymentIntent{"succeeded": paid, "canceled": canceled} {
		rejected := c.requireAPIError(c.confirmIntent(intent, rand.Text()), http.StatusBadRequest, stripe.ErrorCodePaymentIntentUnexpectedState)
		require.NotNil(t, rejected.PaymentIntent)
		require.Equal(t, status, rejected.PaymentIntent.Status)
	}
}
