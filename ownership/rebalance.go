package ownership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/internal/wait"
)

// rebalanceState is the state that is kept between rounds.
type rebalanceState struct {
	firstListing *Listing // the first listing, which shows the claims of a previous run under this id
	unownedSince map[string]time.Time
	// A member that left its share unowned has probably crashed. No partition is released before releaseAfter,
	// which is when that member expires, unless the membership changes first.
	releaseAfter    time.Time
	members         map[string]string // each member's process
	duplicateSeenAt time.Time         // when another live process with this id was last seen
	// A claim that expired during a store outage does not show that its owner crashed. The owner has until
	// graceDeadline to renew it. The deadline is not extended while it is pending.
	listedAt, graceDeadline time.Time
	slowWarnedAt            time.Time // of the last warning about a slow listing
}

// rebalance runs one round: it lists the store once, then claims and releases partitions.
func (m *Manager) rebalance(ctx context.Context, work Work) error {
	m.mu.Lock()
	leases := maps.Clone(m.leases) // before the listing, which may predate a release
	m.mu.Unlock()

	listCtx, cancel := context.WithTimeout(ctx, m.Expiry)
	startedAt := time.Now()
	listing, err := m.Store.List(listCtx)
	cancel()
	m.warnIfListingIsSlow(time.Since(startedAt))
	if err != nil {
		return err
	}
	if m.state.firstListing == nil {
		m.state.firstListing = &listing
	} else if time.Since(m.state.listedAt) > m.Expiry/2+m.Interval && m.state.listedAt.After(m.state.graceDeadline) {
		m.state.graceDeadline = time.Now().Add(graceIntervals * m.Interval)
	}
	m.state.listedAt = time.Now()
	m.detectDuplicateInstance(listing)
	group, resume := m.buildGroup(listing, leases)
	claim, release := group.PlanClaims(m.ID)

	if time.Now().After(m.state.releaseAfter) {
		for _, partition := range release {
			if lease := leases[partition]; lease != nil {
				lease.stop()
			}
		}
	}
	if slices.ContainsFunc(claim, func(partition string) bool { return group.Overdue[partition] }) {
		m.state.releaseAfter = time.Now().Add(m.Expiry)
	}
	var claims errgroup.Group
	for _, partition := range slices.Concat(resume, claim) {
		claims.Go(func() error { return m.claimPartition(ctx, partition, listing.Claims[partition].Version, work) })
	}
	if err := claims.Wait(); err != nil {
		return err
	}
	m.removeExpiredMember(ctx, listing)
	return nil
}

// buildGroup converts a listing to a Group. It also returns the partitions to resume: those that are claimed under
// this id but have no lease in this process.
func (m *Manager) buildGroup(listing Listing, leases map[string]*Lease) (group Group, resume []string) {
	group = Group{Partitions: m.Partitions(), Members: m.updateMembers(listing), Owners: map[string]string{}, Overdue: map[string]bool{}}
	unownedSince := map[string]time.Time{}
	for _, partition := range group.Partitions {
		claim, lease := listing.Claims[partition], leases[partition]
		switch {
		case lease != nil:
			group.Owners[partition] = m.ID
			if !m.isOwnClaim(claim) {
				wait.Signal(lease.recheck)
			}
			if lease.ctx.Err() != nil {
				// This lease is already being released. Counting it toward our share would release a second one.
				group.Owners[partition] = m.process
			}
		case !claim.IsLive(m.Expiry) && (claim.Owner == "" || claim.Owner == m.ID || time.Now().After(m.state.graceDeadline)):
			since, seen := m.state.unownedSince[partition]
			if !seen {
				since = time.Now()
			}
			unownedSince[partition] = since
			group.Overdue[partition] = time.Since(since) >= graceIntervals*m.Interval
		case claim.Owner != m.ID:
			group.Owners[partition] = claim.Owner
		case m.isDuplicateInstance(claim, m.state.firstListing.Claims[partition]):
			group.Owners[partition] = claim.Process
		default:
			group.Owners[partition] = m.ID
			resume = append(resume, partition)
		}
	}
	for partition, lease := range leases {
		if group.Owners[partition] == "" {
			lease.stop() // the partition does not exist in the recreated log
		}
	}
	m.state.unownedSince = unownedSince
	return group, resume
}

func (m *Manager) updateMembers(listing Listing) []string {
	members := map[string]string{}
	for id, member := range listing.Members {
		if id != m.ID && member.IsLive(m.Expiry) {
			members[id] = member.Process
		}
	}
	m.mu.Lock()
	if m.isMember {
		members[m.ID] = m.process
	}
	m.mu.Unlock()
	if !maps.Equal(members, m.state.members) {
		m.state.releaseAfter = time.Time{}
		if members[m.ID] == "" {
			// Delay releases: in a shared outage the other members are about to leave too.
			m.state.releaseAfter = time.Now().Add(graceIntervals * m.Interval)
		}
		m.state.members = members
	}
	return slices.Sorted(maps.Keys(members))
}

// isDuplicateInstance reports whether another process has written under this id since this process started. The
// claims of a previous run still have the version of the first listing.
func (m *Manager) isDuplicateInstance(current, first Claim) bool {
	return current.Owner == m.ID && current.Process != m.process && current.Version != first.Version && current.IsLive(m.Expiry)
}

func (m *Manager) detectDuplicateInstance(listing Listing) {
	seen := m.isDuplicateInstance(listing.Members[m.ID], m.state.firstListing.Members[m.ID])
	for partition, claim := range listing.Claims {
		seen = seen || m.isDuplicateInstance(claim, m.state.firstListing.Claims[partition])
	}
	if seen {
		if time.Since(m.state.duplicateSeenAt) >= m.Expiry {
			m.Logger.Error("another live process has the same instance id: give each its own EHBILLING_INSTANCE_ID", zap.String("id", m.ID))
		}
		m.state.duplicateSeenAt = time.Now()
	}
	m.metrics.SetDuplicate(time.Since(m.state.duplicateSeenAt) < m.Expiry)
}

// claimPartition claims a partition if its stored version still equals version, and starts work on it.
func (m *Manager) claimPartition(ctx context.Context, partition, version string, work Work) error {
	lease := &Lease{Partition: partition, m: m, version: version, recheck: make(chan struct{}, 1)}
	err := m.callStore(ctx, m.getRequestTimeout(), func(ctx context.Context) error {
		// Delay cancellation by a second: a write canceled by a drain could still commit, and would never be
		// released.
		writeCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
		lease.claimedAt = time.Now()
		return lease.writeClaim(writeCtx, m.ID)
	})
	if errors.Is(err, ErrLost) {
		return ErrConflict
	}
	if err != nil {
		return fmt.Errorf("claim partition %s: %w", partition, err)
	}
	lease.ctx, lease.stop = context.WithCancel(ctx)
	lease.held, lease.markLost = context.WithCancelCause(context.Background())
	m.mu.Lock()
	m.leases[partition] = lease
	m.mu.Unlock()
	m.goroutines.Go(func() {
		lease.runWork(work)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.leases, partition)
	})
	return nil
}

// removeExpiredMember deletes at most one long-expired member. Instance ids are rarely reused, so their membership
// records would otherwise accumulate in every listing.
func (m *Manager) removeExpiredMember(ctx context.Context, listing Listing) {
	for id, member := range listing.Members {
		if member.Age > 10*m.Expiry && id != m.ID {
			_ = m.callStore(ctx, releaseTimeout, func(ctx context.Context) error { return m.Store.Leave(ctx, id) }) // the next round retries
			return
		}
	}
}

// warnIfListingIsSlow logs at most one warning a minute. A slow listing delays handovers but not charging, so it
// does not make the instance unready.
func (m *Manager) warnIfListingIsSlow(duration time.Duration) {
	const slowListingThreshold = 2 * time.Second
	if duration >= slowListingThreshold && time.Since(m.state.slowWarnedAt) >= time.Minute {
		m.state.slowWarnedAt = time.Now()
		m.Logger.Warn("listing the ownership blobs is slow, which delays handovers: turn off soft delete and versioning for the storage account",
			zap.Duration("duration", duration))
	}
}
