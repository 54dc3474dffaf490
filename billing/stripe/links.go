package stripe

import (
	"context"
	"net/http"
	"net/url"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
)

const sessionsPath = "/v1/checkout/sessions"

// GetAuthenticationURL implements billing.LinkStripe.
func (c *Client) GetAuthenticationURL(ctx context.Context, intentID string) (string, error) {
	var response struct {
		stripego.APIResource
		NextAction struct {
			Redirect struct {
				URL string `json:"url"`
			} `json:"redirect_to_url"`
		} `json:"next_action"`
	}
	err := c.sendRequest(ctx, http.MethodGet, formatIntentPath(intentID), "", nil, &response)
	return response.NextAction.Redirect.URL, err
}

// CreateCheckoutSession implements billing.LinkStripe. It has a random idempotency key, because an unused session is harmless.
func (c *Client) CreateCheckoutSession(ctx context.Context, charge billing.Charge, urls billing.LinkURLs) (billing.CheckoutSession, error) {
	return c.requestSession(ctx, http.MethodPost, sessionsPath, encodeSessionParams(charge, urls))
}

// encodeSessionParams omits payment_method_types, which Stripe's current specification lacks, so the account's settings select the types.
func encodeSessionParams(charge billing.Charge, urls billing.LinkURLs) string {
	return encodeParams(&stripego.CheckoutSessionParams{
		Mode: new(string(stripego.CheckoutSessionModeSetup)), Customer: &charge.CustomerID, Currency: &charge.Currency,
		ClientReferenceID: &charge.ChargeID, SuccessURL: &urls.AfterCheckout, CancelURL: &urls.Page,
	})
}

// GetCheckoutSession implements billing.LinkStripe.
func (c *Client) GetCheckoutSession(ctx context.Context, sessionID string) (billing.CheckoutSession, error) {
	params := &stripego.CheckoutSessionParams{Expand: []*string{new("customer"), new("setup_intent")}}
	return c.requestSession(ctx, http.MethodGet, sessionsPath+"/"+url.PathEscape(sessionID), encodeParams(params))
}

// SetDefaultMethod implements billing.LinkStripe.
func (c *Client) SetDefaultMethod(ctx context.Context, customerID, methodID string) error {
	params := &stripego.CustomerParams{InvoiceSettings: &stripego.CustomerInvoiceSettingsParams{DefaultPaymentMethod: &methodID}}
	return c.sendRequest(ctx, http.MethodPost, "/v1/customers/"+url.PathEscape(customerID), encodeParams(params), nil, &stripego.APIResource{})
}

type setupIntentJSON struct {
	Status        string    `json:"status"`
	PaymentMethod reference `json:"payment_method"`
}

func (c *Client) requestSession(ctx context.Context, method, path, form string) (billing.CheckoutSession, error) {
	var response struct {
		stripego.APIResource
		ID          string                      `json:"id"`
		Status      string                      `json:"status"`
		URL         string                      `json:"url"`
		Customer    expandable[customerJSON]    `json:"customer"`
		SetupIntent expandable[setupIntentJSON] `json:"setup_intent"`
	}
	if err := c.sendRequest(ctx, method, path, form, nil, &response); err != nil {
		return billing.CheckoutSession{}, err
	}
	if response.ID == "" {
		return billing.CheckoutSession{}, newInvalidResponseError()
	}
	session := billing.CheckoutSession{ID: response.ID, CustomerID: response.Customer.id, DefaultMethodID: response.Customer.object.getDefaultMethodID()}
	if setup := response.SetupIntent.object; response.Status == "open" {
		session.URL = response.URL
	} else if response.Status == "complete" && setup != nil && setup.Status == "succeeded" {
		session.MethodID = setup.PaymentMethod.id
	}
	return session, nil
}

// CheckLinkPermissions is CheckPermissions for the requests that only payment links send.
func (c *Client) CheckLinkPermissions(ctx context.Context) []Permission {
	const customerID, noNewCard = "cus_ehbilling_doctor", "a payment link cannot save a new card"
	const returnURL = "https://example.com/" // never requested: the customer does not exist, so no session is created
	charge := billing.Charge{ChargeID: "doctor", CustomerID: customerID, Currency: "usd"}
	_, sessionErr := c.CreateCheckoutSession(ctx, charge, billing.LinkURLs{Page: returnURL, AfterCheckout: returnURL})
	setupErr := c.sendRequest(ctx, http.MethodGet, "/v1/setup_intents/seti_ehbilling_doctor", "", nil, &stripego.APIResource{})
	return []Permission{
		{Name: "Checkout Sessions: write", Err: ignoreNotFound(sessionErr), EffectIfMissing: noNewCard},
		{Name: "SetupIntents: read", Err: ignoreNotFound(setupErr), EffectIfMissing: noNewCard},
		{
			Name: "Customers: write", Err: ignoreNotFound(c.SetDefaultMethod(ctx, customerID, "pm_ehbilling_doctor")),
			EffectIfMissing: "a card saved through a payment link does not become the default of a customer who has none",
		},
	}
}
