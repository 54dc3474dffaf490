package memledger

import (
	"context"
	"errors"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

var errConnectionLost = errors.New("the server restarted during the transaction")

// StageImport implements billing.ImportStore.
func (l Ledger) StageImport(ctx context.Context, source billing.Import, stage func(billing.AddImportRows) error) error {
	controls, err := l.GetControls(ctx)
	if err != nil {
		return err
	}
	var staged []billing.ImportRow
	requests := map[string]event.ChargeRequest{}
	err = stage(func(ctx context.Context, rows []billing.ImportRow) (map[string]event.ChargeRequest, error) {
		earlier := map[string]event.ChargeRequest{}
		for _, row := range rows {
			if first, found := requests[row.Request.ChargeID]; found {
				earlier[row.Request.ChargeID] = first
			} else {
				row.Import = source
				staged, requests[row.Request.ChargeID] = append(staged, row), row.Request
			}
		}
		return earlier, ctx.Err()
	})
	if err != nil {
		return err
	}
	return l.runStatement(ctx, "CommitImport", func() error {
		if !controls.ServerStart.Equal(l.startTime) {
			return errConnectionLost
		}
		rows := slices.Clone(l.importRows) // a Backup may share the slice
		for _, row := range staged {
			l.importRowCount++
			row.Number = l.importRowCount
			rows = append(rows, row)
		}
		l.importRows, l.controls.ImportPending = rows, true
		return nil
	})
}

// ListImportRows implements billing.ImportStore.
func (l Ledger) ListImportRows(ctx context.Context, after int64, limit int) ([]billing.ImportRow, error) {
	return query(ctx, l, "ListImportRows", func() []billing.ImportRow {
		rows := slices.DeleteFunc(slices.Clone(l.importRows), func(row billing.ImportRow) bool {
			return row.Number <= after || row.Number != l.findOldestImportRow(row.Request.ChargeID).Number
		})
		return rows[:min(limit, len(rows))]
	})
}

// FindImportRow implements billing.ImportStore.
func (l Ledger) FindImportRow(ctx context.Context, chargeID string) (billing.ImportRow, error) {
	return query(ctx, l, "FindImportRow", func() billing.ImportRow { return l.findOldestImportRow(chargeID) })
}

func (l Ledger) findOldestImportRow(chargeID string) billing.ImportRow {
	if index := slices.IndexFunc(l.importRows, func(row billing.ImportRow) bool { return row.Request.ChargeID == chargeID }); index >= 0 {
		return l.importRows[index]
	}
	return billing.ImportRow{}
}

// DeleteImportRows implements billing.ImportStore.
func (l Ledger) DeleteImportRows(ctx context.Context, chargeIDs []string) error {
	return l.exec(ctx, "DeleteImportRows", func() {
		l.importRows = slices.DeleteFunc(slices.Clone(l.importRows), func(row billing.ImportRow) bool {
			return slices.Contains(chargeIDs, row.Request.ChargeID)
		})
	})
}

// DeleteFinishedImports implements billing.ImportStore.
func (l Ledger) DeleteFinishedImports(ctx context.Context) error {
	return l.exec(ctx, "DeleteFinishedImports", func() { l.controls.ImportPending = len(l.importRows) > 0 })
}
