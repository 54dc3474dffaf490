package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

// maxConcurrentRequests limits the concurrent requests for different partitions.
const maxConcurrentRequests = 16

// Config describes one consumer group on one log.
type Config struct {
	Source string // identifies the log and the consumer group in the ledger and in messages
	// SourcePrefix is the start of Source that every consumer group on the log shares. It is optional.
	SourcePrefix string
	Log          Log
	Store        Store
	Mirror       Mirror // optional
	Start        Start  // used only at a first start
	// FindOtherConsumer returns the name of another system's active consumer, or "". It is optional, and is called only at a
	// first start.
	FindOtherConsumer func(ctx context.Context) (string, error)
	Logger            *zap.Logger // optional
}

// Tracker reads, validates and writes the positions of one source. It is safe for concurrent use. It retries only
// write conflicts, and no goroutine of its own outlives a call.
type Tracker struct {
	Config

	initializeLock chan struct{} // a mutex whose acquisition a context can cancel

	mu      sync.Mutex
	layout  Layout // the last one read
	cursors map[*Cursor]struct{}
	// saved is this process's last ledger write for each partition. It reveals a rollback even if the store was
	// unavailable and never received that write.
	saved map[string]Record
	// recordedAction is the Snapshot.LastAction for which a revision was last raised.
	recordedAction string
}

// New returns a Tracker. It does no I/O.
func New(config Config) *Tracker {
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	return &Tracker{Config: config, initializeLock: make(chan struct{}, 1), cursors: map[*Cursor]struct{}{}, saved: map[string]Record{}}
}

// Partitions returns the partitions seen by the last Begin or Refresh.
func (t *Tracker) Partitions() []string {
	return t.getLastLayout().Partitions
}

// ListPositions returns where each partition would resume. It changes nothing.
func (t *Tracker) ListPositions(ctx context.Context) (map[string]Position, error) {
	s, err := t.loadState(ctx)
	if err != nil {
		return nil, err
	}
	positions := map[string]Position{}
	for partition, record := range s.records {
		positions[partition] = record.Position
	}
	for partition, entry := range s.Entries {
		positions[partition] = entry.Position
		if !s.isInCurrentLog(entry) {
			positions[partition] = Beginning
		}
	}
	return positions, nil
}

func (t *Tracker) getLastLayout() Layout {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.layout
}

func (t *Tracker) readLayout(ctx context.Context) (Layout, error) {
	layout, err := t.Log.Layout(ctx)
	if err != nil {
		return Layout{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.layout = layout
	return layout, nil
}

// sourceState is the state of the store, the ledger and the log, read in that order. Writes use the opposite
// order, so a concurrent write cannot make the store appear to be ahead of the ledger.
type sourceState struct {
	saved   map[string]Record
	records map[string]Record
	Snapshot
	layout Layout
}

func (t *Tracker) loadState(ctx context.Context) (s sourceState, err error) {
	t.mu.Lock()
	s.saved = maps.Clone(t.saved)
	t.mu.Unlock()
	if s.records, err = t.Store.List(ctx); err != nil {
		return s, err
	}
	if s.Snapshot, err = t.loadSnapshot(ctx, "", s.records); err != nil {
		return s, err
	}
	if s.layout, err = t.readLayout(ctx); err != nil {
		return s, err
	}
	// A recreated log may have fewer partitions. Ignore the records of those that no longer exist.
	present := map[string]Record{}
	for _, partition := range s.layout.Partitions {
		if record, ok := s.records[partition]; ok {
			present[partition] = record
		}
	}
	s.records = present
	return s, nil
}

// loadSnapshot reads the ledger. Without a Mirror it builds the snapshot from our own records in the store.
func (t *Tracker) loadSnapshot(ctx context.Context, partition string, records map[string]Record) (Snapshot, error) {
	if t.Mirror != nil {
		return t.Mirror.LoadPositions(ctx, t.Source, partition)
	}
	entries := map[string]Entry{}
	for partition, record := range records {
		if record.Revision > 0 {
			entries[partition] = record.Entry
		}
	}
	return Snapshot{Entries: entries}, nil
}

// commitMoves writes moves and incidents to the ledger, if there is one, and logs the incidents.
func (t *Tracker) commitMoves(ctx context.Context, server string, moves []Move, incidents ...Incident) error {
	if t.Mirror != nil {
		if err := t.Mirror.MovePositions(ctx, t.Source, server, moves, incidents); err != nil {
			return err
		}
	}
	for _, incident := range incidents {
		t.Logger.Error("events were not read", zap.String("cause", string(incident.Kind)),
			zap.String("partition", incident.Partition), zap.Int64("from", incident.From), zap.Int64("to", incident.To))
	}
	return nil
}

// isForeign reports whether r was written for another ledger.
func (s Snapshot) isForeign(r Record) bool {
	return r.Ledger != "" && r.Ledger != s.Ledger
}

// findLatestWrite returns the latest entry that is known to have been committed to this ledger.
func (s sourceState) findLatestWrite(partition string) (latest Entry) {
	for _, r := range []Record{s.records[partition], s.saved[partition]} {
		if r.Ledger != "" && r.Ledger == s.Ledger && r.Log == s.layout.ID && r.Revision > latest.Revision {
			latest = r.Entry
		}
	}
	return latest
}

// isInCurrentLog reports whether entry is a position in the log, although the log's id may have become known or
// unknown, as in an upgrade of the brokers. The evidence then is a record that matches the ledger: such brokers are
// also the store, and delete the records with the log.
func (s sourceState) isInCurrentLog(entry Entry) bool {
	if !s.hasIncomparableID(entry) {
		return entry.Log == s.layout.ID
	}
	for partition, record := range s.records {
		if record.Log == entry.Log && record.Sequence >= 0 && record.Entry == s.Entries[partition] {
			return true
		}
	}
	return false
}

// hasIncomparableID reports whether exactly one of entry and the layout has UnknownLogID.
func (s sourceState) hasIncomparableID(entry Entry) bool {
	return (entry.Log == UnknownLogID) != (s.layout.ID == UnknownLogID)
}

// isRolledBack reports whether the ledger has lost a write for partition.
func (s sourceState) isRolledBack(partition string) bool {
	return s.findLatestWrite(partition).Revision > s.Entries[partition].Revision
}

func (t *Tracker) checkLedgerID(s Snapshot, records map[string]Record) error {
	for _, partition := range slices.Sorted(maps.Keys(records)) {
		if r := records[partition]; s.isForeign(r) {
			return newOperatorError("the checkpoints of %s belong to ledger %s, which is not this database: correct EHBILLING_DATABASE_URL or, "+
				"if that database is lost, run `ehbilling checkpoints reset`", t.Source, r.Ledger)
		}
	}
	return nil
}

// retryOnConflict repeats a read-modify-write that lost a race with another instance. It needs no backoff, because
// each conflict means that the other writer has finished.
func retryOnConflict(operation func() error) (err error) {
	for range 5 {
		if err = operation(); !errors.Is(err, ErrConflict) {
			break
		}
	}
	return err
}

// mapPartitions calls f concurrently for each partition, and returns the results in the order of partitions.
func mapPartitions[T any](ctx context.Context, partitions []string, f func(ctx context.Context, i int, partition string) (T, error)) ([]T, error) {
	results := make([]T, len(partitions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentRequests)
	for i, partition := range partitions {
		group.Go(func() (err error) {
			if results[i], err = f(ctx, i, partition); err != nil {
				return fmt.Errorf("partition %s: %w", partition, err)
			}
			return nil
		})
	}
	return results, group.Wait()
}
