package kafka

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestOnlyTheWatermarkIsCommitted(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "a", "slow", "b", "stuck", "c")
	instance := f.startInstance("a")
	instance.WaitForDone(t, 3)
	instance.WaitForBlocked(t, 2)
	f.waitForCommit(0, 1)

	instance.Drain()
	instance.WaitForBlocked(t, 1)
	instance.Release()
	require.NoError(t, instance.WaitForExit(t))
	require.EqualValues(t, 3, f.getCommittedOffset(0))
	require.Empty(t, f.GroupInfo(group).Members, "a drained instance leaves the group")

	next := f.startInstance("b")
	next.Release()
	f.waitForCommit(0, 5)
	require.Equal(t, sourcetest.ExpectOnce("stuck", "c"), next.Done())
}

func TestRebalanceWaitsForACallInProgress(t *testing.T) {
	f := newFixture(t, 2)
	f.produce(0, "slow0", "stuck0")
	f.produce(1, "slow1", "stuck1")
	first := f.startInstance("a")
	first.WaitForBlocked(t, 4)
	second := f.startInstance("b")
	second.Release()
	first.WaitForBlocked(t, 3) // the revoked partition's unguarded call has stopped
	second.WaitUntilHealthy(t)
	time.Sleep(2 * time.Second) // ample for a second round of the rebalance
	require.Zero(t, second.Metric(t, "ehbilling_partitions_owned"))

	first.Release()
	f.waitForCommit(0, 2)
	f.waitForCommit(1, 2)
	require.Len(t, first.Done(), 3)
	require.Contains(t, []map[string]int{sourcetest.ExpectOnce("stuck0"), sourcetest.ExpectOnce("stuck1")}, second.Done())

	first.Stop(t)
	f.waitForOwned(second, 2)
}

func TestCallLongerThanTheSessionNeitherEvictsNorBlocksTheGroup(t *testing.T) {
	f := newFixture(t, 2)
	f.config.Expiry = minSessionTimeout
	f.produce(0, "slow0")
	f.produce(1, "slow1")
	first := f.startInstance("a")
	first.WaitForBlocked(t, 2)
	member := f.GroupInfo(group).Members[0].MemberID
	second := f.startInstance("b")
	second.WaitForBlocked(t, 1) // after the session timeout, the revoked partition is treated as lost
	first.WaitForBlocked(t, 2)
	members := f.GroupInfo(group).Members
	require.Contains(t, []string{members[0].MemberID, members[1].MemberID}, member)
	require.Zero(t, f.getCommittedOffset(0)+f.getCommittedOffset(1))
}

func TestKilledStaticMemberResumesImmediately(t *testing.T) {
	f := newFixture(t, 2)
	first, other := f.startInstance("a"), f.startInstance("b")
	f.waitForOwned(other, 1)
	f.waitForOwned(first, 1)
	f.produce(0, "slow0")
	f.produce(1, "slow1")
	first.WaitForBlocked(t, 1)
	first.Kill()
	require.NoError(t, first.WaitForExit(t))
	require.Len(t, f.GroupInfo(group).Members, 2)

	again := f.startInstance("a")
	again.Release()
	other.Release()
	f.waitForCommit(0, 1)
	f.waitForCommit(1, 1)
	require.Len(t, again.Done(), 1)
}

func TestDrainMovesEachPartitionOnceItsOwnCallsEnd(t *testing.T) {
	f := newFixture(t, 3)
	f.produce(0, "slow")
	first := f.startInstance("a")
	first.WaitForBlocked(t, 1)
	f.waitForOwned(first, 3)
	first.Drain()
	second := f.startInstance("b")
	second.Release()
	f.produce(1, "one")
	f.produce(2, "two")
	second.WaitForDone(t, 2)
	f.waitForOwned(second, 2)
	require.False(t, first.Exited())

	first.Release()
	require.NoError(t, first.WaitForExit(t))
	require.EqualValues(t, 1, f.getCommittedOffset(0))
	f.waitForOwned(second, 3)
	require.Equal(t, sourcetest.ExpectOnce("one", "two"), second.Done())
}

// kfake rebalances when a restarted member's metadata has changed, and Kafka does not. So the test injects the
// empty assignment that Kafka would have kept.
func TestMemberKilledInAHandOverLeavesNoPartitionUnread(t *testing.T) {
	f := newFixture(t, 1)
	var first sync.Once
	f.ControlKey(kmsg.SyncGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		first.Do(func() {
			request.(*kmsg.SyncGroupRequest).GroupAssignment[0].MemberAssignment = new(kmsg.ConsumerMemberAssignment).AppendTo(nil)
		})
		return nil, nil, false
	})
	f.produce(0, "a")
	f.startInstance("a").WaitForDone(t, 1)
}

func TestTwoProcessesWithOneIDAreReported(t *testing.T) {
	f := newFixture(t, 1)
	first := f.startInstance("a")
	first.WaitUntilHealthy(t)
	f.startInstance("a")
	first.WaitForError(t, "INSTANCE_ID")
	require.InDelta(t, 1, first.Metric(t, "ehbilling_duplicate_instance"), 0)
}

func TestLostPartitionStopsImmediatelyAndIsReadAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.produce(0, "stuck")
	instance := f.startInstance("a")
	instance.WaitForBlocked(t, 1)
	noRejoin := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorNotAvailable, Count: -1})
	unknown := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID, Count: -1})
	instance.WaitForBlocked(t, 0)
	f.waitForOwned(instance, 0)
	require.Zero(t, f.getCommittedOffset(0))
	unknown.Remove()
	noRejoin.Remove()
	instance.Release()
	f.waitForCommit(0, 1)
}

func TestGuardWaitsWhileTheCoordinatorIsUnreachable(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Margin = f.config.Expiry - time.Second
	f.produce(0, "stuck")
	instance := f.startInstance("a")
	instance.WaitForBlocked(t, 1)
	instance.WaitUntilHealthy(t)
	outage := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	instance.WaitForError(t, "COORDINATOR_LOAD_IN_PROGRESS")
	time.Sleep(time.Second) // the deadline has now passed
	instance.Release()
	instance.WaitForBlocked(t, 0)
	time.Sleep(200 * time.Millisecond)
	require.Empty(t, instance.Done())
	outage.Remove()
	f.waitForCommit(0, 1)
	instance.WaitUntilHealthy(t)
}

func TestOnlyCommittedRecordsAreReadAndMarkersAreNoLoss(t *testing.T) {
	f := newFixture(t, 1)
	producer := f.newClient(kgo.TransactionalID("producer"))
	for _, body := range []string{"a", "aborted", "b", "aborted"} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), newRecords(0, body)...).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), body != "aborted"))
	}
	instance := f.startInstance("a")
	f.waitForCommit(0, 8)
	require.Equal(t, sourcetest.ExpectOnce("a", "b"), instance.Done())
	require.Empty(t, f.listIncidents())
}
