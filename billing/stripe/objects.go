package stripe

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

// expandable is a field that Stripe returns as an id, an object or null.
type expandable[T any] struct {
	id     string
	object *T
}

func (e *expandable[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		return json.UnmarshalDecode(decoder, &e.id)
	}
	var expanded struct {
		ID     string `json:"id"`
		Fields T      `json:",embed"`
	}
	err := json.UnmarshalDecode(decoder, &expanded)
	e.id, e.object = expanded.ID, &expanded.Fields
	return err
}

// reference is an expandable of which only the id is used.
type reference = expandable[struct {
	Object string `json:"object"`
}]

type metadataJSON struct {
	adjustmentMetadataJSON

	Charge  string `json:"ehbilling_charge"`
	Scope   string `json:"ehbilling_scope"`
	Account string `json:"ehbilling_account"`
	Order   string `json:"ehbilling_order"`
	Period  string `json:"ehbilling_period"`
	Method  string `json:"ehbilling_method"`

	OtherKeys map[string]string `json:",embed"`
}

type customerJSON struct {
	DefaultSource   reference `json:"default_source"`
	InvoiceSettings struct {
		DefaultPaymentMethod reference `json:"default_payment_method"`
	} `json:"invoice_settings"`
}

// getDefaultMethodID accepts a nil receiver, for a customer that was not expanded.
func (j *customerJSON) getDefaultMethodID() string {
	if j == nil {
		return ""
	}
	return cmp.Or(j.InvoiceSettings.DefaultPaymentMethod.id, j.DefaultSource.id)
}

type reversalsJSON struct {
	AmountRefunded int64 `json:"amount_refunded"`
	Disputed       bool  `json:"disputed"`
}

type intentJSON struct {
	ID                 string                    `json:"id"`
	Status             string                    `json:"status"`
	Amount             int64                     `json:"amount"`
	Currency           string                    `json:"currency"`
	Created            int64                     `json:"created"`
	Description        string                    `json:"description"`
	ReceiptEmail       string                    `json:"receipt_email"`
	DescriptorSuffix   string                    `json:"statement_descriptor_suffix"`
	Metadata           metadataJSON              `json:"metadata"`
	Customer           expandable[customerJSON]  `json:"customer"`
	LatestCharge       expandable[reversalsJSON] `json:"latest_charge"`
	LastPaymentError   *errorJSON                `json:"last_payment_error"`
	CancellationReason billing.CancelReason      `json:"cancellation_reason"`
}

// statusByName omits the statuses in which an intent can be confirmed or canceled.
var statusByName = map[string]billing.IntentStatus{
	"succeeded":        billing.IntentPaid,
	"processing":       billing.IntentProcessing,
	"requires_capture": billing.IntentProcessing, // ehbilling never causes this status, but the funds are reserved
	"canceled":         billing.IntentCanceled,
}

func (j intentJSON) convert() (string, billing.Intent) {
	intent := billing.Intent{
		ChargeID: j.Metadata.Charge, AccountID: j.Metadata.Account, OrderID: j.Metadata.Order, Period: j.Metadata.Period,
		AmountMinor: j.Amount, Currency: j.Currency, CustomerID: j.Customer.id,
		PaymentMethodID: j.Metadata.Method, Description: j.Description,
		ID: j.ID, Scope: j.Metadata.Scope, Status: statusByName[j.Status], Created: time.Unix(j.Created, 0),
		LatestChargeID: j.LatestCharge.id, CancelReason: j.CancellationReason, Adjustment: j.Metadata.toAdjustment(),
	}
	if j.Description == event.FormatDefaultDescription(intent.Period) {
		intent.Description = ""
	}
	intent.StripeOptions = event.StripeOptions{
		ReceiptEmail: j.ReceiptEmail, StatementDescriptorSuffix: j.DescriptorSuffix, Metadata: event.NewMetadata(j.Metadata.OtherKeys),
	}
	if j.LastPaymentError != nil {
		intent.Decline = j.LastPaymentError.toDecline()
	}
	if j.Status == "requires_action" {
		intent.Decline = billing.Decline{RequiresAuthentication: true}
	}
	intent.DefaultMethodID = j.Customer.object.getDefaultMethodID()
	if charge := j.LatestCharge.object; charge != nil {
		intent.RefundedMinor, intent.Disputed = charge.AmountRefunded, charge.Disputed
	}
	return j.ID, intent
}

type chargeJSON struct {
	ID            string       `json:"id"`
	Status        string       `json:"status"`
	Amount        int64        `json:"amount"`
	Currency      string       `json:"currency"`
	Created       int64        `json:"created"`
	Refunded      bool         `json:"refunded"`
	RefundedMinor int64        `json:"amount_refunded"`
	Metadata      metadataJSON `json:"metadata"`
	Customer      reference    `json:"customer"`
	PaymentIntent reference    `json:"payment_intent"`
}

func (j chargeJSON) convert() (string, billing.Payment) {
	payment := billing.Payment{
		ID: j.ID, IntentID: j.PaymentIntent.id, CustomerID: j.Customer.id, AmountMinor: j.Amount, Currency: j.Currency,
		Created: time.Unix(j.Created, 0), External: j.Metadata.Charge == "", Void: j.Status == "failed" || j.Refunded,
	}
	if !payment.External {
		payment.Refunded = billing.RefundedAmount{Scope: j.Metadata.Scope, RowID: j.Metadata.Charge, AmountMinor: j.RefundedMinor}
	}
	return j.ID, payment
}
