package stripesim

import (
	"encoding/json/v2"
	"net/http"
)

// reply is an HTTP response. It is immutable, so it can be stored under an idempotency key.
type reply struct {
	status int // 0 resets the connection
	body   []byte
	header map[string]string
}

var connectionReset = &reply{}

type apiError struct {
	Type        string  `json:"type"`
	Code        string  `json:"code,omitempty"`
	DeclineCode string  `json:"decline_code,omitempty"`
	AdviceCode  string  `json:"advice_code,omitempty"`
	Message     string  `json:"message"`
	Param       string  `json:"param,omitempty"`
	Charge      string  `json:"charge,omitempty"`
	Method      *method `json:"payment_method,omitempty"`
	Intent      *intent `json:"payment_intent,omitempty"`
}

func mustMarshal(value any) []byte {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // unreachable: the types are this package's, and parseCall validated the strings as UTF-8
	}
	return body
}

func newOKReply(object any) *reply {
	return &reply{status: http.StatusOK, body: mustMarshal(object)}
}

func (e apiError) toReply(status int) *reply {
	return &reply{status: status, body: mustMarshal(map[string]apiError{"error": e})}
}

const invalidRequest = "invalid_request_error"

func newErrorReply(status int, code, message string) *reply {
	return apiError{Type: invalidRequest, Code: code, Message: message}.toReply(status)
}

func newParamErrorReply(param, code, message string) *reply {
	return apiError{Type: invalidRequest, Code: code, Param: param, Message: message}.toReply(http.StatusBadRequest)
}

// newMissingReply returns a resource_missing error. The status is 404 for an id in the path, and 400 for an id
// in a parameter.
func newMissingReply(status int, param, id string) *reply {
	return apiError{Type: invalidRequest, Code: "resource_missing", Param: param, Message: "No such " + param + ": '" + id + "'"}.toReply(status)
}

func newRateLimitReply(reason string) *reply {
	r := newErrorReply(http.StatusTooManyRequests, "rate_limit", "Too many requests hit the API too quickly.")
	r.header = map[string]string{"Stripe-Rate-Limited-Reason": reason}
	return r
}

// newFailureReply returns Stripe's typical reply for status. Status 0 resets the connection.
func newFailureReply(status int) *reply {
	switch status {
	case 0:
		return connectionReset
	case http.StatusConflict:
		return newErrorReply(status, "idempotency_key_in_use", "There is currently another in-progress request using this idempotency key.")
	case http.StatusTooManyRequests:
		return newRateLimitReply("global-rate")
	case http.StatusInternalServerError:
		r := apiError{Type: "api_error", Message: "An unknown error occurred."}.toReply(status)
		r.header = map[string]string{"Stripe-Should-Retry": "false"}
		return r
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		// These statuses come from a proxy, so the body is HTML.
		return &reply{status, []byte("<html>" + http.StatusText(status) + "</html>"), map[string]string{"Content-Type": "text/html"}}
	}
	return newErrorReply(status, "", http.StatusText(status))
}

func (r *reply) setHeaders(h http.Header, c *call) {
	h.Set("Content-Type", "application/json")
	h.Set("Request-Id", c.ID)
	if c.replayed {
		h.Set("Idempotent-Replayed", "true")
	}
	for name, value := range r.header {
		h.Set(name, value)
	}
}
