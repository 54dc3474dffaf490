package stripe

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	stripego "github.com/stripe/stripe-go/v79"

	"github.com/ehbilling/ehbilling/billing"
)

// CreateRefund implements billing.PaymentStripe.
func (c *Client) CreateRefund(ctx context.Context, request billing.RefundRequest) (billing.Reversal, error) {
	key := request.ComputeKey()
	metadata := map[string]string{"ehbilling_charge": request.Payment.ChargeID, "ehbilling_scope": request.Scope, "ehbilling_refund": key}
	addAdjustmentMetadata(metadata, request.Adjustment)
	form := encodeParams(&stripego.RefundParams{PaymentIntent: &request.Payment.IntentID, Amount: &request.AmountMinor, Metadata: metadata})
	var response struct {
		stripego.APIResource
		reversalJSON
	}
	if err := c.sendRequest(ctx, http.MethodPost, "/v1/refunds", form, &key, &response); err != nil {
		return billing.Reversal{}, err
	}
	if response.ID == "" || response.Amount == 0 {
		return billing.Reversal{}, newInvalidResponseError()
	}
	_, refund := response.convert()
	refund.RequestID = response.LastResponse.RequestID
	return refund, nil
}

// reversalJSON is a refund or a dispute.
type reversalJSON struct {
	ID            string       `json:"id"`
	Amount        int64        `json:"amount"`
	Status        string       `json:"status"`
	Created       int64        `json:"created"`
	FailureReason string       `json:"failure_reason"`
	Metadata      metadataJSON `json:"metadata"`
	PaymentIntent reference    `json:"payment_intent"`
	Charge        reference    `json:"charge"`
}

func (j reversalJSON) convert() (string, billing.Reversal) {
	return j.ID, billing.Reversal{
		ID: j.ID, IntentID: j.PaymentIntent.id, PaymentID: j.Charge.id, AmountMinor: j.Amount,
		Status: j.Status, FailureReason: j.FailureReason, Created: time.Unix(j.Created, 0),
		ChargeID: j.Metadata.Charge, Scope: j.Metadata.Scope, Key: j.Metadata.RefundKey, Adjustment: j.Metadata.toAdjustment(),
	}
}

// adjustmentMetadataJSON is the metadata from which a rebuild restores a billing.Adjustment.
type adjustmentMetadataJSON struct {
	Revision      string `json:"ehbilling_revision"`
	Total         string `json:"ehbilling_total"`
	TotalCurrency string `json:"ehbilling_total_currency"`
	TotalCustomer string `json:"ehbilling_total_customer"`
	FirstPayment  string `json:"ehbilling_first_payment"`
	Replaced      string `json:"ehbilling_replaced"`
	PaidElsewhere string `json:"ehbilling_paid_elsewhere"`
	RefundKey     string `json:"ehbilling_refund"`
}

func addAdjustmentMetadata(metadata map[string]string, adjustment billing.Adjustment) {
	if len(adjustment.Replaced) > 0 {
		metadata["ehbilling_replaced"] = strings.Join(adjustment.Replaced, " ")
	}
	if adjustment.PaidElsewhereMinor != 0 {
		metadata["ehbilling_paid_elsewhere"] = strconv.FormatInt(adjustment.PaidElsewhereMinor, 10)
	}
	if terms := adjustment.Terms; adjustment.Revision != 0 {
		metadata["ehbilling_revision"], metadata["ehbilling_first_payment"] = strconv.FormatInt(adjustment.Revision, 10), adjustment.IntentID
		metadata["ehbilling_total"] = strconv.FormatInt(terms.AmountMinor, 10)
		metadata["ehbilling_total_currency"], metadata["ehbilling_total_customer"] = terms.Currency, terms.CustomerID
	}
}

// toAdjustment returns nil if there is no such metadata. It ignores a total that is incomplete or invalid.
func (j adjustmentMetadataJSON) toAdjustment() *billing.Adjustment {
	if j.Revision == "" && j.Replaced == "" {
		return nil
	}
	adjustment := &billing.Adjustment{Replaced: strings.Fields(j.Replaced)}
	revision, revisionErr := strconv.ParseUint(j.Revision, 10, 62)
	total, totalErr := strconv.ParseUint(j.Total, 10, 62)
	if revisionErr == nil && totalErr == nil && j.TotalCurrency != "" && j.TotalCustomer != "" && j.FirstPayment != "" {
		adjustment.Revision, adjustment.IntentID = int64(revision), j.FirstPayment
		adjustment.Terms = billing.Terms{AmountMinor: int64(total), Currency: j.TotalCurrency, CustomerID: j.TotalCustomer}
		adjustment.PaidElsewhereMinor, _ = strconv.ParseInt(j.PaidElsewhere, 10, 64) // it is absent if it is zero
	}
	return adjustment
}
