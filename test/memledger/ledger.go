// Package memledger is an in-memory billing.Ledger, for tests under testing/synctest.
//
// Like the PostgreSQL ledger, it only stores rows, checks preconditions and enforces the
// schema's constraints. Its test runs the same operations on both and requires equal results.
package memledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/test/memhub"
)

// Ledger is one process's view of a database. It is also a checkpoint.Mirror.
type Ledger struct {
	*server
	network memhub.Network
}

var _ billing.Ledger = Ledger{}

type server struct {
	onWrite func(billing.ChargeWrite, error)

	mu        sync.Mutex
	startTime time.Time
	positions memhub.Mirror
	tables
}

type tables struct {
	id              string
	controls        billing.Controls
	minWatermark    *time.Time // the lower bound of every customer's watermark
	nextRateWindow  time.Time
	charges         map[string]billing.Charge
	history         []billing.ChargeWrite
	watermarks      map[string]time.Time
	deadLetters     map[string]billing.DeadLetter
	origins         map[[2]string]bool
	jobs            map[string]job
	importRows      []billing.ImportRow
	actionTimes     []time.Time
	deadLetterCount int64 // including the deleted ones
	importRowCount  int64 // including the deleted ones
	// These are copied before each change, so clone need not copy them.
	erasures         map[string]time.Time
	externalPayments []billing.ExternalPayment
	differences      map[billing.DifferenceKey]billing.Difference
}

func (t tables) clone() tables {
	t.charges, t.history, t.watermarks = maps.Clone(t.charges), slices.Clone(t.history), maps.Clone(t.watermarks)
	t.deadLetters, t.origins, t.jobs = maps.Clone(t.deadLetters), maps.Clone(t.origins), maps.Clone(t.jobs)
	return t
}

// New returns an empty ledger. onWrite, unless nil, is called for each committed write and
// each write that violates a constraint. It must not call the ledger.
func New(id string, onWrite func(billing.ChargeWrite, error)) Ledger {
	if onWrite == nil {
		onWrite = func(billing.ChargeWrite, error) {}
	}
	l := Ledger{server: &server{onWrite: onWrite, positions: memhub.NewMirror("")}}
	l.Replace(id)
	return l
}

// Via returns the same ledger, reached through a network.
func (l Ledger) Via(network memhub.Network) Ledger { return Ledger{l.server, network} }

// Backup is a snapshot of a ledger.
type Backup struct {
	tables    tables
	positions memhub.Contents
}

// Backup copies the ledger.
func (l Ledger) Backup() Backup {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Backup{l.clone(), l.positions.Backup()}
}

// Restore loads backup and changes the server start time, as a failover to a lagging standby does.
func (l Ledger) Restore(backup Backup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables = backup.tables.clone()
	l.start(backup.positions)
}

// Restart changes the server start time and keeps all data.
func (l Ledger) Restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start(l.positions.Backup())
}

func (s *server) start(positions memhub.Contents) {
	s.positions.Restore(positions, true)
	s.startTime = maxTime(time.Now(), s.startTime.Add(time.Microsecond))
}

// Replace discards all data, as if the address now led to a newly migrated database.
func (l Ledger) Replace(id string) {
	l.Restore(Backup{positions: memhub.NewMirror("").Backup(), tables: tables{
		id: id, controls: billing.Controls{RepairsRequested: 1, AuditFrom: time.Now()},
		charges: map[string]billing.Charge{}, watermarks: map[string]time.Time{},
		deadLetters: map[string]billing.DeadLetter{}, origins: map[[2]string]bool{}, jobs: map[string]job{},
	}})
}

// History returns the writes that have an action, oldest first.
func (l Ledger) History() []billing.ChargeWrite {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.history)
}

func (l Ledger) runStatement(ctx context.Context, operation string, statement func() error) error {
	call := func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return statement()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case l.network == nil:
		return call()
	}
	return l.network(ctx, operation, call)
}

func (l Ledger) exec(ctx context.Context, operation string, statement func()) error {
	return l.runStatement(ctx, operation, func() error { statement(); return nil })
}

// query returns the zero T if the network drops the response.
func query[T any](ctx context.Context, l Ledger, operation string, statement func() T) (T, error) {
	var result, none T
	if err := l.exec(ctx, operation, func() { result = statement() }); err != nil {
		return none, err
	}
	return result, nil
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
