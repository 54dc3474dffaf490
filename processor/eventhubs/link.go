package eventhubs

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs/feed"
)

// backlogTimeout limits the wait for events that the partition is known to contain.
const backlogTimeout = 10 * time.Millisecond

// canceledContext makes ReceiveEvents return the events that have arrived, without blocking.
var canceledContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// errReattached ends a link that the SDK has reattached by itself, which no option prevents. The SDK resumes after a
// sequence number, and after a forced promotion the hub has given that number to another event.
var errReattached = errors.New("the link was detached, or its connection was lost")

// link reads one partition. It disables the SDK's prefetch and issues AMQP credit itself, because prefetch is
// fixed for the life of a link and ignores event size.
type link struct {
	hub         *hub
	client      *azeventhubs.PartitionClient
	partition   string
	grant       grant
	outstanding int // credit issued that no event has used yet
	events      []processor.Event
	isActive    bool // it is in hub.activeLinks

	reattached     context.Context // ends when the SDK reattaches the link
	markReattached context.CancelFunc
}

func (h *hub) attach(partition string, after checkpoint.Position) (feed.Link, error) {
	client, err := h.getConsumer()
	if err != nil {
		return nil, wrapHubError("read", err)
	}
	reader, err := client.NewPartitionClient(partition, &azeventhubs.PartitionClientOptions{StartPosition: h.getStartPosition(after), Prefetch: -1})
	if err != nil {
		return nil, wrapHubError("read", err)
	}
	h.credits.addLink()
	l := &link{hub: h, client: reader, partition: partition}
	l.reattached, l.markReattached = context.WithCancel(context.Background())
	return l, nil
}

// markReattached ends the active link, if any, of the partition at address.
func (h *hub) markReattached(address string) {
	if active, found := h.activeLinks.Load(path.Base(address)); found {
		active.(*link).markReattached()
	}
}

// getStartPosition never returns the zero value, which would mean latest.
func (h *hub) getStartPosition(position checkpoint.Position) azeventhubs.StartPosition {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case position.Offset != "":
		return azeventhubs.StartPosition{Offset: &position.Offset}
	case position.Sequence >= 0 && !h.replicated: // a replicated hub takes only offsets
		return azeventhubs.StartPosition{SequenceNumber: &position.Sequence}
	}
	return azeventhubs.StartPosition{Earliest: new(true)}
}

// Receive implements feed.Link.
func (l *link) Receive(ctx context.Context, backlog int64) ([]processor.Event, error) {
	err := l.receiveBatch(ctx, backlog)
	if l.reattached.Err() != nil {
		err = errReattached
	}
	if err != nil {
		return nil, wrapHubError("read partition "+l.partition, err)
	}
	if !l.isActive { // until it has returned an event, the SDK reattaches at the position that it was given
		l.isActive = true
		l.hub.activeLinks.Store(l.partition, l)
	}
	return l.events, nil
}

// receiveBatch waits for one event and adds those that arrived with it, so infrequent events are not delayed. With a
// backlog it waits briefly for all the events that it requested.
func (l *link) receiveBatch(ctx context.Context, backlog int64) error {
	// Credit is replenished when half is used, which saves frames, and only after a first event has shown that the
	// link is attached and how large events are.
	if len(l.events) > 0 && l.outstanding <= l.grant.size/2 {
		largest := slices.MaxFunc(l.events, func(a, b processor.Event) int { return a.Size() - b.Size() })
		l.outstanding = l.hub.credits.resizeGrant(&l.grant, l.outstanding, backlog, largest.Size())
	}
	clear(l.events)
	l.events = l.events[:0]
	batchCtx := canceledContext
	if l.outstanding > 0 && backlog >= int64(l.outstanding) {
		// The events are known to exist, and each call to the SDK costs as much as several events.
		var cancel context.CancelFunc
		batchCtx, cancel = context.WithTimeout(ctx, backlogTimeout)
		defer cancel()
	}
	if l.receiveOutstanding(batchCtx); len(l.events) > 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.reattached, cancel)()
	received, err := l.client.ReceiveEvents(ctx, 1, nil)
	if err != nil {
		return err
	}
	l.bufferEvents(received)
	l.receiveOutstanding(canceledContext)
	return nil
}

// receiveOutstanding issues the outstanding credit and keeps the events that arrive before ctx ends.
func (l *link) receiveOutstanding(ctx context.Context) {
	if l.outstanding > 0 {
		// With no events the error is the context's. After any other, the next call fails or reattaches.
		received, _ := l.client.ReceiveEvents(ctx, l.outstanding, nil)
		l.bufferEvents(received)
	}
}

func (l *link) bufferEvents(received []*azeventhubs.ReceivedEventData) {
	l.outstanding = max(0, l.outstanding-len(received))
	l.events = l.hub.appendEvents(l.events, l.partition, received)
}

func (l *link) Close() {
	l.hub.activeLinks.CompareAndDelete(l.partition, l)
	closeReader(l.client)
	l.hub.credits.removeLink(&l.grant)
}

func closeReader(reader *azeventhubs.PartitionClient) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = reader.Close(ctx) // the link is unusable either way
}

// peekEvents reads up to count events on a separate link. It returns at least one event, or an error.
func (h *hub) peekEvents(ctx context.Context, client *azeventhubs.ConsumerClient, partition string, start azeventhubs.StartPosition, count int, timeout time.Duration) ([]processor.Event, error) {
	reader, err := client.NewPartitionClient(partition, &azeventhubs.PartitionClientOptions{StartPosition: start, Prefetch: -1})
	if err != nil {
		return nil, wrapHubError("read", err)
	}
	defer closeReader(reader)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var events []processor.Event
	for len(events) < count {
		received, err := reader.ReceiveEvents(ctx, min(count-len(events), totalCredit), nil)
		if err != nil && len(events) == 0 {
			return nil, wrapHubError("read partition "+partition, err)
		} else if err != nil {
			break
		}
		events = h.appendEvents(events, partition, received)
	}
	return events, nil
}

func (h *hub) appendEvents(events []processor.Event, partition string, received []*azeventhubs.ReceivedEventData) []processor.Event {
	for _, r := range received {
		event := processor.Event{Body: encodeBody(r), Properties: processor.NewProperties(r.Properties), Source: h.name, Partition: partition, Sequence: r.SequenceNumber, Offset: r.Offset}
		if r.EnqueuedTime != nil {
			event.EnqueuedAt = *r.EnqueuedTime
		}
		events = append(events, event)
	}
	return events
}
