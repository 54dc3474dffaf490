package stripesim

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Webhook configures event delivery. The zero value disables it.
type Webhook struct {
	URL     string
	Secret  string
	Client  *http.Client  // default http.DefaultClient
	Delay   time.Duration // delay before delivery; the payload is captured before it
	Repeats int           // number of duplicate deliveries of each event
}

// Delivery is one attempt to deliver an event.
type Delivery struct {
	Event  string
	Type   string
	Status int // 0 if the receiver did not respond
}

// maxDeliveryAttempts limits the failed deliveries of an event. The backoff starts at one second and doubles.
const maxDeliveryAttempts = 8

// SetWebhook configures the delivery of subsequent events.
func (a *Account) SetWebhook(webhook Webhook) {
	a.sim.withLock(func() { a.webhook = webhook })
}

// Deliveries returns the completed delivery attempts, oldest first.
func (a *Account) Deliveries() (deliveries []Delivery) {
	a.sim.withLock(func() { deliveries = slices.Clone(a.deliveries) })
	return deliveries
}

func (a *Account) publishEvent(kind string, subject any) {
	webhook := a.webhook
	if webhook.URL == "" {
		return
	}
	id := a.sim.newID("evt")
	body := mustMarshal(map[string]any{
		"id": id, "object": "event", "type": kind, "api_version": "2024-06-20",
		"created": time.Now().Unix(), "livemode": a.live, "data": map[string]any{"object": subject},
	})
	a.sim.startWorker(func() {
		wait, failures := webhook.Delay, 0
		for sent := 0; sent <= webhook.Repeats && failures < maxDeliveryAttempts && a.sim.sleep(wait); {
			status := a.postEvent(webhook, body)
			a.sim.withLock(func() { a.deliveries = append(a.deliveries, Delivery{id, kind, status}) })
			if status/100 == 2 {
				sent, wait = sent+1, 0
			} else {
				failures, wait = failures+1, time.Second<<failures
			}
		}
	})
}

func (a *Account) postEvent(webhook Webhook, body []byte) (status int) {
	request, err := http.NewRequestWithContext(a.sim.ctx, http.MethodPost, webhook.URL, bytes.NewReader(body))
	if err != nil {
		return 0
	}
	request.Close = true // so that no connection outlives Close
	now := time.Now().Unix()
	signature := hmac.New(sha256.New, []byte(webhook.Secret))
	signature.Write(fmt.Appendf(nil, "%d.%s", now, body))
	request.Header.Set("Stripe-Signature", fmt.Sprintf("t=%d,v1=%x", now, signature.Sum(nil)))
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	response, err := cmp.Or(webhook.Client, http.DefaultClient).Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}
