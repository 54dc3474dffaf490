package eventhubs_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestMain(m *testing.M) { child.Main(m) }

// fixture is a hub served over AMQP, Azurite, and the instances that read them.
type fixture struct {
	t      *testing.T
	hub    *hub.Hub
	blobs  *azurite.Container
	proxy  *netfault.HTTPProxy // in front of Azurite
	ledger memhub.Mirror
	config eventhubs.Config
	handle func(ctx context.Context, guard processor.Guard, event processor.Event) error // optional

	sent      []string
	instances []*sourcetest.Instance // in the order of their start
}

func newFixture(t *testing.T, partitions int) *fixture {
	t.Parallel()
	f := &fixture{t: t, hub: hub.New(t, partitions), blobs: azurite.New(t), ledger: memhub.NewMirror("ledger")}
	f.proxy = netfault.NewHTTP(t, f.blobs.Server.Addr())
	f.config = eventhubs.Config{
		ConnectionString: f.hub.ConnectionString, BlobConnectionString: sourcetest.NewSecret(f.blobs.Server.ConnectionStringVia(f.proxy.Addr())),
		Container: f.blobs.Name, Interval: 250 * time.Millisecond, Start: checkpoint.Earliest, Mirror: f.ledger,
	}
	return f
}

func (f *fixture) newSource(id string) *eventhubs.Source {
	config := f.config
	config.InstanceID = id
	source, err := eventhubs.New(config)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, source.Close(context.Background())) })
	return source
}

func (f *fixture) startInstance(id string) *sourcetest.Instance {
	instance := sourcetest.NewInstance()
	instance.BeforeCall, f.config.Report = f.handle, instance.Report
	f.instances = append(f.instances, instance)
	return instance.Start(f.t, f.newSource(id))
}

// publish sends count new events to each of the partitions.
func (f *fixture) publish(count int, partitions ...int) {
	var events []hub.Event
	for _, partition := range partitions {
		for range count {
			body := fmt.Sprint("event ", len(f.sent))
			f.sent = append(f.sent, body)
			events = append(events, hub.Event{Partition: strconv.Itoa(partition), Body: []byte(body)})
		}
	}
	_, err := f.hub.Publish(f.t.Context(), events...)
	require.NoError(f.t, err)
}

func (f *fixture) waitUntil(check func(c *assert.CollectT)) {
	f.t.Helper()
	require.EventuallyWithT(f.t, check, time.Minute, 100*time.Millisecond)
}

// requireSeenOnce waits until the instances together have handled exactly these events, once each.
func (f *fixture) requireSeenOnce(bodies ...string) {
	f.t.Helper()
	f.waitUntil(func(c *assert.CollectT) { require.Equal(c, sourcetest.ExpectOnce(bodies...), f.countHandled()) })
}

func (f *fixture) countHandled() map[string]int {
	counts := map[string]int{}
	for _, instance := range f.instances {
		for body, count := range instance.Done() {
			counts[body] += count
		}
	}
	return counts
}

// listMetadata returns one metadata value of each blob under a prefix, using the blob names that KEDA uses.
func (f *fixture) listMetadata(c require.TestingT, prefix, key string) (values []string) {
	blobs, err := f.blobs.Metadata(f.t.Context(), f.hub.Addr+"/billing/$default/"+prefix+"/")
	require.NoError(c, err)
	for _, name := range slices.Sorted(maps.Keys(blobs)) {
		values = append(values, blobs[name][key])
	}
	return values
}

func (f *fixture) requireCheckpoints(sequences ...string) {
	f.t.Helper()
	f.waitUntil(func(c *assert.CollectT) {
		require.Equal(c, sequences, f.listMetadata(c, "checkpoint", "sequencenumber"))
	})
}

func (f *fixture) requireHealth(dependency string, healthy bool) {
	f.t.Helper()
	f.waitUntil(func(c *assert.CollectT) {
		err := f.instances[len(f.instances)-1].GetHealth(dependency)
		require.NotErrorIs(c, err, health.ErrStarting)
		require.Equal(c, healthy, err == nil, "%v", err)
	})
}

func (f *fixture) requireIncident(kind checkpoint.IncidentKind, from, to int64) {
	f.t.Helper()
	f.waitUntil(func(c *assert.CollectT) {
		incidents := f.ledger.Backup().Incidents
		require.Len(c, incidents, 1)
		require.Equal(c, []any{kind, from, to}, []any{incidents[0].Kind, incidents[0].From, incidents[0].To})
	})
}

func (f *fixture) listPartitions() []hub.Partition {
	partitions, err := f.hub.Partitions(f.t.Context())
	require.NoError(f.t, err)
	return partitions
}
