package ledger

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// maxDeadLettersPerBatch is small because each body may be a megabyte long.
const maxDeadLettersPerBatch = 32

// SaveDeadLetter implements billing.DeadLetterStore.
func (l *Ledger) SaveDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	_, err := l.deadLetters.submit(ctx, deadLetter)
	return err
}

func getDeadLetterKey(deadLetter billing.DeadLetter) string { return deadLetter.ID }

func (l *Ledger) saveDeadLetterBatch(ctx context.Context, deadLetters []billing.DeadLetter) error {
	var params db.SaveDeadLettersParams
	for _, deadLetter := range deadLetters {
		if deadLetter.Raw == nil { // an empty body, not a NULL
			deadLetter.Raw = []byte{}
		}
		params.Ids, params.Raws = append(params.Ids, deadLetter.ID), append(params.Raws, deadLetter.Raw)
		params.Decodings, params.Amounts = append(params.Decodings, encodeOptional(deadLetter.Decoding)), append(params.Amounts, encodeOptional(deadLetter.Amounts))
		params.Reasons, params.Origins = append(params.Reasons, deadLetter.Reason), append(params.Origins, deadLetter.Origin)
		params.ChargeIds, params.ReasonCodes = append(params.ChargeIds, deadLetter.ChargeID), append(params.ReasonCodes, string(deadLetter.ReasonCode))
	}
	return l.queries.SaveDeadLetters(ctx, params)
}

// GetDeadLetter implements billing.DeadLetterStore.
func (l *Ledger) GetDeadLetter(ctx context.Context, id string) (billing.DeadLetter, error) {
	row, err := l.queries.GetDeadLetter(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return toDeadLetter(row), err
}

// UpdateDeadLetter implements billing.DeadLetterStore.
func (l *Ledger) UpdateDeadLetter(ctx context.Context, deadLetter billing.DeadLetter) error {
	return l.queries.UpdateDeadLetter(ctx, db.UpdateDeadLetterParams{
		ID: deadLetter.ID, State: string(deadLetter.State), ReasonCode: string(deadLetter.ReasonCode), Reason: deadLetter.Reason,
		ChargeID: deadLetter.ChargeID, Amounts: encodeOptional(deadLetter.Amounts), Actor: deadLetter.Actor, Note: deadLetter.Note,
	})
}

func toDeadLetter(row db.DeadLetter) billing.DeadLetter {
	return billing.DeadLetter{
		ID: row.ID, Number: row.Number, Raw: row.Raw, ReasonCode: billing.ReasonCode(row.ReasonCode), Reason: row.Reason,
		ChargeID: row.ChargeID, Origin: row.Origin, Count: row.Count, Decoding: decodeOptional[billing.Decoding](row.Decoding),
		State: billing.DeadLetterState(row.State), Actor: row.Actor, Note: row.Note, FirstSeen: row.FirstSeen, LastSeen: row.LastSeen,
		Amounts: decodeOptional[billing.ConflictAmounts](row.Amounts),
	}
}
