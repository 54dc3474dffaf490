package main

import (
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/charge"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// The advisory lock serializes schema creation when several instances start together.
const schema = `SELECT pg_advisory_xact_lock(1);
CREATE TABLE IF NOT EXISTS billed (key text PRIMARY KEY, outcome text NOT NULL, at timestamptz NOT NULL DEFAULT now())`

type usage struct {
	Account     string `json:"accountId"`
	Period      string `json:"billingPeriod"`
	AmountMinor int64  `json:"amountCents"`
	Customer    string `json:"stripeCustomerId"`
}

type charger struct {
	database *pgxpool.Pool
	stripe   charge.Client
	limiter  *rate.Limiter
}

func newCharger(ctx context.Context) (*charger, error) {
	config, err := pgxpool.ParseConfig(getSetting("DATABASE_URL"))
	if err != nil {
		return nil, err
	}
	config.MaxConns = 16
	database, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	backend := stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL: new(getSetting("STRIPE_API_BASE")),
		// By default all but two connections close after each batch.
		HTTPClient:    &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 400}},
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	_, err = database.Exec(ctx, schema)
	return &charger{database, charge.Client{B: backend, Key: getSetting("STRIPE_API_KEY")}, newLimiter()}, err
}

// newLimiter allows this instance its share of the charges per second that STRIPE_RATE allows ehbilling.
func newLimiter() *rate.Limiter {
	const requestsPerCharge = 3
	requestRate, _ := strconv.ParseFloat(getSetting("STRIPE_RATE"), 64)
	instanceCount, _ := strconv.ParseFloat(os.Getenv("BASELINE_INSTANCES"), 64)
	if requestRate == 0 {
		return rate.NewLimiter(rate.Inf, 1)
	}
	return rate.NewLimiter(rate.Limit(requestRate/requestsPerCharge/max(instanceCount, 1)), 1)
}

func (c *charger) chargeEvents(ctx context.Context, events []*azeventhubs.ReceivedEventData) error {
	var charges errgroup.Group
	for _, event := range events {
		charges.Go(func() error { return c.handleEvent(ctx, event.Body) })
	}
	return charges.Wait()
}

// handleEvent returns nil once the event's outcome is stored, or if the event cannot be decoded.
func (c *charger) handleEvent(ctx context.Context, body []byte) error {
	var u usage
	if err := json.Unmarshal(body, &u); err != nil {
		log.Printf("skipped an event: %v", err)
		return nil
	}
	_, err := backoff.Retry(ctx, func() (any, error) { return nil, c.chargeUsage(ctx, u) })
	return err
}

func (c *charger) chargeUsage(ctx context.Context, u usage) error {
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", u.Account, u.Period, u.Customer, u.AmountMinor)))
	var billed bool
	if err := c.database.QueryRow(ctx, "SELECT EXISTS (SELECT FROM billed WHERE key = $1)", key).Scan(&billed); err != nil || billed {
		return err
	}
	if err := c.limiter.Wait(ctx); err != nil {
		return err
	}
	payment, err := c.stripe.New(&stripe.ChargeParams{
		Context: ctx, IdempotencyKey: &key,
		Amount:   &u.AmountMinor,
		Currency: new(getSetting("CURRENCY")),
		Customer: &u.Customer,
		Metadata: map[string]string{"ehbilling_account": u.Account, "ehbilling_period": u.Period}, // read by stack.ComparePayments
	})
	outcome := payment.ID
	if apiErr, ok := errors.AsType[*stripe.Error](err); ok && apiErr.Type == stripe.ErrorTypeCard {
		outcome = string(apiErr.Code)
	} else if err != nil {
		return err
	}
	_, err = c.database.Exec(ctx, "INSERT INTO billed (key, outcome) VALUES ($1, $2) ON CONFLICT DO NOTHING", key, outcome)
	return err
}
