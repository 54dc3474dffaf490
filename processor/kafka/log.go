package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ehbilling/ehbilling/checkpoint"
)

// The special timestamps with which ListOffsets requests the ends of a partition.
const latest, earliest = -1, -2

var errIncompleteReply = errors.New("the broker's reply has no entry for it")

// topicLog implements checkpoint.Log for a topic. A sequence number is an offset.
type topicLog struct {
	client *kgo.Client
	topic  string
}

func (l topicLog) Layout(ctx context.Context) (checkpoint.Layout, error) {
	const action = "find the topic"
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.topic}}
	reply, err := request.RequestWith(ctx, l.client)
	if err != nil {
		return checkpoint.Layout{}, wrapBrokerError(action, err)
	}
	if len(reply.Topics) != 1 {
		return checkpoint.Layout{}, wrapBrokerError(action, errIncompleteReply)
	}
	topic := reply.Topics[0]
	// A broker without topic ids returns zeros, which is checkpoint.UnknownLogID. A recreated topic is then detected
	// only if it is shorter.
	layout := checkpoint.Layout{ID: hex.EncodeToString(topic.TopicID[:])}
	slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
	for _, partition := range topic.Partitions {
		layout.Partitions = append(layout.Partitions, formatPartition(partition.Partition))
	}
	return layout, wrapBrokerError(action, kerr.ErrorForCode(topic.ErrorCode))
}

func (l topicLog) Bounds(ctx context.Context, partition string) (checkpoint.Bounds, error) {
	first, err := l.getOffset(ctx, partition, earliest)
	if err != nil {
		return checkpoint.Bounds{}, err
	}
	end, err := l.getOffset(ctx, partition, latest)
	return checkpoint.Bounds{First: first, Last: checkpoint.Position{Sequence: end - 1}}, err
}

func (l topicLog) Before(ctx context.Context, partition string, t time.Time) (checkpoint.Position, error) {
	// The end is read first, so that a record that arrives between the two requests is not skipped.
	end, err := l.getOffset(ctx, partition, latest)
	if err != nil {
		return checkpoint.Position{}, err
	}
	offset, err := l.getOffset(ctx, partition, max(0, t.UnixMilli()))
	if offset < 0 {
		offset = end
	}
	return checkpoint.Position{Sequence: offset - 1}, err
}

// getOffset queries one partition, so that another partition without a leader cannot fail it. The end offset
// excludes any open transaction.
func (l topicLog) getOffset(ctx context.Context, name string, timestamp int64) (int64, error) {
	action := "list the offsets of partition " + name
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = timestamp
	var err error
	if partition.Partition, err = parsePartition(name); err != nil {
		return 0, err
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1 // read committed
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: l.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	reply, err := request.RequestWith(ctx, l.client)
	if err != nil {
		return 0, wrapBrokerError(action, err)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0, wrapBrokerError(action, errIncompleteReply)
	}
	result := reply.Topics[0].Partitions[0]
	return result.Offset, wrapBrokerError(action, kerr.ErrorForCode(result.ErrorCode))
}

func formatPartition(number int32) string { return strconv.Itoa(int(number)) }

func parsePartition(name string) (int32, error) {
	number, err := strconv.ParseInt(name, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a Kafka partition", name)
	}
	return int32(number), nil
}
