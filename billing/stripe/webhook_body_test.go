package stripe_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79/webhook"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/stripe"
)

func TestUnfinishedWebhooksBufferLittleAndDoNotExcludeEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := stripe.NewWebhookHandler(func() []string { return []string{"whsec_1"} }, &recordingReceiver{}, zap.NewNop())
		deliverEvent := func(paddingBytes int) int {
			payload := []byte(`{"type":"payment_intent.succeeded","data":{"object":{"id":"pi_1"}}}` + strings.Repeat(" ", paddingBytes))
			r, w := httptest.NewRequest(http.MethodPost, "/webhooks/stripe", bytes.NewReader(payload)), httptest.NewRecorder()
			r.Header.Set("Stripe-Signature", webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: payload, Secret: "whsec_1"}).Header)
			handler.ServeHTTP(w, r)
			return w.Code
		}
		remainder, sender := io.Pipe()
		content, readBytes := make([]byte, stripe.MaxWebhookBytes-1), 0
		for range 1000 {
			sent := bytes.NewReader(content)
			go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/webhooks/stripe", io.MultiReader(sent, remainder)))
			synctest.Wait()
			readBytes += len(content) - sent.Len()
		}
		require.Less(t, readBytes, 32<<20)
		require.Equal(t, http.StatusOK, deliverEvent(8<<10))
		require.Equal(t, http.StatusServiceUnavailable, deliverEvent(100<<10))
		require.NoError(t, sender.Close())
		synctest.Wait()
		require.Equal(t, http.StatusOK, deliverEvent(100<<10))
	})
}
