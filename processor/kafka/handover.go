package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// balancer is the cooperative sticky balancer, except that a draining member subscribes to no topic and owns only
// the partitions that it has not drained. The group's leader then reassigns the drained partitions, and assigns
// the others to nobody.
type balancer struct {
	kgo.GroupBalancer
	member *member
}

func (b balancer) JoinGroupMetadata(topics []string, assigned map[string][]int32, generation int32) []byte {
	if m := b.member; m.reading.Err() != nil {
		topics, assigned = nil, map[string][]int32{m.config.Topic: m.listHeldPartitions()}
	}
	return b.GroupBalancer.JoinGroupMetadata(topics, assigned, generation)
}

// listHeldPartitions returns the partitions that are neither drained nor lost.
func (m *member) listHeldPartitions() (partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for partition, a := range m.assignments {
		if a.held.Err() == nil {
			partitions = append(partitions, partition)
		}
	}
	slices.Sort(partitions)
	return partitions
}

// releaseDrained forces a rebalance whenever more partitions have drained, until ctx ends. Most drains finish
// before the first tick, and cause only the rebalance of leaving the group.
func (m *member) releaseDrained(ctx context.Context, group *kgo.Client) {
	ticker := time.NewTicker(m.getHeartbeatInterval())
	defer ticker.Stop()
	for announced := -1; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if held := len(m.listHeldPartitions()); held != announced {
			announced = held
			group.ForceRebalance()
		}
	}
}

// rebalanceIfUnassigned runs after the first assignment. A broker gives a restarted static member its previous
// assignment without a rebalance, so a partition that the killed process was handing over would stay unassigned.
func (m *member) rebalanceIfUnassigned(group *kgo.Client) {
	ctx, cancel := context.WithTimeout(m.reading, retryTimeout)
	defer cancel()
	if owners, err := m.listOwners(ctx); err != nil || len(owners) < len(m.tracker.Partitions()) {
		group.ForceRebalance()
	}
}
