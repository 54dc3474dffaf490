package billing

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Options are what packages payment and operator both need.
type Options struct {
	Policy

	Ledger Ledger
	Rules  event.Rules
	// Source names the hub, topic or queue that an instance reads, as its origins do. It is empty for a command.
	Source string
	// SourceKind is the value of the SOURCE setting, which tells apart the sources that have one name.
	SourceKind string
	// Actor names the instance or the person in each charge's history.
	Actor string
	// PublicURL is the address of an instance's payment links, or empty.
	PublicURL string
	// Log may be nil.
	Log *zap.Logger
}

// WithDefaults fills in Log and SweepInterval.
func (o Options) WithDefaults() Options {
	o.Log = cmp.Or(o.Log, zap.NewNop())
	o.SweepInterval = cmp.Or(o.SweepInterval, 30*time.Second)
	return o
}

// Policy holds the settings that decide the next state of a charge.
type Policy struct {
	HoldSettings

	// RetrySchedule lists the delay after each soft decline.
	RetrySchedule []time.Duration
	SweepInterval time.Duration
}

// The longest intervals between two polls of an unpaid PaymentIntent. Stripe limits the number of reads per month.
const (
	maxPendingPollInterval  = 6 * time.Hour // while a debit is in progress, or a new payment method would start a retry
	maxCustomerPollInterval = 7 * 24 * time.Hour
)

// ComputeDelay returns half of elapsed, at most maxDelay and at least SweepInterval, so that the delays
// between the sweeps of a row grow without a counter.
func (p Policy) ComputeDelay(elapsed, maxDelay time.Duration) time.Duration {
	return max(p.SweepInterval, min(elapsed/2, maxDelay))
}

// ScheduleNextPoll sets DueAt for a charge that has an open PaymentIntent. The interval grows with the time spent in the state.
func (p Policy) ScheduleNextPoll(c Charge, timeInState time.Duration) Charge {
	if c.IntentID == "" {
		return c
	}
	maxInterval := maxCustomerPollInterval
	if c.State == Processing || p.RetriesOnMethodChange(c) {
		maxInterval = maxPendingPollInterval
	}
	c.DueAt = time.Now().Add(p.ComputeDelay(timeInState, maxInterval))
	if !c.RetryAt.IsZero() {
		c.DueAt = MinTime(c.DueAt, c.RetryAt)
	}
	return c
}

// Hold returns the charge in state Held. Its PaymentIntent is still polled, because the customer can pay it.
func (p Policy) Hold(c Charge, reason Reason) Charge {
	return p.ScheduleNextPoll(c.WithState(Held, reason), 0)
}

// MarkInProgress returns the charge ready for the payment steps, and due for the sweeper after lease.
// An attempt that a hold interrupted continues, so that its request is sent again unchanged.
func (c Charge) MarkInProgress(lease time.Duration) Charge {
	state := Pending
	if c.IntentID != "" && c.MethodID != "" {
		state = Prepared
	}
	c = c.WithState(state, Reason{})
	c.DueAt = time.Now().Add(lease)
	return c
}

// reasonsWhileProcessing keep an operator's action on a charge for which a debit turns out to be in progress.
var reasonsWhileProcessing = map[State]Reason{
	PaidElsewhere: AlsoPaidElsewhereReason,
	Canceled:      {ReasonCanceledByOperator, "a bank debit is in progress although an operator canceled it"},
}

// IsClosedWhileProcessing reports whether the charge returns to paid_elsewhere or canceled if its debit fails.
func (c Charge) IsClosedWhileProcessing() bool {
	return c.State == Processing && (c.ReasonCode == ReasonAlsoPaidElsewhere || c.ReasonCode == ReasonCanceledByOperator)
}

// ApplyIntentStatus returns the row that follows from a PaymentIntent that is paid, processing, canceled or was attempted.
func (p Policy) ApplyIntentStatus(c Charge, intent Intent) Charge {
	next := c.WithIntent(intent)
	if intent.IsPaidOrProcessing() {
		next.AmountMinor, next.Currency, next.CustomerID = intent.AmountMinor, intent.Currency, intent.CustomerID
		next.Adjustment = cmp.Or(intent.Adjustment, c.Adjustment)
	}
	switch decline := intent.Decline; {
	case intent.Status == IntentPaid:
		var reason Reason
		if c.State == PaidElsewhere || c.ReasonCode == ReasonAlsoPaidElsewhere {
			reason = AlsoPaidElsewhereReason
		}
		next.PaidAt = time.Now()
		return next.WithState(Succeeded, reason)
	case intent.Status == IntentProcessing:
		next = next.WithState(Processing, reasonsWhileProcessing[c.State])
	case c.IsClosedWhileProcessing() && c.ReasonCode == ReasonAlsoPaidElsewhere:
		return c.MarkPaidElsewhere(Reason{ReasonMarkedPaid, "paid elsewhere; a bank debit for it failed"})
	case c.IsClosedWhileProcessing():
		return c.WithoutIntent().WithState(Canceled, Reason{ReasonCanceledByOperator, "canceled by an operator; a bank debit for it failed"})
	case intent.Status == IntentCanceled:
		reason := Reason{ReasonIntentCanceled, "its payment intent was canceled at Stripe"}
		if decline.Reason != "" {
			reason.Text += " after " + decline.Reason
		}
		next = next.WithoutIntent().WithState(Failed, reason)
	case decline.RequiresAuthentication:
		next = next.WithState(RequiresAction, Reason{ReasonAuthenticationRequired, cmp.Or(decline.Reason, "authentication_required")})
	default:
		next = next.WithState(Declined, Reason{ReasonPaymentDeclined, cmp.Or(decline.Reason, "the payment failed")})
		if decline.Soft && c.State != Processing && p.hasScheduledRetry(c) {
			next.RetryAt = time.Now().Add(p.RetrySchedule[c.RetryCount])
		}
	}
	next.PaidAt = time.Time{}
	return p.ScheduleNextPoll(next, 0)
}
