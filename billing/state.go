package billing

import (
	"fmt"
	"slices"
)

// State is the state of a charge.
type State string

// The states of a charge.
const (
	Pending        State = "pending"
	Prepared       State = "prepared"
	Succeeded      State = "succeeded"
	Processing     State = "processing"
	RequiresAction State = "requires_action"
	Declined       State = "declined"
	Failed         State = "failed"
	Held           State = "held"
	PaidElsewhere  State = "paid_elsewhere"
	Canceled       State = "canceled"
	Skipped        State = "skipped"

	// noRow is the state of a charge that is not in the ledger.
	noRow State = ""
)

var (
	// States lists every state, in the order that reports show them.
	States = []State{Succeeded, PaidElsewhere, Processing, Pending, Prepared, RequiresAction, Declined, Failed, Held, Canceled, Skipped}
	// UnpaidStates are the states in which a charge can still be canceled or changed.
	UnpaidStates = []State{Pending, Prepared, RequiresAction, Declined, Failed, Held}
	// RetryableStates are the states in which an attempt has ended without a payment.
	RetryableStates = []State{RequiresAction, Declined, Failed}
)

// InProgress reports whether ehbilling, and not the bank, the customer or an operator, takes the next step.
func (s State) InProgress() bool { return s == Pending || s == Prepared }

// IsPaidOrProcessing reports whether Stripe has collected the charge or is collecting it.
func (s State) IsPaidOrProcessing() bool { return s == Succeeded || s == Processing }

// CountsTowardCap reports whether money has moved, or can move without another check of the caps.
func (s State) CountsTowardCap() bool { return s != Held && s != Canceled && s != Skipped }

// Action names a change in a charge's history.
type Action string

// The actions. Their values are stored in the ledger.
const (
	ActionReceived       Action = "admitted"       // the first event arrived
	ActionIntentAttached Action = "bound"          // the row got a PaymentIntent and a payment method
	ActionAdopted        Action = "adopted"        // a PaymentIntent or an outcome was found by listing Stripe
	ActionRekeyed        Action = "rekeyed"        // the attempt got a new idempotency key
	ActionRecorded       Action = "recorded"       // Stripe returned an outcome
	ActionReversed       Action = "reversed"       // the payment was refunded or disputed
	ActionRebuilt        Action = "rebuilt"        // the row was created from Stripe's metadata
	ActionDeferred       Action = "left"           // requests kept failing, so the sweeper continues
	ActionPaused         Action = "paused"         // a pause held a charge in progress, or one that an account-wide error failed
	ActionHeld           Action = "held"           // an external payment was found for a charge in progress
	ActionResumed        Action = "resumed"        // the pause ended
	ActionRetried        Action = "retried"        // the retry schedule or an operator started another attempt
	ActionMethodChanged  Action = "method_changed" // the customer's new payment method started another attempt
	ActionLinkUsed       Action = "link_used"      // the customer started another attempt through a payment link
	ActionReleased       Action = "released"       // an operator lifted a hold
	ActionApproved       Action = "approved"       // an operator approved the amount
	ActionBecameDue      Action = "became_due"     // its period came within MaxAdvance
	ActionCanceled       Action = "canceled"       // an operator canceled the charge
	ActionMarkedPaid     Action = "marked_paid"    // an operator recorded a payment made another way
	ActionImported       Action = "imported"       // another system billed it
	ActionCorrected      Action = "corrected"      // a conflicting event replaced its terms
)

// The actions of adjustments. All but the last two leave a paid charge in its state.
const (
	ActionAdjusted           Action = "adjusted"            // an operator stated the total
	ActionAdjustmentRestored Action = "adjustment_restored" // the total was found in Stripe's metadata
	ActionAdjustmentStopped  Action = "adjustment_stopped"  // the adjustment needs an operator
	ActionAdjustmentFinished Action = "adjustment_finished" // nothing is left to refund, and any supplement exists
	ActionSupplementCreated  Action = "supplement_created"  // a supplement was inserted
	ActionSupplemented       Action = "supplemented"        // the hold rules first ran for a supplement
)

// transition allows a change from any state in from to any state in to.
type transition struct{ from, to []State }

// stripeOutcomes are the transitions that Stripe decides. A payment is recorded from any state.
var stripeOutcomes = []transition{
	{from: allowAlso(UnpaidStates, Processing, PaidElsewhere, Canceled, Skipped), to: []State{Succeeded, Processing}},
	{from: allowAlso(UnpaidStates, Processing), to: RetryableStates},
	{from: []State{Pending}, to: []State{Skipped}},
	{from: []State{Processing}, to: []State{PaidElsewhere, Canceled}},
}

// transitions lists the state changes that each action may make. Every ledger write is checked against it.
var transitions = map[Action][]transition{
	ActionReceived:          {{from: []State{noRow}, to: []State{Pending, Held, Skipped}}},
	ActionRebuilt:           {{from: []State{noRow}, to: allowAlso(RetryableStates, Pending, Succeeded, Processing)}},
	ActionIntentAttached:    {{from: []State{Pending}, to: []State{Prepared}}},
	ActionRecorded:          stripeOutcomes,
	ActionAdopted:           stripeOutcomes,
	ActionPaused:            {{from: []State{Pending, Prepared, Failed}, to: []State{Held}}},
	ActionRekeyed:           {{from: []State{Prepared}, to: []State{Pending}}},
	ActionHeld:              {{from: []State{Pending, Prepared}, to: []State{Held}}},
	ActionResumed:           {{from: []State{Held}, to: []State{Pending, Prepared}}},
	ActionReleased:          {{from: []State{Held}, to: []State{Pending, Prepared}}},
	ActionApproved:          {{from: []State{Held}, to: []State{Pending, Prepared}}},
	ActionBecameDue:         {{from: []State{Held}, to: []State{Pending, Prepared}}},
	ActionRetried:           {{from: allowAlso(RetryableStates, Pending), to: []State{Pending, Held}}},
	ActionMethodChanged:     {{from: RetryableStates, to: []State{Pending, Held}}},
	ActionLinkUsed:          {{from: RetryableStates, to: []State{Pending, Held}}},
	ActionSupplementCreated: {{from: []State{noRow}, to: []State{Pending}}},
	ActionSupplemented:      {{from: []State{Pending}, to: []State{Held}}},
	ActionCanceled:          {{from: UnpaidStates, to: []State{Canceled}}},
	ActionMarkedPaid:        {{from: allowAlso(UnpaidStates, Canceled), to: []State{PaidElsewhere}}},
	ActionImported:          {{from: allowAlso(UnpaidStates, noRow, Canceled, Skipped), to: []State{PaidElsewhere}}},
	ActionCorrected:         {{from: allowAlso(UnpaidStates, Canceled, Skipped), to: []State{Pending, Held, Skipped}}},
}

func allowAlso(states []State, more ...State) []State { return slices.Concat(states, more) }

// AppliesTo reports whether the action can change a charge in the given state.
func (a Action) AppliesTo(state State) bool {
	return slices.ContainsFunc(transitions[a], func(t transition) bool { return slices.Contains(t.from, state) })
}

// CheckTransition returns an ErrNotAllowed error unless the action may change the state from one value to the other.
// A write that keeps the state is always allowed.
func (a Action) CheckTransition(from, to State) error {
	allows := func(t transition) bool { return slices.Contains(t.from, from) && slices.Contains(t.to, to) }
	if from == to || slices.ContainsFunc(transitions[a], allows) {
		return nil
	}
	return fmt.Errorf("%w: action %q cannot change the state from %q to %q", ErrNotAllowed, a, from, to)
}
