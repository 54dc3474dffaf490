package rabbitmq_test

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/rabbitmq"
	"github.com/ehbilling/ehbilling/test/netfault"
	broker "github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

// newHookedConfig returns a Config whose connections pass each write to hook.
func newHookedConfig(t *testing.T, q *broker.Queue, hook func(data []byte)) rabbitmq.Config {
	network := netfault.New(t, q.Server.Addr)
	network.SetRequestHook(hook)
	config := newConfig(q)
	config.URL = sourcetest.NewSecret(broker.URL(network.Addr()))
	return config
}

func TestHeadersBecomeProperties(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, nil)
	require.NoError(t, q.Send(t.Context(), amqp.Publishing{Headers: amqp.Table{
		"type": "usage", "count": int16(3), "bytes": []byte("a"), "absent": nil, "at": time.Unix(1, 0), "amount": amqp.Decimal{Scale: 2, Value: 1250},
		"nested": amqp.Table{"list": []any{true, amqp.Decimal{Scale: 3, Value: -5}}},
	}}, amqp.Publishing{}))
	events, err := newSource(t, newConfig(q)).Sample(t.Context(), 2)
	require.NoError(t, err)
	require.Equal(t, map[string]any{
		"type": "usage", "count": 3, "bytes": "a", "absent": nil, "at": "1970-01-01T00:00:01Z", "amount": "12.50",
		"nested": map[string]any{"list": []any{true, "-0.005"}},
	}, events[0].Properties.ToMap())
	require.Nil(t, events[1].Properties)
}

// RabbitMQ 4.2.6 and 4.3.0 refuse a passive declare without the configure permission.
func TestQueueIsReadWhenThePassiveDeclareIsRefused(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, nil)
	config := newHookedConfig(t, q, func(data []byte) {
		// Every version refuses to declare a queue with a reserved name.
		const queueDeclareMethod = "\x00\x32\x00\x0a"
		if index := bytes.Index(data, []byte(q.Name+"\x01")); index >= 0 && bytes.Contains(data, []byte(queueDeclareMethod)) {
			copy(data[index:], "amq.")
			data[index+len(q.Name)] = 0 // the passive flag
		}
	})
	source := newSource(t, config)
	require.ErrorContains(t, source.Check(t.Context())[0].Err, "configure permission")
	require.NoError(t, source.Send(t.Context(), []processor.Message{{Body: []byte("a")}}))
	instance := startInstance(t, config)
	instance.WaitForDone(t, 1)
	instance.WaitUntilHealthy(t)
	instance.Stop(t)

	q.Delete(t)
	sourcetest.RequireSettingError(t, startInstance(t, config).WaitForExit(t), "RABBITMQ_QUEUE")
}

// From RabbitMQ 4.3, closing a channel counts toward a message's delivery limit, and a nack does not.
func TestUnfinishedMessagesAreRequeuedOnceWithANack(t *testing.T) {
	t.Parallel()
	q := server(t).NewQueue(t, queueTypes["quorum"])
	var nackCount atomic.Int64
	config := newHookedConfig(t, q, func(data []byte) {
		const nackAndRequeueAll = "\x00\x3c\x00\x78" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x03"
		nackCount.Add(int64(bytes.Count(data, []byte(nackAndRequeueAll))))
	})
	q.Publish(t, "stuck")
	_, err := newSource(t, config).Sample(t.Context(), 1)
	require.NoError(t, err)
	require.EqualValues(t, 1, nackCount.Load())

	instance := startInstance(t, config)
	instance.WaitForBlocked(t, 1)
	instance.Stop(t)
	require.EqualValues(t, 2, nackCount.Load())
	waitForRemaining(t, q, 1)

	connection, err := amqp.Dial(q.URL())
	require.NoError(t, err)
	defer func() { require.NoError(t, connection.Close()) }()
	channel, err := connection.Channel()
	require.NoError(t, err)
	delivery, found, err := channel.Get(q.Name, true)
	require.NoError(t, err)
	require.True(t, found)
	deliveryCount, _ := delivery.Headers["x-delivery-count"].(int64)
	require.LessOrEqual(t, deliveryCount, int64(2), "an earlier version counts each nack once")
}
