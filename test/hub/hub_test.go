package hub_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/hub"
)

func TestMain(m *testing.M) { child.Main(m) }

var (
	earliest         = azeventhubs.StartPosition{Earliest: new(true)}
	fastRetryOptions = azeventhubs.RetryOptions{MaxRetries: 1, RetryDelay: 10 * time.Millisecond}
)

func closeOnCleanup(t testing.TB, client interface{ Close(context.Context) error }) {
	t.Cleanup(func() { _ = client.Close(context.Background()) })
}

func newConsumerClient(t testing.TB, connectionString, group string) *azeventhubs.ConsumerClient {
	t.Helper()
	client, err := azeventhubs.NewConsumerClientFromConnectionString(connectionString, "", group,
		&azeventhubs.ConsumerClientOptions{RetryOptions: fastRetryOptions, InstanceID: "reader"})
	require.NoError(t, err)
	closeOnCleanup(t, client)
	return client
}

func openReader(t testing.TB, client *azeventhubs.ConsumerClient, options azeventhubs.PartitionClientOptions) *azeventhubs.PartitionClient {
	t.Helper()
	reader, err := client.NewPartitionClient("0", &options)
	require.NoError(t, err)
	closeOnCleanup(t, reader)
	return reader
}

func openReaderAt(t testing.TB, h *hub.Hub, start azeventhubs.StartPosition) *azeventhubs.PartitionClient {
	t.Helper()
	return openReader(t, newConsumerClient(t, h.ConnectionString(), "$Default"), azeventhubs.PartitionClientOptions{StartPosition: start})
}

func receiveEvents(t testing.TB, reader *azeventhubs.PartitionClient, count int) ([]*azeventhubs.ReceivedEventData, error) {
	ctx, cancel := context.WithTimeout(t.Context(), child.Timeout)
	defer cancel()
	return reader.ReceiveEvents(ctx, count, nil)
}

func requireSequences(t *testing.T, reader *azeventhubs.PartitionClient, expected ...int64) {
	t.Helper()
	events, err := receiveEvents(t, reader, len(expected))
	require.NoError(t, err)
	var actual []int64
	for _, event := range events {
		actual = append(actual, event.SequenceNumber)
	}
	require.Equal(t, expected, actual)
}

func requireReceiveError(t *testing.T, reader *azeventhubs.PartitionClient, reason string) {
	t.Helper()
	_, err := receiveEvents(t, reader, 1)
	require.ErrorContains(t, err, reason)
}

// publishEvents publishes count events to partition 0.
func publishEvents(t testing.TB, h *hub.Hub, count int) []hub.Position {
	t.Helper()
	events := make([]hub.Event, count)
	for i := range events {
		events[i] = hub.Event{Partition: "0", Body: fmt.Appendf(nil, `{"accountId":"acc-%d","billingPeriod":"2026-10","amountCents":9900,"stripeCustomerId":"cus_%[1]d"}`, i)}
	}
	positions, err := h.Publish(t.Context(), events...)
	require.NoError(t, err)
	return positions
}

func TestGoSDKRoundTripPreservesAMQPTypes(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), hub.New(t, 1)
	producer, err := azeventhubs.NewProducerClientFromConnectionString(h.ConnectionString(), "", nil)
	require.NoError(t, err)
	closeOnCleanup(t, producer)
	batch, err := producer.NewEventDataBatch(ctx, &azeventhubs.EventDataBatchOptions{PartitionKey: new("cus_ada")})
	require.NoError(t, err)
	large := bytes.Repeat([]byte("x"), 300_000) // Several frames.
	require.NoError(t, batch.AddEventData(&azeventhubs.EventData{Body: large, Properties: map[string]any{"n": int16(7)}}, nil))
	require.NoError(t, batch.AddAMQPAnnotatedMessage(&azeventhubs.AMQPAnnotatedMessage{Body: azeventhubs.AMQPAnnotatedMessageBody{Value: "text"}}, nil))
	require.NoError(t, producer.SendEventDataBatch(ctx, batch, nil))

	events, err := receiveEvents(t, openReaderAt(t, h, earliest), 2)
	require.NoError(t, err)
	require.Equal(t, large, events[0].Body)
	require.Equal(t, int16(7), events[0].Properties["n"])
	require.Equal(t, "text", events[1].RawAMQPMessage.Body.Value)
	require.Equal(t, "cus_ada", *events[1].PartitionKey)
	properties, err := producer.GetPartitionProperties(ctx, "0", nil)
	require.NoError(t, err)
	require.EqualValues(t, 1, properties.LastEnqueuedSequenceNumber)
	require.Equal(t, events[1].Offset, properties.LastEnqueuedOffset)
}

func TestJavaScriptSDKPublishes(t *testing.T) {
	t.Parallel()
	h := hub.New(t, 2)
	require.NoError(t, h.PublishWithJS(t.Context(), map[string]int{"amountCents": 9900}, "to partition 1", "text"))
	events, err := receiveEvents(t, openReaderAt(t, h, earliest), 2)
	require.NoError(t, err)
	require.JSONEq(t, `{"amountCents":9900}`, string(events[0].Body))
	require.JSONEq(t, `"text"`, string(events[1].Body))
}

func TestStartPositions(t *testing.T) {
	t.Parallel()
	h, hourAgo := hub.New(t, 1), time.Now().Add(-time.Hour)
	_, err := h.Publish(t.Context(), hub.Event{EnqueuedAt: hourAgo.Add(-time.Hour)})
	require.NoError(t, err)
	positions := publishEvents(t, h, 3)
	requireSequences(t, openReaderAt(t, h, azeventhubs.StartPosition{Offset: &positions[0].Offset}), 2, 3)
	requireSequences(t, openReaderAt(t, h, azeventhubs.StartPosition{SequenceNumber: new(int64(3)), Inclusive: true}), 3)
	requireSequences(t, openReaderAt(t, h, azeventhubs.StartPosition{EnqueuedTime: &hourAgo}), 1)
	requireReceiveError(t, openReaderAt(t, h, azeventhubs.StartPosition{SequenceNumber: new(int64(4))}), "com.microsoft:argument-error")
}

func TestTrimSkipGrowAndRecreate(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), hub.New(t, 1)
	client := newConsumerClient(t, h.ConnectionString(), "$Default")
	publishEvents(t, h, 3)
	require.NoError(t, h.Trim(ctx, "0", 2))
	require.NoError(t, h.Skip(ctx, "0", 5))
	publishEvents(t, h, 1)
	requireSequences(t, openReaderAt(t, h, azeventhubs.StartPosition{Offset: new("0")}), 2, 8)

	require.NoError(t, h.AddPartitions(ctx, 1))
	before, err := client.GetEventHubProperties(ctx, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"0", "1"}, before.PartitionIDs)

	require.NoError(t, h.Recreate(ctx, 1))
	after, err := client.GetEventHubProperties(ctx, nil)
	require.NoError(t, err)
	require.True(t, after.CreatedOn.After(before.CreatedOn))
	empty, err := client.GetPartitionProperties(ctx, "0", nil)
	require.NoError(t, err)
	require.Equal(t, azeventhubs.PartitionProperties{
		EventHubName: hub.Name, PartitionID: "0", IsEmpty: true, LastEnqueuedOn: empty.LastEnqueuedOn,
		BeginningSequenceNumber: -1, LastEnqueuedSequenceNumber: -1, LastEnqueuedOffset: "-1",
	}, empty)
}

func TestEpochEvictsEqualEpochAndRejectsLowerEpoch(t *testing.T) {
	t.Parallel()
	h := hub.New(t, 1)
	publishEvents(t, h, 1)
	withEpoch := func(epoch int64) *azeventhubs.PartitionClient {
		return openReader(t, newConsumerClient(t, h.ConnectionString(), "$default"), azeventhubs.PartitionClientOptions{StartPosition: earliest, OwnerLevel: &epoch})
	}
	first := withEpoch(2)
	requireSequences(t, first, 0)
	requireSequences(t, withEpoch(2), 0)
	requireReceiveError(t, first, string(azeventhubs.ErrorCodeOwnershipLost))
	requireReceiveError(t, withEpoch(1), "amqp:link:stolen")
	requireReceiveError(t, openReaderAt(t, h, earliest), "amqp:link:stolen")

	partitions, err := h.Partitions(t.Context())
	require.NoError(t, err)
	require.Equal(t, []hub.Partition{{ID: "0", Attaches: 2, Readers: []hub.Reader{{Group: "$default", Name: "reader", Epoch: new(int64(2))}}}}, partitions)
}

func TestReadingResumesAfterEachOutage(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), hub.New(t, 1)
	reader := openReaderAt(t, h, earliest)
	publishEvents(t, h, 1)
	requireSequences(t, reader, 0)

	require.NoError(t, h.SilenceLinks(ctx))
	publishEvents(t, h, 1)
	requireSequences(t, openReaderAt(t, h, earliest), 0, 1)
	shortCtx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err := reader.ReceiveEvents(shortCtx, 1, nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	require.NoError(t, h.DropLinks(ctx))
	requireSequences(t, reader, 1)

	require.NoError(t, h.SetDown(ctx, true))
	publishEvents(t, h, 1)
	_, err = receiveEvents(t, reader, 1)
	require.Error(t, err)
	require.NoError(t, h.SetDown(ctx, false))
	requireSequences(t, reader, 2)
}

func TestWrongKeyHubAndGroupAreRejected(t *testing.T) {
	t.Parallel()
	h := hub.New(t, 1)
	publishEvents(t, h, 1)
	options := azeventhubs.PartitionClientOptions{StartPosition: earliest}
	requireReceiveError(t, openReader(t, newConsumerClient(t, hub.ConnectionString(h.Addr, "wrong"), "$Default"), options), string(azeventhubs.ErrorCodeUnauthorizedAccess))
	requireReceiveError(t, openReader(t, newConsumerClient(t, h.ConnectionString()+";EntityPath=other", "$Default"), options), "amqp:not-found")
	requireReceiveError(t, openReader(t, newConsumerClient(t, h.ConnectionString(), "audit"), options), "amqp:not-found")
	require.NoError(t, h.AddGroup(t.Context(), "Audit"))
	requireSequences(t, openReader(t, newConsumerClient(t, h.ConnectionString(), "audit"), options), 0)
}

type fixedToken string

func (f fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(f), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestEntraTokenOverWebSockets(t *testing.T) {
	t.Parallel()
	h := hub.New(t, 1)
	publishEvents(t, h, 1)
	endpoint := h.ServeWebSockets()
	t.Cleanup(endpoint.Close)
	require.NoError(t, h.AcceptTokens(t.Context(), "granted"))
	withToken := func(token fixedToken) *azeventhubs.PartitionClient {
		client, err := azeventhubs.NewConsumerClient(endpoint.Addr, hub.Name, "$Default", token,
			&azeventhubs.ConsumerClientOptions{RetryOptions: fastRetryOptions, NewWebSocketConn: endpoint.Dial})
		require.NoError(t, err)
		closeOnCleanup(t, client)
		return openReader(t, client, azeventhubs.PartitionClientOptions{StartPosition: earliest})
	}
	requireSequences(t, withToken("granted"), 0)
	requireReceiveError(t, withToken("revoked"), string(azeventhubs.ErrorCodeUnauthorizedAccess))
	seen, err := h.TokensSeen(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"granted", "revoked"}, seen)
}

// receiveAll reads count events with more credit than one of rhea's sessions can queue.
func receiveAll(t testing.TB, h *hub.Hub, count int) {
	t.Helper()
	reader := openReader(t, newConsumerClient(t, h.ConnectionString(), "$Default"), azeventhubs.PartitionClientOptions{StartPosition: earliest, Prefetch: 5000})
	for next := 0; next < count; {
		events, err := receiveEvents(t, reader, min(1000, count-next))
		require.NoError(t, err)
		next += len(events)
		require.EqualValues(t, next-1, events[len(events)-1].SequenceNumber)
	}
	require.NoError(t, reader.Close(t.Context()))
}

func TestLargeBacklogIsDeliveredCompletely(t *testing.T) {
	t.Parallel()
	h := hub.New(t, 1)
	receiveAll(t, h, len(publishEvents(t, h, 12_000)))
}

func BenchmarkDelivery(b *testing.B) {
	const count = 100_000
	h := hub.New(b, 1)
	publishEvents(b, h, count)
	for b.Loop() {
		receiveAll(b, h, count)
	}
	b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "events/s")
}
