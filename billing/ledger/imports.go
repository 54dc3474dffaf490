package ledger

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// StageImport implements billing.ImportStore.
func (l *Ledger) StageImport(ctx context.Context, source billing.Import, stage func(billing.AddImportRows) error) error {
	return pgx.BeginFunc(ctx, l.pool, func(tx pgx.Tx) error {
		queries := l.queries.WithTx(tx)
		importID, err := queries.CreateImport(ctx, db.CreateImportParams(source))
		if err != nil {
			return err
		}
		return stage(func(ctx context.Context, rows []billing.ImportRow) (map[string]event.ChargeRequest, error) {
			return addImportRows(ctx, queries, importID, rows)
		})
	})
}

func addImportRows(ctx context.Context, queries *db.Queries, importID int64, rows []billing.ImportRow) (map[string]event.ChargeRequest, error) {
	params := db.AddImportRowsParams{ImportID: importID}
	for _, row := range rows {
		request, err := json.Marshal(row.Request, json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return nil, err
		}
		params.ChargeIds, params.Lines = append(params.ChargeIds, row.Request.ChargeID), append(params.Lines, int64(row.Line))
		params.Requests = append(params.Requests, request)
	}
	stored, err := queries.AddImportRows(ctx, params)
	earlier := make(map[string]event.ChargeRequest, len(stored))
	for _, text := range stored {
		var request event.ChargeRequest
		if err := json.Unmarshal(text, &request); err != nil {
			return nil, err
		}
		earlier[request.ChargeID] = request
	}
	return earlier, err
}

// ListImportRows implements billing.ImportStore.
func (l *Ledger) ListImportRows(ctx context.Context, after int64, limit int) ([]billing.ImportRow, error) {
	stored, err := l.queries.ListImportRows(ctx, db.ListImportRowsParams{After: after, RowLimit: int32(limit)})
	rows := make([]billing.ImportRow, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		rows[i], err = toImportRow(stored[i])
	}
	return rows, err
}

// FindImportRow implements billing.ImportStore.
func (l *Ledger) FindImportRow(ctx context.Context, chargeID string) (billing.ImportRow, error) {
	stored, err := l.queries.FindImportRow(ctx, chargeID)
	if errors.Is(err, pgx.ErrNoRows) {
		return billing.ImportRow{}, nil
	} else if err != nil {
		return billing.ImportRow{}, err
	}
	return toImportRow(db.ListImportRowsRow(stored))
}

func toImportRow(stored db.ListImportRowsRow) (billing.ImportRow, error) {
	row := billing.ImportRow{FileName: stored.FileName, Actor: stored.Actor, Note: stored.Note, Line: int(stored.Line), Number: stored.Number}
	err := json.Unmarshal(stored.Request, &row.Request)
	return row, err
}

// DeleteImportRows implements billing.ImportStore.
func (l *Ledger) DeleteImportRows(ctx context.Context, chargeIDs []string) error {
	return l.queries.DeleteImportRows(ctx, chargeIDs)
}

// DeleteFinishedImports implements billing.ImportStore.
func (l *Ledger) DeleteFinishedImports(ctx context.Context) error {
	return l.queries.DeleteFinishedImports(ctx)
}
