// Package rabbitmq feeds a processor from a RabbitMQ queue.
//
// Invariant: a message is acknowledged only after all its calls are done, and is never rejected, and is requeued only
// when its session ends. The broker is the source of truth for unfinished work; there are no positions to store or
// reset.
//
// The user creates the queue. This package checks that it exists, and never declares it.
package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	partition    = "0" // a queue is reported as a single partition
	dialTimeout  = 10 * time.Second
	closeTimeout = 5 * time.Second
)

// Config names the queue. URL and Queue are required.
type Config struct {
	// URL is called for each connection, so that a rotated password is used.
	URL   func() string
	Queue string
	// InstanceID names the connection and the consumer in the broker's listings.
	InstanceID string
	// TLS is for amqps URLs. Without it, the URL's own parameters apply.
	TLS        *tls.Config
	Report     func(dependency, task string, err error)
	Registerer prometheus.Registerer
	Logger     *zap.Logger
}

// Source is a queue.
type Source struct {
	config  Config
	metrics *ownership.Metrics
}

var _ processor.Source = (*Source)(nil)

// New validates config and returns a Source. It does no I/O.
func New(config Config) (*Source, error) {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	if config.Report == nil {
		config.Report = func(string, string, error) {}
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	return &Source{config, ownership.NewMetrics(config.Registerer)}, nil
}

// Validate checks the settings without I/O, and returns a *processor.SettingError for each problem,
// joined. The errors never quote the URL, because it contains the password.
func (c Config) Validate() error {
	var address string
	if c.URL != nil {
		address = c.URL()
	}
	var errs processor.SettingErrors
	if err := validateURL(address); err != nil {
		errs = append(errs, err)
	} else {
		errs.Require(c.TLS == nil || strings.HasPrefix(strings.ToLower(address), "amqps:"), "RABBITMQ_URL", "must start with amqps:// when TLS_CA_FILE is set")
	}
	errs.Require(c.Queue != "", "RABBITMQ_QUEUE", "is required: the queue to read")
	return errors.Join(errs...)
}

// validateURL discards the parsers' errors, which quote the password. A fragment, or an @ in the
// path, is the result of a reserved character in the password.
func validateURL(address string) error {
	_, amqpErr := amqp.ParseURI(address)
	if parsed, err := url.Parse(address); err != nil || amqpErr != nil || parsed.Opaque != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") {
		return processor.NewSettingError("RABBITMQ_URL", "is required, as a URL such as amqps://user:password@host:5671/vhost, with @ / # ? %% in the password percent-encoded")
	}
	return nil
}

// session is a connection with one channel. The queue was found, unless inspectErr is set.
type session struct {
	*amqp.Channel
	connection  *amqp.Connection
	queue       amqp.Queue
	closeSocket context.CancelFunc // closes the socket
	// inspectErr is set if the user may not inspect the queue. Only the queue's length depends on that permission.
	inspectErr error
	// cancelConsumer stops deliveries. It is nil unless the session is a subscription.
	cancelConsumer func()
}

// connect opens a session. The client's calls take no context, so the end of ctx closes the socket.
func (s *Source) connect(ctx context.Context) (_ *session, err error) {
	brokerURL := s.config.URL()
	if err := validateURL(brokerURL); err != nil {
		return nil, err
	}
	ctx, closeSocket := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			closeSocket()
		}
	}()
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("ehbilling " + s.config.InstanceID)
	connection, err := amqp.DialConfig(brokerURL, amqp.Config{
		TLSClientConfig: s.config.TLS.Clone(), // the client writes the server's name into it
		Properties:      properties,
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = socket.Close() })
			// The client clears the deadline after the handshake.
			return socket, socket.SetDeadline(time.Now().Add(dialTimeout))
		},
	})
	if err != nil {
		return nil, wrapSettingError("RABBITMQ_URL", "connect", err)
	}
	c := &session{connection: connection, closeSocket: closeSocket}
	if c.Channel, err = connection.Channel(); err != nil {
		return nil, fmt.Errorf("open a channel: %w", err)
	}
	c.queue, err = inspectQueue(c.Channel, s.config.Queue)
	if reply, replied := errors.AsType[*amqp.Error](err); replied && reply.Code == amqp.AccessRefused {
		c.inspectErr = processor.NewSettingError("RABBITMQ_URL",
			"cannot read the queue's length; RabbitMQ 4.2.6 and 4.3.0 require the configure permission for that: %w", reply)
		c.Channel, err = connection.Channel() // the broker has closed the first
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func inspectQueue(channel *amqp.Channel, name string) (amqp.Queue, error) {
	queue, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
	return queue, wrapSettingError("RABBITMQ_QUEUE", "find the queue", err)
}

// close requeues the unacknowledged messages itself: from RabbitMQ 4.3 a nack does not count toward a delivery limit,
// whereas closing the channel does. It ends the channel before the connection, because that reply proves that the
// acknowledgements arrived.
func (c *session) close() {
	defer c.closeSocket()
	defer time.AfterFunc(closeTimeout, c.closeSocket).Stop()
	if c.cancelConsumer != nil {
		c.cancelConsumer() // or the broker would deliver the requeued messages to this channel again
	}
	_ = c.Nack(0, true, true)
	_ = c.Close()
	_ = c.connection.Close()
}

// wrapSettingError wraps err, as a *processor.SettingError if the broker rejected the request.
func wrapSettingError(setting, action string, err error) error {
	if err == nil {
		return nil
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return processor.NewSettingError("TLS_CA_FILE", "%s: %w", action, err)
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	reply, replied := errors.AsType[*amqp.Error](err)
	if notTLS || replied && (reply.Code == amqp.AccessRefused || reply.Code == amqp.NotFound || reply.Code == amqp.NotAllowed || reply.Code == amqp.ResourceLocked) {
		return processor.NewSettingError(setting, "%s: %w", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}

// newEvent takes the length that the queue had when the delivery's channel was opened.
func (s *Source) newEvent(delivery *amqp.Delivery, backlogCount int) processor.Event {
	isBacklog := delivery.Redelivered || int64(delivery.DeliveryTag) <= int64(backlogCount)
	at := delivery.Timestamp
	if at.IsZero() {
		at = time.Now() // the broker does not record an enqueue time
	}
	return processor.Event{
		Body: delivery.Body, Properties: newProperties(delivery.Headers), Source: s.config.Queue, Partition: partition,
		Sequence:   int64(delivery.DeliveryTag),
		EnqueuedAt: at, HasUnknownAge: isBacklog && delivery.Timestamp.IsZero(),
	}
}
