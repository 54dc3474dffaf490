package report

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/processor"
)

const (
	partitionsTTL     = time.Second
	partitionsTimeout = 10 * time.Second
	// partitionsWait is how long after the start of a request to the source callers wait for it.
	partitionsWait = 1500 * time.Millisecond
)

var errSourcePending = errors.New("the source has not responded yet")

// A PartitionCache shares one request to the source among concurrent callers, so that a source that hangs delays
// none of them for long.
type PartitionCache struct {
	// Fetch makes the request.
	Fetch func(context.Context) ([]processor.PartitionStatus, error)

	mu     sync.Mutex
	latest *partitionsRequest
}

type partitionsRequest struct {
	startedAt time.Time
	done      chan struct{}
	// These fields are written before done is closed.
	endedAt    time.Time
	partitions []processor.PartitionStatus
	err        error
}

// ListPartitions returns a recent result. The caller must not change it.
func (c *PartitionCache) ListPartitions(ctx context.Context) ([]processor.PartitionStatus, error) {
	request := c.getOrStartRequest(ctx)
	waitCtx, cancel := context.WithDeadline(ctx, request.startedAt.Add(partitionsWait))
	defer cancel()
	select {
	case <-request.done:
	case <-waitCtx.Done():
	}
	if !request.isDone() {
		return nil, errSourcePending
	}
	return request.partitions, request.err
}

func (c *PartitionCache) getOrStartRequest(ctx context.Context) *partitionsRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest != nil && (!c.latest.isDone() || c.latest.isFresh()) {
		return c.latest
	}
	request := &partitionsRequest{startedAt: time.Now(), done: make(chan struct{})}
	c.latest = request
	go func() {
		defer close(request.done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partitionsTimeout)
		defer cancel()
		request.partitions, request.err = c.Fetch(ctx)
		request.endedAt = time.Now()
	}()
	return request
}

// isFresh keeps the result of a slow request for longer. No caller waited for it, so it would otherwise never be shown.
func (r *partitionsRequest) isFresh() bool {
	ttl := partitionsTTL
	if r.endedAt.Sub(r.startedAt) > partitionsWait {
		ttl = partitionsTimeout
	}
	return time.Since(r.endedAt) < ttl
}

func (r *partitionsRequest) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}
