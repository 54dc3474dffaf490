package operator

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// recordingLedger calls RecordOperatorAction after each write, so that instances can detect its loss.
// The record is committed later than the write, so a rollback that loses the write also loses the record.
type recordingLedger struct{ billing.Ledger }

func (l recordingLedger) recordUnlessFailed(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	return l.RecordOperatorAction(ctx)
}

func (l recordingLedger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	result, err := l.Ledger.WriteCharge(ctx, write)
	return result, l.recordUnlessFailed(ctx, err)
}

func (l recordingLedger) WriteCharges(ctx context.Context, writes []billing.ChargeWrite) ([]billing.WriteResult, error) {
	results, err := l.Ledger.WriteCharges(ctx, writes)
	return results, l.recordUnlessFailed(ctx, err)
}

func (l recordingLedger) WithTransaction(ctx context.Context, change func(billing.BulkChargeStore) error) error {
	return l.recordUnlessFailed(ctx, l.Ledger.WithTransaction(ctx, change))
}

func (l recordingLedger) StageImport(ctx context.Context, source billing.Import, stage func(billing.AddImportRows) error) error {
	return l.recordUnlessFailed(ctx, l.Ledger.StageImport(ctx, source, stage))
}

func (l recordingLedger) UpdateDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	return l.recordUnlessFailed(ctx, l.Ledger.UpdateDeadLetter(ctx, deadLetter))
}

func (l recordingLedger) SetPaused(ctx context.Context, paused bool, reason string) error {
	return l.recordUnlessFailed(ctx, l.Ledger.SetPaused(ctx, paused, reason))
}

func (l recordingLedger) Erase(ctx context.Context, erasure billing.Erasure) (bool, error) {
	erased, err := l.Ledger.Erase(ctx, erasure)
	return erased, l.recordUnlessFailed(ctx, err)
}
