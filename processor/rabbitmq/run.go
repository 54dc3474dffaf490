package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/processor"
)

const depthInterval = 5 * time.Second

// Run consumes the queue until ctx ends, and reconnects after errors.
func (s *Source) Run(ctx context.Context, p *processor.Processor) error {
	hasConnected := false
	for ctx.Err() == nil {
		var sub *subscription
		err := retry.Policy{IsPermanent: processor.IsFatal}.Do(ctx, func() (err error) {
			sub, err = s.subscribe(ctx, p)
			if ctx.Err() == nil {
				s.config.Report("rabbitmq", "consume", err)
			}
			if settingErr, ok := errors.AsType[*processor.SettingError](err); ok && hasConnected {
				// These settings have worked, so this is an outage: a queue whose node is down is "not found", and
				// a password may be in the middle of a rotation.
				return settingErr.Err
			}
			return err
		})
		if processor.IsFatal(err) {
			return err
		}
		if sub == nil {
			break // ctx has ended
		}
		hasConnected = true
		s.metrics.RecordClaim()
		s.config.Logger.Info("consuming the queue", zap.String("queue", s.config.Queue), zap.Int("prefetch", sub.prefetch))
		if sub.inspectErr != nil {
			s.config.Logger.Warn("the lag omits the messages that wait in the queue", zap.Error(sub.inspectErr))
		}
		s.consume(ctx, p, sub)
		if ctx.Err() == nil {
			s.metrics.RecordLoss()
		} else {
			s.metrics.RecordRelease()
		}
	}
	return nil
}

type subscription struct {
	*session
	tag        string
	prefetch   int
	deliveries <-chan amqp.Delivery
	closed     chan *amqp.Error
}

func (s *Source) subscribe(ctx context.Context, p *processor.Processor) (*subscription, error) {
	// A drain cancels a connection attempt, but needs an established connection for its last acknowledgements.
	lifetime, closeSocket := context.WithCancel(p.HardStop())
	defer context.AfterFunc(ctx, closeSocket)()
	c, err := s.connect(lifetime)
	if err != nil {
		closeSocket()
		return nil, err
	}
	c.closeSocket = closeSocket
	sub := &subscription{
		session: c, tag: "ehbilling-" + s.config.InstanceID, prefetch: min(p.Prefetch(), math.MaxUint16),
		closed: c.NotifyClose(make(chan *amqp.Error, 1)),
	}
	c.cancelConsumer = sync.OnceFunc(func() { _ = c.Cancel(sub.tag, true) })
	if err = c.Qos(sub.prefetch, 0, false); err == nil {
		sub.deliveries, err = c.Consume(s.config.Queue, sub.tag, false, false, false, false, nil)
	}
	if err != nil {
		c.close()
		return nil, wrapSettingError("RABBITMQ_QUEUE", "consume the queue", err)
	}
	return sub, nil
}

// consume returns after a drain, or when the subscription has ended and all its deliveries are done.
//
// After its consumer timeout, the broker requeues the messages and counts a failed delivery for each.
// Resubscribing immediately would repeat that throughout a handler's outage, until a quorum queue's delivery limit
// drops them. So the delivered messages are finished first, and are redelivered once, as duplicates.
func (s *Source) consume(ctx context.Context, p *processor.Processor, sub *subscription) {
	stream := p.Open(ctx, processor.StreamConfig{
		Partition: partition,
		// A lost acknowledgement causes a redelivery, and receiveDeliveries reports the error.
		Done: func(tag int64) { _ = sub.Ack(uint64(tag), false) },
	})
	// The client discards its own buffer when the channel closes; this buffer keeps the messages.
	delivered := make(chan processor.Event, sub.prefetch)
	var newest atomic.Int64
	watching, stopWatching := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { s.watchDepth(watching, sub, func(ready int64) { stream.SetEnd(newest.Load() + ready) }) })
	wg.Go(func() {
		defer close(delivered)
		defer stopWatching()
		if err := s.receiveDeliveries(ctx, sub, delivered, &newest); err != nil {
			s.config.Report("rabbitmq", "consume", err)
		}
	})
	for event := range delivered {
		_ = stream.Feed(event) // It fails only in a drain, which also ends receiveDeliveries.
	}
	if ctx.Err() != nil {
		// Stop deliveries, so that other instances get the messages that arrive during the drain.
		wg.Go(sub.cancelConsumer)
	}
	stream.Flush()
	_ = stream.Drain(p.HardStop()) // There is nothing to save.
	sub.close()
	wg.Wait()
}

// receiveDeliveries returns the reason why the subscription ended, or nil for a drain.
func (s *Source) receiveDeliveries(ctx context.Context, sub *subscription, delivered chan<- processor.Event, newest *atomic.Int64) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case delivery, open := <-sub.deliveries:
			if !open {
				select {
				case reason := <-sub.closed:
					if reason != nil {
						return fmt.Errorf("consume the queue: %w", reason)
					}
				default:
				}
				return errors.New("consume the queue: the broker ended the subscription")
			}
			event := s.newEvent(&delivery, sub.queue.Messages)
			newest.Store(event.Sequence)
			delivered <- event
		}
	}
}

// watchDepth polls the queue's length on a separate channel, because a failed request closes its channel.
func (s *Source) watchDepth(ctx context.Context, sub *subscription, setDepth func(ready int64)) {
	if sub.inspectErr != nil {
		return
	}
	setDepth(int64(sub.queue.Messages))
	ticker := time.NewTicker(depthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		channel, err := sub.connection.Channel()
		if err != nil {
			return
		}
		if queue, err := inspectQueue(channel, s.config.Queue); err == nil {
			setDepth(int64(queue.Messages))
		}
		_ = channel.Close()
	}
}
