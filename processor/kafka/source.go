// Package kafka feeds a processor from a Kafka topic.
//
// Invariant: only the watermark is committed, and only after the ledger has it. The consumer group decides who
// reads a partition; package checkpoint decides from which offset. A revoked partition is drained before the group
// reassigns it, and a lost one stops immediately.
//
// The client that is the group's member fetches nothing, so a slow call cannot delay a heartbeat. Each owned
// partition has its own client, so a stalled partition blocks no other.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
)

const (
	// clientID distinguishes ehbilling's members of a group from another system's.
	clientID = "ehbilling"
	// minSessionTimeout is the shortest session timeout that brokers accept by default.
	minSessionTimeout = 6 * time.Second
	// retryTimeout limits the client's own retries. It is short because callers retry too, and report each error.
	retryTimeout = 5 * time.Second
	// stepTimeout limits one operation on the brokers and the ledger.
	stepTimeout = 30 * time.Second
)

// Config names the topic and the group. Run also needs InstanceID.
type Config struct {
	Brokers []string
	Topic   string
	Group   string
	// InstanceID is the static member id. An instance that restarts with the same id resumes immediately.
	InstanceID string

	TLS *tls.Config // nil for plain text
	// SASLMechanism is empty, plain, scram-sha-256 or scram-sha-512.
	SASLMechanism string
	SASLUsername  string
	// SASLPassword is called for each connection, so that a rotated password is used.
	SASLPassword func() string

	// Expiry is the group's session timeout. The default is 2 minutes.
	Expiry time.Duration
	// Margin is how long a guarded step may take. A Guard waits while less
	// than that is left of the session.
	Margin time.Duration

	Start  checkpoint.Start
	Mirror checkpoint.Mirror // optional

	Report     func(dependency, task string, err error)
	Logger     *zap.Logger
	Registerer prometheus.Registerer
}

// Source is a topic, read by one consumer group.
type Source struct {
	config  Config
	options []kgo.Opt // for every client
	client  *kgo.Client
	log     topicLog
	offsets *offsetStore
	tracker *checkpoint.Tracker
	metrics *ownership.Metrics
	// refreshInterval is how often end offsets, added partitions and a recreated topic are checked.
	refreshInterval time.Duration
}

var _ processor.CheckpointedSource = (*Source)(nil)

// New validates config and returns a Source. It does no I/O.
func New(config Config) (*Source, error) {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	config.Expiry = max(minSessionTimeout, cmp.Or(config.Expiry, ownership.DefaultExpiry))
	if config.Report == nil {
		config.Report = func(string, string, error) {}
	}
	err := config.Validate()
	if config.Expiry <= config.Margin {
		err = errors.Join(err, processor.NewSettingError("OWNERSHIP_EXPIRY", "%s must exceed Config.Margin (%s), for which a partition stays owned after a Guard returns", config.Expiry, config.Margin))
	}
	if err != nil {
		return nil, err
	}
	s := &Source{config: config, options: config.buildClientOptions(), refreshInterval: 5 * time.Second}
	s.client, err = s.newClient(kgo.RetryTimeout(retryTimeout), kgo.RecordDeliveryTimeout(stepTimeout),
		kgo.ProducerBatchCompression(kgo.NoCompression())) // not every tier of Event Hubs takes compressed batches
	if err != nil {
		return nil, err
	}
	s.log = topicLog{client: s.client, topic: config.Topic}
	s.offsets = &offsetStore{client: s.client, config: &s.config}
	s.metrics = ownership.NewMetrics(config.Registerer)
	sourcePrefix := "kafka/" + config.Topic + "/"
	s.tracker = checkpoint.New(checkpoint.Config{
		Source: sourcePrefix + config.Group, SourcePrefix: sourcePrefix,
		Log: s.log, Store: s.offsets, Mirror: config.Mirror,
		Start: config.Start, FindOtherConsumer: s.findOtherConsumer, Logger: config.Logger,
	})
	return s, nil
}

var brokerPattern = regexp.MustCompile(`^([\w.-]+|\[[^/@\]]+\])(:\d{1,5})?$`)

// Validate checks the connection settings without I/O, and returns a *processor.SettingError for each
// problem, joined. The errors never quote a value, because it may be a misplaced secret.
func (c Config) Validate() error {
	var errs processor.SettingErrors
	isMalformed := func(broker string) bool { return !brokerPattern.MatchString(broker) }
	errs.Require(len(c.Brokers) > 0 && !slices.ContainsFunc(c.Brokers, isMalformed),
		"KAFKA_BROKERS", "is required, as host:port pairs such as kafka-1:9092,kafka-2:9092, with no scheme")
	errs.Require(c.Topic != "", "KAFKA_TOPIC", "is required: the topic to read")
	errs.Require(c.Group != "", "CONSUMER_GROUP", "is required")
	mechanism, hasPassword := strings.ToLower(c.SASLMechanism), c.SASLPassword != nil && c.SASLPassword() != ""
	if mechanism != "" || c.SASLUsername != "" || hasPassword {
		errs.Require(slices.Contains([]string{"plain", "scram-sha-256", "scram-sha-512"}, mechanism),
			"KAFKA_SASL_MECHANISM", "expected plain, scram-sha-256 or scram-sha-512")
		errs.Require(c.SASLUsername != "", "KAFKA_SASL_USERNAME", "is required with SASL")
		errs.Require(hasPassword, "KAFKA_SASL_PASSWORD", "is required with SASL")
		errs.Require(mechanism != "plain" || c.TLS != nil || !slices.ContainsFunc(c.Brokers, isRemote),
			"KAFKA_TLS", "must be true with SASL PLAIN, which does not encrypt the password")
	}
	return errors.Join(errs...)
}

func isRemote(broker string) bool {
	host, _, _ := net.SplitHostPort(broker)
	return !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback()
}

func (c Config) buildClientOptions() []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID(clientID), kgo.DisableClientMetrics(), kgo.MetadataMinAge(time.Second)}
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(c.TLS))
	}
	scramAuth := func(context.Context) (scram.Auth, error) {
		return scram.Auth{User: c.SASLUsername, Pass: c.SASLPassword()}, nil
	}
	switch strings.ToLower(c.SASLMechanism) {
	case "plain":
		options = append(options, kgo.SASL(plain.Plain(func(context.Context) (plain.Auth, error) {
			return plain.Auth{User: c.SASLUsername, Pass: c.SASLPassword()}, nil
		})))
	case "scram-sha-256":
		options = append(options, kgo.SASL(scram.Sha256(scramAuth)))
	case "scram-sha-512":
		options = append(options, kgo.SASL(scram.Sha512(scramAuth)))
	}
	return options
}

func (s *Source) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(s.options, options)...)
	if err != nil {
		return nil, &processor.SettingError{Setting: "KAFKA_BROKERS", Err: err}
	}
	return client, nil
}

// Verify compares the group's commits with the ledger's positions.
func (s *Source) Verify(ctx context.Context) error { return runWithTimeout(ctx, s.tracker.Verify) }

// Close releases the connections.
func (s *Source) Close(context.Context) error {
	s.client.Close()
	return nil
}

func runWithTimeout(ctx context.Context, operation func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return operation(ctx)
}
