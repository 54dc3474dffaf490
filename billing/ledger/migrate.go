package ledger

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// ErrOutdated is the ErrUnusable that Migrate fixes.
var ErrOutdated = fmt.Errorf("%w: the ledger's schema is missing or out of date; run `ehbilling migrate`", ErrUnusable)

const versionTable = "ehbilling_migrations"

// Migrate applies the pending migrations and returns their number. Any number of instances may call it concurrently.
func (l *Ledger) Migrate(ctx context.Context) (int, error) {
	if outdated, err := l.isSchemaOutdated(ctx); err != nil || !outdated {
		return 0, err
	}
	config, err := l.parseConfig()
	if err != nil {
		return 0, err
	}
	// These connections are outside the pool, so statementTimeout does not apply to a migration.
	database := stdlib.OpenDB(*config.ConnConfig, stdlib.OptionBeforeConnect(l.beforeConnect))
	defer func() { _ = database.Close() }()

	// The lock is a table row, because a session advisory lock does not work through a pooler.
	// Its short lease expires soon after an instance is killed during a migration.
	locker, err := lock.NewPostgresTableLocker(lock.WithTableName(versionTable+"_lock"), lock.WithTableLeaseDuration(10*time.Second),
		lock.WithTableHeartbeatInterval(2*time.Second), lock.WithTableLockTimeout(200*time.Millisecond, 3000))
	if err != nil {
		return 0, err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return 0, err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, database, files, goose.WithTableName(versionTable), goose.WithLocker(locker))
	if err != nil {
		return 0, err
	}
	applied, err := provider.Up(ctx)
	if err != nil {
		return len(applied), fmt.Errorf("migrate the ledger: %w", wrapUnusable(err))
	}
	return len(applied), nil
}

// CheckSchema reports whether the database can be reached and has this version's schema, or a later one.
func (l *Ledger) CheckSchema(ctx context.Context) error {
	outdated, err := l.isSchemaOutdated(ctx)
	if outdated {
		return ErrOutdated
	}
	return err
}

func (l *Ledger) isSchemaOutdated(ctx context.Context) (bool, error) {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return false, err
	}
	var version int // goose creates this table, so sqlc cannot check the query
	err = l.pool.QueryRow(ctx, "SELECT coalesce(max(version_id), 0) FROM "+versionTable).Scan(&version)
	if err != nil && getSQLState(err) != undefinedTable {
		return false, wrapUnusable(err)
	}
	return version < len(files), nil
}

// wrapUnusable wraps in ErrUnusable the PostgreSQL errors that indicate a wrong setting.
func wrapUnusable(err error) error {
	if state := getSQLState(err); strings.HasPrefix(state, invalidAuthorization) || state == invalidCatalogName || state == insufficientPrivilege {
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	return err
}
