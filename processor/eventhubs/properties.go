package eventhubs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/go-amqp"

	"github.com/ehbilling/ehbilling/checkpoint"
)

const (
	// callTimeout limits a request to the hub, including any dialing.
	callTimeout = 20 * time.Second
	// propertyReadsPerSecond keeps a burst under the consumer group's limit of 50.
	propertyReadsPerSecond = 40
)

var errNoPartitions = errors.New("the hub's properties list no partitions")

// callManagement sends a management request in its own goroutine, because the SDK can ignore the context. After a
// request times out, the connection is discarded.
func callManagement[T any](ctx context.Context, h *hub, action string, request func(context.Context, *azeventhubs.ConsumerClient) (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	client, err := h.getConsumer()
	r := reply{err: err}
	if err != nil {
		return r.value, wrapHubError(action, err)
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	replies := make(chan reply, 1)
	go func() {
		value, err := request(callCtx, client)
		replies <- reply{value, err}
	}()
	select {
	case r = <-replies:
	case <-callCtx.Done():
		r.err = callCtx.Err()
	}
	if r.err != nil && ctx.Err() == nil && callCtx.Err() != nil {
		h.discardClient(client)
	}
	return r.value, wrapHubError(action, r.err)
}

// Layout implements checkpoint.Log.
func (h *hub) Layout(ctx context.Context) (checkpoint.Layout, error) {
	return callManagement(ctx, h, "read its properties", func(ctx context.Context, client *azeventhubs.ConsumerClient) (checkpoint.Layout, error) {
		found, err := client.GetEventHubProperties(ctx, nil)
		if err != nil {
			return checkpoint.Layout{}, err
		}
		if len(found.PartitionIDs) == 0 {
			return checkpoint.Layout{}, errNoPartitions
		}
		h.mu.Lock()
		h.replicated = found.GeoReplicationEnabled
		h.mu.Unlock()
		return checkpoint.Layout{
			ID: strconv.FormatInt(found.CreatedOn.UnixMilli(), 10), Created: found.CreatedOn,
			Partitions: found.PartitionIDs,
		}, nil
	})
}

func (h *hub) getPartitionProperties(ctx context.Context, partition string) (azeventhubs.PartitionProperties, error) {
	select {
	case h.propertyReads <- struct{}{}:
		time.AfterFunc(time.Second, func() { <-h.propertyReads })
	case <-ctx.Done():
		return azeventhubs.PartitionProperties{}, wrapHubError("wait to read a partition's properties", ctx.Err())
	}
	return callManagement(ctx, h, "read a partition's properties", func(ctx context.Context, client *azeventhubs.ConsumerClient) (azeventhubs.PartitionProperties, error) {
		return client.GetPartitionProperties(ctx, partition, nil)
	})
}

// Bounds implements checkpoint.Log.
func (h *hub) Bounds(ctx context.Context, partition string) (checkpoint.Bounds, error) {
	found, err := h.getPartitionProperties(ctx, partition)
	return toBounds(found), err
}

func toBounds(p azeventhubs.PartitionProperties) checkpoint.Bounds {
	if p.LastEnqueuedSequenceNumber < 0 {
		return checkpoint.Bounds{Last: checkpoint.Beginning}
	}
	bounds := checkpoint.Bounds{
		First: max(0, p.BeginningSequenceNumber),
		Last:  checkpoint.Position{Sequence: p.LastEnqueuedSequenceNumber, Offset: p.LastEnqueuedOffset},
	}
	if p.IsEmpty {
		bounds.First = bounds.Last.Sequence + 1
	}
	return bounds
}

// Before implements checkpoint.Log.
func (h *hub) Before(ctx context.Context, partition string, t time.Time) (checkpoint.Position, error) {
	found, err := h.getPartitionProperties(ctx, partition)
	if err != nil || found.IsEmpty || found.LastEnqueuedOn.Before(t) {
		return toBounds(found).Last, err
	}
	first, err := h.findFirstPosition(ctx, partition, azeventhubs.StartPosition{EnqueuedTime: &t, Inclusive: true}, callTimeout)
	return checkpoint.Position{Sequence: first.Sequence - 1}, err
}

// Locate implements checkpoint.OffsetLocator.
func (h *hub) Locate(ctx context.Context, partition, offset string) (checkpoint.Position, error) {
	found, err := h.getPartitionProperties(ctx, partition)
	if err != nil || found.IsEmpty || found.LastEnqueuedOffset == offset {
		return toBounds(found).Last, err
	}
	next, err := h.findFirstPosition(ctx, partition, azeventhubs.StartPosition{Offset: &offset}, callTimeout)
	if errors.Is(err, checkpoint.ErrPositionRejected) {
		err = fmt.Errorf("%w: the checkpoint's offset %q is not in this hub; start at earliest instead", checkpoint.ErrOperatorRequired, offset)
	}
	return checkpoint.Position{Sequence: next.Sequence - 1, Offset: offset}, err
}

func (h *hub) findFirstPosition(ctx context.Context, partition string, start azeventhubs.StartPosition, timeout time.Duration) (checkpoint.Position, error) {
	client, err := h.getConsumer()
	if err != nil {
		return checkpoint.Position{}, wrapHubError("read", err)
	}
	events, err := h.peekEvents(ctx, client, partition, start, 1, timeout)
	if err != nil {
		return checkpoint.Position{}, err
	}
	return checkpoint.Position{Sequence: events[0].Sequence, Offset: events[0].Offset}, nil
}

// probe checks the namespace, the hub and the credential.
func (h *hub) probe(ctx context.Context) error {
	_, err := h.Layout(ctx)
	return h.wrapSettingError(err, "EVENTHUB_NAME", h.name)
}

// probeGroup checks that the consumer group can be read. A successful attach to an empty partition produces no
// reply, so one second without an error counts as success.
func (h *hub) probeGroup(ctx context.Context) error {
	layout, err := h.Layout(ctx)
	if err != nil {
		return h.wrapSettingError(err, "EVENTHUB_NAME", h.name)
	}
	_, err = h.findFirstPosition(ctx, layout.Partitions[0], azeventhubs.StartPosition{Earliest: new(true)}, time.Second)
	// The reader limit also proves that the group exists: every instance probes the same partition.
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil || hasCondition(err, amqp.ErrCondResourceLimitExceeded) {
		return nil
	}
	return h.wrapSettingError(err, "CONSUMER_GROUP", h.config.Group)
}
