package operator

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/importfile"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/reconcile"
)

var (
	// ErrInvalidRows means that nothing was imported, because of the errors that were given to onInvalidRow.
	ErrInvalidRows = errors.New("nothing was imported")
	// ErrNoPayments means that the file has no row that is a payment.
	ErrNoPayments = errors.New("nothing was imported")
	// ErrImportUnfinished wraps an error that came after the file was validated and stored.
	ErrImportUnfinished = errors.New("the file is stored but not fully applied: none of its charges will be collected, " +
		"and a running instance or the same command finishes the import")

	// errDryRun rolls back the transaction of a dry run.
	errDryRun = errors.New("dry run")
)

// ImportResult counts the records of an import.
type ImportResult struct {
	// Inserted had no row, and Updated had an unpaid one.
	Inserted, Updated int
	// Duplicates were already paid elsewhere. Collected were paid, or are being paid, through ehbilling.
	Duplicates, Collected int
	// Unverified were applied by an instance while the command stalled, so some of them may belong in Collected.
	Unverified int
	// Skipped are rows of the file that are not payments.
	Skipped, Invalid int
	// TotalMinor is the sum of Inserted and Updated, by currency.
	TotalMinor map[string]int64
}

// Import marks what another system has billed as paid elsewhere: all records, or none. It first validates and stages the whole
// file, so that onInvalidRow is given every error. From that commit on, instances collect none of the file's charges.
func (o *Operator) Import(ctx context.Context, records iter.Seq2[event.Record, error], fileName string, options ActionOptions,
	onInvalidRow func(error),
) (ImportResult, error) {
	if err := o.saveImmutableSettings(ctx, options); err != nil {
		return ImportResult{}, err
	}
	s := o.newSyncer(options)
	v := &importValidator{syncer: s, hasStripe: o.account.Stripe != nil, onInvalidRow: onInvalidRow}
	v.result.TotalMinor = map[string]int64{}
	err := s.Ledger.StageImport(ctx, billing.Import{FileName: fileName, Actor: s.Actor, Note: s.Note}, func(add billing.AddImportRows) error {
		v.addRows = add
		return v.stageRecords(ctx, records)
	})
	if errors.Is(err, errDryRun) {
		return v.result, nil
	} else if err != nil {
		return v.result, err
	}
	v.result.Unverified = v.result.Inserted + v.result.Updated
	err = s.ApplyImports(ctx, reconcile.FailFastRetry, func(rowCount int, collected []billing.ImportRow) {
		v.result.Unverified = max(0, v.result.Unverified-rowCount)
		for _, row := range collected {
			v.result.countLatePayment(row.Request)
		}
	})
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrImportUnfinished, err)
	}
	return v.result, err
}

// countLatePayment corrects the counts for a charge that was unpaid at validation, and that Stripe turned out to have collected.
func (r *ImportResult) countLatePayment(request event.ChargeRequest) {
	r.Collected++
	switch {
	case r.Updated > 0:
		r.Updated--
	case r.Inserted > 0:
		r.Inserted--
	default:
		return // the row is from an earlier, interrupted import
	}
	r.TotalMinor[request.Currency] -= request.AmountMinor
}

// importValidator compares a file with itself and with the ledger, and stages the rows that change a charge.
type importValidator struct {
	syncer       intents.Syncer
	hasStripe    bool
	addRows      billing.AddImportRows
	onInvalidRow func(error)
	result       ImportResult
}

func (v *importValidator) stageRecords(ctx context.Context, records iter.Seq2[event.Record, error]) error {
	var batch []billing.ImportRow
	for record, err := range records {
		switch {
		case err != nil:
			return err
		case errors.Is(record.Err, importfile.ErrRowSkipped):
			v.result.Skipped++
		case record.Err != nil:
			v.reportInvalidRow(record.Err)
		default:
			batch = append(batch, billing.ImportRow{Request: record.Request, Line: record.Line})
		}
		if len(batch) == billing.BatchSize {
			if err := v.stageBatch(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	switch err := v.stageBatch(ctx, batch); {
	case err != nil:
		return err
	case v.result.Invalid > 0:
		return ErrInvalidRows
	case v.result.Inserted+v.result.Updated+v.result.Duplicates+v.result.Collected == 0:
		return ErrNoPayments
	case v.syncer.DryRun:
		return errDryRun
	}
	return nil
}

func (v *importValidator) stageBatch(ctx context.Context, batch []billing.ImportRow) error {
	chargeIDs := make([]string, len(batch))
	for i, row := range batch {
		chargeIDs[i] = row.Request.ChargeID
	}
	charges, err := v.syncer.Ledger.GetCharges(ctx, chargeIDs)
	if err != nil {
		return err
	}
	var distinct []billing.ImportRow
	included := make(map[string]event.ChargeRequest, len(batch))
	for _, row := range batch {
		c := charges[row.Request.ChargeID]
		switch first, isRepeated := included[row.Request.ChargeID]; {
		case c.State.IsPaidOrProcessing():
			v.result.Collected++
		case c.IsErased():
			v.result.Duplicates++
		case c.State == billing.PaidElsewhere:
			v.countDuplicate(c.ChargeRequest, row)
		case isRepeated:
			v.countDuplicate(first, row)
		case c.IntentID != "" && !v.hasStripe && !v.syncer.DryRun:
			return billing.ErrNoStripe
		default:
			distinct, included[row.Request.ChargeID] = append(distinct, row), row.Request
		}
	}
	earlier, err := v.addRows(ctx, distinct)
	if err != nil {
		return err
	}
	for _, row := range distinct {
		switch first, isRepeated := earlier[row.Request.ChargeID]; {
		case isRepeated:
			v.countDuplicate(first, row)
			continue
		case charges[row.Request.ChargeID].Exists():
			v.result.Updated++
		default:
			v.result.Inserted++
		}
		v.result.TotalMinor[row.Request.Currency] += row.Request.AmountMinor
	}
	return nil
}

// countDuplicate counts a row for a charge that is already marked with the terms of first, or reports that its terms differ.
func (v *importValidator) countDuplicate(first event.ChargeRequest, row billing.ImportRow) {
	if conflict := first.DescribeConflict(row.Request); conflict != "" {
		v.reportInvalidRow(fmt.Errorf("line %d: %s is already marked paid, with other terms: %s", row.Line, first.ChargeID, conflict))
	} else {
		v.result.Duplicates++
	}
}

func (v *importValidator) reportInvalidRow(err error) {
	v.result.Invalid++
	v.onInvalidRow(err)
}
