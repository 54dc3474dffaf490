package memhub

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/ehbilling/ehbilling/checkpoint"
)

// Mirror is a checkpoint.Mirror for one source.
type Mirror struct {
	*mirrorState
	network Network
}

type mirrorState struct {
	mu     sync.Mutex
	id     string
	starts int
	data   Contents
}

// Contents is all that a Mirror holds.
type Contents struct {
	Entries   map[string]checkpoint.Entry
	Incidents []checkpoint.Incident
	Pauses    []string // the reasons given to PauseForRollback and PauseForReread
}

func (c Contents) clone() Contents {
	return Contents{maps.Clone(c.Entries), slices.Clone(c.Incidents), slices.Clone(c.Pauses)}
}

// NewMirror returns an empty ledger with an id.
func NewMirror(id string) Mirror {
	return Mirror{mirrorState: &mirrorState{id: id, data: Contents{Entries: map[string]checkpoint.Entry{}}}}
}

// Via returns the same ledger, reached through a network.
func (m Mirror) Via(network Network) Mirror { return Mirror{m.mirrorState, network} }

// ListSources implements checkpoint.Mirror. The one source is the caller's, so there is no other to return.
func (Mirror) ListSources(context.Context) ([]string, error) { return nil, nil }

// Backup returns a copy of the contents.
func (m Mirror) Backup() Contents {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.data.clone()
}

// Restore replaces the contents, on the same server or after a failover.
func (m Mirror) Restore(backup Contents, failover bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.data = backup.clone()
	if failover {
		m.starts++
	}
}

func (m Mirror) execute(ctx context.Context, operation string, f func() error) error {
	return m.network.execute(ctx, operation, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		return f()
	})
}

// LoadPositions implements checkpoint.Mirror.
func (m Mirror) LoadPositions(ctx context.Context, _, partition string) (s checkpoint.Snapshot, err error) {
	err = m.execute(ctx, "LoadPositions", func() error {
		s = checkpoint.Snapshot{Ledger: m.id, Server: strconv.Itoa(m.starts), Entries: maps.Clone(m.data.Entries)}
		maps.DeleteFunc(s.Entries, func(id string, _ checkpoint.Entry) bool { return partition != "" && id != partition })
		return nil
	})
	return s, err
}

// MovePositions implements checkpoint.Mirror.
func (m Mirror) MovePositions(ctx context.Context, _, server string, moves []checkpoint.Move, incidents []checkpoint.Incident) error {
	return m.execute(ctx, "MovePositions", func() error {
		changed := func(move checkpoint.Move) bool { return m.data.Entries[move.Partition] != move.From }
		if server != strconv.Itoa(m.starts) || slices.ContainsFunc(moves, changed) {
			return checkpoint.ErrConflict
		}
		for _, move := range moves {
			m.data.Entries[move.Partition] = move.To
		}
		for _, incident := range incidents {
			if !slices.Contains(m.data.Incidents, incident) {
				m.data.Incidents = append(m.data.Incidents, incident)
			}
		}
		return nil
	})
}

// PauseForRollback implements checkpoint.Mirror.
func (m Mirror) PauseForRollback(ctx context.Context, reason string) error {
	return m.recordPause(ctx, "PauseForRollback", reason)
}

// PauseForReread implements checkpoint.Mirror.
func (m Mirror) PauseForReread(ctx context.Context, reason string) error {
	return m.recordPause(ctx, "PauseForReread", reason)
}

func (m Mirror) recordPause(ctx context.Context, operation, reason string) error {
	return m.execute(ctx, operation, func() error {
		m.data.Pauses = append(m.data.Pauses, reason)
		return nil
	})
}
