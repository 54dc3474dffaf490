package checkpoint_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/memhub"
)

var errUnavailable = errors.New("down")

// fixture is a hub of two partitions with ten events each.
type fixture struct {
	*testing.T
	log    memhub.Log
	blobs  memhub.Blobs
	ledger memhub.Mirror
	// beforeStoreCall, if set, runs before each call to the store. An error fails the call.
	beforeStoreCall func(operation string) error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, log: memhub.NewLog(2), blobs: memhub.NewBlobs(), ledger: memhub.NewMirror("first")}
	f.publishEvents(10)
	return f
}

func (f *fixture) publishEvents(count int) {
	for partition := range 2 {
		f.log.Publish(partition, slices.Repeat([]string{"x"}, count)...)
	}
}

func (f *fixture) newTracker(start checkpoint.Start) *checkpoint.Tracker {
	store := f.blobs.Via(func(_ context.Context, operation string, call func() error) error {
		if f.beforeStoreCall != nil {
			if err := f.beforeStoreCall(operation); err != nil {
				return err
			}
		}
		return call()
	}).Checkpoints()
	return checkpoint.New(checkpoint.Config{Source: "hub", Log: f.log, Store: store, Mirror: f.ledger, Start: start})
}

// openCursor opens a partition as a newly started instance does.
func (f *fixture) openCursor(partition string) *checkpoint.Cursor {
	tracker := f.newTracker(checkpoint.Earliest)
	require.NoError(f, tracker.Begin(f.Context()))
	return f.openCursorWith(tracker, partition)
}

func (f *fixture) openCursorWith(tracker *checkpoint.Tracker, partition string) *checkpoint.Cursor {
	cursor, err := tracker.Open(f.Context(), partition)
	require.NoError(f, err)
	return cursor
}

func (f *fixture) savePosition(cursor *checkpoint.Cursor, sequence int64) {
	require.NoError(f, cursor.Save(f.Context(), memhub.At(sequence)))
}

func (f *fixture) getRecord(partition string) checkpoint.Record {
	record, err := f.blobs.Checkpoints().Get(f.Context(), partition)
	require.NoError(f, err)
	return record
}

func (f *fixture) writeAsSDK(partition string, sequence int64) {
	record := checkpoint.Record{Position: memhub.At(sequence), Version: f.getRecord(partition).Version}
	_, err := f.blobs.Checkpoints().Put(f.Context(), partition, record)
	require.NoError(f, err)
}

func (f *fixture) countPauses() int { return len(f.ledger.Backup().Pauses) }

func (f *fixture) getSequences() []int64 {
	entries := f.ledger.Backup().Entries
	return []int64{entries["0"].Sequence, entries["1"].Sequence}
}

func requireStale(t require.TestingT, cursor *checkpoint.Cursor) {
	select {
	case <-cursor.Stale():
	default:
		require.Fail(t, "the cursor is not stale")
	}
}

func TestFirstStart(t *testing.T) {
	between := checkpoint.At(time.Date(2000, 1, 1, 0, 30, 0, 0, time.UTC)) // synctest's clock starts at midnight
	for name, c := range map[string]struct {
		start         checkpoint.Start
		sdkSequence   int64 // another system's checkpoint of partition 0, if not 0
		expected      []int64
		expectedError string
	}{
		"unset":                     {expectedError: "EHBILLING_START_POSITION to earliest"},
		"unset beside checkpoints":  {sdkSequence: 4, expectedError: "EHBILLING_START_POSITION to checkpoint"},
		"earliest":                  {start: checkpoint.Earliest, sdkSequence: 4, expected: []int64{-1, 1}},
		"latest":                    {start: checkpoint.Latest, expected: []int64{14, 14}},
		"latest beside checkpoints": {start: checkpoint.Latest, sdkSequence: 4, expectedError: "checkpoints from another system"},
		"a time":                    {start: between, expected: []int64{9, 9}},
		"a future time":             {start: checkpoint.At(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)), expectedError: "future"},
		"checkpoint":                {start: checkpoint.Stored, sdkSequence: 4, expected: []int64{4, 1}},
		"checkpoint with none":      {start: checkpoint.Stored, expectedError: "has none"},
		"checkpoint past the end":   {start: checkpoint.Stored, sdkSequence: 99, expectedError: "recreated"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				time.Sleep(time.Hour)
				f.publishEvents(5)
				f.log.Remove(1, 0, 1)
				if c.sdkSequence != 0 {
					f.writeAsSDK("0", c.sdkSequence)
				}
				checked := f.newTracker(c.start).CheckStart(t.Context())
				require.Empty(t, f.ledger.Backup().Entries)
				err := f.newTracker(c.start).Begin(t.Context())
				require.Equal(t, err == nil, checked == nil)
				if c.expectedError != "" {
					require.ErrorIs(t, err, checkpoint.ErrOperatorRequired)
					require.ErrorContains(t, err, c.expectedError)
					require.Empty(t, f.ledger.Backup().Entries)
					return
				}
				require.NoError(t, err)
				require.NoError(t, f.newTracker(checkpoint.Start{}).Begin(t.Context()), "the setting is ignored from now on")
				require.Equal(t, c.expected, f.getSequences())
			})
		})
	}
}

func TestEmptyLogNeedsNoStartAndSkipsNothing(t *testing.T) {
	f := newFixture(t)
	f.log.Recreate(2)
	require.NoError(t, f.newTracker(checkpoint.Start{}).Begin(t.Context()))
	require.Equal(t, []int64{-1, -1}, f.getSequences())
}

func TestConcurrentFirstStartsAtLatestSkipNoNewEvents(t *testing.T) {
	f := newFixture(t)
	slow := f.newTracker(checkpoint.Latest)
	slow.FindOtherConsumer = func(context.Context) (string, error) { // between its read and its write
		require.NoError(t, f.newTracker(checkpoint.Latest).Begin(t.Context()))
		f.publishEvents(3)
		return "", nil
	}
	require.NoError(t, slow.Begin(t.Context()))
	require.Equal(t, []int64{9, 9}, f.getSequences(), "neither the history nor the three new events are skipped")
}

func TestFirstStartWithoutALedgerSurvivesACrashPartWay(t *testing.T) {
	f := newFixture(t)
	tracker := f.newTracker(checkpoint.Latest)
	tracker.Mirror = nil
	f.beforeStoreCall = func(operation string) error {
		if operation == "Put" && f.getRecord("1").Revision > 0 {
			return errUnavailable
		}
		return nil
	}
	require.ErrorIs(t, tracker.Begin(t.Context()), errUnavailable)
	f.beforeStoreCall = nil
	f.publishEvents(1)
	require.NoError(t, tracker.Begin(t.Context()))
	require.EqualValues(t, 10, f.openCursorWith(tracker, "0").Position().Sequence)
	require.EqualValues(t, 9, f.openCursorWith(tracker, "1").Position().Sequence)
}

func TestLedgerIsWrittenFirstAndAMissingRecordMeansItsPosition(t *testing.T) {
	f := newFixture(t)
	cursor := f.openCursor("0")
	f.beforeStoreCall = func(string) error { return errUnavailable }
	require.ErrorIs(t, cursor.Save(t.Context(), memhub.At(5)), errUnavailable)
	f.beforeStoreCall = nil
	require.Equal(t, memhub.At(5), f.openCursor("0").Position())
	require.Equal(t, memhub.At(5), f.getRecord("0").Position)
	require.Zero(t, f.countPauses())
}

func TestPreviousOwnerCannotMoveACheckpointBack(t *testing.T) {
	for _, ledger := range []bool{true, false} {
		f := newFixture(t)
		tracker := f.newTracker(checkpoint.Earliest)
		if !ledger {
			tracker.Mirror = nil
		}
		require.NoError(t, tracker.Begin(t.Context()))
		previous, current := f.openCursorWith(tracker, "0"), f.openCursorWith(tracker, "0")
		f.savePosition(current, 7)
		require.ErrorIs(t, previous.Save(t.Context(), memhub.At(3)), checkpoint.ErrStale)
		require.Equal(t, memhub.At(7), f.getRecord("0").Position)
	}
}

func TestDelayedStoreWriteIsRejected(t *testing.T) {
	f := newFixture(t)
	previous := f.openCursor("0")
	f.beforeStoreCall = func(string) error {
		f.beforeStoreCall = nil
		f.savePosition(f.openCursor("0"), 7)
		return nil
	}
	require.ErrorIs(t, previous.Save(t.Context(), memhub.At(3)), checkpoint.ErrStale)
	require.Equal(t, memhub.At(7), f.getRecord("0").Position)
}

func TestEachRollbackPausesOnce(t *testing.T) {
	f := newFixture(t)
	f.savePosition(f.openCursor("0"), 2)
	firstBackup := f.ledger.Backup()
	f.savePosition(f.openCursor("0"), 8)
	f.savePosition(f.openCursor("1"), 8)

	f.ledger.Restore(firstBackup, false)
	cursor := f.openCursor("0")
	require.Equal(t, memhub.At(2), cursor.Position())
	require.Equal(t, checkpoint.Beginning, f.openCursor("1").Position())
	f.savePosition(cursor, 4)
	require.NoError(t, f.newTracker(checkpoint.Start{}).Verify(t.Context()))
	require.Equal(t, 1, f.countPauses())
	require.Equal(t, memhub.At(8), f.getRecord("0").Position, "records never move back")

	// A second restore pauses again, even to a time after the first restore.
	secondBackup := f.ledger.Backup()
	f.savePosition(cursor, 6)
	f.ledger.Restore(secondBackup, false)
	require.Equal(t, memhub.At(4), f.openCursor("0").Position())
	require.Equal(t, 2, f.countPauses())
}

func TestRollbackIsDetectedByARunningInstance(t *testing.T) {
	for name, detect := range map[string]func(*fixture, *checkpoint.Tracker, *checkpoint.Cursor){
		"at the next save": func(f *fixture, _ *checkpoint.Tracker, c *checkpoint.Cursor) {
			require.ErrorIs(f, c.Save(f.Context(), memhub.At(9)), checkpoint.ErrStale)
		},
		"while idle": func(f *fixture, t *checkpoint.Tracker, _ *checkpoint.Cursor) {
			require.NoError(f, t.Refresh(f.Context()))
		},
		"after another instance has paused": func(f *fixture, t *checkpoint.Tracker, _ *checkpoint.Cursor) {
			require.NoError(f, f.newTracker(checkpoint.Start{}).Verify(f.Context()))
			require.NoError(f, t.Refresh(f.Context()))
		},
	} {
		for _, storeErr := range []error{nil, errUnavailable} {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t)
				tracker := f.newTracker(checkpoint.Earliest)
				require.NoError(t, tracker.Begin(t.Context()))
				cursor := f.openCursorWith(tracker, "0")
				backup := f.ledger.Backup()
				f.beforeStoreCall = func(string) error { return storeErr }
				require.Equal(t, storeErr, cursor.Save(t.Context(), memhub.At(8)))
				f.beforeStoreCall = nil

				f.ledger.Restore(backup, false)
				detect(f, tracker, cursor)
				requireStale(t, cursor)
				require.Equal(t, checkpoint.Beginning, f.openCursorWith(tracker, "0").Position())
				require.Equal(t, 1, f.countPauses())
			})
		}
	}
}

func TestFailoverReopensThoughThePositionSurvived(t *testing.T) {
	f := newFixture(t)
	cursor := f.openCursor("0")
	f.savePosition(cursor, 2)
	f.ledger.Restore(f.ledger.Backup(), true) // the outcomes of events 3 to 8 may be gone
	require.ErrorIs(t, cursor.Save(t.Context(), memhub.At(8)), checkpoint.ErrStale)
	require.Equal(t, memhub.At(2), f.openCursor("0").Position())
	require.Zero(t, f.countPauses())
}

func TestRestoreFromBeforeTheFirstStart(t *testing.T) {
	f := newFixture(t)
	empty := f.ledger.Backup()
	f.savePosition(f.openCursor("0"), 8)
	f.ledger.Restore(empty, false)
	require.ErrorContains(t, f.newTracker(checkpoint.Latest).Begin(t.Context()), "restored from before")
	require.Equal(t, checkpoint.Beginning, f.openCursor("0").Position())
	paused := f.countPauses()
	require.NotZero(t, paused)
	f.openCursor("0")
	require.Equal(t, paused, f.countPauses())
}

func TestAnotherLedgersRecordsAreRejectedUntilAResetThatPauses(t *testing.T) {
	f := newFixture(t)
	f.savePosition(f.openCursor("0"), 8)
	f.savePosition(f.openCursor("1"), 5)
	f.ledger = memhub.NewMirror("second")
	tracker := f.newTracker(checkpoint.Earliest)
	require.ErrorContains(t, tracker.Begin(t.Context()), "checkpoints reset")
	require.ErrorIs(t, tracker.Verify(t.Context()), checkpoint.ErrOperatorRequired)
	_, err := tracker.Reset(t.Context(), checkpoint.Earliest, []string{"0"}, false)
	require.ErrorContains(t, err, "all partitions")

	f.beforeStoreCall = func(operation string) error {
		if operation == "Put" && f.getRecord("1").Ledger == "second" {
			return errUnavailable
		}
		return nil
	}
	_, err = tracker.Reset(t.Context(), checkpoint.Stored, nil, false)
	require.ErrorIs(t, err, errUnavailable)
	require.Equal(t, 1, f.countPauses())
	require.ErrorIs(t, tracker.Begin(t.Context()), checkpoint.ErrOperatorRequired, "a partial reset must not allow a start")
	f.beforeStoreCall = nil
	_, err = tracker.Reset(t.Context(), checkpoint.Stored, nil, false)
	require.NoError(t, err)
	require.NoError(t, tracker.Begin(t.Context()))
	require.Equal(t, []int64{8, 5}, f.getSequences())
}

func TestReset(t *testing.T) {
	f := newFixture(t)
	previous := f.openCursor("0")
	f.savePosition(previous, 4)
	tracker := f.newTracker(checkpoint.Start{})
	expected := []checkpoint.Change{{Partition: "0", From: memhub.At(4), To: memhub.At(9)}}
	for _, dryRun := range []bool{true, false} {
		require.Equal(t, []int64{4, -1}, f.getSequences())
		changes, err := tracker.Reset(t.Context(), checkpoint.Latest, []string{"0", "0"}, dryRun)
		require.NoError(t, err)
		require.Equal(t, expected, changes)
	}
	require.Equal(t, []checkpoint.Incident{{Kind: checkpoint.Skipped, Partition: "0", Log: "1", From: 5, To: 9}}, f.ledger.Backup().Incidents)
	require.ErrorIs(t, previous.Save(t.Context(), memhub.At(5)), checkpoint.ErrStale)

	_, err := tracker.Reset(t.Context(), checkpoint.Earliest, nil, false)
	require.NoError(t, err)
	require.Equal(t, checkpoint.Beginning, f.getRecord("0").Position)
	require.Equal(t, checkpoint.Beginning, f.openCursor("0").Position())
	require.Zero(t, f.countPauses())
	_, err = tracker.Reset(t.Context(), checkpoint.Earliest, []string{"7"}, false)
	require.ErrorContains(t, err, `no partition "7"`)
}

func TestResetDoesNotHideARollback(t *testing.T) {
	f := newFixture(t)
	cursor := f.openCursor("0")
	backup := f.ledger.Backup()
	f.savePosition(cursor, 8)
	f.ledger.Restore(backup, false)
	_, err := f.newTracker(checkpoint.Start{}).Reset(t.Context(), checkpoint.Start{}, nil, false)
	require.ErrorContains(t, err, "--to")
	_, err = f.newTracker(checkpoint.Start{}).Reset(t.Context(), checkpoint.Stored, nil, false)
	require.NoError(t, err)
	require.Equal(t, 1, f.countPauses())
}

func TestLogThatEndsBeforeTheCursorIsReadAgain(t *testing.T) {
	f := newFixture(t)
	cursor := f.openCursor("0")
	f.savePosition(cursor, 50)
	_, err := cursor.CheckEnd(t.Context())
	require.ErrorIs(t, err, checkpoint.ErrStale)
	require.Equal(t, checkpoint.Beginning, f.openCursor("0").Position())
	require.Equal(t, checkpoint.Beginning, f.getRecord("0").Position)
	require.Equal(t, checkpoint.Recreated, f.ledger.Backup().Incidents[0].Kind)
	require.Equal(t, 1, f.countPauses())
}

func TestRewindIsNotDefeatedByAConcurrentSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		cursor := f.openCursor("0")
		f.savePosition(cursor, 3)
		saved := make(chan error, 1)
		f.beforeStoreCall = func(operation string) error {
			if operation == "List" { // Rewind has read the cursor's entry, and not yet the ledger's
				go func() { saved <- cursor.Save(t.Context(), memhub.At(4)) }()
				synctest.Wait()
			}
			return nil
		}
		require.ErrorIs(t, cursor.Rewind(t.Context(), "the offset was rejected"), checkpoint.ErrStale)
		require.ErrorIs(t, <-saved, checkpoint.ErrStale)
		require.Equal(t, checkpoint.Beginning, f.ledger.Backup().Entries["0"].Position)
		require.Equal(t, 1, f.countPauses())
	})
}

func TestRecreatedLogIsInitializedOnceForAllPartitions(t *testing.T) {
	f := newFixture(t)
	tracker := f.newTracker(checkpoint.Earliest)
	require.NoError(t, tracker.Begin(t.Context()))
	cursor := f.openCursorWith(tracker, "0")
	f.savePosition(cursor, 8)
	f.log.Recreate(2)
	f.publishEvents(20)
	require.NoError(t, tracker.Refresh(t.Context()))
	requireStale(t, cursor)

	require.Equal(t, checkpoint.Beginning, f.openCursorWith(tracker, "0").Position())
	require.Equal(t, checkpoint.Beginning, f.getRecord("0").Position)
	f.beforeStoreCall = func(operation string) error {
		require.NotEqual(t, "List", operation)
		return nil
	}
	require.Equal(t, checkpoint.Beginning, f.openCursorWith(tracker, "1").Position())
	require.Len(t, f.ledger.Backup().Incidents, 2)
	require.Zero(t, f.countPauses())
}

func TestParseStart(t *testing.T) {
	for text, expected := range map[string]string{
		"": "", " Earliest\n": "earliest", "LATEST": "latest", "checkpoint": "checkpoint", "2026-10-01": "2026-10-01T00:00:00Z",
		"2026-10-01T02:00:00.5+02:00": "2026-10-01T00:00:00.5Z", "2026-10-01 00:00:00z": "2026-10-01T00:00:00Z",
	} {
		start, err := checkpoint.ParseStart(text)
		require.NoError(t, err)
		require.Equal(t, expected, start.String())
	}
	for _, text := range []string{"first", "2026-10-01T00:00:00", "1759276800", "01/10/2026"} {
		_, err := checkpoint.ParseStart(text)
		require.ErrorContains(t, err, "2026-10-01T00:00:00Z")
	}
}
