// Package ledger stores billing's records in PostgreSQL, and contains all of the product's SQL.
//
// Invariant: a method returns nil only after its change is committed, and a write applies
// only to a row that has the version that its writer expected. No statement depends on
// session state, so PgBouncer's transaction pooling works.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// ErrUnusable wraps the errors that a retry cannot fix: a wrong URL, password, database or schema.
var ErrUnusable = errors.New("EHBILLING_DATABASE_URL")

const (
	connectTimeout = 5 * time.Second
	// statementTimeout detects a server that became unreachable without closing its connections.
	statementTimeout      = 20 * time.Second
	defaultMaxConnections = 10
)

// Config configures the database connection. Both functions are called for each new connection, so secrets can rotate.
type Config struct {
	URL func() string
	// Password, if set, returns a password or access token that replaces the URL's.
	Password func(context.Context) (string, error)
	// MaxConnections, unless zero, replaces the URL's pool_max_conns.
	MaxConnections int32
}

// Ledger is safe for concurrent use.
type Ledger struct {
	config  Config
	pool    *pgxpool.Pool
	queries *db.Queries

	reads       batcher[string, billing.Charge]
	writes      batcher[billing.ChargeWrite, billing.WriteResult]
	duplicates  batcher[billing.Occurrence, bool]
	watermarks  batcher[watermarkAdvance, struct{}]
	deadLetters batcher[billing.DeadLetter, struct{}]

	operatorActions batcher[struct{}, struct{}]
	erasureTimes    batcher[[]string, map[string]time.Time]

	externalPayments batcher[billing.ExternalPaymentQuery, billing.ExternalPayment]
}

var _ billing.Ledger = (*Ledger)(nil)

// Open returns a Ledger without connecting. Migrate or CheckSchema reports whether the database is usable.
func Open(config Config) (*Ledger, error) {
	l := &Ledger{config: config}
	poolConfig, err := l.parseConfig()
	if err != nil {
		return nil, err
	}
	poolConfig.BeforeConnect = func(ctx context.Context, conn *pgx.ConnConfig) error {
		err := l.beforeConnect(ctx, conn)
		conn.Tracer = statementTracer{l}
		return err
	}
	// The planner overestimates index lookups on a large ledger, and would compile such a statement for longer than it runs.
	// PgBouncer would reject this as a startup parameter. With transaction pooling it reaches only some server connections, which affects only speed.
	poolConfig.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET jit = off")
		return err
	}
	if l.pool, err = pgxpool.NewWithConfig(context.Background(), poolConfig); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	l.queries = db.New(l.pool)
	l.reads = batcher[string, billing.Charge]{run: l.readBatch}
	l.writes = batcher[billing.ChargeWrite, billing.WriteResult]{run: l.WriteCharges, getKey: getWriteKey}
	l.duplicates = batcher[billing.Occurrence, bool]{run: l.recordDuplicateBatch}
	l.externalPayments = batcher[billing.ExternalPaymentQuery, billing.ExternalPayment]{run: l.findExternalPaymentBatch}
	l.watermarks = batcher[watermarkAdvance, struct{}]{run: withoutResults(l.advanceWatermarkBatch), getKey: getWatermarkKey}
	l.deadLetters = batcher[billing.DeadLetter, struct{}]{run: withoutResults(l.saveDeadLetterBatch), getKey: getDeadLetterKey, maxSize: maxDeadLettersPerBatch}
	l.erasureTimes = batcher[[]string, map[string]time.Time]{run: l.getErasureTimeBatch}
	l.operatorActions = batcher[struct{}, struct{}]{run: withoutResults(l.recordOperatorActionBatch)}
	return l, nil
}

// Close waits for statements that are running.
func (l *Ledger) Close() { l.pool.Close() }

func (l *Ledger) parseConfig() (*pgxpool.Config, error) {
	url := l.config.URL()
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // pgx's error quotes the URL, and cannot redact the password of a malformed one
		return nil, fmt.Errorf("%w must have the form postgres://user:password@host:5432/database, and each file that it names must be readable", ErrUnusable)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultMaxConnections
	}
	if l.config.MaxConnections > 0 {
		config.MaxConns, config.MinConns, config.MinIdleConns = l.config.MaxConnections, 0, 0
	}
	config.PingTimeout = connectTimeout
	conn := config.ConnConfig
	// Unnamed statements work with any pooler, and are planned for the table's current size.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "ehbilling"
	}
	return config, nil
}

func (l *Ledger) beforeConnect(ctx context.Context, conn *pgx.ConnConfig) error {
	current, err := l.parseConfig()
	if err != nil {
		return err
	}
	*conn = *current.ConnConfig
	if l.config.Password != nil {
		conn.Password, err = l.config.Password(ctx)
	}
	return err
}

// statementTracer applies statementTimeout to every statement, and resets the pool when the server has become read-only.
type statementTracer struct{ ledger *Ledger }

type cancelKey struct{}

func (statementTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (w statementTracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
	if getSQLState(data.Err) == readOnlyTransaction {
		w.ledger.pool.Reset()
	}
}

// SQLSTATE codes and classes.
const (
	dataException         = "22"
	constraintViolation   = "23"
	readOnlyTransaction   = "25006"
	invalidAuthorization  = "28"
	invalidCatalogName    = "3D000"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
)

func getSQLState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// derefTime returns the zero time for NULL.
func derefTime(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}
