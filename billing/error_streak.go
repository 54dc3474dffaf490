package billing

import (
	"maps"
	"regexp"
	"slices"
	"time"
)

const (
	// AccountErrorCustomerCount is the number of different customers in a row whose error shows a fault of the Stripe account.
	AccountErrorCustomerCount = 50
	// accountErrorSuppression is how long after a resume the same error does not pause again, unless a request succeeds.
	accountErrorSuppression = time.Hour
	// maxStreakCharges bounds the streak when few customers have many charges. Further ones of those customers stay failed.
	maxStreakCharges = 1000
)

// ErrorSignature is equal for the errors that differ only in the ids and numbers that they quote.
type ErrorSignature struct {
	Operation StripeOperation `json:"operation"`
	Pattern   string          `json:"pattern"`
}

var variableText = regexp.MustCompile(`\b(acct|ba|card|ch|cus|pi|pm|req|src)_\w+|\w*\d\w*`)

// ComputeSignature returns the error's ErrorSignature.
func (e *StripeError) ComputeSignature() ErrorSignature {
	return ErrorSignature{e.Operation, variableText.ReplaceAllString(e.Message, "*")}
}

// ErrorStreak is the latest series of equal Stripe errors, on all instances, with no success of that operation between them.
type ErrorStreak struct {
	// Revision is the precondition of ControlStore.SaveErrorStreak.
	Revision int64 `json:"revision"`

	Error ErrorSignature `json:"error,omitzero"`
	// CustomerIDs has the customer of each charge that got Error, by charge id.
	CustomerIDs map[string]string `json:"customerIds,omitempty"`

	// PausedBy is the error that last paused charging. ResumedAt is when it first recurred after the resume.
	PausedBy  ErrorSignature `json:"pausedBy,omitzero"`
	ResumedAt time.Time      `json:"resumedAt,omitzero"`
	// ChargeIDsToHold are the charges of the streak that paused charging, until an instance has held them all.
	ChargeIDsToHold []string `json:"chargeIdsToHold,omitempty"`
}

// WithError adds a charge that got the error while charging was not paused.
func (s ErrorStreak) WithError(c Charge, signature ErrorSignature, now time.Time) ErrorStreak {
	if signature == s.PausedBy {
		if s.ResumedAt.IsZero() {
			s.ResumedAt = now
		}
		if now.Sub(s.ResumedAt) < accountErrorSuppression {
			return s
		}
	}
	customerIDs := map[string]string{}
	if signature == s.Error {
		maps.Copy(customerIDs, s.CustomerIDs)
	}
	if len(customerIDs) < maxStreakCharges || !slices.Contains(slices.Collect(maps.Values(customerIDs)), c.CustomerID) {
		customerIDs[c.ChargeID] = c.CustomerID
	}
	s.Error, s.CustomerIDs = signature, customerIDs
	return s
}

// IsAccountWide reports whether enough different customers got the error to pause charging.
func (s ErrorStreak) IsAccountWide() bool {
	return len(slices.Compact(slices.Sorted(maps.Values(s.CustomerIDs)))) >= AccountErrorCustomerCount
}

// WithPause ends the streak, and remembers its error as the cause of the pause.
func (s ErrorStreak) WithPause() ErrorStreak {
	return ErrorStreak{Revision: s.Revision, PausedBy: s.Error, ChargeIDsToHold: slices.Sorted(maps.Keys(s.CustomerIDs))}
}

// AwaitsResume reports whether an error paused charging, and no request has been made since.
func (s ErrorStreak) AwaitsResume() bool {
	return s.PausedBy != ErrorSignature{} && s.ResumedAt.IsZero()
}

// IsEndedBy reports whether a success of the operation changes the streak. A create that
// succeeds says nothing about an error of every confirm.
func (s ErrorStreak) IsEndedBy(operation StripeOperation) bool {
	return s.Error.Operation == operation || s.PausedBy.Operation == operation
}

// WithSuccess forgets the errors of the operation.
func (s ErrorStreak) WithSuccess(operation StripeOperation) ErrorStreak {
	if s.Error.Operation == operation {
		s.Error, s.CustomerIDs = ErrorSignature{}, nil
	}
	if s.PausedBy.Operation == operation {
		s.PausedBy, s.ResumedAt = ErrorSignature{}, time.Time{}
	}
	return s
}

// IsRejected reports whether the charge failed with one of the errors that an ErrorStreak counts.
func (c Charge) IsRejected() bool {
	return c.State == Failed && slices.Contains([]ReasonCode{ReasonRequestRejected, ReasonMethodNotAllowed, ReasonMandateRequired}, c.ReasonCode)
}
