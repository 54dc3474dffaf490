package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrStale means that a cursor no longer matches the ledger or the log. The caller must stop the partition's work
// without saving, and open the partition again.
var ErrStale = errors.New("the partition must be opened again")

// Cursor is the position of one open partition. Its methods are safe for concurrent use.
type Cursor struct {
	tracker        *Tracker
	partition      string
	ledger, server string
	stale          chan struct{}
	markStale      func()

	// saveLock is a semaphore, so that a caller whose context ends need not wait for another's write.
	saveLock chan struct{}
	record   Record // as last read or written; accessed only by Open and the holder of saveLock

	mu    sync.Mutex // Save writes entry while Refresh and CheckEnd read it
	entry Entry
}

// Open returns the cursor of a partition that the caller owns. It returns the same errors as Begin. The caller
// must Close the cursor.
func (t *Tracker) Open(ctx context.Context, partition string) (cursor *Cursor, err error) {
	err = retryOnConflict(func() error {
		cursor, err = t.openCursor(ctx, partition)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open partition %s: %w", partition, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cursors[cursor] = struct{}{}
	return cursor, nil
}

func (t *Tracker) openCursor(ctx context.Context, partition string) (*Cursor, error) {
	s, resumable, err := t.loadPartitionState(ctx, partition)
	if err == nil && !resumable {
		s, err = t.initializePartition(ctx, partition)
	}
	if err != nil {
		return nil, err
	}
	c := &Cursor{
		tracker: t, partition: partition, ledger: s.Ledger, server: s.Server,
		entry: s.Entries[partition], record: s.records[partition], stale: make(chan struct{}), saveLock: make(chan struct{}, 1),
	}
	c.markStale = sync.OnceFunc(func() { close(c.stale) })
	if t.Mirror != nil && !c.record.exists() && c.entry.Position == Beginning {
		return c, nil // a missing record also means Beginning
	}
	return c, c.writeRecord(ctx)
}

// loadPartitionState reads the state of one partition without a request to the log, and reports whether the
// partition can resume from its entry with no further checks.
func (t *Tracker) loadPartitionState(ctx context.Context, partition string) (s sourceState, resumable bool, err error) {
	t.mu.Lock()
	s = sourceState{saved: map[string]Record{partition: t.saved[partition]}, layout: t.layout}
	t.mu.Unlock()
	record, err := t.Store.Get(ctx, partition)
	if err != nil {
		return s, false, err
	}
	s.records = map[string]Record{partition: record}
	s.Snapshot, err = t.loadSnapshot(ctx, partition, s.records)
	entry := s.Entries[partition]
	resumable = entry.Revision >= max(1, record.Revision) && entry.Log == s.layout.ID && !s.isForeign(record) && !s.isRolledBack(partition)
	return s, resumable, err
}

// initializePartition verifies the whole source again, and returns a state in which the partition has an entry for
// the current log. An added partition and a recreated log start at Beginning.
func (t *Tracker) initializePartition(ctx context.Context, partition string) (sourceState, error) {
	// Partitions open concurrently. With a ledger, the first to take the lock initializes all of them.
	select {
	case t.initializeLock <- struct{}{}:
		defer func() { <-t.initializeLock }()
	case <-ctx.Done():
		return sourceState{}, ctx.Err()
	}
	if s, resumable, err := t.loadPartitionState(ctx, partition); err != nil || resumable {
		return s, err
	}
	if err := t.Begin(ctx); err != nil {
		return sourceState{}, err
	}
	s, err := t.loadState(ctx)
	if err != nil {
		return s, err
	}
	if !t.isInitialized(s) || t.checkLedgerID(s.Snapshot, s.records) != nil || slices.ContainsFunc(s.layout.Partitions, s.isRolledBack) {
		return s, ErrConflict // the ledger changed again since Begin
	}
	if !slices.Contains(s.layout.Partitions, partition) {
		return s, errors.New("the partition no longer exists in the log")
	}
	partitions := s.layout.Partitions
	if t.Mirror == nil {
		partitions = []string{partition} // only a cursor writes to the store
	}
	return s, t.moveToCurrentLog(ctx, s, partitions)
}

// moveToCurrentLog gives each of partitions an entry with the log's id, in the ledger and in s.Entries.
func (t *Tracker) moveToCurrentLog(ctx context.Context, s sourceState, partitions []string) error {
	var moves []Move
	var incidents []Incident
	mayBeSameLog := false
	for _, partition := range partitions {
		switch entry := s.Entries[partition]; {
		case entry.Revision == 0:
			moves = append(moves, s.newMove(partition, Beginning))
		case entry.Log == s.layout.ID:
		case s.isInCurrentLog(entry):
			moves = append(moves, s.newMove(partition, entry.Position))
		default:
			moves = append(moves, s.newMove(partition, Beginning))
			incidents = append(incidents, newRecreatedIncident(partition, entry))
			mayBeSameLog = mayBeSameLog || s.hasIncomparableID(entry) && entry.Sequence >= 0
		}
	}
	if mayBeSameLog {
		if err := t.pauseForReread(ctx, t.Source+" has gained or lost its id, and none of its checkpoints matches the ledger"); err != nil {
			return err
		}
	}
	for _, move := range moves {
		s.Entries[move.Partition] = move.To
	}
	return t.commitMoves(ctx, s.Server, moves, incidents...)
}

func newRecreatedIncident(partition string, previous Entry) Incident {
	return Incident{Recreated, partition, previous.Log, previous.Sequence + 1, previous.Sequence + 1}
}

// Position returns the last position saved.
func (c *Cursor) Position() Position { return c.getEntry().Position }

// Stale is closed once the partition must be opened again.
func (c *Cursor) Stale() <-chan struct{} { return c.stale }

// Close unregisters the cursor from its Tracker. It writes nothing.
func (c *Cursor) Close() {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	delete(c.tracker.cursors, c)
}

func (c *Cursor) getEntry() Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entry
}

// Save records that every event up to position has a durable outcome. It writes the ledger, then the store. The
// caller should retry any error other than ErrStale.
func (c *Cursor) Save(ctx context.Context, position Position) error {
	return c.save(ctx, position, false)
}

// save is Save. With raiseRevision, it also writes a new revision if the position does not advance.
func (c *Cursor) save(ctx context.Context, position Position, raiseRevision bool) error {
	if err := c.acquireSaveLock(ctx); err != nil {
		return err
	}
	defer c.releaseSaveLock()
	select {
	case <-c.stale:
		return ErrStale
	default:
	}
	if from := c.getEntry(); position.Sequence > from.Sequence || raiseRevision {
		if position.Sequence <= from.Sequence {
			position = from.Position
		}
		to := Entry{position, from.Log, from.Revision + 1}
		if err := c.tracker.commitMoves(ctx, c.server, []Move{{c.partition, from, to}}); err != nil {
			return c.markStaleOnConflict(err)
		}
		c.mu.Lock()
		c.entry = to
		c.mu.Unlock()
		c.tracker.mu.Lock()
		c.tracker.saved[c.partition] = Record{Entry: to, Ledger: c.ledger}
		c.tracker.mu.Unlock()
	}
	return c.markStaleOnConflict(c.writeRecord(ctx))
}

func (c *Cursor) acquireSaveLock(ctx context.Context) error {
	select {
	case c.saveLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cursor) releaseSaveLock() { <-c.saveLock }

func (c *Cursor) markStaleOnConflict(err error) error {
	if !errors.Is(err, ErrConflict) {
		return err
	}
	c.markStale()
	return ErrStale
}

// writeRecord updates the store's record to match the cursor's entry.
func (c *Cursor) writeRecord(ctx context.Context) error {
	entry := c.getEntry()
	for range 3 {
		next := Record{Entry: entry, Ledger: c.ledger, Version: c.record.Version}
		if sameLog := c.record.Ledger == c.ledger && c.record.Log == entry.Log; sameLog {
			if c.record.Revision == entry.Revision && c.record.Sequence >= entry.Sequence {
				return nil
			}
			// After a database rollback the record keeps its position, and only its revision increases.
			if c.record.Sequence > entry.Sequence {
				next.Position = c.record.Position
			}
		}
		version, err := c.tracker.Store.Put(ctx, c.partition, next)
		if err == nil {
			c.record = next
			c.record.Version = version
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
		// The conflict may be with our own earlier write, whose response was lost.
		found, err := c.tracker.Store.Get(ctx, c.partition)
		if err != nil {
			return err
		}
		// Without a ledger to assign revisions, two writers can reach the same revision.
		superseded := found.Revision > entry.Revision || found.Revision == entry.Revision && found.Position != next.Position
		if superseded || (Snapshot{Ledger: c.ledger}).isForeign(found) {
			break
		}
		c.record = found
	}
	return ErrConflict
}
