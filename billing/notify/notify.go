// Package notify delivers each charge outcome to the user's application, at least once.
//
// Invariant: an outcome is queued in the transaction that records it, and is deleted from the
// queue only after the receiver responds with 2xx, or if it is withdrawn. Charging never waits for a delivery.
package notify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	concurrency       = 32
	requestTimeout    = 10 * time.Second
	initialRetryDelay = 5 * time.Second
	pollInterval      = time.Second
	// renewInterval is far below the 30 days for which EnableNotifications keeps the queue enabled.
	renewInterval = time.Hour
)

// Notifier delivers the ledger's queue of outcomes. Any number of instances may run one.
type Notifier struct {
	// PublicURL, if it is set before Run, gives the notifications of unpaid charges a payment link.
	PublicURL string

	ledger *ledger.Ledger
	url    string
	secret func() string
	log    *zap.Logger
	client *http.Client
}

// CheckSecret returns an error unless secret is in the Standard Webhooks format.
func CheckSecret(secret string) error {
	if _, err := standardwebhooks.NewWebhook(secret); err != nil {
		return errors.New("must be base64, with an optional whsec_ prefix; generate one with `openssl rand -base64 32`")
	}
	return nil
}

// New enables the queue, so it must return before the instance records an outcome.
func New(ctx context.Context, l *ledger.Ledger, url string, secret func() string, log *zap.Logger) (*Notifier, error) {
	client := &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: concurrency, IdleConnTimeout: time.Minute},
		// Following a redirect would change the POST to a GET, whose 200 does not acknowledge the notification.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Notifier{ledger: l, url: url, secret: secret, log: log, client: client}, l.EnableNotifications(ctx)
}

// Run delivers until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	defer n.client.CloseIdleConnections()
	failing, renewed := false, time.Now()
	for {
		delivered, sendErr := n.deliverDue(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case delivered == 0 && sendErr != nil && !failing:
			failing = true
			n.log.Warn("EHBILLING_NOTIFY_URL is not accepting notifications; they stay queued and are retried", zap.Error(sendErr))
		case delivered > 0 && sendErr == nil && failing:
			failing = false
			n.log.Info("EHBILLING_NOTIFY_URL accepts notifications again")
		}
		if time.Since(renewed) > renewInterval && n.ledger.EnableNotifications(ctx) == nil {
			renewed = time.Now()
		}
		if delivered == 0 {
			wait.Sleep(ctx, pollInterval)
		}
	}
}

// deliverDue sends one batch. It ignores ledger errors, which the payment code already reports.
func (n *Notifier) deliverDue(ctx context.Context) (delivered int, sendErr error) {
	due, _ := n.ledger.ClaimNotifications(ctx, concurrency, initialRetryDelay)
	var controls billing.Controls
	if n.PublicURL != "" && len(due) > 0 {
		var err error
		if controls, err = n.ledger.GetControls(ctx); err != nil {
			return 0, nil //nolint:nilerr // the claimed notifications become due again
		}
	}
	errs := make([]error, len(due))
	var sends sync.WaitGroup
	for i, notification := range due {
		if !notification.IsWithdrawn {
			sends.Go(func() { errs[i] = n.send(ctx, notification, controls.LinkKey) })
		}
	}
	sends.Wait()
	var accepted []int64
	for i, err := range errs {
		if err != nil {
			sendErr = err
		} else {
			accepted = append(accepted, due[i].Entry.ID)
		}
	}
	if accepted == nil || n.ledger.FinishNotifications(ctx, accepted) != nil {
		return 0, sendErr
	}
	return len(accepted), sendErr
}

func (n *Notifier) send(ctx context.Context, notification ledger.Notification, linkKey billing.LinkKey) error {
	id, message := buildMessage(notification)
	c := notification.Entry.ToCharge()
	c.ChargeID = notification.Charge.ChargeID
	message.Data.PaymentURL = linkKey.NewURL(n.PublicURL, c, notification.Entry.At)
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	signer, err := standardwebhooks.NewWebhook(n.secret())
	if err != nil {
		return fmt.Errorf("EHBILLING_NOTIFY_SECRET %w", CheckSecret(n.secret()))
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return stripURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := n.client.Do(request)
	if err != nil {
		return stripURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // lets the connection be reused
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver responded with HTTP status %d", response.StatusCode)
	}
	return nil
}

// stripURL removes the request URL from err, because the URL may contain a token.
func stripURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}

// Message is the body of a notification.
type Message struct {
	// Type is "charge." and the state, or "charge." and the action for a refund, a dispute or a step of an adjustment.
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Outcome   `json:"data"`
}

// Outcome holds the charge's values at the time of the outcome.
type Outcome struct {
	ID               string             `json:"id"`
	State            billing.State      `json:"state"`
	AccountID        string             `json:"accountId"`
	OrderID          string             `json:"orderId"`
	BillingPeriod    string             `json:"billingPeriod"`
	AmountCents      int64              `json:"amountCents"`
	Currency         string             `json:"currency"`
	StripeCustomerID string             `json:"stripeCustomerId"`
	PaymentIntentID  string             `json:"paymentIntentId"`
	ReasonCode       billing.ReasonCode `json:"reasonCode"`
	Reason           string             `json:"reason"`
	RefundedCents    int64              `json:"refundedCents"`
	Disputed         bool               `json:"disputed"`
	DisputeStatus    string             `json:"disputeStatus"`
	NetCents         int64              `json:"netCents"`
	TotalCents       int64              `json:"totalCents"`
	AdjustedChargeID string             `json:"adjustedChargeId"`
	Attempt          int                `json:"attempt"`
	// NextRetryAt is null unless a retry is scheduled.
	NextRetryAt *time.Time `json:"nextRetryAt"`
	// Final is false while a scheduled retry, a bank debit, a hold or an adjustment is outstanding.
	Final bool `json:"final"`
	// ViaLink is set if the customer started the attempt, and so has seen its outcome.
	ViaLink    bool   `json:"viaLink"`
	PaymentURL string `json:"paymentUrl"`
}

// buildMessage derives a payment's message id from its PaymentIntent, so the id is unchanged after a rebuild from Stripe.
func buildMessage(notification ledger.Notification) (id string, message Message) {
	c, entry := notification.Charge, notification.Entry
	message = Message{Type: "charge." + string(entry.State), Timestamp: entry.At.UTC(), Data: Outcome{
		ID: c.ChargeID, State: entry.State, AccountID: c.AccountID, OrderID: c.OrderID, BillingPeriod: c.Period,
		AmountCents: entry.AmountMinor, Currency: entry.Currency, StripeCustomerID: entry.CustomerID,
		PaymentIntentID: entry.IntentID, ReasonCode: entry.ReasonCode, Reason: entry.Reason,
		RefundedCents: entry.RefundedMinor, Disputed: entry.Disputed, DisputeStatus: entry.DisputeStatus,
		NetCents: entry.ToCharge().GetNetMinor(), TotalCents: entry.ToCharge().GetTotal().AmountMinor, AdjustedChargeID: c.GetAdjustedChargeID(),
		Attempt: entry.ToCharge().GetAttemptNumber(), ViaLink: entry.Collection.ViaLink,
		Final: entry.RetryAt.IsZero() && entry.State != billing.Processing && entry.State != billing.Held &&
			!slices.Contains(billing.UnfinishedAdjustmentCodes, entry.ReasonCode),
	}}
	if !entry.RetryAt.IsZero() {
		message.Data.NextRetryAt = new(entry.RetryAt.UTC())
	}
	switch entry.Action {
	case billing.ActionReversed, billing.ActionAdjusted, billing.ActionAdjustmentStopped, billing.ActionAdjustmentFinished:
		message.Type = "charge." + string(entry.Action)
	case billing.ActionAdjustmentRestored:
		message.Type = "charge." + string(billing.ActionAdjusted)
	default:
	}
	identity := fmt.Sprint(entry.ID, entry.At.UnixMicro())
	if message.Type == "charge.succeeded" {
		identity = entry.IntentID
	}
	sum := sha256.Sum256([]byte(c.ChargeID + " " + identity))
	return fmt.Sprintf("msg_%x", sum[:16]), message
}
