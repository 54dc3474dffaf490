package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/ownership"
)

// member is this process's membership of the consumer group.
type member struct {
	*consumer
	reading  context.Context    // ends when the drain begins
	deadline ownership.Deadline // an unreachable member learns of its eviction too late, so guards wait on this
	joined   chan struct{}      // makes sendHeartbeats send one now

	mu              sync.Mutex            // prevents new assignments once reading has ended
	assignments     map[int32]*assignment // each partition's latest assignment, which may have ended
	firstAssignment sync.Once
	readers         sync.WaitGroup
}

// runMembership joins the group, and leaves it when ctx ends or the topic is recreated, because the group must
// then assign the new topic's partitions.
func (c *consumer) runMembership(ctx context.Context, topicID string) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	membership, endMembership := context.WithCancel(c.processor.HardStop())
	defer endMembership()
	m := &member{
		consumer: c, reading: reading,
		joined: make(chan struct{}, 1), assignments: map[int32]*assignment{},
	}
	group, err := c.newClient(
		kgo.WithContext(membership), kgo.WithHooks(m),
		kgo.ConsumerGroup(c.config.Group), kgo.InstanceID(c.config.InstanceID),
		kgo.Balancers(balancer{kgo.CooperativeStickyBalancer(), m}), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.config.Expiry), kgo.HeartbeatInterval(m.getHeartbeatInterval()),
		kgo.RebalanceTimeout(2*c.config.Expiry), // twice the time that onRevoked may take
		kgo.MetadataMaxAge(max(time.Second, 2*c.refreshInterval)),
		kgo.OnPartitionsAssigned(m.onAssigned), kgo.OnPartitionsRevoked(m.onRevoked), kgo.OnPartitionsLost(m.onLost),
	)
	if err != nil {
		c.fail(err)
		return
	}
	c.offsets.member.Store(group)
	defer c.offsets.member.Store(nil)
	group.PauseFetchTopics(c.config.Topic)
	group.AddConsumeTopics(c.config.Topic)
	var background sync.WaitGroup
	background.Go(func() { m.sendHeartbeats(membership, group) })
	background.Go(func() {
		// Polling only discards the errors that the client queues; OnGroupManageError has reported them.
		for membership.Err() == nil {
			group.PollFetches(membership)
		}
	})

	c.watchTopic(ctx, topicID)

	m.mu.Lock()
	stopReading()
	m.mu.Unlock()
	background.Go(func() { m.releaseDrained(membership, group) })
	m.readers.Wait()
	memberID, _ := group.GroupMetadata()
	endMembership()
	background.Wait()
	group.Close()
	m.leaveGroup(memberID)
}

func (m *member) onAssigned(_ context.Context, group *kgo.Client, partitions map[string][]int32) {
	wait.Signal(m.joined)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reading.Err() != nil {
		return
	}
	for _, partition := range partitions[m.config.Topic] {
		a := m.newAssignment(partition)
		m.assignments[partition] = a
		m.readers.Go(a.readPartition)
	}
	m.firstAssignment.Do(func() { m.readers.Go(func() { m.rebalanceIfUnassigned(group) }) })
}

// onRevoked blocks the rebalance until the partitions are drained. A partition whose calls outlast the session
// timeout is treated as lost, or the group would evict this member.
func (m *member) onRevoked(ctx context.Context, _ *kgo.Client, partitions map[string][]int32) {
	ctx, cancel := context.WithTimeout(ctx, m.config.Expiry)
	defer cancel()
	assignments := m.getAssignments(partitions[m.config.Topic])
	for _, a := range assignments {
		a.drain()
	}
	for _, a := range assignments {
		select {
		case <-a.ended:
		case <-ctx.Done():
			a.lose()
		case <-m.reading.Done():
			return // during a drain, the balancer keeps the partitions that are still held
		}
	}
}

// onLost ignores the client's list, which omits the partitions that a draining member still holds.
func (m *member) onLost(context.Context, *kgo.Client, map[string][]int32) {
	for _, a := range m.getAssignments(m.listHeldPartitions()) {
		a.lose()
	}
}

func (m *member) getAssignments(partitions []int32) (assignments []*assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, partition := range partitions {
		if a, ok := m.assignments[partition]; ok {
			assignments = append(assignments, a)
		}
	}
	return assignments
}

// OnGroupManageError implements kgo.HookGroupManageError.
func (m *member) OnGroupManageError(err error) {
	m.reportResult(m.reading, taskGroup, wrapBrokerError("join the group", err))
}

// leaveGroup sends the LeaveGroup request that a static member's client omits. Instance ids are rarely reused, so
// the partitions would otherwise wait for the session timeout. The member id prevents removing a successor with
// the same instance id.
func (m *member) leaveGroup(memberID string) {
	ctx, cancel := context.WithTimeout(m.processor.HardStop(), retryTimeout)
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = m.config.Group, memberID
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID, InstanceID: &m.config.InstanceID}}
	reply, err := request.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil && memberID != "" {
		m.config.Logger.Warn("could not leave the group: its partitions are reassigned after the session timeout", zap.Error(err))
	}
}
