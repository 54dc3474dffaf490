package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ehbilling/ehbilling/processor"
)

// settingByErrorCode maps a broker's error code to the setting that causes it. Any other error is an outage.
var settingByErrorCode = map[*kerr.Error]string{
	kerr.UnknownTopicOrPartition:   "KAFKA_TOPIC",
	kerr.InvalidTopicException:     "KAFKA_TOPIC",
	kerr.TopicAuthorizationFailed:  "KAFKA_TOPIC",
	kerr.InvalidGroupID:            "CONSUMER_GROUP",
	kerr.GroupAuthorizationFailed:  "CONSUMER_GROUP",
	kerr.InconsistentGroupProtocol: "CONSUMER_GROUP",
	kerr.SaslAuthenticationFailed:  "KAFKA_SASL_PASSWORD",
	kerr.UnsupportedSaslMechanism:  "KAFKA_SASL_MECHANISM",
	kerr.IllegalSaslState:          "KAFKA_SASL_MECHANISM",
	kerr.InvalidSessionTimeout:     "OWNERSHIP_EXPIRY",
	kerr.FencedInstanceID:          "INSTANCE_ID",
}

// brokerError distinguishes Kafka's errors from the ledger's, because the tracker returns both.
type brokerError struct{ error }

func (e brokerError) Unwrap() error { return e.error }

// wrapBrokerError wraps an error from Kafka, as a *processor.SettingError if a setting causes it.
func wrapBrokerError(action string, err error) error {
	if err == nil {
		return nil
	}
	if _, isClosed := errors.AsType[*kgo.ErrFirstReadEOF](err); isClosed || errors.Is(err, io.EOF) {
		action += " (the broker closed the connection; if that persists, check KAFKA_TLS and the KAFKA_SASL settings)"
	}
	err = brokerError{fmt.Errorf("%s: %w", action, err)}
	code, _ := errors.AsType[*kerr.Error](err)
	setting := settingByErrorCode[code]
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		setting = "TLS_CA_FILE"
	}
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		setting = "KAFKA_TLS"
	}
	if setting != "" {
		return &processor.SettingError{Setting: setting, Err: err}
	}
	return err
}

// isRebalancing reports whether a request failed only because the group is rebalancing.
func isRebalancing(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration)
}
