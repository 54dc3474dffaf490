// Package selector converts the selectors that a user types, as flags or as query parameters, to ledger filters.
//
// Invariant: invalid or blank input is an error and never widens a selection.
package selector

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
)

// An Error reports an invalid selection, as opposed to a failure of the ledger.
type Error struct{ error }

// NewError marks err as an error of the selection.
func NewError(err error) Error { return Error{err} }

// A Parameter is one selector. The caller passes each occurrence of Name to Value.Set.
type Parameter struct {
	Name, Description string
	Value             Value
	// Choices lists the valid values, or is nil for free text.
	Choices []string
}

// Charges selects the charges that match every field that is set.
type Charges struct {
	States                                             []billing.State
	ReasonCodes                                        []billing.ReasonCode
	Period, Customer, Account, Order, Reason, Currency Text
}

// Parameters returns the parameters that set the fields of s.
func (s *Charges) Parameters() []Parameter {
	return []Parameter{
		newListParameter("state", "only charges in one of these states", &s.States, billing.States),
		newListParameter("reason-code", "only charges with one of these reason codes", &s.ReasonCodes, billing.ChargeReasonCodes),
		{"reason", "only charges whose reason contains this text, ignoring case", &s.Reason, nil},
		{"period", "only charges of this billing period, such as 2026-10, 'Oct 2026' or last", &s.Period, nil},
		{"customer", "only charges of this Stripe customer", &s.Customer, nil},
		{"account", "only charges of this account", &s.Account, nil},
		{"order", "only charges of this order", &s.Order, nil},
		{"currency", "only charges in this currency, such as usd", &s.Currency, nil},
	}
}

// IsSet reports whether any selector is set.
func (s *Charges) IsSet() bool {
	return len(s.States)+len(s.ReasonCodes) > 0 || cmp.Or(s.Period, s.Customer, s.Account, s.Order, s.Reason, s.Currency) != ""
}

// BuildFilter returns the ledger filter for s.
func (s *Charges) BuildFilter(kind event.PeriodKind) (ledger.ChargeFilter, error) {
	if s.Currency != "" && !money.IsCurrency(string(s.Currency)) {
		return ledger.ChargeFilter{}, Error{fmt.Errorf("--currency %q: expected a currency code such as usd", s.Currency)}
	}
	period, err := ParsePeriodOrMonth(kind, s.Period, time.Now())
	var month string
	if IsMonthOfDays(kind, period) {
		month, period = period, ""
	}
	return ledger.ChargeFilter{
		States: s.States, ReasonCodes: s.ReasonCodes, Reason: string(s.Reason), Period: period, Month: month,
		CustomerID: string(s.Customer), AccountID: string(s.Account), OrderID: string(s.Order), Currency: strings.ToLower(string(s.Currency)),
	}, err
}

// DeadLetters selects the dead letters that match every field that is set. State defaults to open.
type DeadLetters struct {
	ReasonCodes                     []billing.ReasonCode
	State, Period, Customer, Reason Text
}

const anyDeadLetterState = "all"

var deadLetterStates = []billing.DeadLetterState{
	billing.DeadLetterOpen, billing.DeadLetterReplayed, billing.DeadLetterApplied, billing.DeadLetterDiscarded, anyDeadLetterState,
}

// Parameters returns the parameters that set the fields of s.
func (s *DeadLetters) Parameters() []Parameter {
	states := billing.ToStrings(deadLetterStates)
	return []Parameter{
		{"state", strings.Join(states, ", ") + " (default open)", &s.State, states},
		newListParameter("reason-code", "only dead letters with one of these reason codes", &s.ReasonCodes, billing.DeadLetterReasonCodes),
		{"reason", "only dead letters whose reason contains this text, ignoring case", &s.Reason, nil},
		{"period", "only conflicts with a charge of this billing period, such as 2026-10, 'Oct 2026' or last", &s.Period, nil},
		{"customer", "only conflicts with a charge of this Stripe customer", &s.Customer, nil},
	}
}

// IsSet reports whether any selector is set.
func (s *DeadLetters) IsSet() bool {
	return len(s.ReasonCodes) > 0 || cmp.Or(s.State, s.Period, s.Customer, s.Reason) != ""
}

// BuildFilter returns the ledger filter for s.
func (s *DeadLetters) BuildFilter(kind event.PeriodKind) (ledger.DeadLetterFilter, error) {
	state, err := parseChoice(cmp.Or(string(s.State), string(billing.DeadLetterOpen)), deadLetterStates)
	if err != nil {
		return ledger.DeadLetterFilter{}, Error{fmt.Errorf("--state %q: %w", s.State, err)}
	}
	if state == anyDeadLetterState {
		state = ""
	}
	period, err := ParsePeriodOrMonth(kind, s.Period, time.Now())
	return ledger.DeadLetterFilter{
		State: state, ReasonCodes: s.ReasonCodes, Reason: string(s.Reason), Period: period, CustomerID: string(s.Customer),
	}, err
}

// ParsePeriod parses a period as an event's is parsed, and also accepts "this" and "last", relative to now in UTC.
func ParsePeriod(kind event.PeriodKind, text Text, now time.Time) (string, error) {
	if text == "" {
		return "", nil
	}
	current := now.UTC().Format(kind.Layout())
	switch strings.TrimRight(strings.TrimSuffix(strings.ToLower(string(text)), string(kind)), " -_") {
	case "this", "current":
		return current, nil
	case "last", "previous":
		return kind.Start(current).Add(-time.Second).Format(kind.Layout()), nil
	}
	period, err := kind.Parse(string(text))
	if err != nil {
		return "", Error{fmt.Errorf("--period %w", err)}
	}
	return period, nil
}

// The prefixes of ids, for ParseIDs.
const (
	ChargeIDPrefix     = "chg_"
	DeadLetterIDPrefix = "dl_"
)

// ParseIDs returns the distinct ids in args, which may be separated by commas or spaces.
// A selection must have either ids or selectors, so the result is empty only if hasSelectors is true.
func ParseIDs(args []string, prefix string, hasSelectors bool) ([]string, error) {
	var ids []string
	seen := map[string]bool{}
	for id := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(args, " "), ",", " ")) {
		if !strings.HasPrefix(id, prefix) || !ledger.IsText(id) {
			return nil, Error{fmt.Errorf("invalid id %q: expected the prefix %s; for other ids use a selector such as --customer", id, prefix)}
		}
		if !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
	if hasSelectors == (len(ids) > 0) {
		return nil, Error{errors.New("give either ids or selectors such as --state and --period")}
	}
	return ids, nil
}
