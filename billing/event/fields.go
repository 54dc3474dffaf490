package event

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ehbilling/ehbilling/billing/money"
)

const (
	maxIDBytes = 255
	// maxDescriptionRunes is Stripe's limit on the length of a description.
	maxDescriptionRunes = 1000
)

// Field identifies one field of a record.
type Field int

// The fields of a record.
const (
	FieldAccount Field = iota
	FieldOrder
	FieldPeriod
	FieldAmount
	FieldCurrency
	FieldCustomer
	FieldPaymentMethod
	FieldDescription
	FieldUnits
	FieldAmountMajor
	FieldReceiptEmail
	FieldDescriptorSuffix
	FieldMetadata
	FieldCount
)

var fieldNames = [FieldCount]string{
	"accountId", "orderId", "billingPeriod", "amountCents", "currency",
	"stripeCustomerId", "paymentMethodId", "description", "unitsConsumed",
	"amountMajor", "receiptEmail", "statementDescriptorSuffix", "stripeMetadata",
}

func (f Field) String() string { return fieldNames[f] }

// Field returns the field that contains the identifying id.
func (i Identity) Field() Field {
	if i == ByOrder {
		return FieldOrder
	}
	return FieldAccount
}

// appendNormalizedName appends name in lower case and without word separators, so
// that accountId, AccountID and account_id compare equal.
func appendNormalizedName(dst, name []byte) []byte {
	for _, c := range name {
		switch {
		case c >= 'A' && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c != '_' && c != '-' && c != ' ':
			dst = append(dst, c)
		}
	}
	return dst
}

var fieldByNormalizedName = func() map[string]Field {
	byName := map[string]Field{}
	for f := range FieldCount {
		byName[strings.ToLower(f.String())] = f
	}
	return byName
}()

// fieldByAlias has the other normalized names of fields, for both events and CSV headers.
var fieldByAlias = map[string]Field{
	"customerid": FieldCustomer, "stripecustomer": FieldCustomer,
	"amountincents": FieldAmount, "amount(cents)": FieldAmount, "amountminor": FieldAmount,
	"currencycode": FieldCurrency, "currencyiso": FieldCurrency, "currencyisocode": FieldCurrency,
	"isocurrency": FieldCurrency, "isocurrencycode": FieldCurrency, "ccy": FieldCurrency,
	"billingcurrency": FieldCurrency, "chargecurrency": FieldCurrency, "amountcurrency": FieldCurrency,
	"ehbillingaccount": FieldAccount, "ehbillingorder": FieldOrder, "ehbillingperiod": FieldPeriod,
}

// LookupField returns the field with a name or alias that NormalizeName returned.
func LookupField(normalizedName string) (Field, bool) {
	f, known := fieldByNormalizedName[normalizedName]
	if !known {
		f, known = fieldByAlias[normalizedName]
	}
	return f, known
}

// NormalizeName returns name in lower case and without word separators.
func NormalizeName(name string) string { return string(appendNormalizedName(nil, []byte(name))) }

// Fields is the unvalidated text of one record, from JSON or from a CSV row.
type Fields struct {
	Text [FieldCount]string
	// Errors has messages that are written to follow the field name, such as "is missing".
	Errors [FieldCount]error
	// hasCurrencyMember is true if a JSON object has the currency's name or an alias, even with the value null.
	hasCurrencyMember bool
}

// SetError records err for f, unless f already has an error.
func (d *Fields) SetError(f Field, err error) {
	if d.Errors[f] == nil {
		d.Errors[f] = err
	}
}

// joinErrors lists every invalid field, so that a producer can fix them all at once.
func (d *Fields) joinErrors() error {
	var joined error
	for f, err := range d.Errors {
		switch {
		case err == nil:
		case joined == nil:
			joined = fmt.Errorf("%s %w", Field(f), err)
		default:
			joined = fmt.Errorf("%w; %s %w", joined, Field(f), err)
		}
	}
	return joined
}

// ErrBeforeFirstPeriod is wrapped by the Err of a Record whose period is before Rules.FirstPeriod.
var ErrBeforeFirstPeriod = errors.New("is before EHBILLING_FIRST_PERIOD")

// ValidatePresent rejects empty text.
func ValidatePresent(text string) error {
	if text == "" {
		return errors.New("is missing")
	}
	return nil
}

// ErasedID replaces the customer, account and order id of an erased charge.
const ErasedID = "[erased]"

// ErrErased is the error of a record whose customer is ErasedID, as in an export of charges.
var ErrErased = errors.New(`is "` + ErasedID + `", which marks an erased charge`)

// BuildRequest converts d to a request, and records each validation error in d.Errors.
func (r Rules) BuildRequest(d *Fields) ChargeRequest {
	for f, text := range d.Text {
		d.Text[f] = strings.TrimSpace(text)
	}
	id := d.Text[r.Identity.Field()]
	if id == "" {
		d.SetError(r.Identity.Field(), fmt.Errorf("is missing, and EHBILLING_IDENTITY=%s requires it", r.Identity))
	}
	for _, f := range [...]Field{FieldPeriod, FieldCustomer} {
		d.SetError(f, ValidatePresent(d.Text[f]))
	}
	for _, f := range [...]Field{FieldAccount, FieldOrder, FieldCustomer, FieldPaymentMethod} {
		d.SetError(f, ValidateID(d.Text[f]))
	}
	if d.Text[FieldCustomer] == ErasedID {
		d.SetError(FieldCustomer, ErrErased)
	}
	request := ChargeRequest{
		AccountID:       d.Text[FieldAccount],
		OrderID:         d.Text[FieldOrder],
		Period:          r.resolvePeriod(d),
		Currency:        r.ResolveCurrency(d),
		CustomerID:      d.Text[FieldCustomer],
		PaymentMethodID: d.Text[FieldPaymentMethod],
		Description:     sanitizeText(d.Text[FieldDescription], maxDescriptionRunes),
		StripeOptions:   d.resolveStripeOptions(),
	}
	request.AmountMinor = d.resolveAmount(request.Currency)
	if strings.ContainsRune(d.Text[FieldDescription], 0) { // indicates a defective producer, like a NUL in an id
		d.SetError(FieldDescription, errors.New("contains a NUL character"))
	}
	// The units are only for reference, so a value that is not a whole number is omitted and never prevents the charge.
	if d.Text[FieldUnits] != "" && d.Errors[FieldUnits] == nil {
		if units, err := parseInteger(d.Text[FieldUnits]); err == nil {
			request.Units = &units
		}
	}
	d.Errors[FieldUnits] = nil
	request.ChargeID = r.ChargeID(id, request.Period)
	return request
}

func (r Rules) resolvePeriod(d *Fields) string {
	period, err := r.PeriodKind.Parse(d.Text[FieldPeriod])
	if err != nil {
		d.SetError(FieldPeriod, err)
		return ""
	}
	if r.FirstPeriod == "" {
		return period
	}
	if first, err := r.PeriodKind.Parse(r.FirstPeriod); err != nil {
		d.SetError(FieldPeriod, fmt.Errorf("cannot be checked: EHBILLING_FIRST_PERIOD %w", err))
	} else if period < first {
		d.SetError(FieldPeriod, fmt.Errorf("%s %w=%s", period, ErrBeforeFirstPeriod, first))
	}
	return period
}

// ResolveCurrency returns the currency of d, or the default, in lower case. It records an invalid one in d.Errors.
func (r Rules) ResolveCurrency(d *Fields) string {
	code := cmp.Or(d.Text[FieldCurrency], r.Currency)
	if code == "" {
		d.SetError(FieldCurrency, errors.New("is missing, and EHBILLING_CURRENCY=event requires it"))
	} else if !money.IsCurrency(code) {
		d.SetError(FieldCurrency, fmt.Errorf("%s is not a currency code such as usd", Quote(code)))
	}
	return strings.ToLower(code)
}

// ValidateID rejects an id that is too long or that the ledger cannot store exactly.
func ValidateID(id string) error {
	switch {
	case len(id) > maxIDBytes:
		return fmt.Errorf("is %d bytes long, over the limit of %d", len(id), maxIDBytes)
	case strings.ContainsRune(id, 0):
		return fmt.Errorf("%s contains a NUL character", Quote(id))
	case strings.ContainsRune(id, utf8.RuneError):
		// This also matches a literal U+FFFD, which an earlier lossy conversion leaves:
		// two different ids may have been converted to the same one.
		return fmt.Errorf("%s is not valid UTF-8", Quote(id))
	}
	return nil
}

// sanitizeText truncates text and replaces control characters, which Stripe or PostgreSQL would reject.
func sanitizeText(text string, maxRunes int) string {
	runes := 0
	return strings.TrimSpace(strings.Map(func(c rune) rune {
		switch runes++; {
		case runes > maxRunes:
			return -1
		case unicode.IsControl(c):
			return ' '
		}
		return c
	}, text))
}

// Quote truncates and escapes untrusted text for use in a reason, a log or a terminal.
func Quote[T ~string | ~[]byte](text T) string {
	limit := 64
	if len(text) <= limit {
		return strconv.Quote(string(text))
	}
	for limit > 61 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strconv.Quote(string(text[:limit])) + "..."
}
