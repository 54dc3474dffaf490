package e2e

import (
	"context"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/stack"
)

// sourceEnvironment is an Environment with longTimeouts, plus the operations that differ between brokers.
type sourceEnvironment struct {
	*stack.Environment
	stopBroker, startBroker func(context.Context) error
	// sendWithKey publishes body with an Idempotency-Key header. It is nil for the local hub, which does not support
	// headers.
	sendWithKey func(body []byte, key string) error
}

var sourceFactories = map[string]func(*testing.T) sourceEnvironment{"hub": newEventHubsEnvironment, "kafka": newKafkaEnvironment, "rabbitmq": newRabbitMQEnvironment}

// runForEachSource runs test against every source in parallel. Each subtest is named after its source's dependency
// name in /readyz.
func runForEachSource(t *testing.T, test func(*testing.T, sourceEnvironment)) {
	for name, newSourceEnvironment := range sourceFactories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSourceEnvironment(t))
		})
	}
}

func newEventHubsEnvironment(t *testing.T) sourceEnvironment {
	env := newEnvironment(t, stack.Config{Settings: longTimeouts})
	return sourceEnvironment{
		Environment: env,
		stopBroker:  func(ctx context.Context) error { return env.Hub.SetDown(ctx, true) },
		startBroker: func(ctx context.Context) error { return env.Hub.SetDown(ctx, false) },
	}
}

func newKafka(t *testing.T) *stack.Kafka {
	return child.StartForTest(t, func(context.Context) (*stack.Kafka, error) { return stack.StartKafka(4) })
}

func newKafkaEnvironment(t *testing.T) sourceEnvironment {
	kafka := newKafka(t)
	return sourceEnvironment{
		Environment: newEnvironment(t, stack.Config{Source: kafka, Settings: longTimeouts}),
		stopBroker:  func(context.Context) error { kafka.Stop(); return nil },
		startBroker: func(context.Context) error { return kafka.Start() },
		sendWithKey: func(body []byte, key string) error {
			record := &kgo.Record{Value: body, Headers: []kgo.RecordHeader{{Key: "Idempotency-Key", Value: []byte(key)}}}
			return kafka.Client.ProduceSync(t.Context(), record).FirstErr()
		},
	}
}

// The broker is shared and slow to start, so a proxy simulates its restart. The RabbitMQ source's own tests restart a
// real broker.
func newRabbitMQEnvironment(t *testing.T) sourceEnvironment {
	queue := rabbitmq.New(t)
	proxy := netfault.New(t, queue.Server.Addr)
	settings := longTimeouts.With(stack.Settings{"RABBITMQ_URL": rabbitmq.URL(proxy.Addr())})
	return sourceEnvironment{
		Environment: newEnvironment(t, stack.Config{Source: stack.RabbitMQ{Queue: queue}, Settings: settings}),
		stopBroker:  func(context.Context) error { proxy.SetDown(true); return nil },
		startBroker: func(context.Context) error { proxy.SetDown(false); return nil },
		sendWithKey: func(body []byte, key string) error {
			return queue.Send(t.Context(), amqp.Publishing{Body: body, MessageId: key, Headers: amqp.Table{"Idempotency-Key": key}})
		},
	}
}
