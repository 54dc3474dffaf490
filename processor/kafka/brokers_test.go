package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestFirstStartIsRefusedWhileAMemberUsesTheConsumerProtocol(t *testing.T) {
	f := newFixture(t, 1)
	f.newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.InstanceID("legacy"), kgo.ServerSideBalancer())
	_, err := f.WaitGroupStable(t.Context(), group, 1)
	require.NoError(t, err)
	// Kafka 4 describes only classic groups in this request.
	f.ControlKey(kmsg.DescribeGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		reply := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		reply.Groups = []kmsg.DescribeGroupsResponseGroup{{Group: group, State: "Dead", ErrorCode: kerr.GroupIDNotFound.Code}}
		return reply, nil, true
	})
	require.ErrorContains(t, f.newSource().tracker.CheckStart(t.Context()), `"legacy" is still reading`)
}

func TestTakeoverWhenOffsetsAreReturnedOnlyForNamedPartitions(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a", "b", "c")
	require.NoError(t, f.admin.CommitAllOffsets(t.Context(), group, kadm.Offsets{topic: {0: {Topic: topic, At: 2, LeaderEpoch: -1}}}))
	// Event Hubs' Kafka endpoint answers this way for an idle group.
	f.ControlKey(kmsg.OffsetFetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		reply := request.ResponseKind().(*kmsg.OffsetFetchResponse)
		reply.Groups = []kmsg.OffsetFetchResponseGroup{{Group: group}}
		return reply, nil, request.(*kmsg.OffsetFetchRequest).Groups[0].Topics == nil
	})
	f.config.Start = checkpoint.Stored
	require.NoError(t, f.newSource().tracker.CheckStart(t.Context()))
	instance := f.startInstance("a")
	f.waitForCommit(0, 3)
	require.Equal(t, sourcetest.ExpectOnce("c"), instance.Done())
}

func TestEndBeforeTheCheckpointCountsOnlyIfTheOffsetIsRejected(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a", "b", "c")
	first := f.startInstance("a")
	f.waitForCommit(0, 3)
	first.Stop(t)
	f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 1}}}}
		return reply, nil, request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == latest
	})
	f.produce(0, "d")
	second := f.startInstance("a")
	second.WaitForDone(t, 1)
	f.waitForCommit(0, 4)
	require.Equal(t, sourcetest.ExpectOnce("d"), second.Done())
	require.Empty(t, f.ledger.Backup().Pauses)
	second.Stop(t)

	f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange, Count: 1})
	f.startInstance("a").WaitForDone(t, 4)
	require.Len(t, f.ledger.Backup().Pauses, 1)
}

func TestRejectedOffsetCountsAlthoughTheLogHasGrownPastIt(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a", "b")
	first := f.startInstance("a")
	f.waitForCommit(0, 2)
	first.Stop(t)
	f.produce(0, "c")
	f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange, Count: 1})
	second := f.startInstance("a")
	f.waitForCommit(0, 3)
	require.Equal(t, sourcetest.ExpectOnce("a", "b", "c"), second.Done())
	require.Len(t, f.ledger.Backup().Pauses, 1)
}

func TestFailingPositionWritesAreReportedForTheLedger(t *testing.T) {
	f := newFixture(t, 1)
	var isFailing atomic.Bool
	f.config.Mirror = f.ledger.Via(func(_ context.Context, operation string, call func() error) error {
		if operation == "MovePositions" && isFailing.Load() {
			return errors.New("permission denied for table positions")
		}
		return call()
	})
	instance := f.startInstance("a")
	f.waitForOwned(instance, 1)
	isFailing.Store(true)
	f.produce(0, "a")
	instance.WaitForError(t, "permission denied")
	require.ErrorContains(t, instance.GetHealth("ledger"), "permission denied")
	isFailing.Store(false)
	f.waitForCommit(0, 1)
	instance.WaitUntilHealthy(t)
}

func TestHeadersBecomeProperties(t *testing.T) {
	f := newFixture(t, 1)
	records := newRecords(0, "a", "b")
	records[0].Headers = []kgo.RecordHeader{{Key: "type", Value: []byte("usage")}}
	require.NoError(t, f.client.ProduceSync(t.Context(), records...).FirstErr())
	events, err := f.newSource().Sample(t.Context(), 2)
	require.NoError(t, err)
	require.Equal(t, map[string]any{"type": "usage"}, events[0].Properties.ToMap())
	require.Nil(t, events[1].Properties)
}
