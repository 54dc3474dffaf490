package billing

import (
	"errors"
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/billing/event"
)

// Controls is the ledger's single row of state that applies to all charges.
type Controls struct {
	Settings ImmutableSettings
	// Sources holds the settings that the instances published, by Options.Source.
	Sources map[string]SourceSettings
	// UpgradedQueue is the queue that the first release was billing when the ledger was upgraded, or "".
	UpgradedQueue string
	// Caps are the latest that any instance published. Instances of the first release publish nothing else.
	Caps       Caps
	HasCharges bool

	Paused      bool
	PauseReason string
	// ErrorStreak detects an error of the whole Stripe account.
	ErrorStreak ErrorStreak
	// RollbackDetected is set from the detection of a database rollback until the next resume.
	RollbackDetected bool

	// A repair rebuilds the ledger from Stripe. One is pending while RepairsDone is less than RepairsRequested.
	RepairsRequested, RepairsDone int
	// RepairKeyID identifies the Stripe API key of the latest repair.
	RepairKeyID string
	// Scan is the progress of the latest repair that has started.
	Scan Scan
	// NewestExternalPaymentAt is the creation time of the newest external payment, or zero if the ledger has none.
	NewestExternalPaymentAt time.Time
	// AuditFrom is where the next periodic comparison with Stripe starts.
	AuditFrom time.Time

	// LinkKey is a secret.
	LinkKey LinkKey

	// ImportPending is set while an import has staged rows.
	ImportPending bool

	// LastActionAt identifies the latest operator action, or is zero.
	LastActionAt time.Time
	// Database is the one that was read, and VerifiedDatabase the one that was last known to have every operator action.
	Database, VerifiedDatabase DatabaseIdentity

	// ServerStart is the database server's start time, which changes with a restart or a failover.
	ServerStart time.Time
	// LastVerified is when, and on which server, the ledger was last known to have lost no row.
	LastVerified Watermark
}

// NeedsRepair reports whether Stripe may have payments that the ledger lacks.
func (c Controls) NeedsRepair() bool { return c.RepairsDone < c.RepairsRequested }

// ErrSettingsChanged means that the settings would give the ledger's charges other ids, or mix live and test payments.
var ErrSettingsChanged = errors.New("the ledger's charges were made with other settings")

// ImmutableSettings are the settings that cannot change once the ledger has a charge.
type ImmutableSettings struct {
	Scope      string
	Identity   event.Identity
	PeriodKind event.PeriodKind
	// Mode is "live" or "test", and empty until a process with a Stripe API key has used the ledger.
	Mode string
}

// NewImmutableSettings takes the settings from the decoding rules and the Stripe client, which may be nil.
func NewImmutableSettings(rules event.Rules, stripe Stripe) ImmutableSettings {
	settings := ImmutableSettings{Scope: rules.Scope, Identity: rules.Identity, PeriodKind: rules.PeriodKind}
	if stripe != nil {
		settings.Mode = stripe.Mode()
	}
	return settings
}

// Check returns an ErrSettingsChanged error that names each setting that differs from the stored one.
func (s ImmutableSettings) Check(stored ImmutableSettings) error {
	var differences []error
	compare := func(setting, configured, stored string) {
		if configured != stored && configured != "" && stored != "" {
			differences = append(differences, fmt.Errorf("EHBILLING_%s is %q, but the ledger's is %q", setting, configured, stored))
		}
	}
	compare("BILLING_SCOPE", s.Scope, stored.Scope)
	compare("IDENTITY", string(s.Identity), string(stored.Identity))
	compare("PERIOD_KIND", string(s.PeriodKind), string(stored.PeriodKind))
	compare("STRIPE_API_KEY's mode", s.Mode, stored.Mode)
	if differences == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSettingsChanged, errors.Join(differences...))
}
