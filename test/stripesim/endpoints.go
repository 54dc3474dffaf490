package stripesim

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Op names an endpoint.
type Op string

// The endpoints that the simulator serves.
const (
	CreateIntent  Op = "POST /v1/payment_intents"
	GetIntent     Op = "GET /v1/payment_intents/:id"
	ListIntents   Op = "GET /v1/payment_intents"
	ConfirmIntent Op = "POST /v1/payment_intents/:id/confirm"
	CancelIntent  Op = "POST /v1/payment_intents/:id/cancel"
	CreateCharge  Op = "POST /v1/charges"
	GetCharge     Op = "GET /v1/charges/:id"
	ListCharges   Op = "GET /v1/charges"
	CreateRefund  Op = "POST /v1/refunds"
	ListRefunds   Op = "GET /v1/refunds"
	ListDisputes  Op = "GET /v1/disputes"
	GetCustomer   Op = "GET /v1/customers/:id"
	ListMethods   Op = "GET /v1/customers/:id/payment_methods"

	CreateCustomer    Op = "POST /v1/customers"
	UpdateCustomer    Op = "POST /v1/customers/:id"
	DeleteCustomer    Op = "DELETE /v1/customers/:id"
	AttachMethod      Op = "POST /v1/payment_methods/:id/attach"
	CreateSetupIntent Op = "POST /v1/setup_intents"
	GetSetupIntent    Op = "GET /v1/setup_intents/:id"
	CreateSession     Op = "POST /v1/checkout/sessions"
	GetSession        Op = "GET /v1/checkout/sessions/:id"
)

type endpoint struct {
	op         Op
	isWrite    bool
	handler    func(*Account, *call) *reply // called with Sim.mu held
	params     []string                     // accepted parameters; others are rejected, not ignored
	required   []string
	expandable []string
}

var (
	paymentParams = []string{"amount", "currency", "customer", "description", "metadata"}
	confirmParams = []string{"off_session", "return_url", "error_on_requires_action", "mandate"}
	pageParams    = []string{"limit", "starting_after", "created"}
	intentFields  = []string{"customer", "latest_charge"}
)

var endpoints = []*endpoint{
	{
		op: CreateIntent, isWrite: true, handler: (*Account).createIntent, required: []string{"amount", "currency"}, expandable: intentFields,
		params: slices.Concat(paymentParams, confirmParams, []string{"confirm", "payment_method", "payment_method_types", "automatic_payment_methods", "receipt_email", "statement_descriptor_suffix"}),
	},
	{op: GetIntent, handler: (*Account).getIntent, expandable: intentFields},
	{op: ListIntents, handler: (*Account).listIntents, params: append([]string{"customer"}, pageParams...), expandable: intentFields},
	{op: ConfirmIntent, isWrite: true, handler: (*Account).confirmIntent, params: append([]string{"payment_method"}, confirmParams...), expandable: intentFields},
	{op: CancelIntent, isWrite: true, handler: (*Account).cancelIntent, params: []string{"cancellation_reason"}, expandable: intentFields},
	{op: CreateCharge, isWrite: true, handler: (*Account).createCharge, params: append([]string{"source"}, paymentParams...), required: []string{"amount", "currency", "customer"}},
	{op: GetCharge, handler: (*Account).getCharge, expandable: []string{"payment_intent"}},
	{op: ListCharges, handler: (*Account).listCharges, params: append([]string{"customer"}, pageParams...), expandable: []string{"payment_intent"}},
	{op: CreateRefund, isWrite: true, handler: (*Account).createRefund, params: []string{"payment_intent", "amount", "metadata"}, required: []string{"payment_intent"}},
	{op: ListRefunds, handler: (*Account).listRefunds, params: append([]string{"payment_intent"}, pageParams...), expandable: []string{"charge", "payment_intent"}},
	{op: ListDisputes, handler: (*Account).listDisputes, params: append([]string{"payment_intent"}, pageParams...), expandable: []string{"charge", "payment_intent"}},
	{
		op: CreateSession, isWrite: true, handler: (*Account).createSession, required: []string{"mode", "currency", "success_url"},
		params: []string{"mode", "customer", "currency", "client_reference_id", "success_url", "cancel_url"},
	},
	{op: GetSession, handler: (*Account).getSession, expandable: []string{"customer", "setup_intent"}},
	{op: GetSetupIntent, handler: (*Account).getSetupIntent},
	{op: GetCustomer, handler: (*Account).getCustomer},
	{op: ListMethods, handler: (*Account).listMethods, params: []string{"limit"}},
	{op: CreateCustomer, isWrite: true, handler: (*Account).createCustomer, params: []string{"description"}},
	{op: UpdateCustomer, isWrite: true, handler: (*Account).updateCustomer, params: []string{"invoice_settings"}, required: []string{"invoice_settings[default_payment_method]"}},
	{op: DeleteCustomer, isWrite: true, handler: (*Account).deleteCustomer},
	{op: AttachMethod, isWrite: true, handler: (*Account).attachMethod, params: []string{"customer"}, required: []string{"customer"}},
	{
		op: CreateSetupIntent, isWrite: true, handler: (*Account).createSetupIntent, required: []string{"customer", "payment_method", "confirm"},
		params: []string{"customer", "payment_method", "payment_method_types", "confirm", "mandate_data"},
	},
}

// findEndpoint routes a request. For an unknown path, the endpoint's handler is nil.
func findEndpoint(method, path string) (_ *endpoint, objectID string) {
	parts := strings.Split(path, "/")
	idIndex := 3
	if strings.HasPrefix(path, "/v1/checkout/") {
		idIndex++
	}
	if len(parts) > idIndex {
		objectID, parts[idIndex] = parts[idIndex], ":id"
	}
	op := Op(method + " " + strings.Join(parts, "/"))
	for _, e := range endpoints {
		if e.op == op {
			return e, objectID
		}
	}
	return &endpoint{op: op}, ""
}

var (
	integerParams       = []string{"amount", "limit", "created"}
	cancellationReasons = []string{"duplicate", "fraudulent", "requested_by_customer", "abandoned"}
)

// checkParams validates the parameters. Its errors are not stored under the idempotency key.
func (c *call) checkParams() *reply {
	if c.malformed {
		return newErrorReply(http.StatusBadRequest, "", "Invalid request: the parameters are not form-encoded UTF-8.")
	}
	if len(c.IdempotencyKey) > 255 {
		return newErrorReply(http.StatusBadRequest, "", "An idempotency key holds at most 255 characters.")
	}
	for _, name := range c.required {
		if !c.form.Has(name) {
			return newParamErrorReply(name, "parameter_missing", "Missing required param: "+name+".")
		}
	}
	for name, values := range c.form {
		if r := c.checkParam(name, values[0]); r != nil {
			return r
		}
	}
	return nil
}

func (c *call) checkParam(name, value string) *reply {
	root, key, _ := strings.Cut(strings.TrimSuffix(name, "]"), "[")
	switch {
	case root == "expand":
		field, inList := strings.CutPrefix(value, "data.")
		if !slices.Contains(c.expandable, field) || inList != slices.Contains(c.params, "limit") {
			return newParamErrorReply(name, "", "This property cannot be expanded ("+value+").")
		}
	case !slices.Contains(c.params, root):
		return newParamErrorReply(name, "parameter_unknown", "Received unknown parameter: "+name)
	case root == "metadata":
		if utf8.RuneCountInString(key) > 40 || strings.ContainsAny(key, "[]") || utf8.RuneCountInString(value) > 500 {
			return newParamErrorReply(name, "", "Metadata keys hold up to 40 characters without square brackets, and values up to 500.")
		}
	case value == "" && root != "description":
		return newParamErrorReply(name, "parameter_invalid_empty", "You passed an empty string for '"+name+"'.")
	case root == "description" && utf8.RuneCountInString(value) > 1000:
		return newParamErrorReply(name, "", "Invalid string: must be at most 1000 characters.")
	case slices.Contains(integerParams, root):
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || root != "created" && n < 1 || root == "limit" && n > 100 {
			return newParamErrorReply(name, "parameter_invalid_integer", "Invalid integer: "+value)
		}
	case root == "cancellation_reason" && !slices.Contains(cancellationReasons, value):
		return newParamErrorReply(name, "", "Invalid cancellation_reason: must be one of "+strings.Join(cancellationReasons, ", "))
	case slices.Contains(confirmParams, root) && !c.isPayment():
		return newParamErrorReply(name, "", "The parameter `"+name+"` cannot be passed when creating a PaymentIntent unless `confirm` is set to true.")
	}
	return nil
}
