package rabbitmq_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/rabbitmq"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/netfault"
	broker "github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

const consumerTimeout = 5 * time.Second

var server = child.GetShared(func(ctx context.Context) (*broker.Server, error) {
	return broker.Start(ctx, broker.Options{ConsumerTimeout: consumerTimeout})
})

// longConsumerTimeoutMillis overrides consumerTimeout for a queue whose messages must not be redelivered under CPU load.
const longConsumerTimeoutMillis = 10 * 60 * 1000

var queueTypes = map[string]amqp.Table{
	"classic": {"x-consumer-timeout": longConsumerTimeoutMillis},
	"quorum":  {"x-consumer-timeout": longConsumerTimeoutMillis, "x-queue-type": "quorum"},
}

func TestMain(m *testing.M) { child.Main(m, func() error { return goleak.Find() }) }

func newConfig(q *broker.Queue) rabbitmq.Config {
	return rabbitmq.Config{URL: q.URL, Queue: q.Name, InstanceID: "a"}
}

func newSource(t *testing.T, config rabbitmq.Config) *rabbitmq.Source {
	source, err := rabbitmq.New(config)
	require.NoError(t, err)
	return source
}

func startInstance(t *testing.T, config rabbitmq.Config) *sourcetest.Instance {
	instance := sourcetest.NewInstance()
	config.Report, config.Registerer = instance.Report, instance.Registry
	return instance.Start(t, newSource(t, config))
}

// waitForRemaining waits until no consumer is left and the queue holds this many messages.
func waitForRemaining(t *testing.T, q *broker.Queue, count int) {
	t.Helper()
	sourcetest.WaitUntil(t, "the queue holds what is unfinished", func() bool {
		state := q.State(t)
		return state.Consumers == 0 && state.Messages == count
	})
}

func TestOnlyFinishedMessagesAreAcknowledged(t *testing.T) {
	t.Parallel()
	for name, arguments := range queueTypes {
		t.Run(name, func(t *testing.T) {
			q := server(t).NewQueue(t, arguments)
			q.Publish(t, append([]string{"slow", "stuck", ""}, sourcetest.NewBodies("e", 200)...)...)
			first := startInstance(t, newConfig(q))
			first.WaitForDone(t, 201)
			first.WaitForBlocked(t, 2)
			// A quorum queue may drop acknowledgements that it has buffered when the consumer is canceled.
			sourcetest.WaitUntil(t, "the broker has applied the acknowledgements", func() bool {
				depth, err := q.Depth(t.Context())
				return err == nil && depth == 2
			})

			first.Drain()
			first.WaitForBlocked(t, 1)
			require.False(t, first.Exited(), "a guarded call blocks the drain")
			first.Release()
			require.NoError(t, first.WaitForExit(t))
			waitForRemaining(t, q, 1)

			second := startInstance(t, newConfig(q))
			second.Release()
			second.WaitForDone(t, 1)
			second.Stop(t)
			require.Equal(t, sourcetest.ExpectOnce("stuck"), second.Done())
			waitForRemaining(t, q, 0)
		})
	}
}

func TestHardStopLeavesGuardedMessagesInTheQueue(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, nil)
	q.Publish(t, "slow")
	instance := startInstance(t, newConfig(q))
	instance.WaitForBlocked(t, 1)
	instance.Kill()
	require.NoError(t, instance.WaitForExit(t))
	waitForRemaining(t, q, 1)
}

func TestOutageBeyondConsumerTimeoutAndDeliveryLimitLosesNothing(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
	const count, prefetch = 1100, 1024
	q.Publish(t, sourcetest.NewBodies("stuck", count)...)
	instance := startInstance(t, newConfig(q))
	sourcetest.WaitUntil(t, "the prefetch is delivered", func() bool { return q.State(t).Messages == count-prefetch })
	instance.WaitForError(t, "timed out")
	waitForRemaining(t, q, count)
	// A consumer that resubscribed immediately would have timed out again by now, and the messages would be
	// dropped.
	time.Sleep(consumerTimeout + time.Second)
	require.Equal(t, amqp.Queue{Name: q.Name, Messages: count}, q.State(t))

	instance.Release()
	instance.WaitForDone(t, count)
	instance.WaitUntilHealthy(t)
	sourcetest.WaitUntil(t, "the duplicates are done", func() bool { return instance.Metric(t, "ehbilling_events_total") >= count+prefetch })
	// No message is ready. This check precedes the stop, at which a quorum queue may ignore the last
	// acknowledgements (rabbitmq-server issue 10327).
	require.Equal(t, amqp.Queue{Name: q.Name, Consumers: 1}, q.State(t))
	instance.Stop(t)
}

// Not parallel: it stops the shared broker.
func TestBrokerRestartLosesNothing(t *testing.T) {
	s := server(t)
	q := s.NewQueue(t, nil)
	q.Publish(t, "slow")
	instance := startInstance(t, newConfig(q))
	instance.WaitForBlocked(t, 1)
	require.NoError(t, s.Stop(t.Context()))
	instance.WaitForError(t, "")
	instance.Release()
	require.NoError(t, s.Restart(t.Context()))
	q.Publish(t, "after")
	sourcetest.WaitUntil(t, "the unacknowledged message is back", func() bool { return instance.Metric(t, "ehbilling_events_total") == 3 })
	instance.Stop(t)
	require.Equal(t, map[string]int{"slow": 2, "after": 1}, instance.Done())
	waitForRemaining(t, q, 0)
}

func TestRejectionsAfterASuccessfulStartAreRetried(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, nil)
	network := netfault.New(t, q.Server.Addr)
	good := broker.URL(network.Addr())
	var url atomic.Value
	url.Store(good)
	config := newConfig(q)
	config.URL = func() string { return url.Load().(string) }
	instance := startInstance(t, config)
	instance.WaitUntilHealthy(t)

	url.Store(strings.Replace(good, ":guest", ":expired", 1))
	network.Cut()
	instance.WaitForError(t, "RABBITMQ_URL")
	url.Store(good)
	instance.WaitUntilHealthy(t)

	q.Delete(t)
	instance.WaitForError(t, "RABBITMQ_QUEUE")
	q.Declare(t)
	q.Publish(t, "again")
	instance.WaitForDone(t, 1)
}

func TestDrainDoesNotWaitForABrokerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	requireStopWithin := func(t *testing.T, instance *sourcetest.Instance, limit time.Duration) {
		startedAt := time.Now()
		instance.Stop(t)
		require.Less(t, time.Since(startedAt), limit)
	}
	t.Run("while connecting", func(t *testing.T) {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		defer func() { require.NoError(t, listener.Close()) }()
		require.NoError(t, listener.SetDeadline(time.Now().Add(time.Minute)))
		instance := startInstance(t, rabbitmq.Config{URL: sourcetest.NewSecret(broker.URL(listener.Addr().String())), Queue: "events"})
		socket, err := listener.Accept()
		require.NoError(t, err)
		defer func() { require.NoError(t, socket.Close()) }()
		requireStopWithin(t, instance, 5*time.Second) // the handshake would time out after 10 s
	})
	t.Run("while connected", func(t *testing.T) {
		q := server(t).NewQueue(t, nil)
		network := netfault.New(t, q.Server.Addr)
		config := newConfig(q)
		config.URL = sourcetest.NewSecret(broker.URL(network.Addr()))
		instance := startInstance(t, config)
		instance.WaitUntilHealthy(t)
		network.SetBlackHole(true)
		requireStopWithin(t, instance, 10*time.Second) // closing gets 5 s; missed heartbeats would take 15 s
	})
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, nil)
	for name, c := range map[string]struct{ url, queue, setting string }{
		"password":    {strings.Replace(q.URL(), ":guest", ":hunter2", 1), q.Name, "RABBITMQ_URL"},
		"vhost":       {q.URL() + "other", q.Name, "RABBITMQ_URL"},
		"not TLS":     {strings.Replace(q.URL(), "amqp", "amqps", 1), q.Name, "RABBITMQ_URL"},
		"certificate": {q.Server.TLSURL(), q.Name, "TLS_CA_FILE"},
		"queue":       {q.URL(), "never-declared", "RABBITMQ_QUEUE"},
	} {
		t.Run(name, func(t *testing.T) {
			config := rabbitmq.Config{URL: sourcetest.NewSecret(c.url), Queue: c.queue}
			err := startInstance(t, config).WaitForExit(t)
			sourcetest.RequireSettingError(t, err, c.setting)
			require.NotContains(t, err.Error(), "hunter2")
			sourcetest.RequireSettingError(t, newSource(t, config).Check(t.Context())[0].Err, c.setting)
		})
	}
	_, err := rabbitmq.New(rabbitmq.Config{URL: sourcetest.NewSecret("amqp://guest:hunter2#@127.0.0.1/"), Queue: q.Name})
	sourcetest.RequireSettingError(t, err, "RABBITMQ_URL")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestCommandsOverTLS(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	q := server(t).NewQueue(t, amqp.Table{"x-max-length": 3, "x-overflow": "reject-publish"})
	config := rabbitmq.Config{URL: q.Server.TLSURL, Queue: q.Name, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}
	config.TLS.RootCAs.AddCert(q.Server.Certificate)
	source := newSource(t, config)
	require.NoError(t, source.Check(ctx)[0].Err)
	require.NoError(t, source.Send(ctx, []processor.Message{{Body: []byte("a")}, {Body: []byte("b")}, {Body: []byte("c")}}))
	require.ErrorContains(t, source.Send(ctx, []processor.Message{{Body: []byte("d")}}), "full")

	for range 2 {
		events, err := source.Sample(ctx, 2)
		require.NoError(t, err)
		require.Len(t, events, 2)
		require.Equal(t, "ab", string(events[0].Body)+string(events[1].Body))
		waitForRemaining(t, q, 3)
	}
	statuses, err := source.ListPartitions(ctx)
	require.NoError(t, err)
	require.Equal(t, []processor.PartitionStatus{{Partition: "0", Checkpoint: -1, End: -1, Lag: 3}}, statuses)
	require.NotImplements(t, (*processor.CheckpointedSource)(nil), source)
	startInstance(t, config).WaitForDone(t, 3)
}

func TestSamplingAQuorumQueueAgainIsRefused(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, queueTypes["quorum"])
	q.Publish(t, "a", "b")
	source := newSource(t, newConfig(q))
	events, err := source.Sample(t.Context(), 5)
	require.NoError(t, err)
	require.Len(t, events, 2)
	waitForRemaining(t, q, 2)
	_, err = source.Sample(t.Context(), 5)
	require.ErrorContains(t, err, "delivery limit")
	waitForRemaining(t, q, 2)
}
