package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/service"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	commandTimeout = service.RequestTimeout
	// needPositions is the settings that openSource needs.
	needPositions = settings.NeedSource | settings.NeedCheckpoints | settings.NeedDatabase
)

func wrapDatabaseError(err error) error { return service.WrapDatabaseError(err) }

// openLedger connects to the ledger, checks its schema and sets a.ledger.
func (a *app) openLedger(ctx context.Context) (_ *ledger.Ledger, err error) {
	if err := a.loadSettings(settings.NeedDatabase); err != nil {
		return nil, err
	}
	a.ledger, err = a.resources.OpenLedger(ctx)
	return a.ledger, err
}

// openSource returns the source, with the ledger as the mirror of its checkpoints.
func (a *app) openSource(ctx context.Context) (processor.Source, error) {
	if err := a.loadSettings(needPositions); err != nil {
		return nil, err
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return nil, err
	}
	return a.resources.NewSource(ctx, service.SourceOptions{WithStorage: true, Mirror: store})
}

// openOperator returns an operator that has the charging settings, and a Stripe client if a key is set.
func (a *app) openOperator(ctx context.Context) (operator.Bulk, error) {
	if err := a.loadSettingsWithOptionalStripe(settings.NeedDatabase | settings.NeedCharging); err != nil {
		return operator.Bulk{}, err
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return operator.Bulk{}, err
	}
	op, err := a.resources.NewOperator(ctx, store, getCurrentActor())
	return operator.Bulk{Operator: op, Ledger: store}, err
}

// openLedgerOperator returns an operator that requires only the database settings. Its Rules are those of the ledger's charges.
func (a *app) openLedgerOperator(ctx context.Context) (operator.Bulk, error) {
	store, err := a.openLedger(ctx)
	if err != nil {
		return operator.Bulk{}, err
	}
	op, err := operator.New(ctx, billing.Options{Ledger: store, Rules: a.cfg.Events.Rules(), Actor: getCurrentActor()}, nil)
	return operator.Bulk{Operator: op, Ledger: store}, wrapDatabaseError(err)
}

// openLedgerWithRules is for a command that only reads the ledger.
func (a *app) openLedgerWithRules(ctx context.Context) (*ledger.Ledger, event.Rules, error) {
	op, err := a.openLedgerOperator(ctx)
	if err != nil {
		return nil, event.Rules{}, err
	}
	return op.Ledger, op.Rules(), nil
}

// getCurrentActor returns user@host, which identifies the operator in a charge's history.
func getCurrentActor() string {
	name := fmt.Sprint("uid ", os.Getuid()) // a container may have no user database
	if current, err := user.Current(); err == nil {
		name = cmp.Or(current.Username, name)
	}
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}
