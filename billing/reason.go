package billing

// ReasonCode is the machine-readable form of a reason. Code, SQL and selectors branch on it, never on the text.
type ReasonCode string

// The reason codes of charges.
const (
	ReasonPaused                 ReasonCode = "paused"
	ReasonPossibleDuplicate      ReasonCode = "possible_duplicate"
	ReasonFuturePeriod           ReasonCode = "future_period"
	ReasonOverGrowthLimit        ReasonCode = "over_growth_limit"
	ReasonAwaitingApproval       ReasonCode = "awaiting_approval"
	ReasonOverChargeCap          ReasonCode = "over_charge_cap"
	ReasonOverCustomerCap        ReasonCode = "over_customer_cap"
	ReasonZeroAmount             ReasonCode = "zero_amount"
	ReasonAmountTooSmall         ReasonCode = "amount_too_small"
	ReasonNoPaymentMethod        ReasonCode = "no_payment_method"
	ReasonResourceMissing        ReasonCode = "resource_missing"
	ReasonRequestRejected        ReasonCode = "request_rejected"
	ReasonMethodNotAllowed       ReasonCode = "payment_method_not_allowed"
	ReasonMandateRequired        ReasonCode = "mandate_required"
	ReasonPaymentDeclined        ReasonCode = "payment_declined"
	ReasonAuthenticationRequired ReasonCode = "authentication_required"
	ReasonIntentCanceled         ReasonCode = "intent_canceled"
	ReasonOperatorActionLost     ReasonCode = "operator_action_lost"
	ReasonRebuilt                ReasonCode = "rebuilt"
	ReasonStripeError            ReasonCode = "stripe_error"
	ReasonCanceledByOperator     ReasonCode = "canceled_by_operator"
	ReasonMarkedPaid             ReasonCode = "marked_paid"
	ReasonImported               ReasonCode = "imported"
	ReasonAlsoPaidElsewhere      ReasonCode = "also_paid_elsewhere"
)

// The reason codes of adjustments. The last is that of a canceled supplement, and the others of a paid charge.
const (
	ReasonAdjusting            ReasonCode = "adjusting"
	ReasonRefundFailed         ReasonCode = "refund_failed"
	ReasonRefundRejected       ReasonCode = "refund_rejected"
	ReasonRefundUnknown        ReasonCode = "refund_unknown"
	ReasonRefundNotPermitted   ReasonCode = "refund_not_permitted"
	ReasonPaymentDisputed      ReasonCode = "payment_disputed"
	ReasonManualRefundRequired ReasonCode = "manual_refund_required"
	ReasonSuperseded           ReasonCode = "superseded"
)

// The reason codes of dead letters.
const (
	ReasonInvalidEvent      ReasonCode = "invalid_event"
	ReasonBeforeFirstPeriod ReasonCode = "before_first_period"
	ReasonConflict          ReasonCode = "conflict"
)

// HoldReasonCodes lists the codes of held charges, in the order of the hold rules.
var HoldReasonCodes = []ReasonCode{
	ReasonPossibleDuplicate, ReasonFuturePeriod, ReasonOverGrowthLimit, ReasonOverChargeCap, ReasonOverCustomerCap, ReasonAwaitingApproval, ReasonPaused,
}

// ChargeReasonCodes lists every code that a charge can have.
var ChargeReasonCodes = []ReasonCode{
	ReasonMethodNotAllowed, ReasonMandateRequired,
	ReasonPossibleDuplicate, ReasonFuturePeriod, ReasonOverGrowthLimit, ReasonAwaitingApproval,
	ReasonPaused, ReasonOverChargeCap, ReasonOverCustomerCap, ReasonZeroAmount, ReasonAmountTooSmall, ReasonNoPaymentMethod,
	ReasonResourceMissing, ReasonRequestRejected, ReasonPaymentDeclined, ReasonAuthenticationRequired, ReasonIntentCanceled,
	ReasonOperatorActionLost, ReasonRebuilt, ReasonStripeError, ReasonCanceledByOperator, ReasonMarkedPaid, ReasonImported,
	ReasonAlsoPaidElsewhere,
	ReasonAdjusting, ReasonRefundFailed, ReasonRefundRejected, ReasonRefundUnknown, ReasonRefundNotPermitted, ReasonPaymentDisputed,
	ReasonManualRefundRequired, ReasonSuperseded,
}

// DeadLetterReasonCodes lists every code that a dead letter can have.
var DeadLetterReasonCodes = []ReasonCode{ReasonInvalidEvent, ReasonBeforeFirstPeriod, ReasonConflict}

// Reason says why a charge is in its state: a code for programs, and a text for people.
type Reason struct {
	Code ReasonCode
	Text string
}

// Instances of the first release compare these two texts, so they cannot change while one may share the ledger.
var (
	PausedReason            = Reason{ReasonPaused, "charging is paused"}
	AlsoPaidElsewhereReason = Reason{ReasonAlsoPaidElsewhere, "paid through Stripe although it was marked paid elsewhere"}
)
