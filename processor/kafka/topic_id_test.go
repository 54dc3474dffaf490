package kafka

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

// disableTopicIDs makes the cluster offer new connections the API versions of Kafka 2.7, until upgrade is called.
func (f *fixture) disableTopicIDs() (upgrade func()) {
	var isUpgraded atomic.Bool
	f.ControlKey(kmsg.ApiVersions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		reply := request.ResponseKind().(*kmsg.ApiVersionsResponse)
		kversion.V2_7_0().EachMaxKeyVersion(func(key, version int16) {
			reply.ApiKeys = append(reply.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: version})
		})
		return reply, nil, !isUpgraded.Load()
	})
	return func() { isUpgraded.Store(true) }
}

// readWithoutTopicIDs has an instance read two records, and stops it.
func (f *fixture) readWithoutTopicIDs() (upgrade func()) {
	upgrade = f.disableTopicIDs()
	f.produce(0, "a", "b")
	instance := f.startInstance("a")
	f.waitForCommit(0, 2)
	instance.Stop(f.t)
	require.Equal(f.t, checkpoint.UnknownLogID, f.ledger.Backup().Entries["0"].Log)
	return upgrade
}

func TestPositionsAreKeptWithoutTopicIDsAndThroughAnUpgrade(t *testing.T) {
	f := newFixture(t, 2)
	upgrade := f.readWithoutTopicIDs()
	for i, body := range []string{"before the upgrade", "after the upgrade"} {
		f.produce(0, body)
		instance := f.startInstance("a")
		f.waitForCommit(0, int64(3+i))
		instance.Stop(t)
		require.Equal(t, sourcetest.ExpectOnce(body), instance.Done())
		upgrade()
	}
	require.NotEqual(t, checkpoint.UnknownLogID, f.ledger.Backup().Entries["0"].Log)
	require.Empty(t, f.listIncidents())
	require.Empty(t, f.ledger.Backup().Pauses)
}

func TestRecreatedTopicWithoutAnIDPausesAndIsReadFromItsStart(t *testing.T) {
	for name, c := range map[string]struct {
		gainsID bool
		bodies  []string
	}{
		"shorter":            {false, []string{"c"}},
		"longer, with an id": {true, []string{"c", "d", "e"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			if upgrade := f.readWithoutTopicIDs(); c.gainsID {
				upgrade()
			}
			require.NoError(t, f.DeleteTopic(topic))
			require.NoError(t, f.CreateTopic(topic, 1, nil))
			_, err := f.admin.DeleteGroup(t.Context(), group) // a broker deletes a topic's commits with it
			require.NoError(t, err)
			f.produce(0, c.bodies...)
			f.startInstance("a").WaitForDone(t, len(c.bodies))
			require.Len(t, f.ledger.Backup().Pauses, 1)
			require.Equal(t, []checkpoint.Incident{{Kind: checkpoint.Recreated, Partition: "0", From: 2, To: 2}}, f.listIncidents())
		})
	}
}
