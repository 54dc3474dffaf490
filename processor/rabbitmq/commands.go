package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ehbilling/ehbilling/processor"
)

// Send publishes persistent messages straight to the queue, in order.
func (s *Source) Send(ctx context.Context, messages []processor.Message) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.Confirm(false); err != nil {
		return fmt.Errorf("enable publisher confirms: %w", err)
	}
	// The broker also confirms an unroutable message, after returning it.
	returned := c.NotifyReturn(make(chan amqp.Return, len(messages)))
	closed := c.NotifyClose(make(chan *amqp.Error, 1))
	var lastErr error
	confirmations := make([]*amqp.DeferredConfirmation, 0, len(messages))
	for _, message := range messages {
		confirmation, err := c.PublishWithDeferredConfirm("", s.config.Queue, true, false, amqp.Publishing{
			Body: message.Body, ContentType: "application/json", DeliveryMode: amqp.Persistent, Timestamp: time.Now(),
		})
		if lastErr = err; err != nil {
			break
		}
		confirmations = append(confirmations, confirmation)
	}
	for _, confirmation := range confirmations {
		if !confirmation.Wait() {
			lastErr = errors.New("the broker refused a message; the queue may be full")
		}
	}
	if lastErr != nil && c.IsClosed() {
		if reason := <-closed; reason != nil {
			lastErr = reason
		}
	}
	if lastErr == nil && len(returned) > 0 {
		lastErr = errors.New("the broker returned a message: the queue does not exist")
	}
	return wrapSettingError("RABBITMQ_URL", "publish", lastErr)
}

// Name implements processor.Source.
func (s *Source) Name() string { return s.config.Queue }

// Sample gets messages from the head of the queue without acknowledging them, so they are requeued when the
// session closes. Before RabbitMQ 4.3, a quorum queue counts that as a failed delivery, so Sample fails at the first
// message that already has a delivery count.
func (s *Source) Sample(ctx context.Context, limit int) ([]processor.Event, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	var events []processor.Event
	for len(events) < limit {
		delivery, found, err := c.Get(s.config.Queue, false)
		if err != nil {
			return nil, wrapSettingError("RABBITMQ_QUEUE", "read the queue", err)
		}
		if !found {
			break
		}
		if _, counted := delivery.Headers["x-delivery-count"]; counted && delivery.Redelivered {
			return nil, errors.New("this quorum queue's messages were delivered before, and each sample brings them nearer to its delivery limit: do not sample it again")
		}
		events = append(events, s.newEvent(&delivery, c.queue.Messages))
	}
	return events, nil
}

// ListPartitions returns one row. Its lag counts the messages not yet delivered to a consumer.
func (s *Source) ListPartitions(ctx context.Context) ([]processor.PartitionStatus, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if c.inspectErr != nil {
		return nil, c.inspectErr
	}
	status := processor.PartitionStatus{Partition: partition, Checkpoint: -1, End: -1, Lag: int64(c.queue.Messages)}
	if c.queue.Consumers > 0 {
		status.Owner = fmt.Sprintf("consumers: %d", c.queue.Consumers)
	}
	return []processor.PartitionStatus{status}, nil
}

// Check connects and finds the queue. It cannot test the read permission without taking a message.
func (s *Source) Check(ctx context.Context) []processor.CheckResult {
	_, err := s.ListPartitions(ctx)
	return []processor.CheckResult{{Name: "connect to RabbitMQ and find the queue", Err: err}}
}
