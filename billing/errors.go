package billing

import (
	"errors"
	"fmt"
)

var (
	// ErrNotAllowed matches the errors that say why an action does not apply to a charge or dead letter.
	ErrNotAllowed = errors.New("not allowed")
	// ErrNoStripe is returned by a command that must call Stripe and has no API key.
	ErrNoStripe = errors.New("this command needs Stripe: set EHBILLING_STRIPE_API_KEY")
)

type notAllowedError string

func (e notAllowedError) Error() string { return string(e) }
func (notAllowedError) Unwrap() error   { return ErrNotAllowed }

// NewNotAllowedError returns an error that has the formatted text and matches ErrNotAllowed.
func NewNotAllowedError(format string, args ...any) error {
	return notAllowedError(fmt.Sprintf(format, args...))
}

// IsPermanent reports whether err is one that no retry can fix.
func IsPermanent(err error) bool {
	return errors.Is(err, ErrSettingsChanged) || errors.Is(err, ErrNoStripe) || errors.Is(err, ErrNotAllowed)
}
