package kafka

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

const topic, group = "events", "billing"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a cluster, a ledger and the configuration of new instances.
type fixture struct {
	*kfake.Cluster
	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
	ledger memhub.Mirror
	config Config
}

func newFixture(t *testing.T, partitions int32, options ...kfake.Opt) *fixture {
	t.Parallel()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	f := &fixture{Cluster: cluster, t: t, ledger: memhub.NewMirror("first")}
	f.client = f.newClient()
	f.admin = kadm.NewClient(f.client)
	f.config = Config{
		Brokers: cluster.ListenAddrs(), Topic: topic, Group: group, Start: checkpoint.Earliest, Mirror: f.ledger,
		Expiry: 5 * time.Minute, // so that no test passes because a session expired
	}
	return f
}

func (f *fixture) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) newSource() *Source {
	source, err := New(f.config)
	require.NoError(f.t, err)
	source.refreshInterval = 250 * time.Millisecond
	f.t.Cleanup(func() { require.NoError(f.t, source.Close(context.Background())) })
	return source
}

func (f *fixture) startInstance(id string) *sourcetest.Instance {
	instance := sourcetest.NewInstance()
	f.config.InstanceID, f.config.Report, f.config.Registerer = id, instance.Report, instance.Registry
	source := f.newSource()
	f.config.Registerer = nil
	return instance.Start(f.t, source)
}

func newRecords(partition int32, bodies ...string) (records []*kgo.Record) {
	for _, body := range bodies {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(body)})
	}
	return records
}

// produce uses a new client, which knows the topic as it is now.
func (f *fixture) produce(partition int32, bodies ...string) {
	require.NoError(f.t, f.newClient(kgo.ProducerLinger(0)).ProduceSync(f.t.Context(), newRecords(partition, bodies...)...).FirstErr())
}

func (f *fixture) getCommittedOffset(partition int32) int64 {
	if info := f.GroupInfo(group); info != nil {
		return info.Commits[topic][partition].Offset
	}
	return 0
}

func (f *fixture) waitForCommit(partition int32, offset int64) {
	f.t.Helper()
	sourcetest.WaitUntil(f.t, "the offset is committed", func() bool { return f.getCommittedOffset(partition) == offset })
}

func (f *fixture) waitForOwned(instance *sourcetest.Instance, count float64) {
	f.t.Helper()
	sourcetest.WaitUntil(f.t, "the instance has its partitions", func() bool { return instance.Metric(f.t, "ehbilling_partitions_owned") == count })
}

// listIncidents omits the topic's id, which the cluster chose.
func (f *fixture) listIncidents() []checkpoint.Incident {
	incidents := f.ledger.Backup().Incidents
	for i := range incidents {
		incidents[i].Log = ""
	}
	return incidents
}
