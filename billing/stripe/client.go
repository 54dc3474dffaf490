// Package stripe contains all calls to the Stripe API.
//
// Invariant: a Client method sends exactly one request, and the kind of its error states only what
// the response proves. stripe-go's retries are disabled, because they would bypass the rate limiter.
// No client secret from a response leaves this package.
package stripe

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

const (
	intentsPath = "/v1/payment_intents"
	pageSize    = 100
	// maxIdleConnections exceeds an instance's request concurrency, so connections are reused.
	maxIdleConnections = 1024
)

var formHeaders = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}

// Config configures a Client.
type Config struct {
	// Key is called for each request, so it can rotate.
	Key func() string
	// BaseURL defaults to Stripe's API.
	BaseURL string
	Timeout time.Duration
	// Transport replaces the default HTTP transport.
	Transport http.RoundTripper
}

// Client implements billing.Stripe.
type Client struct {
	config  Config
	http    *http.Client
	backend stripego.Backend
	lastKey atomic.Pointer[keyID]
}

type keyID struct{ key, id string }

var _ billing.Stripe = (*Client)(nil)

// New returns a Client without connecting.
func New(config Config) *Client {
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	if config.Transport == nil {
		config.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
			TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true,
			// All requests may share one HTTP/2 connection, so pings must detect a broken one before they time out.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
		}
	}
	backend := stripego.GetBackendWithConfig(stripego.APIBackend, &stripego.BackendConfig{
		URL:               new(cmp.Or(config.BaseURL, stripego.APIURL)),
		HTTPClient:        &http.Client{Transport: sizedBodyTransport{config.Transport}},
		MaxNetworkRetries: new(int64(0)),
		EnableTelemetry:   new(false),
		LeveledLogger:     &stripego.LeveledLogger{Level: stripego.LevelNull}, // its log lines contain client secrets
	})
	return &Client{config: config, http: &http.Client{Transport: config.Transport}, backend: backend}
}

// Close closes idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// KeyID implements billing.Stripe.
func (c *Client) KeyID() string {
	key := c.config.Key()
	last := c.lastKey.Load()
	if last == nil || last.key != key {
		last = &keyID{key, computeDigest(key)}
		c.lastKey.Store(last)
	}
	return last.id
}

// Mode implements billing.Stripe.
func (c *Client) Mode() string {
	if strings.Contains(c.config.Key(), "_test_") {
		return "test"
	}
	return "live"
}

// CreateIntent implements billing.Stripe.
func (c *Client) CreateIntent(ctx context.Context, scope string, charge billing.Charge) (billing.Intent, error) {
	// Empty values are omitted. The metadata is enough to rebuild the charge's ledger row.
	metadata := map[string]string{
		"ehbilling_charge": charge.ChargeID, "ehbilling_scope": scope, "ehbilling_account": charge.AccountID,
		"ehbilling_order": charge.OrderID, "ehbilling_period": charge.Period, "ehbilling_method": charge.PaymentMethodID,
	}
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	addAdjustmentMetadata(metadata, charge.GetAdjustment())
	options := charge.StripeOptions
	maps.Copy(metadata, options.Metadata.ToMap()) // it has no reserved key
	form := encodeParams(&stripego.PaymentIntentParams{
		Amount: &charge.AmountMinor, Currency: &charge.Currency, Customer: &charge.CustomerID,
		Description:  new(cmp.Or(charge.Description, event.FormatDefaultDescription(charge.Period))),
		ReceiptEmail: nilIfEmpty(options.ReceiptEmail), StatementDescriptorSuffix: nilIfEmpty(options.StatementDescriptorSuffix),
		Expand: []*string{new(string(billing.ExpandCustomer))}, Metadata: metadata,
	})
	return c.requestIntent(ctx, http.MethodPost, intentsPath, form, computeIdempotencyKey(charge, "create", "", form))
}

// ConfirmIntent implements billing.Stripe.
func (c *Client) ConfirmIntent(ctx context.Context, charge billing.Charge) (billing.Intent, error) {
	return c.requestConfirm(ctx, charge, &stripego.PaymentIntentConfirmParams{PaymentMethod: &charge.MethodID, OffSession: new(true)})
}

// ConfirmIntentOnSession implements billing.LinkStripe.
func (c *Client) ConfirmIntentOnSession(ctx context.Context, charge billing.Charge, returnURL string) (billing.Intent, error) {
	return c.requestConfirm(ctx, charge, &stripego.PaymentIntentConfirmParams{PaymentMethod: &charge.MethodID, ReturnURL: &returnURL})
}

func (c *Client) requestConfirm(ctx context.Context, charge billing.Charge, params *stripego.PaymentIntentConfirmParams) (billing.Intent, error) {
	form := encodeParams(params)
	// BaselineChargeID distinguishes two attempts that have the same number because the ledger lost rows.
	key := computeIdempotencyKey(charge, "confirm", charge.IntentID+" "+charge.BaselineChargeID+" ", form)
	return c.requestIntent(ctx, http.MethodPost, formatIntentPath(charge.IntentID)+"/confirm", form, key)
}

// CancelIntent implements billing.Stripe. Each call has a random idempotency key, because canceling
// twice is harmless, and a fixed key would replay a stored 500 response until it expires.
func (c *Client) CancelIntent(ctx context.Context, intentID string, reason billing.CancelReason) (billing.Intent, error) {
	form := encodeParams(&stripego.PaymentIntentCancelParams{CancellationReason: new(string(reason))})
	return c.requestIntent(ctx, http.MethodPost, formatIntentPath(intentID)+"/cancel", form, nil)
}

// GetIntent implements billing.Stripe.
func (c *Client) GetIntent(ctx context.Context, intentID string, expansion billing.Expansion) (billing.Intent, error) {
	params := &stripego.PaymentIntentParams{}
	if expansion != billing.ExpandNone {
		params.AddExpand(string(expansion))
	}
	return c.requestIntent(ctx, http.MethodGet, formatIntentPath(intentID), encodeParams(params), nil)
}

// ListIntents implements billing.Stripe.
func (c *Client) ListIntents(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Intent], error) {
	page, created := toListParams(query)
	return requestPage[intentJSON](ctx, c, intentsPath, &stripego.PaymentIntentListParams{ListParams: page, CreatedRange: created, Customer: nilIfEmpty(query.CustomerID)})
}

// ListCharges implements billing.Stripe.
func (c *Client) ListCharges(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Payment], error) {
	page, created := toListParams(query)
	return requestPage[chargeJSON](ctx, c, "/v1/charges", &stripego.ChargeListParams{ListParams: page, CreatedRange: created, Customer: nilIfEmpty(query.CustomerID)})
}

// ListRefunds implements billing.Stripe.
func (c *Client) ListRefunds(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Reversal], error) {
	page, created := toListParams(query)
	return requestPage[reversalJSON](ctx, c, "/v1/refunds", &stripego.RefundListParams{ListParams: page, CreatedRange: created, PaymentIntent: nilIfEmpty(query.IntentID)})
}

// ListDisputes implements billing.Stripe.
func (c *Client) ListDisputes(ctx context.Context, query billing.ListQuery) (billing.Page[billing.Reversal], error) {
	page, created := toListParams(query)
	return requestPage[reversalJSON](ctx, c, "/v1/disputes", &stripego.DisputeListParams{ListParams: page, CreatedRange: created, PaymentIntent: nilIfEmpty(query.IntentID)})
}

func (c *Client) requestIntent(ctx context.Context, method, path, form string, idempotencyKey *string) (billing.Intent, error) {
	var response struct {
		stripego.APIResource
		intentJSON
	}
	if err := c.sendRequest(ctx, method, path, form, idempotencyKey, &response); err != nil {
		return billing.Intent{}, err
	}
	if response.ID == "" || response.Status == "" {
		return billing.Intent{}, newInvalidResponseError()
	}
	_, intent := response.convert()
	intent.RequestID = response.LastResponse.RequestID
	return intent, nil
}

func requestPage[JSON interface{ convert() (id string, item T) }, T any](ctx context.Context, c *Client, path string, params any) (page billing.Page[T], err error) {
	var response struct {
		stripego.APIResource
		Data    []JSON `json:"data"`
		HasMore bool   `json:"has_more"`
		Object  string `json:"object"`
	}
	if err := c.sendRequest(ctx, http.MethodGet, path, encodeParams(params), nil, &response); err != nil {
		return page, err
	}
	// A malformed response must not be read as an empty list, which would permit a confirm.
	if response.Object != "list" || response.HasMore && len(response.Data) == 0 {
		return page, newInvalidResponseError()
	}
	page.Items = make([]T, len(response.Data))
	for i, object := range response.Data {
		page.Next, page.Items[i] = object.convert()
	}
	if !response.HasMore {
		page.Next = ""
	}
	return page, nil
}

// sendRequest decodes into this package's response structs, which is several times faster than decoding into stripe-go's.
func (c *Client) sendRequest(ctx context.Context, method, path, form string, idempotencyKey *string, response stripego.LastResponseSetter) error {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	if method == http.MethodGet && form != "" {
		path, form = path+"?"+form, ""
	}
	// CallMultipart is the one method of Backend that takes an encoded body. CallRaw would also scan the response twice more.
	params := &stripego.Params{Context: ctx, IdempotencyKey: idempotencyKey, Headers: formHeaders}
	if err := c.backend.CallMultipart(method, path, c.config.Key(), "", bytes.NewBufferString(form), params, response); err != nil {
		return classifyError(err)
	}
	return nil
}
