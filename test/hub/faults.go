package hub

import "context"

// DropLinks detaches every reader and leaves the connections open.
func (h *Hub) DropLinks(ctx context.Context) error { return h.invoke(ctx, "dropLinks") }

// SilenceLinks stops delivery to the currently attached readers without detaching them. New links are unaffected.
func (h *Hub) SilenceLinks(ctx context.Context) error { return h.invoke(ctx, "silenceLinks") }

// CutConnections closes every client's socket.
func (h *Hub) CutConnections(ctx context.Context) error { return h.invoke(ctx, "cutConnections") }

// SetDown closes every connection and resets each new one, until it is called with false.
func (h *Hub) SetDown(ctx context.Context, down bool) error { return h.invoke(ctx, "setDown", down) }

// Trim deletes a partition's events before a sequence number, as retention does.
func (h *Hub) Trim(ctx context.Context, partition string, firstKept int64) error {
	return h.invoke(ctx, "trim", partition, firstKept)
}

// Skip leaves a gap of count sequence numbers before a partition's next event.
func (h *Hub) Skip(ctx context.Context, partition string, count int) error {
	return h.invoke(ctx, "skip", partition, count)
}

// AddPartitions adds empty partitions, without notifying readers.
func (h *Hub) AddPartitions(ctx context.Context, count int) error {
	return h.invoke(ctx, "addPartitions", count)
}

// Recreate closes every connection and replaces the hub with an empty one that has a later creation time.
func (h *Hub) Recreate(ctx context.Context, partitions int) error {
	return h.invoke(ctx, "recreate", partitions)
}

// EnableReplication makes the hub geo-replicated: it delivers offsets that are not integers, and rejects the old ones.
func (h *Hub) EnableReplication(ctx context.Context) error { return h.invoke(ctx, "enableReplication") }

// ForcePromotion deletes a partition's events from a sequence number on, and reuses their numbers but not their offsets.
func (h *Hub) ForcePromotion(ctx context.Context, partition string, firstLost int64) error {
	return h.invoke(ctx, "forcePromotion", partition, firstLost)
}
