package ledger

import (
	"context"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

var errReadOnly = errors.New("the database server is read-only")

// GetControls implements billing.ControlStore.
func (l *Ledger) GetControls(ctx context.Context) (billing.Controls, error) {
	row, err := l.queries.GetControls(ctx)
	if err != nil {
		return billing.Controls{}, err
	}
	if row.ReadOnly { // a former primary, whose controls and charges may be stale
		l.pool.Reset()
		return billing.Controls{}, errReadOnly
	}
	stored := row.Ledger
	controls := billing.Controls{
		Settings: billing.ImmutableSettings{
			Scope: stored.Scope, Identity: event.Identity(stored.Identity), PeriodKind: event.PeriodKind(stored.PeriodKind), Mode: stored.StripeMode,
		},
		ImportPending: row.ImportPending, LastActionAt: row.LastActionAt, LinkKey: stored.LinkKey, UpgradedQueue: stored.UpgradedQueue,
		Database:         billing.DatabaseIdentity{CopyID: row.CopyID, Timeline: row.Timeline},
		VerifiedDatabase: billing.DatabaseIdentity{CopyID: stored.VerifiedCopyID, Timeline: stored.VerifiedTimeline},
		HasCharges:       row.HasCharges, Paused: stored.Paused, PauseReason: stored.PauseReason, RollbackDetected: stored.RollbackDetected,
		RepairsRequested: int(stored.RepairsRequested), RepairsDone: int(stored.ScansDone), RepairKeyID: stored.RepairKeyID,
		NewestExternalPaymentAt: derefTime(stored.NewestExternalPaymentAt),
		AuditFrom:               stored.AuditFrom, ServerStart: row.ServerStart, LastVerified: billing.Watermark{Time: derefTime(stored.LastVerifiedAt), ServerStart: derefTime(stored.LastVerifiedServerStart)},
	}
	if err := json.Unmarshal(stored.Scan, &controls.Scan); err != nil {
		return controls, err
	}
	if err := json.Unmarshal(stored.ErrorStreak, &controls.ErrorStreak); err != nil {
		return controls, err
	}
	return controls, errors.Join(json.Unmarshal(stored.Caps, &controls.Caps), json.Unmarshal(stored.Sources, &controls.Sources))
}

// SaveImmutableSettings implements billing.ControlStore.
func (l *Ledger) SaveImmutableSettings(ctx context.Context, settings billing.ImmutableSettings) error {
	err := l.queries.SaveImmutableSettings(ctx, db.SaveImmutableSettingsParams{
		Scope: settings.Scope, Identity: string(settings.Identity), PeriodKind: string(settings.PeriodKind), StripeMode: settings.Mode,
	})
	if err != nil {
		return err
	}
	return l.queries.SaveStripeMode(ctx, settings.Mode)
}

// PublishSettings implements billing.ControlStore.
func (l *Ledger) PublishSettings(ctx context.Context, source string, settings billing.SourceSettings) error {
	caps, capsErr := json.Marshal(settings.Caps)
	sources, sourcesErr := json.Marshal(map[string]billing.SourceSettings{source: settings})
	if err := errors.Join(capsErr, sourcesErr); err != nil {
		return err
	}
	return l.queries.PublishSettings(ctx, db.PublishSettingsParams{Caps: caps, Sources: sources})
}

// SetPaused implements billing.ControlStore.
func (l *Ledger) SetPaused(ctx context.Context, paused bool, reason string) error {
	if paused {
		return l.queries.PauseCharging(ctx, reason)
	}
	_, err := l.queries.ResumeCharging(ctx, "")
	return err
}

// GetPauseFingerprint returns a text that changes with the reason of the pause, and with the charges that a pause holds.
func (l *Ledger) GetPauseFingerprint(ctx context.Context) (string, error) {
	return l.queries.GetPauseFingerprint(ctx)
}

// ResumeIfUnchanged ends the pause and reports true if GetPauseFingerprint would still return fingerprint, in one statement.
func (l *Ledger) ResumeIfUnchanged(ctx context.Context, fingerprint string) (bool, error) {
	rowCount, err := l.queries.ResumeCharging(ctx, fingerprint)
	return rowCount > 0, err
}

// PauseForRollback pauses charging and requests a repair, after a database rollback was detected.
func (l *Ledger) PauseForRollback(ctx context.Context, reason string) error {
	return l.queries.PauseForRollback(ctx, reason)
}

// RequestRepair implements billing.ControlStore.
func (l *Ledger) RequestRepair(ctx context.Context) error { return l.queries.RequestRepair(ctx) }

// FinishRepair implements billing.ControlStore. It does nothing if the server start time changed during the repair.
func (l *Ledger) FinishRepair(ctx context.Context, count int, keyID string, watermark billing.Watermark) error {
	return l.queries.FinishRepair(ctx, db.FinishRepairParams{Count: int32(count), KeyID: keyID, Watermark: watermark.Time, ServerStart: watermark.ServerStart})
}

// RecordVerified implements billing.ControlStore.
func (l *Ledger) RecordVerified(ctx context.Context, verified billing.Watermark) error {
	return l.queries.RecordVerified(ctx, db.RecordVerifiedParams{At: verified.Time, ServerStart: verified.ServerStart})
}

// ClaimJob implements billing.ControlStore.
func (l *Ledger) ClaimJob(ctx context.Context, job, holder string, lease time.Duration) (bool, error) {
	claimed, err := l.queries.ClaimJob(ctx, db.ClaimJobParams{Name: job, Holder: holder, LeaseSeconds: lease.Seconds()})
	return claimed == 1, err
}

// FinishAudit implements billing.ControlStore.
func (l *Ledger) FinishAudit(ctx context.Context, next time.Time, differences int) error {
	return l.queries.FinishAudit(ctx, db.FinishAuditParams{Next: next, Differences: int32(differences)})
}

// ReserveRateWindow implements billing.ControlStore.
func (l *Ledger) ReserveRateWindow(ctx context.Context, span time.Duration) (time.Duration, error) {
	seconds, err := l.queries.ReserveRateWindow(ctx, span.Seconds())
	return time.Duration(seconds * float64(time.Second)), err
}

// DelayRateWindow implements billing.ControlStore.
func (l *Ledger) DelayRateWindow(ctx context.Context, delay time.Duration) error {
	return l.queries.DelayRateWindow(ctx, delay.Seconds())
}
