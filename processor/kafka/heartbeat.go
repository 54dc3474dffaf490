package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sendHeartbeats extends the deadline. It sends its own heartbeats because the client does not expose the results
// of its own.
func (m *member) sendHeartbeats(ctx context.Context, group *kgo.Client) {
	ticker := time.NewTicker(m.getHeartbeatInterval())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-m.joined:
		}
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group, request.InstanceID = m.config.Group, &m.config.InstanceID
		if request.MemberID, request.Generation = group.GroupMetadata(); request.Generation < 0 {
			continue
		}
		sent := time.Now()
		reply, err := request.RequestWith(ctx, m.client)
		if err == nil {
			err = kerr.ErrorForCode(reply.ErrorCode)
		}
		if err == nil || errors.Is(err, kerr.RebalanceInProgress) { // both results restart the session timeout
			err = nil
			m.deadline.Extend(sent.Add(m.config.Expiry - m.config.Margin))
			m.hasJoined.Store(true)
			m.metrics.SetDuplicate(false)
		}
		if !errors.Is(err, kerr.IllegalGeneration) { // the request overlapped a rebalance
			m.reportResult(ctx, taskGroup, wrapBrokerError("send a group heartbeat", err))
		}
	}
}

func (m *member) getHeartbeatInterval() time.Duration {
	return min(time.Second, (m.config.Expiry-m.config.Margin)/4)
}
