package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestFirstStartOnATopicWithHistory(t *testing.T) {
	yesterday := time.Now().Add(-24 * time.Hour)
	for name, c := range map[string]struct {
		start     checkpoint.Start
		otherRead bool     // another system has committed the first record
		expected  []string // nil if the start is rejected
	}{
		"unset":                    {},
		"earliest":                 {start: checkpoint.Earliest, expected: []string{"old", "recent", "new"}},
		"latest":                   {start: checkpoint.Latest, expected: []string{"new"}},
		"a time":                   {start: checkpoint.At(yesterday.Add(time.Hour)), expected: []string{"recent", "new"}},
		"checkpoint":               {start: checkpoint.Stored, otherRead: true, expected: []string{"recent", "new"}},
		"latest despite a commit":  {start: checkpoint.Latest, otherRead: true},
		"checkpoint but no commit": {start: checkpoint.Stored},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			old := newRecords(0, "old")[0]
			old.Timestamp = yesterday
			require.NoError(t, f.client.ProduceSync(t.Context(), old).FirstErr())
			f.produce(0, "recent")
			if c.otherRead {
				require.NoError(t, f.admin.CommitAllOffsets(t.Context(), group, kadm.Offsets{topic: {0: {Topic: topic, At: 1, LeaderEpoch: -1, Metadata: "java"}}}))
			}
			f.config.Start = c.start
			instance := f.startInstance("a")
			if c.expected == nil {
				require.ErrorContains(t, instance.WaitForExit(t), "START_POSITION")
				return
			}
			instance.WaitUntilHealthy(t)
			f.produce(0, "new")
			f.waitForCommit(0, 3)
			require.Equal(t, sourcetest.ExpectOnce(c.expected...), instance.Done())
		})
	}
}

func TestFirstStartIsRefusedWhileAnotherSystemReads(t *testing.T) {
	f := newFixture(t, 1)
	f.newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.InstanceID("legacy"))
	_, err := f.WaitGroupStable(t.Context(), group, 1)
	require.NoError(t, err)
	require.ErrorContains(t, f.startInstance("a").WaitForExit(t), `"legacy" is still reading`)
}

func TestRestoredLedgerIsPausedAndItsEventsAreReadAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a")
	instance := f.startInstance("a")
	f.waitForCommit(0, 1)
	backup := f.ledger.Backup()
	f.produce(0, "b")
	f.waitForCommit(0, 2)
	instance.Stop(t)

	f.ledger.Restore(backup, false)
	require.NoError(t, f.newSource().Verify(t.Context()))
	require.Len(t, f.ledger.Backup().Pauses, 1)
	instance = f.startInstance("a")
	f.produce(0, "c")
	f.waitForCommit(0, 3)
	require.Equal(t, sourcetest.ExpectOnce("b", "c"), instance.Done())
}

func TestCommitErrorIsClearedWhenThePartitionIsReopened(t *testing.T) {
	f := newFixture(t, 1)
	instance := f.startInstance("a")
	f.produce(0, "a")
	f.waitForCommit(0, 1)
	outage := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	f.produce(0, "b")
	instance.WaitForError(t, "commit partition 0")
	f.ledger.Restore(f.ledger.Backup(), true)
	time.Sleep(time.Second) // several refreshes, so the cursor is stale before a commit can succeed
	outage.Remove()
	f.waitForCommit(0, 2)
	instance.WaitUntilHealthy(t)
}

func TestAnotherLedgersCommitsAreRefusedUntilAReset(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a")
	instance := f.startInstance("a")
	f.waitForCommit(0, 1)
	_, err := f.newSource().Reset(t.Context(), checkpoint.Earliest, nil, false)
	require.ErrorContains(t, err, `"a" is in the consumer group`)
	require.NotErrorIs(t, err, checkpoint.ErrOperatorRequired, "no setting is at fault")
	instance.Stop(t)

	f.config.Mirror = memhub.NewMirror("second")
	require.ErrorContains(t, f.startInstance("a").WaitForExit(t), "checkpoints reset")
	_, err = f.newSource().Reset(t.Context(), checkpoint.Earliest, nil, false)
	require.NoError(t, err)
	require.Zero(t, f.getCommittedOffset(0))
	f.startInstance("a").WaitForDone(t, 1)
}

func TestExpiredCommitsMeanTheLedgersPosition(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a")
	instance := f.startInstance("a")
	f.waitForCommit(0, 1)
	instance.Stop(t)
	_, err := f.admin.DeleteGroup(t.Context(), group)
	require.NoError(t, err)
	f.produce(0, "b")
	instance = f.startInstance("a")
	f.waitForCommit(0, 2)
	require.Equal(t, sourcetest.ExpectOnce("b"), instance.Done())
}

func TestRecordsLostToRetentionAreRecorded(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a")
	instance := f.startInstance("a")
	f.waitForCommit(0, 1)

	// The reader has asked for offset 1, and is kept waiting until that is gone.
	unavailable := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1})
	require.NoError(t, unavailable.Wait(t.Context(), 1))
	f.produce(0, "lost1", "lost2")
	f.produce(0, "b")
	require.NoError(t, f.DeleteRecords(topic, 0, 3))
	unavailable.Remove()
	f.waitForCommit(0, 4)
	instance.Stop(t)
	require.Equal(t, sourcetest.ExpectOnce("a", "b"), instance.Done())

	f.produce(0, "lost4")
	require.NoError(t, f.DeleteRecords(topic, 0, 5))
	f.startInstance("a")
	f.waitForCommit(0, 5)
	require.Equal(t, []checkpoint.Incident{
		{Kind: checkpoint.Retention, Partition: "0", From: 1, To: 2}, {Kind: checkpoint.Retention, Partition: "0", From: 4, To: 4},
	}, f.listIncidents())
}

func TestRecreatedTopicIsReadFromItsStart(t *testing.T) {
	f := newFixture(t, 2)
	f.produce(0, "a", "b")
	instance := f.startInstance("a")
	f.waitForCommit(0, 2)
	require.NoError(t, f.DeleteTopic(topic))
	instance.WaitForError(t, "KAFKA_TOPIC")
	require.NoError(t, f.CreateTopic(topic, 1, nil))
	f.produce(0, "c", "d", "e") // already longer than the checkpoint
	instance.WaitForDone(t, 5)
	f.waitForCommit(0, 3)
	f.waitForOwned(instance, 1)
	instance.WaitUntilHealthy(t)
	require.Contains(t, f.listIncidents(), checkpoint.Incident{Kind: checkpoint.Recreated, Partition: "0", From: 2, To: 2})
}

func TestAddedPartitionIsReadFromItsStart(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Start = checkpoint.Latest
	instance := f.startInstance("a")
	instance.WaitUntilHealthy(t)
	_, err := f.admin.CreatePartitions(t.Context(), 1, topic)
	require.NoError(t, err)
	f.produce(1, "a")
	f.waitForCommit(1, 1)
	require.Equal(t, sourcetest.ExpectOnce("a"), instance.Done())
}

func TestOffsetsThatANewLeaderReusesAreReadAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a", "b", "c")
	instance := f.startInstance("a")
	f.waitForCommit(0, 3)
	// The new leader reports that its log diverges from the old one after offset 0.
	f.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl() // the group's client asks too
		reply := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		reply.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return reply, nil, true
	})
	f.ShufflePartitionLeaders()
	f.produce(0, "d")
	f.waitForCommit(0, 4)
	sourcetest.WaitUntil(t, "the reused offsets are read", func() bool { return instance.Done()["b"] == 2 && instance.Done()["c"] == 2 })
	require.Equal(t, []checkpoint.Incident{{Kind: checkpoint.Gap, Partition: "0", From: 1, To: 2}}, f.listIncidents())
}
