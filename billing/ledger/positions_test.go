package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/postgres"
)

func openMirror(t *testing.T, url string) *ledger.Ledger {
	l, err := ledger.Open(ledger.Config{URL: func() string { return url }})
	require.NoError(t, err)
	t.Cleanup(l.Close)
	_, err = l.Migrate(t.Context())
	require.NoError(t, err)
	return l
}

func TestMovePositionsIsAtomic(t *testing.T) {
	t.Parallel()
	database := postgres.New(t)
	l, ctx := openMirror(t, database.URL()), t.Context()
	load := func(source, partition string) checkpoint.Snapshot {
		snapshot, err := l.LoadPositions(ctx, source, partition)
		require.NoError(t, err)
		return snapshot
	}
	server := load("hub", "").Server
	first := checkpoint.Entry{Position: memhub.At(4), Log: "log", Revision: 1}
	second := checkpoint.Entry{Position: memhub.At(9), Log: "log", Revision: 2}
	gap := []checkpoint.Incident{{Kind: checkpoint.Gap, Partition: "1", Log: "log", From: 5, To: 6}}
	require.NoError(t, l.MovePositions(ctx, "hub", server, []checkpoint.Move{{Partition: "1", To: first}}, nil))

	for name, moves := range map[string][]checkpoint.Move{
		"one exists":   {{Partition: "0", To: first}, {Partition: "1", To: second}},
		"one is stale": {{Partition: "0", To: first}, {Partition: "1", From: second, To: second}},
	} {
		require.ErrorIs(t, l.MovePositions(ctx, "hub", server, moves, gap), checkpoint.ErrConflict, name)
	}
	require.ErrorIs(t, l.MovePositions(ctx, "hub", "another server", nil, gap), checkpoint.ErrConflict)
	require.Equal(t, map[string]checkpoint.Entry{"1": first}, load("hub", "").Entries)
	incidents, err := l.ListIncidents(ctx, 0)
	require.NoError(t, err)
	require.Empty(t, incidents)

	require.NoError(t, l.MovePositions(ctx, "hub", server, []checkpoint.Move{{Partition: "0", To: first}, {Partition: "1", From: first, To: second}}, gap))
	require.Equal(t, map[string]checkpoint.Entry{"1": second}, load("hub", "1").Entries)
	require.Empty(t, load("another hub", "").Entries)

	requireRecent := func(gaps int64) {
		counts, err := l.CountRecentIncidents(ctx)
		require.NoError(t, err)
		require.Equal(t, map[checkpoint.IncidentKind]int64{checkpoint.Gap: gaps, checkpoint.Retention: 0, checkpoint.Recreated: 0}, counts)
	}
	requireRecent(1)
	require.NoError(t, database.Exec(ctx, "UPDATE source_incidents SET recorded_at = now() - interval '25 hours'"))
	require.NoError(t, l.MovePositions(ctx, "hub", server, nil, gap))
	requireRecent(0) // recording the same gap again raises no new alert
	incidents, err = l.ListIncidents(ctx, 0)
	require.NoError(t, err)
	require.Len(t, incidents, 1)
	require.Equal(t, gap[0], incidents[0].Incident)
}

func TestFailoverBehindPgBouncerPausesAndRedelivers(t *testing.T) {
	t.Parallel()
	primary, ctx := postgres.NewServer(t), t.Context()
	database, standby := primary.New(t), primary.NewStandby(t)
	route := netfault.New(t, primary.Addr())
	l := openMirror(t, postgres.NewBouncer(t, route.Addr()).URL(database.Name))

	log := memhub.NewLog(2)
	tracker := checkpoint.New(checkpoint.Config{Source: "hub", Log: log, Store: memhub.NewBlobs().Checkpoints(), Mirror: l})
	require.NoError(t, tracker.Begin(ctx))
	open := func(partition string) *checkpoint.Cursor {
		cursor, err := tracker.Open(ctx, partition)
		require.NoError(t, err)
		return cursor
	}
	active, idle := open("0"), open("1")
	require.NoError(t, active.Save(ctx, memhub.At(2)))
	require.NoError(t, standby.CatchUp(ctx, primary))
	require.NoError(t, standby.StopReplicating(ctx))
	require.NoError(t, active.Save(ctx, memhub.At(8)))

	require.NoError(t, standby.Promote(ctx))
	route.SetTarget(standby.Addr())
	route.Cut()
	// The standby has this partition's latest position, so only the server start time reveals the failover.
	require.Eventually(t, func() bool { return errors.Is(idle.Save(ctx, memhub.At(5)), checkpoint.ErrStale) }, time.Minute, 50*time.Millisecond)
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.NoError(c, tracker.Verify(ctx)) }, time.Minute, 50*time.Millisecond)
	controls, err := l.GetControls(ctx)
	require.NoError(t, err)
	require.True(t, controls.Paused && controls.RollbackDetected)
	require.Equal(t, memhub.At(2), open("0").Position())
	require.Equal(t, checkpoint.Beginning, open("1").Position())
}

func TestCheckpointThatMovesBackPausesWithoutReportingARollback(t *testing.T) {
	t.Parallel()
	l, ctx := openMirror(t, postgres.New(t).URL()), t.Context()
	tracker := checkpoint.New(checkpoint.Config{Source: "hub", Log: memhub.NewLog(1), Store: memhub.NewBlobs().Checkpoints(), Mirror: l})
	require.NoError(t, tracker.Begin(ctx))
	cursor, err := tracker.Open(ctx, "0")
	require.NoError(t, err)
	require.NoError(t, cursor.Save(ctx, memhub.At(5)))
	before, err := l.GetControls(ctx)
	require.NoError(t, err)

	require.ErrorIs(t, cursor.Rewind(ctx, "the offset was rejected"), checkpoint.ErrStale)
	controls, err := l.GetControls(ctx)
	require.NoError(t, err)
	require.True(t, controls.Paused)
	require.Contains(t, controls.PauseReason, "checkpoint moved back")
	require.False(t, controls.RollbackDetected)
	require.Greater(t, controls.RepairsRequested, before.RepairsRequested)
}

func TestFirstStartOfAnotherGroupCannotSkipUnreadEvents(t *testing.T) {
	t.Parallel()
	l, ctx, log := openMirror(t, postgres.New(t).URL()), t.Context(), memhub.NewLog(1)
	newTracker := func(prefix, group string, start checkpoint.Start) *checkpoint.Tracker {
		return checkpoint.New(checkpoint.Config{
			Source: prefix + group, SourcePrefix: prefix, Log: log, Store: memhub.NewBlobs().Checkpoints(), Mirror: l, Start: start,
		})
	}
	log.Publish(0, "before the first start")
	require.NoError(t, newTracker("hub/", "billing", checkpoint.Latest).Begin(ctx))
	require.NoError(t, newTracker("hub/", "renamed", checkpoint.Latest).Begin(ctx), "no event is unread")

	log.Publish(0, "unread")
	mistyped := newTracker("hub/", "biling", checkpoint.Latest)
	err := mistyped.Begin(ctx)
	require.ErrorIs(t, err, checkpoint.ErrOperatorRequired)
	require.ErrorContains(t, err, "(1 in partition 0): correct EHBILLING_CONSUMER_GROUP")
	require.NoError(t, newTracker("hub/", "replay", checkpoint.Earliest).Begin(ctx))
	require.NoError(t, newTracker("other-hub/", "billing", checkpoint.Latest).Begin(ctx))

	_, err = mistyped.Reset(ctx, checkpoint.Latest, nil, false)
	require.NoError(t, err)
	require.NoError(t, mistyped.Begin(ctx))
}
