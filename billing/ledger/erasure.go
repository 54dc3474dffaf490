package ledger

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

const (
	// chargesPerRedaction keeps each statement that reads history far below statementTimeout.
	chargesPerRedaction = 100_000
	// idsPerPattern keeps a regular expression below PostgreSQL's limit on its complexity.
	idsPerPattern = 200
)

// errChargeChanged rolls back an erasure.
var errChargeChanged = errors.New("a charge has another version")

// ListChargesOfOwner implements billing.ErasureStore.
func (l *Ledger) ListChargesOfOwner(ctx context.Context, owner billing.Owner) ([]billing.Charge, error) {
	return toCharges(l.queries.ListChargesOfOwner(ctx, db.ListChargesOfOwnerParams{AccountID: owner.AccountID, CustomerID: owner.CustomerID}))
}

// FindUnusedIDs implements billing.ErasureStore.
func (l *Ledger) FindUnusedIDs(ctx context.Context, ids, exceptChargeIDs []string) ([]string, error) {
	return l.queries.FindUnusedIDs(ctx, db.FindUnusedIDsParams{Ids: ids, ExceptChargeIds: exceptChargeIDs})
}

// ScanDeadLetters implements billing.ErasureStore.
func (l *Ledger) ScanDeadLetters(ctx context.Context, afterNumber int64, limit int) (page []billing.DeadLetter, err error) {
	rows, err := l.queries.ScanDeadLetters(ctx, db.ScanDeadLettersParams{After: afterNumber, RowLimit: int32(limit)})
	for _, row := range rows {
		page = append(page, toDeadLetter(row))
	}
	return page, err
}

// GetErasureTimes implements billing.ErasureStore. Concurrent calls share a statement.
func (l *Ledger) GetErasureTimes(ctx context.Context, ids []string) (map[string]time.Time, error) {
	return l.erasureTimes.submit(ctx, ids)
}

func (l *Ledger) getErasureTimeBatch(ctx context.Context, requests [][]string) ([]map[string]time.Time, error) {
	rows, err := l.queries.GetErasureTimes(ctx, slices.Concat(requests...))
	all := make(map[string]time.Time, len(rows))
	for _, row := range rows {
		all[row.ID] = row.ErasedAt
	}
	results := make([]map[string]time.Time, len(requests))
	for i, ids := range requests {
		results[i] = map[string]time.Time{}
		for _, id := range ids {
			if erasedAt, found := all[id]; found {
				results[i][id] = erasedAt
			}
		}
	}
	return results, err
}

// Erase implements billing.ErasureStore. It reads all of history first, and locks the charges only after that.
func (l *Ledger) Erase(ctx context.Context, erasure billing.Erasure) (erased bool, err error) {
	err = l.runTransaction(ctx, func(tx bulkStore) error {
		start, err := tx.queries.BeginErasure(ctx)
		if err != nil {
			return err
		}
		for ids := range slices.Chunk(erasure.TextIDs, idsPerPattern) {
			if erasure.Note, err = tx.redactIDs(ctx, ids, start.LastChargeNumber, erasure.Note); err != nil {
				return err
			}
		}
		chargeIDs, err := tx.lockCharges(ctx, erasure.Charges)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(chargeIDs, billing.BatchSize) {
			if err := tx.queries.EraseCharges(ctx, db.EraseChargesParams{ChargeIds: batch, Actor: erasure.Actor, Note: erasure.Note}); err != nil {
				return err
			}
		}
		return tx.queries.EraseRelatedRows(ctx, db.EraseRelatedRowsParams{Ids: erasure.IDs, ChargeIds: chargeIDs, DeadLetterIds: erasure.DeadLetterIDs})
	})
	if errors.Is(err, errChargeChanged) {
		return false, nil
	}
	return err == nil, err
}

// redactIDs replaces each of the ids, as a whole word, in all text of the ledger and in note.
func (b bulkStore) redactIDs(ctx context.Context, ids []string, lastChargeNumber int64, note string) (redactedNote string, _ error) {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = regexp.QuoteMeta(id)
	}
	anyID := "(?:" + strings.Join(quoted, "|") + ")"
	// In a file name, an extension or another word is joined to the id by punctuation.
	params := db.RedactChargesParams{Ids: ids, Pattern: `(?<![\w-])` + anyID + `(?![\w-]|\.\w)`, FilePattern: `(?<![[:alnum:]])` + anyID + `(?![[:alnum:]])`}
	for ; params.Above < lastChargeNumber; params.Above = params.Last {
		params.Last = params.Above + chargesPerRedaction
		if err := b.queries.RedactCharges(ctx, params); err != nil {
			return "", err
		}
	}
	if err := b.queries.RedactOtherTables(ctx, params.Pattern); err != nil {
		return "", err
	}
	return b.queries.RedactText(ctx, db.RedactTextParams{Text: note, Pattern: params.Pattern})
}

// lockCharges returns the charges' ids, or errChargeChanged unless each row still has its charge's Version.
func (b bulkStore) lockCharges(ctx context.Context, charges []billing.Charge) (ids []string, _ error) {
	expected := make(map[string]billing.Version, len(charges))
	for _, c := range charges {
		ids, expected[c.ChargeID] = append(ids, c.ChargeID), c.Version()
	}
	rows, err := b.queries.LockCharges(ctx, ids)
	if err == nil && (len(rows) != len(ids) || slices.ContainsFunc(rows, func(row db.LockChargesRow) bool {
		return expected[row.ID] != billing.Version{State: billing.State(row.State), Attempt: int(row.Attempt), IntentID: row.IntentID}
	})) {
		err = errChargeChanged
	}
	return ids, err
}

// PurgeDeadLetter deletes a dead letter and reports true, if it is discarded and was last seen before the given time.
func (l *Ledger) PurgeDeadLetter(ctx context.Context, id string, lastSeenBefore time.Time) (bool, error) {
	return l.queries.PurgeDeadLetter(ctx, db.PurgeDeadLetterParams{ID: id, LastSeenBefore: lastSeenBefore})
}
