package service

import (
	"context"
	"net/http"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/api"
	"github.com/ehbilling/ehbilling/internal/console"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/processor"
)

// consoleConnections is the size of the connection pool of the API and the console. It is separate from billing's.
const consoleConnections = 4

// NewConsole returns the handler of the console and the API. The source and readinessErrors may be nil.
func (r *Resources) NewConsole(source processor.Source, readinessErrors func() []string) (http.Handler, error) {
	store, err := r.openPool(consoleConnections)
	if err != nil {
		return nil, err
	}
	var stripeClient billing.Stripe
	if r.Settings.Console.AllowsActions() {
		stripeClient = r.newLimitedStripeClient(store)
	}
	newOperator := func(ctx context.Context, actor string) (operator.Bulk, error) {
		op, err := operator.New(ctx, r.newBillingOptions(store, actor), stripeClient)
		return operator.Bulk{Operator: op, Ledger: store}, err
	}
	var listPartitions func(context.Context) ([]processor.PartitionStatus, error)
	if source != nil {
		listPartitions = new(report.PartitionCache{Fetch: source.ListPartitions}).ListPartitions
	}
	guard := access.NewGuard(r.Settings.Console.AccessConfig())
	mux := http.NewServeMux()
	mux.Handle("/api/", api.New(api.Config{
		Guard: guard, Ledger: store, NewOperator: newOperator, DefaultPeriodKind: r.Settings.Events.PeriodKind, Partitions: listPartitions,
	}))
	mux.Handle("/", console.New(console.Config{
		Guard: guard, Ledger: store, NewOperator: newOperator, Partitions: listPartitions, ReadinessErrors: readinessErrors,
	}))
	return mux, nil
}
