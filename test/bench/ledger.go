package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
)

const (
	seededMonths     = 5
	lastSeededPeriod = "2026-09"
	paymentsAtStripe = 10_000 // how many of the newest seeded payments also exist at Stripe
)

//go:embed seed.sql
var seedSQL string

// ledgerTemplates caches one seeded database per charge count. Each trial uses a copy.
type ledgerTemplates map[int]*postgres.Database

func useSmallLedger(ctx context.Context, t *trial) error { return t.useLedger(ctx, 1000) }

func useLargeLedger(ctx context.Context, t *trial) error {
	return t.useLedger(ctx, max(1000, t.scaleCount(t.ledgerSize)))
}

func (t *trial) useLedger(ctx context.Context, charges int) (err error) {
	t.ledgerChargeCount = charges
	if t.ledgerTemplates[charges] == nil {
		if t.ledgerTemplates[charges], err = t.seedLedger(ctx, charges); err != nil {
			return err
		}
	}
	if err := t.Database.Drop(ctx); err != nil {
		return err
	}
	// The default strategy would write every page to the WAL as well.
	err = t.Database.Server.Exec(ctx, "postgres", fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s STRATEGY FILE_COPY", t.Database.Name, t.ledgerTemplates[charges].Name))
	if err != nil {
		return err
	}
	// An instance would otherwise take the copy for a restored backup, and pause.
	if err := t.Database.Exec(ctx, "UPDATE ledger SET verified_copy_id = get_database_copy_id()"); err != nil {
		return err
	}
	return t.seedStripe(ctx)
}

func (t *trial) seedLedger(ctx context.Context, charges int) (*postgres.Database, error) {
	startTime := time.Now()
	database, err := t.servers.Postgres.CreateDatabase(ctx)
	if err != nil {
		return nil, err
	}
	migrated, err := t.Exec(ctx, stack.Command{Args: []string{"migrate"}, Settings: stack.Settings{"DATABASE_URL": database.URL()}})
	if err := errors.Join(err, migrated.Err()); err != nil {
		return nil, err
	}
	if err := database.Exec(ctx, fmt.Sprint("SET bench.accounts = ", charges/seededMonths), seedSQL, "VACUUM ANALYZE"); err != nil {
		return nil, fmt.Errorf("seed a ledger: %w", errors.Unwrap(err)) // The outer error quotes all of seedSQL.
	}
	fmt.Printf("(seeded %d charges in %s)\n", charges, time.Since(startTime).Round(time.Second))
	return database, nil
}

// seedStripe copies the ledger's newest payments to the Stripe simulator, including all that share the oldest
// one's second. Without them, an instance would conclude that its key is for another Stripe account.
func (t *trial) seedStripe(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, t.Database.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, `
		SELECT id, account_id, period, amount_minor, customer_id, intent_created_at FROM (
			SELECT * FROM charges WHERE state = 'succeeded' ORDER BY intent_created_at DESC FETCH FIRST $1 ROWS WITH TIES
		) newest ORDER BY number`, t.scaleCount(paymentsAtStripe)) // ForEachRow returns any query error.
	var (
		id           string
		usage        stack.Usage
		created      time.Time
		ids, intents []string
	)
	_, err = pgx.ForEachRow(rows, []any{&id, &usage.Account, &usage.Period, &usage.AmountMinor, &usage.Customer, &created}, func() error {
		ids, intents = append(ids, id), append(intents, t.seedPayment(usage, id, created))
		return nil
	})
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "UPDATE charges SET intent_id = paid.intent FROM unnest($1::text[], $2::text[]) paid (id, intent) WHERE charges.id = paid.id", ids, intents)
	return err
}
