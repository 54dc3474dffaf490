package eventhubs

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
)

// ListPartitions implements processor.Source.
func (s *Source) ListPartitions(ctx context.Context) ([]processor.PartitionStatus, error) {
	if s.storage == nil {
		return nil, errNoStorage
	}
	partitions, bounds, err := s.hub.getAllBounds(ctx)
	if err != nil {
		return nil, err
	}
	listing, err := s.claims.List(ctx)
	if err != nil {
		return nil, s.storage.wrapSettingError(err)
	}
	positions, err := s.tracker.ListPositions(ctx)
	if err != nil {
		return nil, err
	}
	statuses := make([]processor.PartitionStatus, len(partitions))
	for i, partition := range partitions {
		position, stored := positions[partition]
		if !stored {
			position = checkpoint.Beginning
		}
		statuses[i] = processor.PartitionStatus{
			Partition: partition, Checkpoint: position.Sequence,
			End: max(bounds[i].Last.Sequence, position.Sequence), Lag: bounds[i].CountEventsAfter(position.Sequence),
		}
		if claim := listing.Claims[partition]; claim.IsLive(s.config.Expiry) {
			statuses[i].Owner = claim.Owner
		}
	}
	return statuses, nil
}

func (h *hub) getAllBounds(ctx context.Context) ([]string, []checkpoint.Bounds, error) {
	layout, err := h.Layout(ctx)
	if err != nil {
		return nil, nil, h.wrapSettingError(err, "EVENTHUB_NAME", h.name)
	}
	bounds, err := checkpoint.GetAllBounds(ctx, h, layout.Partitions)
	return layout.Partitions, bounds, err
}

// Reset implements processor.CheckpointedSource.
func (s *Source) Reset(ctx context.Context, to checkpoint.Start, partitions []string, dryRun bool) ([]checkpoint.Change, error) {
	if s.storage == nil {
		return nil, errNoStorage
	}
	if err := s.hub.probe(ctx); err != nil {
		return nil, err
	}
	owner, err := s.findLiveOwner(ctx, func(ownership.Claim) bool { return true })
	if err != nil {
		return nil, s.storage.wrapSettingError(err)
	}
	if owner != "" && !dryRun {
		return nil, fmt.Errorf("%q is a live owner of a partition: stop every instance first, and wait %s for the claims of a killed one to expire", owner, s.config.Expiry)
	}
	return s.tracker.Reset(ctx, to, partitions, dryRun)
}

// Name implements processor.Source.
func (s *Source) Name() string { return s.hub.name }

// Sample implements processor.Source. It reads the newest events of each partition, because they best show what
// producers send now.
func (s *Source) Sample(ctx context.Context, limit int) ([]processor.Event, error) {
	partitions, bounds, err := s.hub.getAllBounds(ctx)
	if err != nil {
		return nil, err
	}
	client, err := s.hub.getConsumer()
	if err != nil {
		return nil, err
	}
	counts := make([]int64, len(partitions))
	for before := -1; limit > 0 && limit != before; { // distribute limit round-robin
		before = limit
		for i := range counts {
			if limit > 0 && counts[i] < bounds[i].CountEventsAfter(checkpoint.Beginning.Sequence) {
				counts[i]++
				limit--
			}
		}
	}
	samples := make([][]processor.Event, len(partitions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, count := range counts {
		if count > 0 {
			start := s.hub.getStartPosition(checkpoint.Position{Sequence: bounds[i].Last.Sequence - count})
			group.Go(func() (err error) {
				samples[i], err = s.hub.peekEvents(ctx, client, partitions[i], start, int(count), callTimeout)
				return s.hub.wrapSettingError(err, "CONSUMER_GROUP", s.config.Group)
			})
		}
	}
	err = group.Wait()
	return slices.Concat(samples...), err
}

// Check implements processor.Source.
func (s *Source) Check(ctx context.Context) []processor.CheckResult {
	hubErr := s.hub.probe(ctx)
	results := []processor.CheckResult{{Name: "read the hub's properties", Err: hubErr}}
	if hubErr == nil {
		results = append(results, processor.CheckResult{Name: "read as the consumer group", Err: s.hub.probeGroup(ctx)})
	}
	storageErr := errNoStorage
	if s.storage != nil {
		storageErr = s.probeStorage(ctx)
	}
	results = append(results, processor.CheckResult{Name: "list, write and delete blobs", Err: storageErr})
	if hubErr == nil && storageErr == nil && s.config.Mirror != nil {
		results = append(results, processor.CheckResult{Name: "know where to start reading", Err: s.tracker.CheckStart(ctx)})
	}
	return results
}
