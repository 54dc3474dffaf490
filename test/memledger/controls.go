package memledger

import (
	"cmp"
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// GetControls implements billing.ControlStore.
func (l Ledger) GetControls(ctx context.Context) (billing.Controls, error) {
	return query(ctx, l, "GetControls", func() billing.Controls {
		controls := l.controls
		controls.HasCharges, controls.ServerStart = len(l.charges) > 0, l.startTime
		return controls
	})
}

// SaveImmutableSettings implements billing.ControlStore.
func (l Ledger) SaveImmutableSettings(ctx context.Context, settings billing.ImmutableSettings) error {
	return l.exec(ctx, "SaveImmutableSettings", func() {
		c, filled := &l.controls, settings
		filled.Mode = cmp.Or(settings.Mode, c.Settings.Mode)
		if (c.Settings.Scope == "" || len(l.charges) == 0) && filled != c.Settings {
			c.Settings, c.RepairsRequested, l.minWatermark = settings, c.RepairsDone+1, nil
		}
		c.Settings.Mode = cmp.Or(c.Settings.Mode, settings.Mode)
	})
}

// SetPaused implements billing.ControlStore.
func (l Ledger) SetPaused(ctx context.Context, paused bool, reason string) error {
	return l.exec(ctx, "SetPaused", func() {
		if c := &l.controls; !paused {
			c.Paused, c.RollbackDetected, c.PauseReason = false, false, ""
		} else if !c.RollbackDetected {
			c.Paused, c.PauseReason = true, reason
		}
	})
}

// RequestRepair implements billing.ControlStore.
func (l Ledger) RequestRepair(ctx context.Context) error {
	return l.exec(ctx, "RequestRepair", func() { l.controls.RepairsRequested++ })
}

// FinishRepair implements billing.ControlStore.
func (l Ledger) FinishRepair(ctx context.Context, count int, keyID string, watermark billing.Watermark) error {
	return l.exec(ctx, "FinishRepair", func() {
		c := &l.controls
		if !watermark.ServerStart.Equal(l.startTime) || c.RepairsRequested < count {
			return
		}
		c.RepairsDone, c.RepairKeyID = max(c.RepairsDone, count), keyID
		if l.minWatermark == nil || watermark.Time.Before(*l.minWatermark) {
			l.minWatermark = &watermark.Time
		}
	})
}

type job struct {
	holder string
	until  time.Time
}

// ClaimJob implements billing.ControlStore.
func (l Ledger) ClaimJob(ctx context.Context, name, holder string, lease time.Duration) (bool, error) {
	return query(ctx, l, "ClaimJob", func() bool {
		if held := l.jobs[name]; held.holder != holder && held.until.After(time.Now()) {
			return false
		}
		l.jobs[name] = job{holder, time.Now().Add(lease)}
		return true
	})
}

// RecordVerified implements billing.ControlStore.
func (l Ledger) RecordVerified(ctx context.Context, verified billing.Watermark) error {
	return l.exec(ctx, "RecordVerified", func() {
		if verified.ServerStart.Equal(l.startTime) {
			l.controls.LastVerified = verified
		}
	})
}

// FinishAudit implements billing.ControlStore.
func (l Ledger) FinishAudit(ctx context.Context, next time.Time, _ int) error {
	return l.exec(ctx, "FinishAudit", func() { l.controls.AuditFrom = next })
}

// ReserveRateWindow implements billing.ControlStore.
func (l Ledger) ReserveRateWindow(ctx context.Context, span time.Duration) (time.Duration, error) {
	return query(ctx, l, "ReserveRateWindow", func() time.Duration {
		now := time.Now()
		start := maxTime(l.nextRateWindow, now)
		l.nextRateWindow = start.Add(span)
		return start.Sub(now)
	})
}

// DelayRateWindow implements billing.ControlStore.
func (l Ledger) DelayRateWindow(ctx context.Context, delay time.Duration) error {
	return l.exec(ctx, "DelayRateWindow", func() { l.nextRateWindow = maxTime(l.nextRateWindow, time.Now().Add(delay)) })
}

// CompactTotals implements billing.ControlStore. There are no totals to compact.
func (l Ledger) CompactTotals(ctx context.Context) error { return ctx.Err() }
