package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"

	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/processor/kafka"
	"github.com/ehbilling/ehbilling/processor/rabbitmq"
)

// NewEventHubsConfig converts the settings to the source's type. Without withStorage it omits the Blob settings.
func (s *Settings) NewEventHubsConfig(withStorage bool) eventhubs.Config {
	config := eventhubs.Config{
		ConnectionString: s.Source.HubConnection.Getter(),
		Namespace:        s.Source.HubNamespace,
		Hub:              s.Source.HubName,
		Group:            s.Source.ConsumerGroup,
		WebSockets:       s.Source.HubWebSockets,
		InstanceID:       s.Service.InstanceID,
		Expiry:           s.Checkpoints.OwnershipExpiry,
		Interval:         s.Checkpoints.OwnershipInterval,
		Margin:           s.Stripe.Timeout,
		Start:            s.Checkpoints.Start,
	}
	if withStorage {
		config.BlobConnectionString = s.Checkpoints.BlobConnection.Getter()
		config.BlobAccountURL, config.Container = s.Checkpoints.BlobAccountURL, s.Checkpoints.BlobContainer
	}
	return config
}

// NewKafkaConfig converts the settings to the source's type.
func (s *Settings) NewKafkaConfig() kafka.Config {
	return kafka.Config{
		Brokers:       s.Source.KafkaBrokers,
		Topic:         s.Source.KafkaTopic,
		Group:         s.Source.ConsumerGroup,
		InstanceID:    s.Service.InstanceID,
		TLS:           s.sourceTLS,
		SASLMechanism: s.Source.KafkaMechanism,
		SASLUsername:  s.Source.KafkaUsername,
		SASLPassword:  s.Source.KafkaPassword.Getter(),
		Expiry:        s.Checkpoints.OwnershipExpiry,
		Margin:        s.Stripe.Timeout,
		Start:         s.Checkpoints.Start,
	}
}

// NewRabbitMQConfig converts the settings to the source's type. Without TLS_CA_FILE, the URL configures TLS.
func (s *Settings) NewRabbitMQConfig() rabbitmq.Config {
	return rabbitmq.Config{URL: s.Source.RabbitURL.Value, Queue: s.Source.RabbitQueue, InstanceID: s.Service.InstanceID, TLS: s.sourceTLS}
}

// validateSource leaves the rules of each broker to its Config.Validate, which also checks rotated secrets.
func (s *Settings) validateSource(l *loader) {
	source := &s.Source
	l.matchChoice("SOURCE", &source.Kind, EventHubs, Kafka, RabbitMQ)
	l.validateName("CONSUMER_GROUP", source.ConsumerGroup)
	if source.CAFile != "" || source.Kind == Kafka && source.KafkaTLS {
		s.sourceTLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if source.CAFile != "" {
		var err error
		if s.sourceTLS.RootCAs, err = loadCertificatePool(source.CAFile); err != nil {
			l.addProblem("TLS_CA_FILE", "%v", err)
		}
	}
	switch source.Kind {
	case EventHubs:
		if l.invalid["EVENTHUB_CONNECTION_STRING"] {
			l.invalid["EVENTHUB_NAME"] = true // the unreadable file may have an EntityPath
		}
		l.addSettingErrors(s.NewEventHubsConfig(false).Validate())
		source.HubConnection.setValidator(func(value string) error {
			config := s.NewEventHubsConfig(false)
			config.ConnectionString = func() string { return value }
			return config.Validate()
		})
	case Kafka:
		if source.CAFile != "" && !source.KafkaTLS {
			l.addProblem("KAFKA_TLS", "must be true for %sTLS_CA_FILE to have any effect", Prefix)
		}
		if source.KafkaMechanism != "" {
			l.matchChoice("KAFKA_SASL_MECHANISM", &source.KafkaMechanism, "plain", "scram-sha-256", "scram-sha-512")
		}
		l.addSettingErrors(s.NewKafkaConfig().Validate())
	case RabbitMQ:
		l.addSettingErrors(s.NewRabbitMQConfig().Validate())
		source.RabbitURL.setValidator(func(value string) error {
			config := s.NewRabbitMQConfig()
			config.URL = func() string { return value }
			return config.Validate()
		})
	}
}

func (s *Settings) validateCheckpoints(l *loader) {
	if s.Source.Kind != EventHubs {
		return
	}
	if !l.isSet("BLOB_ACCOUNT_URL") {
		l.requireSetting("BLOB_CONNECTION_STRING", "or set "+Prefix+"BLOB_ACCOUNT_URL to authenticate with Entra")
	}
	s.Checkpoints.BlobContainer = strings.ToLower(s.Checkpoints.BlobContainer)
	l.addSettingErrors(s.NewEventHubsConfig(true).Validate())
	s.Checkpoints.BlobConnection.setValidator(func(value string) error {
		config := s.NewEventHubsConfig(true)
		config.BlobConnectionString = func() string { return value }
		return config.Validate()
	})
}

// addSettingErrors records each *processor.SettingError that is joined in err.
func (l *loader) addSettingErrors(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			l.addSettingErrors(err)
		}
	} else if problem, ok := errors.AsType[*processor.SettingError](err); ok {
		l.addProblem(problem.Setting, "%v", problem.Err)
	}
}

// loadCertificatePool returns the system's certificate authorities and those in the PEM file at path.
func loadCertificatePool(path string) (*x509.CertPool, error) {
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, wrapReadError(err)
	}
	pool, err := x509.SystemCertPool()
	if err == nil && !pool.AppendCertsFromPEM(certificates) {
		err = errors.New("the file contains no PEM certificate")
	}
	return pool, err
}
