package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/internal/entra"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

// RequestTimeout is how long a command waits for one response. Only the service retries through an outage.
const RequestTimeout = 30 * time.Second

// Resources builds the clients and listeners of one process, and closes them. The caller must have loaded the
// settings that each method uses. It is not safe for concurrent use.
type Resources struct {
	Settings *settings.Settings
	Environ  []string // as from os.Environ
	Log      *zap.Logger

	ledger   *ledger.Ledger
	identity *entra.Identity
	cleanups []func()
}

// OnClose registers a function for Close to call.
func (r *Resources) OnClose(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

// Close releases everything, in reverse order of creation.
func (r *Resources) Close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// getIdentity returns the process's Entra identity. An error names setting, which requires the identity.
func (r *Resources) getIdentity(setting string) (_ *entra.Identity, err error) {
	if r.identity == nil {
		if r.identity, err = entra.New(r.Environ, nil); err != nil {
			return nil, &processor.SettingError{Setting: setting, Err: err}
		}
	}
	return r.identity, nil
}

// GetLedger returns the process's ledger without connecting to it.
func (r *Resources) GetLedger() (_ *ledger.Ledger, err error) {
	if r.ledger == nil {
		r.ledger, err = r.openPool(0)
	}
	return r.ledger, err
}

// openPool returns a ledger with its own connection pool. If maxConnections is zero, the URL sets its size.
func (r *Resources) openPool(maxConnections int32) (*ledger.Ledger, error) {
	config := ledger.Config{URL: r.Settings.Database.URL.Value, MaxConnections: maxConnections}
	if r.Settings.Database.Auth == settings.Entra {
		identity, err := r.getIdentity("DATABASE_AUTH")
		if err != nil {
			return nil, err
		}
		config.Password = identity.PostgresPassword
	}
	store, err := ledger.Open(config)
	if err != nil {
		return nil, err
	}
	r.OnClose(store.Close)
	return store, nil
}

// OpenLedger connects to the ledger and checks its schema. If only that check fails, it still returns the ledger.
func (r *Resources) OpenLedger(ctx context.Context) (*ledger.Ledger, error) {
	store, err := r.GetLedger()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return store, WrapDatabaseError(store.CheckSchema(ctx))
}

// MigrateLedger applies the pending migrations and returns their count.
func (r *Resources) MigrateLedger(ctx context.Context) (int, error) {
	store, err := r.GetLedger()
	if err != nil {
		return 0, err
	}
	appliedCount, err := store.Migrate(ctx)
	return appliedCount, WrapDatabaseError(err)
}

// NewStripeClient returns a client without a rate limiter.
func (r *Resources) NewStripeClient() *stripe.Client {
	config := r.Settings.Stripe
	client := stripe.New(stripe.Config{Key: config.Key.Value, BaseURL: config.APIBase, Timeout: config.Timeout})
	r.OnClose(client.Close)
	return client
}

func (r *Resources) newBillingOptions(store billing.Ledger, actor string) billing.Options {
	charging := r.Settings.Charging
	return billing.Options{
		Ledger: store, Rules: r.Settings.Events.Rules(), Actor: actor, Log: r.Log,
		HoldSettings:  charging.HoldSettings(),
		RetrySchedule: charging.RetrySchedule,
		SweepInterval: charging.SweepInterval,
	}
}

// NewOperator returns an operator that acts as actor. It has a rate-limited Stripe client if a key is set.
func (r *Resources) NewOperator(ctx context.Context, store billing.Ledger, actor string) (*operator.Operator, error) {
	return operator.New(ctx, r.newBillingOptions(store, actor), r.newLimitedStripeClient(store))
}

// newLimitedStripeClient returns nil if no key is set.
func (r *Resources) newLimitedStripeClient(store billing.Ledger) billing.Stripe {
	if !r.Settings.Stripe.Key.IsSet() {
		return nil
	}
	return billing.InterceptStripe(r.NewStripeClient(), stripe.NewRateLimiter(store, r.Settings.Stripe.Rate).Intercept)
}

// IsSettingError reports whether err is fixed by changing a setting, and not by retrying.
func IsSettingError(err error) bool {
	_, invalid := errors.AsType[*settings.Error](err)
	return invalid || processor.IsFatal(err) || errors.Is(err, ledger.ErrUnusable) || errors.Is(err, billing.ErrSettingsChanged) ||
		errors.Is(err, billing.ErrNoStripe)
}

// WrapDatabaseError adds the name of the database setting to a ledger error that names no setting.
func WrapDatabaseError(err error) error {
	if err == nil || IsSettingError(err) {
		return err
	}
	return fmt.Errorf("the ledger at %sDATABASE_URL: %w", settings.Prefix, err)
}
