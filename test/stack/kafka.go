package stack

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ehbilling/ehbilling/test/child"
)

const kafkaTopic, kafkaGroup = "billing", "ehbilling"

// Kafka is a Source on kfake, franz-go's in-process broker. Stop and Start must not overlap other calls.
type Kafka struct {
	// Client produces to the topic.
	Client *kgo.Client

	addr, dir string
	options   []kfake.Opt
	cluster   *kfake.Cluster
}

// StartKafka starts a broker with one empty topic.
func StartKafka(partitions int32) (*Kafka, error) {
	port, err := child.FindFreePort()
	if err != nil {
		return nil, err
	}
	number, err := strconv.Atoi(port)
	if err != nil {
		return nil, err
	}
	k := &Kafka{addr: child.FormatLoopbackAddr(port)}
	if k.dir, err = os.MkdirTemp("", "ehbilling-kafka-"); err != nil {
		return nil, err
	}
	k.options = []kfake.Opt{kfake.NumBrokers(1), kfake.Ports(number), kfake.DataDir(k.dir), kfake.SeedTopics(partitions, kafkaTopic)}
	if err = k.Start(); err == nil {
		k.Client, err = kgo.NewClient(kgo.SeedBrokers(k.addr), kgo.DefaultProduceTopic(kafkaTopic), kgo.RecordDeliveryTimeout(child.Timeout))
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

// Start restarts the broker after Stop, with the same port, records and offsets.
func (k *Kafka) Start() (err error) {
	k.cluster, err = kfake.NewCluster(k.options...)
	return err
}

// Stop shuts the broker down.
func (k *Kafka) Stop() {
	if k.cluster != nil {
		k.cluster.Close()
	}
}

// Close stops the broker and deletes its data.
func (k *Kafka) Close() {
	if k.Client != nil {
		k.Client.Close()
	}
	k.Stop()
	_ = os.RemoveAll(k.dir)
}

// Settings implements Source.
func (k *Kafka) Settings() Settings {
	return Settings{"SOURCE": "kafka", "KAFKA_BROKERS": k.addr, "KAFKA_TOPIC": kafkaTopic, "CONSUMER_GROUP": kafkaGroup}
}

// Send implements Source.
func (k *Kafka) Send(ctx context.Context, messages ...Message) error {
	records := make([]*kgo.Record, len(messages))
	for i, message := range messages {
		records[i] = kgo.KeySliceRecord([]byte(message.Key), message.Body)
	}
	return k.Client.ProduceSync(ctx, records...).FirstErr()
}

// Backlog implements Source.
func (k *Kafka) Backlog(ctx context.Context) (backlog int64, err error) {
	group := k.cluster.GroupInfo(kafkaGroup) // nil until an instance has joined
	ends, err := kadm.NewClient(k.Client).ListEndOffsets(ctx, kafkaTopic)
	for partition, end := range ends[kafkaTopic] {
		backlog += end.Offset
		if group != nil {
			backlog -= group.Commits[kafkaTopic][partition].Offset
		}
	}
	return backlog, errors.Join(err, ends.Error())
}
