package eventhubs

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	localhub "github.com/ehbilling/ehbilling/test/hub"
)

// The SDK does not guarantee that a call with a canceled context issues credit and returns the events that have
// arrived. Batching depends on both.
func TestCanceledReceiveReturnsBufferedEvents(t *testing.T) {
	t.Parallel()
	const count = 2000
	server := localhub.New(t, 1)
	events := make([]localhub.Event, count)
	for i := range events {
		events[i].Body = []byte("x")
	}
	_, err := server.Publish(t.Context(), events...)
	require.NoError(t, err)
	h, err := newHub(Config{ConnectionString: server.ConnectionString, Group: "$Default"})
	require.NoError(t, err)
	defer func() { require.NoError(t, h.close(t.Context())) }()
	link, err := h.attach("0", checkpoint.Beginning)
	require.NoError(t, err)
	defer link.Close()

	largest := 0
	for next := int64(0); next < count; {
		received, err := link.Receive(t.Context(), count-next) // the last call must not wait for a full batch
		require.NoError(t, err)
		for _, event := range received {
			require.Equal(t, next, event.Sequence)
			next++
		}
		if largest = max(largest, len(received)); largest <= 10 {
			time.Sleep(10 * time.Millisecond) // a reader that keeps up with the hub never has a batch to take
		}
	}
	require.Greater(t, largest, 10)
	require.LessOrEqual(t, largest, totalCredit+1)
}

func TestLinkFailsWhenTheSDKReattachesIt(t *testing.T) {
	t.Parallel()
	server := localhub.New(t, 1)
	_, err := server.Publish(t.Context(), localhub.Event{Body: []byte("x")})
	require.NoError(t, err)
	h, err := newHub(Config{ConnectionString: server.ConnectionString, Group: "$Default"})
	require.NoError(t, err)
	defer func() { require.NoError(t, h.close(t.Context())) }()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for _, injectFault := range []func(context.Context) error{server.DropLinks, server.CutConnections} {
		link, err := h.attach("0", checkpoint.Beginning)
		require.NoError(t, err)
		_, err = link.Receive(ctx, 0)
		require.NoError(t, err)
		require.NoError(t, injectFault(ctx))
		_, err = link.Receive(ctx, 0)
		require.ErrorIs(t, err, errReattached)
		require.NoError(t, ctx.Err(), "the link must fail without a further event")
		link.Close()
	}
}

func TestCreditStaysWithinItsTotalAndGoesToBusyLinks(t *testing.T) {
	var pool creditPool
	grants, outstanding := make([]grant, 32), make([]int, 32)
	for range grants {
		pool.addLink()
	}
	require.Equal(t, 2, pool.resizeGrant(&grants[0], 0, 0, 100))
	require.Equal(t, 258, pool.resizeGrant(&grants[0], 0, 1e6, 100))
	require.Equal(t, 2, pool.resizeGrant(&grants[0], 0, 1e6, 1e6))

	rng := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		i := rng.IntN(len(grants))
		outstanding[i] = pool.resizeGrant(&grants[i], rng.IntN(outstanding[i]+1), rng.Int64N(2)*1e6, 1<<rng.IntN(21))
		total := 0
		for _, n := range outstanding {
			total += n
		}
		require.LessOrEqual(t, total, totalCredit)
	}
	for i := range grants {
		pool.removeLink(&grants[i])
	}
	require.Equal(t, []int{0, 0, 0}, []int{pool.granted, pool.links, pool.busy})
}

func TestEveryAMQPBodyBecomesBytes(t *testing.T) {
	t.Parallel()
	cases := []struct {
		body     azeventhubs.AMQPAnnotatedMessageBody
		expected string
	}{
		{azeventhubs.AMQPAnnotatedMessageBody{Data: [][]byte{[]byte(`{"a":`), []byte(`1}`)}}, `{"a":1}`},
		{azeventhubs.AMQPAnnotatedMessageBody{Value: `{"a":1}`}, `{"a":1}`},
		{azeventhubs.AMQPAnnotatedMessageBody{Value: []byte{0xff}}, "\xff"},
		{azeventhubs.AMQPAnnotatedMessageBody{Value: map[string]any{"b": int64(math.MaxInt64), "a": []any{"x", nil}}}, `{"a":["x",null],"b":9223372036854775807}`},
		{azeventhubs.AMQPAnnotatedMessageBody{Value: map[any]any{"a": 1.5}}, `{"a":1.5}`},
		{azeventhubs.AMQPAnnotatedMessageBody{Value: map[string]any{"a": math.NaN()}}, `map[a:NaN]`},
		{azeventhubs.AMQPAnnotatedMessageBody{Sequence: [][]any{{`{"a":1}`, map[string]any{"a": int32(2)}}}}, "{\"a\":1}\n{\"a\":2}"},
		{azeventhubs.AMQPAnnotatedMessageBody{Data: [][]byte{{}}}, ""},
	}
	server := localhub.New(t, 1)
	source, err := New(Config{ConnectionString: server.ConnectionString})
	require.NoError(t, err)
	defer func() { require.NoError(t, source.Close(t.Context())) }()
	producer, err := source.hub.newProducer()
	require.NoError(t, err)
	defer func() { require.NoError(t, producer.Close(t.Context())) }()
	batch, err := producer.NewEventDataBatch(t.Context(), nil)
	require.NoError(t, err)
	for _, c := range cases {
		require.NoError(t, batch.AddAMQPAnnotatedMessage(&azeventhubs.AMQPAnnotatedMessage{Body: c.body}, nil))
	}
	require.NoError(t, producer.SendEventDataBatch(t.Context(), batch, nil))

	events, err := source.Sample(t.Context(), len(cases))
	require.NoError(t, err)
	for i, c := range cases {
		require.True(t, bytes.Equal([]byte(c.expected), events[i].Body), "got %q, expected %q", events[i].Body, c.expected)
	}
}
