package stripesim

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// call holds the state of one request while the simulator processes it.
type call struct {
	*Request
	*endpoint

	apiKey    string
	path      string
	objectID  string
	form      url.Values
	malformed bool

	account  *Account // set by checkAccess
	latency  time.Duration
	fault    fault
	replayed bool
}

func parseCall(request *http.Request) (*call, error) {
	encoded := request.URL.RawQuery
	if request.Body != nil {
		defer request.Body.Close()
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		encoded += "&" + string(body)
	}
	c := &call{
		Request: &Request{IdempotencyKey: request.Header.Get("Idempotency-Key")},
		apiKey:  strings.ToValidUTF8(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), "?"),
		path:    strings.ToValidUTF8(request.URL.Path, "?"),
	}
	if rest, named := strings.CutPrefix(c.path, callerPrefix); named {
		c.Caller, _, _ = strings.Cut(rest, "/v1/")
		c.path = rest[len(c.Caller):]
	}
	c.endpoint, c.objectID = findEndpoint(request.Method, c.path)
	c.Op = c.op

	if text, err := url.QueryUnescape(encoded); err != nil || !utf8.ValidString(text) {
		c.malformed = true
		return c, nil
	}
	form, err := url.ParseQuery(encoded)
	c.form, c.malformed = form, err != nil
	for name, values := range form {
		// stripe-go sends expand[0], whereas curl users send expand[].
		if strings.HasPrefix(name, "expand[") {
			c.Expand = append(c.Expand, values...)
		}
	}
	return c, nil
}

// setRequestFields sets the ids that the request log records and that fault rules match on.
func (s *Sim) setRequestFields(c *call) {
	c.ID, c.At = s.newID("req"), time.Now()
	c.Customer, c.Charge = c.form.Get("customer"), c.form.Get("metadata["+chargeKey+"]")
	if strings.HasPrefix(c.path, "/v1/customers/") {
		c.Customer = c.objectID
		return
	}
	c.Intent = cmp.Or(c.objectID, c.form.Get("payment_intent"))
	// If the API key is unknown, look the intent up in the main account.
	if in, found := cmp.Or(s.keys[c.apiKey].account, s.Account).intents.byID[c.Intent]; found {
		c.Customer, c.Charge = in.customerID, in.Metadata[chargeKey]
	}
}

func (c *call) isPayment() bool {
	return c.Op == ConfirmIntent || c.Op == CreateCharge || c.Op == CreateIntent && c.getBoolParam("confirm")
}

func (c *call) getBoolParam(name string) bool {
	return c.form.Has(name) && c.form.Get(name) != "false"
}

func (c *call) expands(field string) bool {
	return slices.ContainsFunc(c.Expand, func(path string) bool {
		first, _, _ := strings.Cut(strings.TrimPrefix(path, "data."), ".")
		return first == field
	})
}

// getIntParam returns a parameter that checkParams has validated, or defaultValue if it is absent.
func (c *call) getIntParam(name string, defaultValue int64) int64 {
	if n, err := strconv.ParseInt(c.form.Get(name), 10, 64); err == nil {
		return n
	}
	return defaultValue
}

func (c *call) getMetadata() map[string]string {
	metadata := map[string]string{}
	for name, values := range c.form {
		if key, found := strings.CutPrefix(name, "metadata["); found && values[0] != "" {
			metadata[strings.TrimSuffix(key, "]")] = values[0]
		}
	}
	return metadata
}
