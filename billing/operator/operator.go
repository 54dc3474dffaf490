// Package operator applies operator actions to charges and dead letters.
//
// Invariant: an action changes the ledger and may cancel PaymentIntents, but cannot move
// money, because billing.Stripe has no method that does. It schedules a charge, and the
// sweeper of a running instance pays it.
package operator

import (
	"context"

	"golang.org/x/sync/singleflight"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/internal/store"
)

// Operator acts in the name of Options.Actor. It is safe for concurrent use.
type Operator struct {
	syncer   intents.Syncer
	account  intents.AccountChecker
	settings billing.ImmutableSettings
	// adopted are the ledger's settings if a charge or an instance has fixed them, and otherwise the zero value.
	adopted billing.ImmutableSettings
}

// ActionOptions are the options of every action.
type ActionOptions struct {
	// Note is stored in the history.
	Note string
	// DryRun returns what would be written, and changes nothing in the ledger or at Stripe.
	// It does not add the customer's other charges when it checks the cap per customer.
	DryRun bool
	// CapOverrides replace the published caps for Resume, and for a bulk action whose table entry has takesCapOverrides.
	CapOverrides billing.Caps
	// PaymentMethod, for Retry only, replaces the charge's payment method. It is an id, or selector.DefaultPaymentMethod.
	PaymentMethod string
	// TotalMinor, for Adjust only, is the correct total.
	TotalMinor *int64
	// IncludePaid, for Apply only, also applies a conflict to a paid charge, as an adjustment.
	IncludePaid bool

	// VerifiedRow, unless zero, is the charge as it was previewed. The action is rejected if the charge now differs.
	VerifiedRow SelectedRow
	// bySelector is set if no id named the target. A correction then never restores terms that an earlier one rejected.
	bySelector bool
	// rejectedTerms are those of the charge's other conflicts.
	rejectedTerms []billing.Terms
	// controlsReads is set for the actions of a bulk job.
	controlsReads *singleflight.Group
}

// New returns an Operator. It takes the immutable settings from the ledger. Its actions use the settings that the instances
// published, and those of options only where there are none. stripe should be rate limited. If it is nil, an action
// that needs Stripe fails with billing.ErrNoStripe.
func New(ctx context.Context, options billing.Options, stripe billing.Stripe) (*Operator, error) {
	options = options.WithDefaults()
	options.Ledger = recordingLedger{options.Ledger}
	controls, err := options.Ledger.GetControls(ctx)
	if err != nil {
		return nil, err
	}
	options.Caps = controls.Caps.Override(options.Caps)
	var adopted billing.ImmutableSettings
	if controls.HasCharges || len(controls.Sources) > 0 {
		adopted = controls.Settings
		options.Rules.Scope, options.Rules.Identity, options.Rules.PeriodKind = adopted.Scope, adopted.Identity, adopted.PeriodKind
	}
	o := &Operator{
		syncer:   intents.Syncer{Writer: store.Writer{Options: &options, Metrics: store.NewMetrics(nil)}},
		account:  intents.AccountChecker{Ledger: options.Ledger, Stripe: stripe},
		settings: billing.NewImmutableSettings(options.Rules, stripe),
		adopted:  adopted,
	}
	interceptor := o.account.Intercept
	if stripe == nil {
		interceptor = func(context.Context, billing.StripeOperation, func() error) error { return billing.ErrNoStripe }
	}
	o.syncer.Stripe = billing.InterceptStripe(stripe, interceptor)
	if controls.HasCharges {
		err = o.settings.Check(controls.Settings)
	}
	return o, err
}

// Rules returns the decoding rules, with the ledger's immutable settings.
func (o *Operator) Rules() event.Rules { return o.syncer.Rules }

func (o *Operator) newSyncer(options ActionOptions) intents.Syncer {
	syncer := o.syncer
	syncer.Note, syncer.DryRun, syncer.CapOverrides = options.Note, options.DryRun, options.CapOverrides
	if options.controlsReads != nil {
		syncer.Options = new(*syncer.Options)
		syncer.Ledger = sharedControlsLedger{syncer.Ledger, options.controlsReads}
	}
	return syncer
}

// saveImmutableSettings must be called before an action that may insert the ledger's first charge.
func (o *Operator) saveImmutableSettings(ctx context.Context, options ActionOptions) error {
	if options.DryRun || o.adopted.Scope != "" {
		return o.settings.Check(o.adopted)
	}
	return store.SaveImmutableSettings(ctx, o.syncer.Ledger, o.settings)
}

// CheckStripe checks that Stripe accepts the API key, and that the key is for the ledger's account.
func (o *Operator) CheckStripe(ctx context.Context) error {
	if o.account.Stripe == nil {
		return billing.ErrNoStripe
	}
	_, err := o.account.Probe(ctx)
	return err
}
