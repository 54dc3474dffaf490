package event

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/mail"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ReservedMetadataPrefix starts the metadata keys that ehbilling sets at Stripe.
const ReservedMetadataPrefix = "ehbilling_"

// Stripe's limits, except that 15 of its 50 metadata keys are reserved.
const (
	maxMetadataKeys       = 35
	maxMetadataKeyRunes   = 40
	maxMetadataValueRunes = 500
	maxDescriptorRunes    = 22
	maxEmailBytes         = 254
)

// StripeOptions are the optional fields that are only passed on to Stripe. They never cause a conflict.
type StripeOptions struct {
	ReceiptEmail              string   `json:"receiptEmail,omitzero"`
	StatementDescriptorSuffix string   `json:"statementDescriptorSuffix,omitzero"`
	Metadata                  Metadata `json:"stripeMetadata,omitzero"`
}

// Metadata is a JSON object of strings with sorted keys, or "". Unlike a map, it keeps a ChargeRequest comparable.
type Metadata string

// NewMetadata omits reserved keys, and empty values, which Stripe does not store.
func NewMetadata(values map[string]string) Metadata {
	var kept map[string]string
	for key, value := range values {
		if value != "" && !isReservedKey(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	if kept == nil {
		return ""
	}
	text, _ := json.Marshal(kept, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // a map of strings cannot fail
	return Metadata(text)
}

// ToMap returns a new map, which is never nil.
func (m Metadata) ToMap() map[string]string {
	values := map[string]string{}
	if m != "" {
		_ = json.Unmarshal([]byte(m), &values) // NewMetadata wrote it
	}
	return values
}

// MarshalJSON implements json.Marshaler.
func (m Metadata) MarshalJSON() ([]byte, error) {
	if m == "" {
		return []byte("{}"), nil
	}
	return []byte(m), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Metadata) UnmarshalJSON(text []byte) error {
	var values map[string]string
	err := json.Unmarshal(text, &values)
	*m = NewMetadata(values)
	return err
}

func isReservedKey(key string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(key)), ReservedMetadataPrefix)
}

// FormatDefaultDescription returns the description that Stripe gets for a charge that has none.
func FormatDefaultDescription(period string) string { return "Billing period " + period }

func (d *Fields) resolveStripeOptions() (options StripeOptions) {
	if text := d.Text[FieldReceiptEmail]; text != "" {
		options.ReceiptEmail = text
		d.SetError(FieldReceiptEmail, validateEmail(text))
	}
	if text := d.Text[FieldDescriptorSuffix]; text != "" {
		options.StatementDescriptorSuffix = text
		d.SetError(FieldDescriptorSuffix, validateDescriptorSuffix(text))
	}
	if text := d.Text[FieldMetadata]; text != "" {
		metadata, err := parseMetadata(text)
		options.Metadata = metadata
		d.SetError(FieldMetadata, err)
	}
	return options
}

func validateEmail(text string) error {
	address, err := mail.ParseAddress(text)
	_, domain, _ := strings.CutLast(text, "@")
	if err != nil || address.Address != text || !strings.Contains(domain, ".") || domain[0] == '[' || len(text) > maxEmailBytes ||
		strings.ContainsFunc(text, func(c rune) bool { return c > unicode.MaxASCII }) {
		return fmt.Errorf("%s is not one ASCII email address such as name@example.com", Quote(text))
	}
	return nil
}

func validateDescriptorSuffix(text string) error {
	isForbidden := func(c rune) bool {
		return strings.ContainsRune(`<>\'"*`, c) || (c < ' ' || c > '~') && !unicode.Is(unicode.Latin, c)
	}
	switch {
	case utf8.RuneCountInString(text) > maxDescriptorRunes:
		return fmt.Errorf("%s is over Stripe's limit of %d characters", Quote(text), maxDescriptorRunes)
	case strings.ContainsFunc(text, isForbidden):
		return fmt.Errorf(`%s must have only Latin characters, and none of < > \ ' " *`, Quote(text))
	case !strings.ContainsFunc(text, unicode.IsLetter):
		return fmt.Errorf("%s must contain a letter", Quote(text))
	}
	return nil
}

func parseMetadata(text string) (Metadata, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal([]byte(text), &members); err != nil {
		return "", fmt.Errorf("%s is not a JSON object in UTF-8 with distinct keys", Quote(text))
	}
	if len(members) > maxMetadataKeys {
		return "", fmt.Errorf("has %d keys, over the limit of %d", len(members), maxMetadataKeys)
	}
	values := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value, err := convertMetadataEntry(key, members[key])
		if err != nil {
			return "", fmt.Errorf("key %s %w", Quote(key), err)
		}
		values[key] = value
	}
	return NewMetadata(values), nil
}

func convertMetadataEntry(key string, value jsontext.Value) (string, error) {
	text, kind := string(value), value.Kind()
	if kind == '"' {
		text = string(unquote(value))
	}
	switch {
	case isReservedKey(key):
		return "", fmt.Errorf("starts with the reserved prefix %s", ReservedMetadataPrefix)
	case strings.TrimSpace(key) == "" || utf8.RuneCountInString(key) > maxMetadataKeyRunes || strings.ContainsAny(key, "[]\x00"):
		return "", fmt.Errorf("must have 1 to %d characters, and no square bracket or NUL", maxMetadataKeyRunes)
	case kind == 'n':
		return "", nil
	case kind == '{' || kind == '[':
		return "", errors.New("has an object or array as its value: expected a string, a number or a boolean")
	case utf8.RuneCountInString(text) > maxMetadataValueRunes || strings.ContainsRune(text, 0):
		return "", fmt.Errorf("must have a value of at most %d characters, without NUL", maxMetadataValueRunes)
	}
	return text, nil
}
