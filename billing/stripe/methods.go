package stripe

import (
	"context"
	"net/http"
	"net/url"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
)

const methodsPermission = "Payment Methods: read"

type methodJSON struct {
	ID string `json:"id"`
}

func (j methodJSON) convert() (id, item string) { return j.ID, j.ID }

// ListPaymentMethodIDs implements billing.PaymentStripe.
func (c *Client) ListPaymentMethodIDs(ctx context.Context, customerID string, limit int) ([]string, error) {
	ids, err := c.requestPaymentMethodIDs(ctx, customerID, limit)
	if failure := billing.AsStripeError(err, billing.KindUnauthorized); failure != nil && failure.Status == http.StatusForbidden {
		failure.Kind, failure.Message = billing.KindInvalidRequest, `EHBILLING_STRIPE_API_KEY lacks the permission "`+methodsPermission+`"`
	}
	return ids, err
}

func (c *Client) requestPaymentMethodIDs(ctx context.Context, customerID string, limit int) ([]string, error) {
	params := &stripego.CustomerListPaymentMethodsParams{Limit: new(int64(limit))}
	page, err := requestPage[methodJSON](ctx, c, "/v1/customers/"+url.PathEscape(customerID)+"/payment_methods", params)
	return page.Items, err
}
