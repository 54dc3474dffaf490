package ownership

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/internal/wait"
)

// runHeartbeatLoop renews this process's membership while it is ready. It runs separately from the rounds, so that
// a slow listing cannot make the membership expire.
func (m *Manager) runHeartbeatLoop(ctx context.Context) {
	var readyAt, announcedAt time.Time
	listed := true // a previous run may have left a membership record
	startedAt := time.Now()
	for ctx.Err() == nil {
		if m.Ready() {
			readyAt = time.Now()
		}
		// Being unready for less than the grace period does not cause rebalancing.
		member := time.Since(readyAt) < graceIntervals*m.Interval
		m.setMember(member)
		var err error
		switch {
		case member && time.Since(announcedAt) >= m.getRenewInterval():
			sentAt := time.Now()
			listed = true
			if err = m.callStore(ctx, m.getRequestTimeout(), func(ctx context.Context) error {
				return m.Store.Announce(ctx, Claim{Owner: m.ID, Process: m.process})
			}); err == nil {
				announcedAt = sentAt
			}
		case !member && listed && time.Since(startedAt) >= graceIntervals*m.Interval:
			announcedAt = time.Time{}
			listed = m.leaveGroup(ctx) != nil
		}
		m.mu.Lock()
		m.heartbeatErr = err
		m.mu.Unlock()

		delay := min(m.Interval, m.getRenewInterval())
		if readyAt.IsZero() {
			// Poll quickly at first: most processes become ready soon after they start.
			delay = min(delay, 10*time.Millisecond+time.Since(startedAt)/4)
		}
		wait.Sleep(ctx, delay)
	}
	if listed {
		_ = m.leaveGroup(context.WithoutCancel(ctx)) // on failure the membership expires
	}
}

// leaveGroup bypasses the concurrency limit, so that other members see the departure before the releases.
func (m *Manager) leaveGroup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	return m.Store.Leave(ctx, m.ID)
}

func (m *Manager) setMember(member bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if member != m.isMember {
		m.isMember = member
		wait.Signal(m.wake)
	}
}
