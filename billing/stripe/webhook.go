package stripe

import (
	"context"
	"encoding/json/v2"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79/webhook"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxWebhookBytes is the limit on a request body, and is far above the size of the events that are handled.
	MaxWebhookBytes = 512 << 10
	// webhookTimeout is below Stripe's delivery timeout. Stripe resends an event after a 503 response.
	webhookTimeout = 10 * time.Second
)

// WebhookReceiver is told which object an event is about.
type WebhookReceiver interface {
	HandleWebhook(ctx context.Context, intentID string, isReversal bool) error
	HandleCustomerWebhook(ctx context.Context, customerID string) error
}

// NewWebhookHandler serves POST /webhooks/stripe. It verifies the signature and passes only the id of the
// event's PaymentIntent or customer to receiver, so it accepts any API version.
func NewWebhookHandler(secrets func() []string, receiver WebhookReceiver, log *zap.Logger) http.Handler {
	mux, largeBodies := http.NewServeMux(), semaphore.NewWeighted(maxLargeWebhooks)
	mux.HandleFunc("POST /webhooks/stripe", func(w http.ResponseWriter, r *http.Request) {
		body, release, err := readWebhookBody(w, r, largeBodies)
		defer release()
		if errors.Is(err, errTooManyLargeWebhooks) {
			w.Header().Set("Connection", "close") // or the server would read the rest of the body before it responds
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, "the request body is too large", http.StatusRequestEntityTooLarge)
			return
		}
		isSignedBy := func(secret string) bool {
			return secret != "" && webhook.ValidatePayload(body, r.Header.Get("Stripe-Signature"), secret) == nil
		}
		if err != nil || !slices.ContainsFunc(secrets(), isSignedBy) {
			http.Error(w, "Stripe-Signature is expired or does not match EHBILLING_STRIPE_WEBHOOK_SECRET", http.StatusBadRequest)
			return
		}
		subject, err := parseWebhookEvent(body)
		if err != nil {
			http.Error(w, "the request body is not a Stripe event", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), webhookTimeout)
		defer cancel()
		if subject.intentID != "" {
			err = receiver.HandleWebhook(ctx, subject.intentID, subject.isReversal)
		} else if subject.customerID != "" {
			err = receiver.HandleCustomerWebhook(ctx, subject.customerID)
		}
		if err != nil {
			log.Debug("webhook handling failed; Stripe will resend the event",
				zap.String("intent", subject.intentID), zap.String("customer", subject.customerID), zap.Error(err))
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// webhookSubject is the zero value for an event that cannot change a charge.
type webhookSubject struct {
	intentID, customerID string
	isReversal           bool
}

func parseWebhookEvent(body []byte) (subject webhookSubject, err error) {
	var event struct {
		Type string `json:"type"`
		Data struct {
			Object struct {
				ID            string    `json:"id"`
				PaymentIntent reference `json:"payment_intent"`
				Customer      reference `json:"customer"`
			} `json:"object"`
		} `json:"data"`
	}
	err = json.Unmarshal(body, &event)
	switch object := event.Data.Object; {
	case event.Type == "payment_intent.created":
	case strings.HasPrefix(event.Type, "payment_intent."):
		subject.intentID = object.ID
	case strings.Contains(event.Type, "refund"), strings.HasPrefix(event.Type, "charge.dispute."):
		subject.intentID, subject.isReversal = object.PaymentIntent.id, true
	case event.Type == "customer.updated":
		subject.customerID = object.ID
	case event.Type == "payment_method.attached":
		subject.customerID = object.Customer.id
	}
	return subject, err
}
