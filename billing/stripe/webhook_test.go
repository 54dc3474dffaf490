package stripe_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79/webhook"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/stripe"
)

type recordingReceiver struct{ handled string }

func (r *recordingReceiver) HandleWebhook(_ context.Context, intentID string, isReversal bool) error {
	if r.handled = fmt.Sprint(intentID, " ", isReversal); intentID == "pi_outage" {
		return errors.New("the ledger is unavailable")
	}
	return nil
}

func (r *recordingReceiver) HandleCustomerWebhook(_ context.Context, customerID string) error {
	r.handled = customerID
	return nil
}

func TestWebhookChecksSignatureAgeAndSize(t *testing.T) {
	formatEvent := func(kind, object string) string {
		return `{"api_version":"2031-01-01","type":"` + kind + `","data":{"object":` + object + `}}`
	}
	paid := formatEvent("payment_intent.succeeded", `{"id":"pi_1"}`)
	for _, delivery := range []struct {
		body, secret string
		age          time.Duration
		status       int
		handled      string
	}{
		{paid, "whsec_new", 0, 200, "pi_1 false"},
		{paid, "whsec_old", 0, 200, "pi_1 false"},
		{paid, "whsec_other", 0, 400, ""},
		{paid, "", 0, 400, ""},
		{paid, "whsec_new", time.Hour, 400, ""},
		{paid + strings.Repeat(" ", stripe.MaxWebhookBytes), "whsec_new", 0, 413, ""},
		{"not json", "whsec_new", 0, 400, ""},
		{formatEvent("charge.refunded", `{"id":"ch_1","payment_intent":"pi_1"}`), "whsec_new", 0, 200, "pi_1 true"},
		{formatEvent("charge.dispute.created", `{"id":"dp_1","payment_intent":"pi_1"}`), "whsec_new", 0, 200, "pi_1 true"},
		{formatEvent("charge.refunded", `{"id":"ch_1","payment_intent":null}`), "whsec_new", 0, 200, ""},
		{formatEvent("customer.updated", `{"id":"cus_1"}`), "whsec_new", 0, 200, "cus_1"},
		{formatEvent("payment_method.attached", `{"id":"pm_1","customer":"cus_1"}`), "whsec_new", 0, 200, "cus_1"},
		{formatEvent("customer.created", `{"id":"cus_1"}`), "whsec_new", 0, 200, ""},
		{formatEvent("payment_intent.succeeded", `{"id":"pi_outage"}`), "whsec_new", 0, 503, "pi_outage false"},
	} {
		var receiver recordingReceiver
		handler := stripe.NewWebhookHandler(func() []string { return []string{"whsec_old", "", "whsec_new"} }, &receiver, zap.NewNop())
		signed := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{
			Payload: []byte(delivery.body), Secret: delivery.secret, Timestamp: time.Now().Add(-delivery.age),
		})
		request := httptest.NewRequest(http.MethodPost, "/webhooks/stripe", bytes.NewReader(signed.Payload))
		request.Header.Set("Stripe-Signature", signed.Header)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		require.Equal(t, delivery.status, response.Code, "%.80s", delivery.body)
		require.Equal(t, delivery.handled, receiver.handled, "%.80s", delivery.body)
	}
}
