package eventhubs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/hub"
)

func TestSendKeepsAKeysOrderAcrossBatchesAndSampleTakesTheNewest(t *testing.T) {
	f := newFixture(t, 4)
	f.config.BlobConnectionString = nil
	source := f.newSource("")
	var messages []processor.Message
	for i := range 30 {
		messages = append(messages, processor.Message{Key: "cus_1", Body: fmt.Appendf(nil, "%-100000d", i)})
	}
	require.NoError(t, source.Send(t.Context(), messages))
	events, err := source.Sample(t.Context(), 25)
	require.NoError(t, err)
	require.Len(t, events, 25)
	for i, event := range events {
		require.Equal(t, fmt.Sprint(5+i), strings.TrimSpace(string(event.Body)))
	}
	require.ErrorContains(t, source.Send(t.Context(), []processor.Message{{Body: make([]byte, 2<<20)}}), "2097152 bytes")
}

func TestSampleAndStatusWorkBesideARunningInstanceAndResetDoesNot(t *testing.T) {
	f := newFixture(t, 1)
	hourAgo := time.Now().Add(-time.Hour)
	_, err := f.hub.Publish(t.Context(), hub.Event{Body: []byte("old"), EnqueuedAt: hourAgo.Add(-time.Minute)})
	require.NoError(t, err)
	f.publish(3, 0)
	f.config.Start = checkpoint.At(hourAgo)
	p, operator := f.startInstance("a"), f.newSource("")
	f.requireCheckpoints("3")
	f.requireSeenOnce(f.sent...)

	events, err := operator.Sample(t.Context(), 10)
	require.NoError(t, err)
	require.Len(t, events, 4)
	statuses, err := operator.ListPartitions(t.Context())
	require.NoError(t, err)
	require.Equal(t, []processor.PartitionStatus{{Partition: "0", Owner: "a", Checkpoint: 3, End: 3}}, statuses)
	_, err = operator.Reset(t.Context(), checkpoint.Earliest, nil, false)
	require.ErrorContains(t, err, `"a" is a live owner`)

	p.Stop(t)
	changes, err := operator.Reset(t.Context(), checkpoint.Earliest, nil, false)
	require.NoError(t, err)
	require.Equal(t, checkpoint.Beginning, changes[0].To)
	f.requireCheckpoints("-1")
	f.startInstance("a")
	f.requireCheckpoints("3")
	require.Equal(t, map[string]int{"old": 1, f.sent[0]: 2, f.sent[1]: 2, f.sent[2]: 2}, f.countHandled())
	require.Empty(t, f.ledger.Backup().Pauses)
}
