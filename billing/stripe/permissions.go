package stripe

import (
	"context"
	"errors"
	"net/http"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
)

// Permission is a permission that a restricted API key needs, with the result of checking it.
type Permission struct {
	Name string
	Err  error
	// EffectIfMissing is set for an optional permission, and describes what does not work without it.
	EffectIfMissing string
}

// CheckPermissions sends a request for each permission. No request creates or changes an object.
func (c *Client) CheckPermissions(ctx context.Context) []Permission {
	query := billing.ListQuery{Limit: 1}
	_, intentsErr := c.ListIntents(ctx, query)
	// Stripe checks a key's permissions before it looks for the object.
	_, writeErr := c.CancelIntent(ctx, "pi_ehbilling_doctor", billing.CancelDuplicate)
	customersErr := c.sendRequest(ctx, http.MethodGet, "/v1/customers/cus_ehbilling_doctor", "", nil, &stripego.APIResource{})
	_, chargesErr := c.ListCharges(ctx, query)
	_, refundsErr := c.ListRefunds(ctx, query)
	refundForm := encodeParams(&stripego.RefundParams{PaymentIntent: new("pi_ehbilling_doctor")})
	refundErr := c.sendRequest(ctx, http.MethodPost, "/v1/refunds", refundForm, nil, &stripego.APIResource{})
	_, disputesErr := c.ListDisputes(ctx, query)
	_, methodsErr := c.requestPaymentMethodIDs(ctx, "cus_ehbilling_doctor", 1)
	return []Permission{
		{Name: "PaymentIntents: read", Err: intentsErr},
		{Name: "PaymentIntents: write", Err: ignoreNotFound(writeErr)},
		{Name: "Customers: read", Err: ignoreNotFound(customersErr)},
		{Name: "Charges and Refunds: read", Err: errors.Join(chargesErr, refundsErr)},
		{Name: "Charges and Refunds: write", Err: ignoreNotFound(refundErr), EffectIfMissing: "adjustments cannot refund, and wait until it is granted"},
		{Name: methodsPermission, Err: ignoreNotFound(methodsErr), EffectIfMissing: "a customer without a default payment method cannot be charged"},
		{Name: "Payment Disputes: read", Err: disputesErr, EffectIfMissing: "disputes are recorded only from webhooks"},
	}
}

func ignoreNotFound(err error) error {
	if stripeErr, ok := errors.AsType[*billing.StripeError](err); ok && stripeErr.Kind == billing.KindNotFound {
		return nil
	}
	return err
}
