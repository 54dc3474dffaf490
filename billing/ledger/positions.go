package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
	"github.com/ehbilling/ehbilling/checkpoint"
)

var _ checkpoint.Mirror = (*Ledger)(nil)

// ListSources implements checkpoint.Mirror.
func (l *Ledger) ListSources(ctx context.Context) ([]string, error) {
	return l.queries.ListPositionSources(ctx)
}

// PauseForReread implements checkpoint.Mirror. The backward move that follows requests the repair.
func (l *Ledger) PauseForReread(ctx context.Context, reason string) error {
	return l.SetPaused(ctx, true, reason)
}

// LoadPositions implements checkpoint.Mirror.
func (l *Ledger) LoadPositions(ctx context.Context, source, partition string) (checkpoint.Snapshot, error) {
	rows, err := l.queries.LoadPositions(ctx, db.LoadPositionsParams{Source: source, OnlyPartition: partition})
	if err == nil && len(rows) == 0 {
		err = pgx.ErrNoRows // the ledger table has no row, as during a restore
	}
	if err != nil {
		return checkpoint.Snapshot{}, fmt.Errorf("read positions from the ledger: %w", err)
	}
	snapshot := checkpoint.Snapshot{Ledger: rows[0].LedgerID, Server: rows[0].ServerStart, LastAction: rows[0].LastAction, Entries: map[string]checkpoint.Entry{}}
	for _, row := range rows {
		if row.Revision > 0 {
			position := checkpoint.Position{Sequence: row.SequenceNumber, Offset: row.EventOffset}
			snapshot.Entries[row.PartitionID] = checkpoint.Entry{Position: position, Log: row.LogID, Revision: row.Revision}
		}
	}
	return snapshot, nil
}

// MovePositions implements checkpoint.Mirror. One forward move without incidents takes a single statement.
// A source's first positions and a backward move also request a repair, because another system may have billed the events that follow.
func (l *Ledger) MovePositions(ctx context.Context, source, server string, moves []checkpoint.Move, incidents []checkpoint.Incident) error {
	return l.WithIncidentNote("").MovePositions(ctx, source, server, moves, incidents)
}

// WithIncidentNote returns a checkpoint.Mirror that stores note with each incident.
func (l *Ledger) WithIncidentNote(note string) checkpoint.Mirror { return incidentNoteMirror{l, note} }

type incidentNoteMirror struct {
	*Ledger
	note string
}

func (l incidentNoteMirror) MovePositions(ctx context.Context, source, server string, moves []checkpoint.Move, incidents []checkpoint.Incident) (err error) {
	if len(moves) == 1 && len(incidents) == 0 && moves[0].From.Revision != 0 && !moves[0].IsBackward() {
		err = movePosition(ctx, l.queries, source, server, moves[0])
	} else {
		err = pgx.BeginFunc(ctx, l.pool, func(tx pgx.Tx) error {
			return l.moveInTransaction(ctx, l.queries.WithTx(tx), source, server, moves, incidents)
		})
	}
	if err != nil {
		return fmt.Errorf("write positions to the ledger: %w", err)
	}
	return nil
}

func (l incidentNoteMirror) moveInTransaction(ctx context.Context, queries *db.Queries, source, server string, moves []checkpoint.Move, incidents []checkpoint.Incident) error {
	hasPositions, err := queries.HasPositions(ctx, source)
	if err != nil {
		return err
	}
	// Sorting the moves prevents a deadlock between writers.
	byPartition := func(a, b checkpoint.Move) int { return strings.Compare(a.Partition, b.Partition) }
	for _, move := range slices.SortedFunc(slices.Values(moves), byPartition) {
		if err := movePosition(ctx, queries, source, server, move); err != nil {
			return err
		}
	}
	if len(moves) > 0 && !hasPositions || slices.ContainsFunc(moves, checkpoint.Move.IsBackward) {
		if err := queries.RequestRepair(ctx); err != nil {
			return err
		}
	}
	for _, incident := range incidents {
		if err := queries.RecordIncident(ctx, db.RecordIncidentParams{
			Source: source, PartitionID: incident.Partition, LogID: incident.Log,
			Kind: string(incident.Kind), FirstSequence: incident.From, LastSequence: incident.To, Note: l.note,
		}); err != nil {
			return err
		}
	}
	current, err := queries.GetServerStart(ctx)
	if err == nil && current != server {
		return checkpoint.ErrConflict
	}
	return err
}

func movePosition(ctx context.Context, queries *db.Queries, source, server string, move checkpoint.Move) (err error) {
	var changed int64
	if from, to := move.From, move.To; from.Revision == 0 {
		changed, err = queries.CreatePosition(ctx, db.CreatePositionParams{
			Source: source, PartitionID: move.Partition, ServerStart: server,
			LogID: to.Log, SequenceNumber: to.Sequence, EventOffset: to.Offset, Revision: to.Revision,
		})
	} else {
		changed, err = queries.MovePosition(ctx, db.MovePositionParams{
			Source: source, PartitionID: move.Partition, ServerStart: server,
			LogID: to.Log, SequenceNumber: to.Sequence, EventOffset: to.Offset, Revision: to.Revision,
			FromLogID: from.Log, FromSequenceNumber: from.Sequence, FromRevision: from.Revision,
		})
	}
	if err == nil && changed == 0 {
		return checkpoint.ErrConflict
	}
	return err
}

// Incident is a stored record of events that were never read.
type Incident struct {
	checkpoint.Incident
	Source     string
	Note       string
	RecordedAt time.Time
}

// ListIncidents returns the newest incidents first. A limit of 0 is unlimited.
func (l *Ledger) ListIncidents(ctx context.Context, limit int64) ([]Incident, error) {
	rows, err := l.queries.ListIncidents(ctx, limit)
	incidents := make([]Incident, len(rows))
	for i, row := range rows {
		incidents[i] = Incident{
			Source: row.Source, Note: row.Note, RecordedAt: row.RecordedAt,
			Kind: checkpoint.IncidentKind(row.Kind), Partition: row.PartitionID, Log: row.LogID, From: row.FirstSequence, To: row.LastSequence,
		}
	}
	return incidents, err
}

// CountRecentIncidents counts the incidents of the last 24 hours by kind. It omits an operator's reset, which needs no alert.
func (l *Ledger) CountRecentIncidents(ctx context.Context) (map[checkpoint.IncidentKind]int64, error) {
	rows, err := l.queries.CountRecentIncidents(ctx)
	counts := map[checkpoint.IncidentKind]int64{checkpoint.Retention: 0, checkpoint.Recreated: 0, checkpoint.Gap: 0}
	for _, row := range rows {
		if kind := checkpoint.IncidentKind(row.Kind); kind != checkpoint.Skipped {
			counts[kind] = row.Count
		}
	}
	return counts, err
}
