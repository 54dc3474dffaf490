package rabbitmq

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

var shared = child.GetShared(func(ctx context.Context) (*Server, error) { return Start(ctx, Options{}) })

// Queue is one test's queue.
type Queue struct {
	Server    *Server
	Name      string
	arguments amqp.Table
}

// New declares a classic queue on the broker that a package's tests share.
func New(t testing.TB) *Queue { return shared(t).NewQueue(t, nil) }

// NewQueue declares a durable queue with arguments such as x-queue-type.
func (s *Server) NewQueue(t testing.TB, arguments amqp.Table) *Queue {
	q, err := s.CreateQueue(arguments)
	require.NoError(t, err)
	return q
}

// CreateQueue is NewQueue outside a test.
func (s *Server) CreateQueue(arguments amqp.Table) (*Queue, error) {
	q := &Queue{Server: s, Name: "events-" + rand.Text()[:8], arguments: arguments}
	return q, q.withChannel(q.declare)
}

// URL is the value for RABBITMQ_URL.
func (q *Queue) URL() string { return URL(q.Server.Addr) }

// Declare creates the queue again after Delete.
func (q *Queue) Declare(t testing.TB) { require.NoError(t, q.withChannel(q.declare)) }

func (q *Queue) declare(channel *amqp.Channel) error {
	_, err := channel.QueueDeclare(q.Name, true, false, false, false, q.arguments)
	return err
}

// Delete removes the queue and its messages.
func (q *Queue) Delete(t testing.TB) {
	require.NoError(t, q.withChannel(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(q.Name, false, false, false)
		return err
	}))
}

// Publish returns when the broker has stored the bodies.
func (q *Queue) Publish(t testing.TB, bodies ...string) {
	messages := make([]amqp.Publishing, len(bodies))
	for i, body := range bodies {
		messages[i].Body = []byte(body)
	}
	require.NoError(t, q.Send(t.Context(), messages...))
}

// Send returns when the broker has stored the messages on disk.
func (q *Queue) Send(ctx context.Context, messages ...amqp.Publishing) error {
	return q.withChannel(func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		confirmations := channel.NotifyPublish(make(chan amqp.Confirmation, len(messages)))
		for _, message := range messages {
			message.DeliveryMode = amqp.Persistent
			if err := channel.PublishWithContext(ctx, "", q.Name, false, false, message); err != nil {
				return err
			}
		}
		for range messages {
			if !(<-confirmations).Ack {
				return errors.New("the broker returned a nack for a published message")
			}
		}
		return nil
	})
}

// State returns the number of consumers and of messages that are ready for delivery.
func (q *Queue) State(t testing.TB) (state amqp.Queue) {
	require.NoError(t, q.withChannel(func(channel *amqp.Channel) (err error) {
		state, err = channel.QueueDeclarePassive(q.Name, false, false, false, false, nil)
		return err
	}))
	return state
}

// Depth counts ready and unacknowledged messages. AMQP does not report that total and rabbitmqctl is too slow to poll,
// so Depth evaluates the equivalent Erlang expression on the node with erl_call.
func (q *Queue) Depth(ctx context.Context) (depth int64, err error) {
	const expression = `{ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<%q>>)),
		[{messages, Depth}] = rabbit_amqqueue:info(Queue, [messages]), Depth.`
	var output bytes.Buffer
	err = child.Run(ctx, child.Spec{
		Path: filepath.Join(q.Server.erlangBin, "erl_call"), Args: []string{"-address", q.Server.nodeAddr, "-R", "-e"}, Env: q.Server.spec.Env,
		Stdin: strings.NewReader(fmt.Sprintf(expression+"\n", q.Name)), Stdout: &output,
	})
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(output.String(), "{ok, %d}", &depth); err != nil {
		return 0, fmt.Errorf("parse depth of queue %s from %q: %w", q.Name, output.String(), err)
	}
	return depth, nil
}

// withChannel opens a new connection for each operation, so that a Queue remains usable after a broker restart.
func (q *Queue) withChannel(operation func(*amqp.Channel) error) error {
	connection, err := amqp.Dial(q.URL())
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	return operation(channel)
}
