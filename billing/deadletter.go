package billing

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// DeadLetterState says whether a dead letter still needs an operator, or what one did with it.
type DeadLetterState string

// The states of a dead letter.
const (
	DeadLetterOpen      DeadLetterState = "open"
	DeadLetterReplayed  DeadLetterState = "replayed"
	DeadLetterApplied   DeadLetterState = "applied"
	DeadLetterDiscarded DeadLetterState = "discarded"
)

// DeadLetter is a record that could not become a charge. Its ID is a hash of Raw and of what else determines the record.
type DeadLetter struct {
	ID         string
	Number     int64
	Raw        []byte
	Decoding   Decoding
	ReasonCode ReasonCode
	Reason     string
	// ChargeID is set for a conflict.
	ChargeID string
	// Amounts are those of a conflict. They are zero if an instance of the first release saved it.
	Amounts ConflictAmounts
	// Origin is the position of the latest event that contained it.
	Origin string
	Count  int64
	State  DeadLetterState
	// Actor and Note are those of the latest operator action.
	Actor, Note         string
	FirstSeen, LastSeen time.Time
}

// Amount is an amount in minor units, with its currency.
type Amount struct {
	Minor    int64  `json:"minor"`
	Currency string `json:"currency"`
}

// ConflictAmounts are the charge's total and the event's amount when they last conflicted. They are stored as JSON.
type ConflictAmounts struct {
	Old Amount `json:"old"`
	New Amount `json:"new"`
}

// WithAmounts returns the dead letter with the amounts of the conflict between c and request.
func (d DeadLetter) WithAmounts(c Charge, request event.ChargeRequest) DeadLetter {
	total := c.GetTotal()
	d.Amounts = ConflictAmounts{Old: Amount{total.AmountMinor, total.Currency}, New: Amount{request.AmountMinor, request.Currency}}
	return d
}

// ComputeDeadLetterID returns the ID of the dead letter with these bytes.
func ComputeDeadLetterID(raw []byte) string {
	sum := sha256.Sum256(raw)
	return "dl_" + hex.EncodeToString(sum[:16])
}

// NewInvalidEventReason converts an event.Record's Err.
func NewInvalidEventReason(err error) Reason {
	if errors.Is(err, event.ErrBeforeFirstPeriod) {
		return Reason{ReasonBeforeFirstPeriod, err.Error()}
	}
	return Reason{ReasonInvalidEvent, err.Error()}
}

// DescribeConflict is ChargeRequest.DescribeConflict with an adjustment's total, except that it ignores the request's
// payment method once the charge is paid or closed, and if that method is the one in use or the one that an operator replaced.
func (c Charge) DescribeConflict(request event.ChargeRequest) string {
	if method := request.PaymentMethodID; !slices.Contains(UnpaidStates, c.State) || method == c.MethodID || method == c.ReplacedMethodID {
		request.PaymentMethodID = ""
	}
	return c.GetRequest().DescribeConflict(request)
}

// FindConflict compares the charge with a request that has the same charge id. It reports false for a duplicate.
func (c Charge) FindConflict(request event.ChargeRequest) (reason Reason, found bool) {
	differences := c.DescribeConflict(request)
	if differences == "" || c.IsErased() {
		return Reason{}, false
	}
	return Reason{ReasonConflict, fmt.Sprintf("conflict with %s: %s", c.ChargeID, differences)}, true
}
