package checkpoint

import (
	"context"
	"errors"
	"time"
)

// ErrConflict is returned by a conditional write whose condition did not hold.
var ErrConflict = errors.New("changed by another writer")

// Entry is a partition's position, with the log id and revision that validate it.
type Entry struct {
	Position
	Log string // Layout.ID; empty in another system's checkpoint
	// Revision increases with every write, including one that moves the position back, so it orders writes where
	// positions cannot. Zero means that there is no entry.
	Revision int64
}

// Record is a checkpoint as a Store holds it. In another system's checkpoint
// only Position is set, with a negative Sequence if it has just an offset.
type Record struct {
	Entry
	Ledger   string    // Snapshot.Ledger; empty without a Mirror
	Modified time.Time // set by the store; zero if unknown
	Version  string    // set by the store, such as an ETag; empty if there is no record
}

// Store holds the checkpoints of one consumer group on one log.
type Store interface {
	// List returns every record by partition, other systems' included.
	List(ctx context.Context) (map[string]Record, error)
	// Get returns the zero Record if the partition has none.
	Get(ctx context.Context, partition string) (Record, error)
	// Put stores r if the stored version is still r.Version, and returns the
	// new one. Otherwise it returns ErrConflict.
	Put(ctx context.Context, partition string, r Record) (version string, err error)
}

// LegacyLayoutFinder is a Store that can recognize checkpoints that it cannot read.
type LegacyLayoutFinder interface {
	// FindLegacyLayout returns a description of their layout, or "" if there are none.
	FindLegacyLayout(ctx context.Context) (string, error)
}

// Snapshot is the ledger's state for one source.
type Snapshot struct {
	Ledger  string // the ledger's id, which every copy of the database shares
	Server  string // changes when the server restarts or fails over
	Entries map[string]Entry
	// LastAction identifies the latest write, made outside the handler, whose loss must be detected as a rollback. It may be empty.
	LastAction string
}

// Move replaces one entry. A zero From means that there must be none yet.
type Move struct {
	Partition string
	From, To  Entry
}

// IsBackward reports whether the move leads to events that the partition's position has already passed, or to another log.
func (m Move) IsBackward() bool {
	return m.From.Revision != 0 && (m.To.Sequence < m.From.Sequence || m.To.Log != m.From.Log)
}

// Mirror keeps positions in the database that the handler writes to.
type Mirror interface {
	// ListSources returns the sources that have entries.
	ListSources(ctx context.Context) ([]string, error)
	// LoadPositions reads a source's entries: all, or only that of partition.
	LoadPositions(ctx context.Context, source, partition string) (Snapshot, error)
	// MovePositions applies the moves and records the incidents atomically. It returns ErrConflict unless each
	// entry equals its Move.From and the current Snapshot.Server equals server.
	MovePositions(ctx context.Context, source, server string, moves []Move, incidents []Incident) error
	// PauseForRollback is called when the ledger has lost writes, before any event is redelivered.
	PauseForRollback(ctx context.Context, reason string) error
	// PauseForReread is called when the ledger is intact but a position must move back, before it is moved.
	PauseForReread(ctx context.Context, reason string) error
}

// IncidentKind says why events were not read in order.
type IncidentKind string

// The kinds of incident.
const (
	Retention IncidentKind = "retention" // events expired unread
	Recreated IncidentKind = "recreated" // the log was deleted and recreated
	Gap       IncidentKind = "gap"       // sequence numbers are missing between retained events
	Skipped   IncidentKind = "reset"     // an operator moved the position forward
)

// Incident records events that were, or may have been, skipped. Partition, Log, Kind and From identify it.
type Incident struct {
	Kind      IncidentKind
	Partition string
	Log       string
	// From and To are the first and last sequence numbers missed. For
	// Recreated both are the first one not read from the previous log.
	From, To int64
}
