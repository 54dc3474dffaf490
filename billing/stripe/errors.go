package stripe

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
)

// An error response is classified by its code or type first, then by its HTTP status. An unlisted
// one gets the zero value, KindUnknown, which means that the request may have been executed.
var (
	kindByCode = map[string]billing.ErrorKind{
		"resource_missing":                billing.KindNotFound,
		"payment_intent_unexpected_state": billing.KindUnexpectedState,
		"amount_too_small":                billing.KindAmountTooSmall,
		"lock_timeout":                    billing.KindBusy,
		"idempotency_key_in_use":          billing.KindBusy,
		"idempotency_error":               billing.KindStored,
		"rate_limit":                      billing.KindRateLimited,
		"testmode_charges_only":           billing.KindUnauthorized, // an error of the account, not of the charge
		"account_invalid":                 billing.KindUnauthorized,
	}
	kindByStatus = map[int]billing.ErrorKind{
		http.StatusBadRequest:          billing.KindInvalidRequest,
		http.StatusUnauthorized:        billing.KindUnauthorized,
		http.StatusPaymentRequired:     billing.KindDeclined,
		http.StatusForbidden:           billing.KindUnauthorized,
		http.StatusNotFound:            billing.KindUnauthorized,
		http.StatusConflict:            billing.KindBusy,
		http.StatusTooManyRequests:     billing.KindRateLimited,
		http.StatusInternalServerError: billing.KindStored,
	}
)

// A soft decline may succeed when retried a few days later. A hard decline is never retried, whatever Stripe's advice_code.
var (
	softDeclines = []string{"insufficient_funds", "processing_error", "issuer_not_available", "try_again_later"}
	hardDeclines = []string{
		"lost_card", "stolen_card", "pickup_card", "fraudulent", "expired_card", "incorrect_number", "invalid_account",
		"revocation_of_authorization", "revocation_of_all_authorizations", "stop_payment_order", "merchant_blacklist",
		"transaction_not_allowed", "highest_risk_level",
	}
	// authenticationErrors leave a payment that the cardholder can still complete.
	authenticationErrors = []string{"authentication_required", "payment_intent_authentication_failure"}
	// temporaryErrors are soft declines for every type of payment method, and whether their status is 400 or 402.
	temporaryErrors = []string{"charge_exceeds_source_limit", "payment_method_not_available", "card_decline_rate_limit_exceeded"}
)

type errorJSON struct {
	Code          string `json:"code"`
	DeclineCode   string `json:"decline_code"`
	AdviceCode    string `json:"advice_code"`
	PaymentMethod struct {
		Type string `json:"type"`
	} `json:"payment_method"`
	PaymentIntent *intentJSON `json:"payment_intent"`
}

func (e errorJSON) toDecline() billing.Decline {
	code := cmp.Or(e.DeclineCode, e.Code)
	// A bank debit can fail with insufficient_funds too, but never under these codes.
	isCard := (e.Code == "card_declined" || e.Code == "processing_error") && cmp.Or(e.PaymentMethod.Type, "card") == "card"
	isRetryable := isCard || e.PaymentMethod.Type == "link"
	isTemporary := slices.Contains(temporaryErrors, e.Code) || slices.Contains(temporaryErrors, e.DeclineCode)
	needsAuthentication := slices.Contains(authenticationErrors, e.Code) || slices.Contains(authenticationErrors, e.DeclineCode)
	decline := billing.Decline{Reason: code, RequiresAuthentication: needsAuthentication}
	switch {
	case slices.Contains(hardDeclines, code):
	case e.AdviceCode != "":
		decline.Soft = (isRetryable || isTemporary) && e.AdviceCode == "try_again_later"
	default:
		decline.Soft = isTemporary || isRetryable && slices.Contains(softDeclines, code)
	}
	return decline
}

var subjectByCode = map[stripego.ErrorCode]billing.RejectionSubject{
	"amount_too_large":                           billing.SubjectAmount,
	"invalid_charge_amount":                      billing.SubjectAmount,
	"charge_exceeds_transaction_limit":           billing.SubjectAmount,
	"payment_intent_incompatible_payment_method": billing.SubjectMethodType,
	"payment_method_unactivated":                 billing.SubjectMethodType,
	"payment_method_unsupported_type":            billing.SubjectMethodType,
	"payment_intent_mandate_invalid":             billing.SubjectMandate,
}

// classifyRejection also reads the message, because Stripe sends some of these errors with no code and no parameter.
func classifyRejection(apiErr *stripego.Error) billing.RejectionSubject {
	switch subject, listed := subjectByCode[apiErr.Code]; {
	case listed:
		return subject
	case apiErr.Param == "amount":
		return billing.SubjectAmount
	case strings.HasPrefix(apiErr.Param, "mandate"), mandatePattern.MatchString(apiErr.Msg):
		return billing.SubjectMandate
	case strings.Contains(apiErr.Msg, "not allowed for this PaymentIntent"):
		return billing.SubjectMethodType
	}
	return billing.SubjectUnknown
}

var mandatePattern = regexp.MustCompile(`(?i)\bmandate(_data)?\b`)

// secretPattern matches API keys, which Stripe's messages quote in part, client secrets and payment links.
var secretPattern = regexp.MustCompile(`\b(sk|rk|rkcs)_[\w*]+|\w+_secret_\w+|/pay/[\w.-]+`)

// classifyError never includes stripe-go's error text, which can contain a PaymentIntent and its client secret.
func classifyError(err error) *billing.StripeError {
	apiErr, ok := errors.AsType[*stripego.Error](err)
	if !ok {
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			return &billing.StripeError{Message: "no response: " + urlErr.Err.Error()}
		}
		return newInvalidResponseError()
	}
	code := cmp.Or(string(apiErr.Code), string(apiErr.Type))
	kind, listed := kindByCode[code]
	if apiErr.HTTPStatusCode == http.StatusBadRequest && slices.Contains(temporaryErrors, code) {
		kind, listed = billing.KindDeclined, true
	}
	if !listed || apiErr.HTTPStatusCode >= http.StatusInternalServerError {
		kind = kindByStatus[apiErr.HTTPStatusCode]
	}
	classified := &billing.StripeError{
		Kind: kind, Status: apiErr.HTTPStatusCode, RequestID: apiErr.RequestID, Replayed: apiErr.LastResponse.Header.Get("Idempotent-Replayed") == "true",
		Message: fmt.Sprintf("%s: %.500s", code, secretPattern.ReplaceAllString(apiErr.Msg, "[secret]")),

		ConcurrencyLimited: strings.HasSuffix(apiErr.LastResponse.Header.Get("Stripe-Rate-Limited-Reason"), "-concurrency"),
	}
	switch {
	case kind == billing.KindUnauthorized && apiErr.HTTPStatusCode == http.StatusNotFound:
		classified.Message = fmt.Sprintf("EHBILLING_STRIPE_API_BASE does not serve this request (404, %s)", classified.Message)
	case kind == billing.KindUnauthorized:
		classified.Message = fmt.Sprintf("EHBILLING_STRIPE_API_KEY was rejected (%d, %s)", apiErr.HTTPStatusCode, classified.Message)
	case kind == billing.KindInvalidRequest:
		classified.Subject = classifyRejection(apiErr)
	case kind == billing.KindUnknown, kind == billing.KindStored:
		classified.Message = fmt.Sprintf("%d, %s", apiErr.HTTPStatusCode, classified.Message)
	}
	var body struct {
		Error errorJSON `json:"error"`
	}
	if json.Unmarshal(apiErr.LastResponse.RawJSON, &body) != nil {
		return classified
	}
	if kind == billing.KindDeclined {
		classified.Decline = body.Error.toDecline()
	}
	if body.Error.PaymentIntent != nil {
		_, intent := body.Error.PaymentIntent.convert()
		if intent.RequestID = apiErr.RequestID; kind == billing.KindDeclined {
			intent.Decline = classified.Decline
		}
		classified.Intent = &intent
	}
	return classified
}

func newInvalidResponseError() *billing.StripeError {
	return &billing.StripeError{Message: "the response could not be parsed"}
}
