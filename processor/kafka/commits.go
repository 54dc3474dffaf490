package kafka

import (
	"context"
	"encoding/json/v2"
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
)

// placeholderVersion replaces the record version, which Kafka lacks. The group's generation does the fencing: the
// broker rejects a commit from a member that was replaced.
const placeholderVersion = "committed"

// commitMetadata is stored with each of ehbilling's commits.
type commitMetadata struct {
	Ledger   string `json:"ehbillingLedger"`
	TopicID  string `json:"ehbillingTopicId"`
	Revision int64  `json:"ehbillingRevision"`
}

// offsetStore implements checkpoint.Store on the group's offsets. Kafka commits the next offset to read, whereas a
// checkpoint is the last offset done.
type offsetStore struct {
	client *kgo.Client
	config *Config
	// member is the group's client during Run. Without one, the broker accepts
	// a commit only while the group is empty.
	member atomic.Pointer[kgo.Client]
}

func (c *offsetStore) List(ctx context.Context) (map[string]checkpoint.Record, error) {
	layout, err := topicLog{c.client, c.config.Topic}.Layout(ctx)
	if err != nil {
		return nil, err
	}
	return c.fetchRecords(ctx, layout.Partitions...)
}

// fetchRecords names each partition, because Event Hubs' Kafka endpoint otherwise omits an idle group's offsets.
func (c *offsetStore) fetchRecords(ctx context.Context, partitions ...string) (map[string]checkpoint.Record, error) {
	const action = "read the group's offsets"
	topic := kmsg.OffsetFetchRequestTopic{Topic: c.config.Topic}
	for _, name := range partitions {
		partition, err := parsePartition(name)
		if err != nil {
			return nil, err
		}
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = c.config.Group, []kmsg.OffsetFetchRequestTopic{topic}
	reply, err := request.RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	records := map[string]checkpoint.Record{}
	if errors.Is(err, kerr.GroupIDNotFound) || err == nil && len(reply.Topics) == 0 {
		return records, nil
	} else if err != nil {
		return nil, wrapBrokerError(action, err)
	}
	for _, offset := range reply.Topics[0].Partitions {
		if err := kerr.ErrorForCode(offset.ErrorCode); err != nil {
			return nil, wrapBrokerError(action, err)
		}
		if offset.Offset < 0 {
			continue
		}
		record := checkpoint.Record{Sequence: offset.Offset - 1, Version: placeholderVersion}
		var metadata commitMetadata
		if offset.Metadata != nil && json.Unmarshal([]byte(*offset.Metadata), &metadata) == nil { // otherwise another system wrote the commit
			record.Ledger, record.Log, record.Revision = metadata.Ledger, metadata.TopicID, metadata.Revision
		}
		records[formatPartition(offset.Partition)] = record
	}
	return records, nil
}

func (c *offsetStore) Get(ctx context.Context, partition string) (checkpoint.Record, error) {
	records, err := c.fetchRecords(ctx, partition)
	return records[partition], err
}

func (c *offsetStore) Put(ctx context.Context, name string, record checkpoint.Record) (string, error) {
	action := "commit partition " + name
	metadata, err := json.Marshal(commitMetadata{Ledger: record.Ledger, TopicID: record.Log, Revision: record.Revision})
	if err != nil {
		return "", err
	}
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset, partition.Metadata = record.Sequence+1, new(string(metadata))
	if partition.Partition, err = parsePartition(name); err != nil {
		return "", err
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = c.config.Group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: c.config.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	if member := c.member.Load(); member != nil {
		request.MemberID, request.Generation = member.GroupMetadata()
		request.InstanceID = &c.config.InstanceID
	}
	reply, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return "", wrapBrokerError(action, err)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return "", wrapBrokerError(action, errIncompleteReply)
	}
	return placeholderVersion, wrapBrokerError(action, kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}
