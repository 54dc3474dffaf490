package eventhubs

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/go-amqp"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
)

// hubError is a failed call to the hub.
type hubError struct {
	action string
	err    error
}

func wrapHubError(action string, err error) error {
	if err == nil {
		return nil
	}
	if hasCondition(err, amqp.ErrCondStolen) {
		err = fmt.Errorf("another program reads this consumer group exclusively (with an epoch); stop it, or change EHBILLING_CONSUMER_GROUP: %w", err)
	}
	if hasCondition(err, "com.microsoft:argument-error") || hasCondition(err, "com.microsoft:georeplication:invalid-offset") {
		err = fmt.Errorf("%w: %w", checkpoint.ErrPositionRejected, err)
	}
	return &hubError{action, err}
}

func (e *hubError) Error() string {
	return "event hub: " + e.action + ": " + strings.Join(strings.Fields(e.err.Error()), " ")
}

func (e *hubError) Unwrap() error { return e.err }

// Dependency returns the name under which the error is reported to the health monitor.
func (*hubError) Dependency() string { return "hub" }

// hasCondition searches the error's text, because the SDK's errors do not unwrap.
func hasCondition(err error, condition amqp.ErrCond) bool {
	return err != nil && strings.Contains(err.Error(), string(condition))
}

// hasStatus checks the status of the reply to a token or management request.
func hasStatus(err error, status int) bool {
	reply, ok := errors.AsType[interface {
		error
		RPCCode() int
	}](err)
	return ok && reply.RPCCode() == status
}

// isUnauthorized recognizes three forms, because only some of the SDK's calls set the error code.
func isUnauthorized(err error) bool {
	cause, ok := errors.AsType[*azeventhubs.Error](err)
	return ok && cause.Code == azeventhubs.ErrorCodeUnauthorizedAccess ||
		hasStatus(err, http.StatusUnauthorized) || hasCondition(err, amqp.ErrCondUnauthorizedAccess)
}

// wrapSettingError adds the responsible setting to the error of a failed call. If the service answers "not found",
// that is notFoundSetting, whose value is value.
func (h *hub) wrapSettingError(err error, notFoundSetting, value string) error {
	switch {
	case err == nil:
		return nil
	case isUnauthorized(err):
		if err := checkSASExpiry(h.setting, readSecret(h.config.ConnectionString)); err != nil {
			return err
		}
		return processor.NewSettingError(h.setting, "access was refused; check the key and its rights, or that the identity is an "+
			"Azure Event Hubs Data Receiver (Data Sender, to send): %w", err)
	case hasStatus(err, http.StatusNotFound), hasCondition(err, amqp.ErrCondNotFound):
		return processor.NewSettingError(notFoundSetting, "%s has no %q: %w", h.namespace, value, err)
	case hasCondition(err, amqp.ErrCondStolen):
		return err
	}
	return addSettingHint(h.setting, err)
}

// addSettingHint mentions a setting in an error that may also be an outage.
func addSettingHint(setting string, err error) error {
	return fmt.Errorf("%w (if it is not down, check EHBILLING_%s)", err, setting)
}
