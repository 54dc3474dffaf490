package postgres

import (
	"context"
	"fmt"
	"sync/atomic"
)

var databaseCount atomic.Int64

// Database is one database on a server.
type Database struct {
	Server *Server
	Name   string
}

// CreateDatabase creates an empty database with a new name.
func (s *Server) CreateDatabase(ctx context.Context) (*Database, error) {
	d := s.allocateDatabase()
	return d, s.Exec(ctx, "postgres", "CREATE DATABASE "+d.Name+" TEMPLATE template0")
}

func (s *Server) allocateDatabase() *Database {
	return &Database{Server: s, Name: fmt.Sprintf("ledger%d", databaseCount.Add(1))}
}

// URL is the database's connection URL.
func (d *Database) URL() string { return d.Server.URL(d.Name) }

// Exec runs statements, each in its own transaction.
func (d *Database) Exec(ctx context.Context, statements ...string) error {
	return d.Server.Exec(ctx, d.Name, statements...)
}

// Backup copies the database to a new one. It terminates the sessions in d, because
// PostgreSQL copies only a database with no open sessions.
func (d *Database) Backup(ctx context.Context) (*Database, error) {
	backup := d.Server.allocateDatabase()
	return backup, backup.copyFrom(ctx, d)
}

// Restore replaces the database with a backup, under the same name, terminating its sessions.
func (d *Database) Restore(ctx context.Context, backup *Database) error {
	if err := d.Drop(ctx); err != nil {
		return err
	}
	return d.copyFrom(ctx, backup)
}

// Wipe replaces the database with an empty one, as if it had been lost.
func (d *Database) Wipe(ctx context.Context) error {
	if err := d.Drop(ctx); err != nil {
		return err
	}
	return d.Server.Exec(ctx, "postgres", "CREATE DATABASE "+d.Name+" TEMPLATE template0")
}

// Drop deletes the database, terminating its sessions.
func (d *Database) Drop(ctx context.Context) error {
	return d.Server.Exec(ctx, "postgres", "DROP DATABASE IF EXISTS "+d.Name+" WITH (FORCE)")
}

// SetReachable allows or rejects connections to this database, and terminates its sessions if reachable is false.
// Other databases on the server are unaffected.
func (d *Database) SetReachable(ctx context.Context, reachable bool) error {
	statements := []string{fmt.Sprintf("ALTER DATABASE %s ALLOW_CONNECTIONS %t", d.Name, reachable)}
	if !reachable {
		statements = append(statements, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+d.Name+"'")
	}
	return d.Server.Exec(ctx, "postgres", statements...)
}

func (d *Database) copyFrom(ctx context.Context, source *Database) error {
	if err := source.SetReachable(ctx, false); err != nil {
		return err
	}
	if err := d.Server.Exec(ctx, "postgres", "CREATE DATABASE "+d.Name+" TEMPLATE "+source.Name); err != nil {
		return err
	}
	return source.SetReachable(ctx, true)
}
