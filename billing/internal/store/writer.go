// Package store writes charges and dead letters on behalf of packages payment, operator and reconcile.
//
// Invariant: every write of a charge is built by Writer.NewWrite, which checks it against the
// transition table, and succeeds only if the row still has the Version that the caller read.
package store

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
)

// ErrRowLost means that the database was rolled back while a charge was in progress.
var ErrRowLost = errors.New("the charge's row is no longer in the ledger")

// Writer writes rows for one unit of work: an event, a swept row, a webhook or an operator action.
// It is small, and is copied to set the fields of one unit.
type Writer struct {
	*billing.Options

	Metrics *Metrics
	// Lease is how long the sweeper skips a charge that this Writer schedules. It is zero unless the caller goes on to charge it.
	Lease time.Duration
	// Origin is the processor.Event.Origin of the event that started the work, or empty.
	Origin string
	// Note is the operator's note for the history.
	Note string
	// CapOverrides replace the published caps, for each of its maps that is not empty.
	CapOverrides billing.Caps
	// DryRun makes WriteCharge return the row without writing it.
	DryRun bool
}

// WriteCharge replaces current with next. If the row has another Version, it returns that row and false.
func (w Writer) WriteCharge(ctx context.Context, current, next billing.Charge, entry billing.HistoryEntry) (billing.Charge, bool, error) {
	return w.writeUnderCap(ctx, current, next, entry, 0, 0)
}

// writeUnderCap is WriteCharge with the preconditions ChargeWrite.CustomerCap and MinGrowthBaseline; zero disables either.
// A charge that exceeds customerCap is written as held.
func (w Writer) writeUnderCap(ctx context.Context, current, next billing.Charge, entry billing.HistoryEntry, customerCap, minGrowthBaseline int64,
) (billing.Charge, bool, error) {
	write, err := w.NewWrite(current, next, entry)
	if err != nil {
		return current, false, err
	}
	if w.DryRun {
		return write.Charge, true, nil
	}
	write.CustomerCap, write.MinGrowthBaseline = customerCap, minGrowthBaseline
	switch result, err := w.Ledger.WriteCharge(ctx, write); {
	case err != nil:
		return current, false, err
	case result.Written:
		w.observeOutcome(write)
		write.Charge.ScanWatermark = result.ScanWatermark
		return write.Charge, true, nil
	case result.OverCap:
		return w.writeUnderCap(ctx, current, w.holdOverCap(next, customerCap), entry, 0, minGrowthBaseline)
	}
	current, err = w.Ledger.GetCharge(ctx, next.ChargeID)
	if err == nil && !current.Exists() {
		err = ErrRowLost
	}
	return current, false, err
}

func (w Writer) holdOverCap(c billing.Charge, customerCap int64) billing.Charge {
	return w.Hold(c, billing.NewOverCapReason(billing.ReasonOverCustomerCap, customerCap, c.Currency))
}

// NewWrite checks the transition from current to next, and fills in the timestamps and the history entry.
func (w Writer) NewWrite(current, next billing.Charge, entry billing.HistoryEntry) (billing.ChargeWrite, error) {
	now := time.Now()
	if next.CreatedAt.IsZero() {
		next.CreatedAt = now
	}
	if entry.Action != "" {
		next.ChangedAt = now
	}
	if current.IsErased() { // next may have values from Stripe or from a file
		next = next.Erase()
	}
	entry.Actor, entry.Note = w.Actor, w.Note
	if entry.Action == billing.ActionReceived || entry.Action == billing.ActionCorrected || entry.Action == billing.ActionAdjusted {
		entry.Origin = w.Origin
	}
	return billing.ChargeWrite{Charge: next, Expected: current.Version(), Entry: entry}, entry.Action.CheckTransition(current.State, next.State)
}

// RecordUnpaidOutcome records an outcome that moved no money. requestID identifies the Stripe request, if there was one.
func (w Writer) RecordUnpaidOutcome(ctx context.Context, c billing.Charge, state billing.State, reason billing.Reason, requestID string,
) (billing.Charge, error) {
	next := w.ScheduleNextPoll(c.WithState(state, reason), 0)
	c, _, err := w.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionRecorded, RequestID: requestID})
	return c, err
}

// observeOutcome counts and logs a write that changed the state to one that is not in progress.
func (w Writer) observeOutcome(write billing.ChargeWrite) {
	c := write.Charge
	if c.State.InProgress() || c.State == write.Expected.State {
		return
	}
	w.Metrics.CountOutcome(c, write.Entry.Action)
	if line := w.Log.Check(zap.InfoLevel, "charge "+string(c.State)); line != nil {
		line.Write(zap.String("charge", c.ChargeID), OptionalField("reason", c.Reason), OptionalField("intent", c.IntentID),
			OptionalField("event", w.Origin), OptionalField("stripeRequest", write.Entry.RequestID))
	}
}

// OptionalField returns a log field that is omitted if value is empty.
func OptionalField(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, value)
}

// SaveDeadLetter stores a record's bytes with the reason. chargeID is set for a conflict.
func (w Writer) SaveDeadLetter(ctx context.Context, deadLetter billing.DeadLetter, chargeID string, reason billing.Reason) error {
	deadLetter.ReasonCode, deadLetter.Reason, deadLetter.ChargeID, deadLetter.Origin = reason.Code, reason.Text, chargeID, w.Origin
	if deadLetter.Origin == "" {
		deadLetter.Origin = billing.LedgerOrigin
	}
	// The ledger would skip an erased dead letter too, but its reason must not be logged either.
	if erasedAt, err := w.Ledger.GetErasureTimes(ctx, []string{deadLetter.ID}); err != nil || len(erasedAt) > 0 {
		return err
	}
	if err := w.Ledger.SaveDeadLetter(ctx, deadLetter); err != nil {
		return err
	}
	w.Metrics.countDeadLetter(deadLetter)
	w.Log.Warn("dead letter", zap.String("letter", deadLetter.ID), zap.String("reason", reason.Text),
		OptionalField("charge", chargeID), OptionalField("event", w.Origin))
	return nil
}

// SaveImmutableSettings must be called before any write that may insert the ledger's first charge.
func SaveImmutableSettings(ctx context.Context, ledger billing.ControlStore, settings billing.ImmutableSettings) error {
	if err := ledger.SaveImmutableSettings(ctx, settings); err != nil {
		return err
	}
	controls, err := ledger.GetControls(ctx)
	if err != nil {
		return err
	}
	return settings.Check(controls.Settings)
}
