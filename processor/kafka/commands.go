package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
)

// Send produces the messages, partitioned by key as Kafka's own clients do.
func (s *Source) Send(ctx context.Context, messages []processor.Message) error {
	// A producer retries for a long time on a wrong topic or password, so check those first.
	if _, err := s.log.Layout(ctx); err != nil {
		return err
	}
	records := make([]*kgo.Record, len(messages))
	for i, message := range messages {
		records[i] = &kgo.Record{Topic: s.config.Topic, Value: message.Body}
		if message.Key != "" {
			records[i].Key = []byte(message.Key)
		}
	}
	return wrapBrokerError("publish", s.client.ProduceSync(ctx, records...).FirstErr())
}

// Name implements processor.Source.
func (s *Source) Name() string { return s.config.Topic }

// Sample reads the newest records, spread over the partitions that have any.
func (s *Source) Sample(ctx context.Context, limit int) ([]processor.Event, error) {
	layout, err := s.log.Layout(ctx)
	if err != nil {
		return nil, err
	}
	var nonEmpty []string
	bounds := map[string]checkpoint.Bounds{}
	for _, name := range layout.Partitions {
		if bounds[name], err = s.log.Bounds(ctx, name); err != nil {
			return nil, err
		}
		if bounds[name].CountEventsAfter(checkpoint.Beginning.Sequence) > 0 {
			nonEmpty = append(nonEmpty, name)
		}
	}
	var events []processor.Event
	for i := 0; i < len(nonEmpty) && len(events) < limit; i++ {
		tail, err := s.readNewest(ctx, nonEmpty[i], bounds[nonEmpty[i]], max(1, (limit-len(events))/(len(nonEmpty)-i)))
		if err != nil {
			return nil, err
		}
		events = append(events, tail...)
	}
	return events, nil
}

func (s *Source) readNewest(ctx context.Context, name string, bounds checkpoint.Bounds, count int) (events []processor.Event, err error) {
	partition, err := parsePartition(name)
	if err != nil {
		return nil, err
	}
	// Every other offset may be a transaction marker.
	next := max(bounds.First, bounds.Last.Sequence+1-2*int64(count))
	client, err := s.newReader(partition, next)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for next <= bounds.Last.Sequence {
		pollCtx, cancel := context.WithTimeout(ctx, retryTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			break // compaction has removed the last records
		} else if err != nil {
			return nil, wrapBrokerError("read partition "+name, err)
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				events = append(events, s.newEvent(record))
			}
		}
	}
	return events[max(0, len(events)-count):], nil
}

// ListPartitions reports each partition's owner, position and end.
func (s *Source) ListPartitions(ctx context.Context) ([]processor.PartitionStatus, error) {
	positions, err := s.tracker.ListPositions(ctx)
	if err != nil {
		return nil, err
	}
	owners, err := s.listOwners(ctx)
	if err != nil {
		return nil, err
	}
	var statuses []processor.PartitionStatus
	for _, name := range s.tracker.Partitions() {
		bounds, err := s.log.Bounds(ctx, name)
		if err != nil {
			return nil, err
		}
		position, stored := positions[name]
		if !stored {
			position = checkpoint.Beginning
		}
		statuses = append(statuses, processor.PartitionStatus{
			Partition: name, Owner: owners[name],
			Checkpoint: position.Sequence, End: bounds.Last.Sequence, Lag: bounds.CountEventsAfter(position.Sequence),
		})
	}
	return statuses, nil
}

// Reset moves checkpoints. Kafka allows it only while the whole group is empty.
func (s *Source) Reset(ctx context.Context, to checkpoint.Start, partitions []string, dryRun bool) ([]checkpoint.Change, error) {
	members, err := s.listMembers(ctx)
	if err != nil {
		return nil, err
	}
	if len(members) > 0 && !dryRun {
		return nil, fmt.Errorf("%q is in the consumer group: stop every member first, and wait for the session of a killed one to expire", getMemberName(members[0]))
	}
	return s.tracker.Reset(ctx, to, partitions, dryRun)
}

// Check tests everything that does not require joining the group.
func (s *Source) Check(ctx context.Context) []processor.CheckResult {
	_, err := s.log.Layout(ctx)
	results := []processor.CheckResult{{Name: "connect to Kafka and find the topic", Err: err}}
	if err != nil {
		return results
	}
	_, err = s.Sample(ctx, 1)
	results = append(results, processor.CheckResult{Name: "read the topic", Err: err})
	_, err = s.offsets.List(ctx)
	results = append(results, processor.CheckResult{Name: "read the consumer group's offsets", Err: err})
	if err == nil && s.config.Mirror != nil {
		results = append(results, processor.CheckResult{Name: "know where to start reading", Err: s.tracker.CheckStart(ctx)})
	}
	return results
}

func (s *Source) listMembers(ctx context.Context) ([]kadm.DescribedGroupMember, error) {
	groups, err := kadm.NewClient(s.client).DescribeGroups(ctx, s.config.Group)
	if err == nil {
		err = groups.Error()
	}
	// Kafka 4 reports a group that uses the consumer protocol (KIP-848) as missing or, to older requests, as dead.
	if errors.Is(err, kerr.GroupIDNotFound) || err == nil && groups[s.config.Group].State == "Dead" {
		return s.listConsumerProtocolMembers(ctx)
	}
	return groups[s.config.Group].Members, wrapBrokerError("describe the group", err)
}

// listConsumerProtocolMembers returns the members without their assignments.
func (s *Source) listConsumerProtocolMembers(ctx context.Context) (members []kadm.DescribedGroupMember, err error) {
	const action = "describe the group"
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, s.client)
	isDescribe := func(key kmsg.ApiVersionsResponseApiKey) bool { return key.ApiKey == kmsg.ConsumerGroupDescribe.Int16() }
	if err != nil || !slices.ContainsFunc(versions.ApiKeys, isDescribe) {
		return nil, wrapBrokerError(action, err)
	}
	groups, err := kadm.NewClient(s.client).DescribeConsumerGroups(ctx, s.config.Group)
	if err == nil {
		err = groups.Error()
	}
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) { // the protocol can be disabled
		return nil, nil
	}
	for _, member := range groups[s.config.Group].Members {
		members = append(members, kadm.DescribedGroupMember{MemberID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID})
	}
	return members, wrapBrokerError(action, err)
}

// listOwners returns the name of each partition's assigned member.
func (s *Source) listOwners(ctx context.Context) (map[string]string, error) {
	members, err := s.listMembers(ctx)
	if err != nil {
		return nil, err
	}
	owners := map[string]string{}
	for _, member := range members {
		assignment, ok := member.Assigned.AsConsumer()
		if !ok {
			continue
		}
		for _, topic := range assignment.Topics {
			for _, partition := range topic.Partitions {
				if topic.Topic == s.config.Topic {
					owners[formatPartition(partition)] = getMemberName(member)
				}
			}
		}
	}
	return owners, nil
}

// findOtherConsumer returns a member of the group that is not an ehbilling instance, or "".
func (s *Source) findOtherConsumer(ctx context.Context) (string, error) {
	members, err := s.listMembers(ctx)
	for _, member := range members {
		if member.ClientID != clientID {
			return getMemberName(member), nil
		}
	}
	return "", err
}

func getMemberName(member kadm.DescribedGroupMember) string {
	if member.InstanceID != nil {
		return *member.InstanceID
	}
	return member.MemberID
}
