package payment

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// monitoredLedger reports the results of the statements that charges depend on to an outageDetector.
type monitoredLedger struct {
	billing.Ledger

	outages *outageDetector
}

func (l monitoredLedger) recordRead(ctx context.Context, err error) error {
	return l.outages.recordResult(ctx, "read", "", err)
}

func (l monitoredLedger) recordWrite(ctx context.Context, err error) error {
	return l.outages.recordResult(ctx, "write", "", err)
}

func (l monitoredLedger) GetCharge(ctx context.Context, id string) (billing.Charge, error) {
	c, err := l.Ledger.GetCharge(ctx, id)
	return c, l.recordRead(ctx, err)
}

func (l monitoredLedger) GetCharges(ctx context.Context, ids []string) (map[string]billing.Charge, error) {
	charges, err := l.Ledger.GetCharges(ctx, ids)
	return charges, l.recordRead(ctx, err)
}

// RecordDuplicates counts as a read, because it succeeds on a full disk if it finds no duplicate.
func (l monitoredLedger) RecordDuplicates(ctx context.Context, occurrences []billing.Occurrence) ([]int, error) {
	indexes, err := l.Ledger.RecordDuplicates(ctx, occurrences)
	return indexes, l.recordRead(ctx, err)
}

func (l monitoredLedger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	result, err := l.Ledger.WriteCharge(ctx, write)
	return result, l.recordWrite(ctx, err)
}

func (l monitoredLedger) WriteCharges(ctx context.Context, writes []billing.ChargeWrite) ([]billing.WriteResult, error) {
	results, err := l.Ledger.WriteCharges(ctx, writes)
	return results, l.recordWrite(ctx, err)
}

func (l monitoredLedger) SaveDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	return l.recordWrite(ctx, l.Ledger.SaveDeadLetter(ctx, deadLetter))
}

func (l monitoredLedger) ReserveRateWindow(ctx context.Context, length time.Duration) (time.Duration, error) {
	delay, err := l.Ledger.ReserveRateWindow(ctx, length)
	return delay, l.outages.recordResult(ctx, "reserve", "", err)
}
