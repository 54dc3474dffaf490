package event

import (
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"
)

// ChargeRequest is the validated content of one record.
type ChargeRequest struct {
	ChargeID        string
	AccountID       string
	OrderID         string
	Period          string
	AmountMinor     int64
	Currency        string // lower case
	CustomerID      string
	PaymentMethodID string
	Description     string
	Units           *int64
	StripeOptions   StripeOptions
}

// Record is one record of an event or a file.
type Record struct {
	// Raw is the bytes of this record alone; decoding them gives the same Record. It may alias the body given to DecodeMessage.
	// With a mapping it is the JSON value that was mapped, which gives all of its outputs.
	Raw     []byte
	Request ChargeRequest
	// Err is set if the record is a dead letter. Its text is short, valid UTF-8 and free of control characters.
	Err error
	// Line is the 1-based line on which the record starts.
	Line int
	// Output is nil unless the record is an output of the mapping.
	Output *Output
	// Properties are those of the message, or nil.
	Properties Properties
	// DecompressedBytes is the size of the buffer that Raw refers to, if the event is compressed.
	DecompressedBytes int
}

// DescribeConflict compares r, the stored charge, with an event that has the same charge id.
// It returns "" for a duplicate, and otherwise lists each differing field with both values.
func (r ChargeRequest) DescribeConflict(other ChargeRequest) string {
	var differences []string
	addDifference := func(f Field, charge, event string) {
		differences = append(differences, fmt.Sprintf("%s is %s but the charge has %s", f, event, charge))
	}
	compare := func(f Field, charge, event string) {
		if charge != event && charge != "" && event != "" {
			addDifference(f, Quote(charge), Quote(event))
		}
	}
	if r.AmountMinor != other.AmountMinor {
		addDifference(FieldAmount, strconv.FormatInt(r.AmountMinor, 10), strconv.FormatInt(other.AmountMinor, 10))
	}
	compare(FieldCurrency, r.Currency, other.Currency)
	compare(FieldCustomer, r.CustomerID, other.CustomerID)
	compare(FieldAccount, r.AccountID, other.AccountID)
	compare(FieldOrder, r.OrderID, other.OrderID)
	compare(FieldDescription, r.Description, other.Description)
	if r.Units != nil && other.Units != nil && *r.Units != *other.Units {
		addDifference(FieldUnits, strconv.FormatInt(*r.Units, 10), strconv.FormatInt(*other.Units, 10))
	}
	compare(FieldPaymentMethod, r.PaymentMethodID, other.PaymentMethodID)
	if r.PaymentMethodID == "" && other.PaymentMethodID != "" {
		addDifference(FieldPaymentMethod, "the customer's default", Quote(other.PaymentMethodID))
	}
	return strings.Join(differences, "; ")
}

// JSON returns a canonical event that decodes to r.
func (r ChargeRequest) JSON() []byte {
	out := append(make([]byte, 0, 192), '{')
	appendString := func(f Field, value string) {
		if value != "" {
			// The only error is invalid UTF-8, which is replaced.
			out, _ = jsontext.AppendQuote(fmt.Appendf(out, `"%s":`, f), value)
			out = append(out, ',')
		}
	}
	appendString(FieldAccount, r.AccountID)
	appendString(FieldOrder, r.OrderID)
	appendString(FieldPeriod, r.Period)
	out = fmt.Appendf(out, `"%s":%d,`, FieldAmount, r.AmountMinor)
	appendString(FieldCurrency, r.Currency)
	appendString(FieldCustomer, r.CustomerID)
	appendString(FieldPaymentMethod, r.PaymentMethodID)
	appendString(FieldDescription, r.Description)
	if r.Units != nil {
		out = fmt.Appendf(out, `"%s":%d,`, FieldUnits, *r.Units)
	}
	appendString(FieldReceiptEmail, r.StripeOptions.ReceiptEmail)
	appendString(FieldDescriptorSuffix, r.StripeOptions.StatementDescriptorSuffix)
	if metadata := r.StripeOptions.Metadata; metadata != "" {
		out = fmt.Appendf(out, `"%s":%s,`, FieldMetadata, metadata)
	}
	out[len(out)-1] = '}'
	return out
}
