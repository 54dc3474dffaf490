package event

import (
	"encoding/json/jsontext"
	"regexp"
	"strings"
)

// These functions read bodies that could not be decoded, so they use patterns and accept any bytes.

var (
	escapePattern     = regexp.MustCompile(`(\\u[[:xdigit:]]{4})+|\\[/"\\]`)
	memberPattern     = regexp.MustCompile(`"([\w -]{1,30})"\s*:\s*("(?:[^"\\]|\\.)*"|\d+)`)
	customerIDPattern = regexp.MustCompile(`\bcus_\w{1,100}`)
	numberLikePattern = regexp.MustCompile(`^[\d.-]+$`)
)

// An Owner holds the ids that a body names. A field is empty if the body has no such id.
type Owner struct{ AccountID, OrderID, CustomerID string }

// FindOwner returns the first account, order and customer id in body.
func FindOwner(body []byte) (owner Owner) {
	ids := map[Field]*string{FieldAccount: &owner.AccountID, FieldOrder: &owner.OrderID, FieldCustomer: &owner.CustomerID}
	for _, member := range memberPattern.FindAllSubmatch(body, -1) {
		field, known := LookupField(NormalizeName(string(member[1])))
		value := member[2]
		if unquoted, err := jsontext.AppendUnquote(nil, value); err == nil {
			value = unquoted
		}
		if id := ids[field]; known && id != nil && *id == "" && ValidateID(string(value)) == nil {
			*id = strings.TrimSpace(string(value))
		}
	}
	if owner.CustomerID == "" { // under a name that only a mapping knows
		owner.CustomerID = string(customerIDPattern.Find(body))
	}
	return owner
}

// NewIDMatcher returns a function that reports whether a body contains id as a whole word, with or without JSON escapes.
// In JSON, an id that could be an amount or a date matches only as the value of a member that is named like an id.
func NewIDMatcher(id string) func(body []byte) bool {
	word := regexp.QuoteMeta(strings.ToValidUTF8(id, "")) + `($|[^\w.-])`
	textPattern := regexp.MustCompile(`(^|[^\w.-])` + word)
	jsonPattern := textPattern
	if IsNumberLike(id) {
		jsonPattern = regexp.MustCompile(`((?i:account|order|customer|tenant)(?i:id|_?number)?|[\W_](?i:id)|[a-z]I[dD])"\s*:\s*"?` + word)
	}
	return func(body []byte) bool {
		text := unescapeJSON(body)
		if memberPattern.Match(text) {
			return jsonPattern.Match(text) || jsonPattern.Match(body)
		}
		return textPattern.Match(text) || textPattern.Match(body)
	}
}

func unescapeJSON(body []byte) []byte {
	return escapePattern.ReplaceAllFunc(body, func(escapes []byte) []byte {
		unescaped, _ := jsontext.AppendUnquote(nil, `"`+string(escapes)+`"`) // an unpaired surrogate becomes U+FFFD
		return unescaped
	})
}
