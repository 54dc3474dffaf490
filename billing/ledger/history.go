package ledger

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// Limits on the rows that one lookup reads, because a faulty producer can resend an event indefinitely.
const (
	maxOccurrences = 20
	maxDeadLetters = 20
	// maxDeadLettersSearched is the number of newest open dead letters that SearchDeadLetters scans.
	maxDeadLettersSearched = 10_000
	maxSearchedBytes       = 2000
)

// FindCharges returns the newest charges of an account, order or customer, or the one with that charge, intent or dead letter id.
func (l *Ledger) FindCharges(ctx context.Context, id string, limit int) ([]billing.Charge, error) {
	if !IsText(id) {
		return nil, nil
	}
	return toCharges(l.queries.FindCharges(ctx, db.FindChargesParams{SearchID: id, RowLimit: int32(limit)}))
}

// IsText reports whether s is a valid PostgreSQL text value. Any other string matches no row.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// Occurrence is one event, counted once however often it was redelivered.
type Occurrence struct {
	Origin string
	At     time.Time
}

// Occurrences holds the first maxOccurrences of Total events.
type Occurrences struct {
	First []Occurrence
	Total int64
}

// ChargeHistory is a charge with all of its related records.
type ChargeHistory struct {
	Charge billing.Charge
	// Entries is oldest first.
	Entries []HistoryRow
	// Duplicates are the latest few of the events that repeated the request, oldest first.
	Duplicates Occurrences
	// Conflicts are the newest maxDeadLetters of ConflictCount conflicts, open or closed.
	Conflicts     []DeadLetterSummary
	ConflictCount int64
	// ExternalPayments are those that match the charge, and Differences those that comparisons have stored.
	ExternalPayments []billing.ExternalPayment
	Differences      []billing.Difference
}

// GetChargeHistory reads a charge's history rows, duplicates and conflicts.
func (l *Ledger) GetChargeHistory(ctx context.Context, c billing.Charge) (ChargeHistory, error) {
	history := ChargeHistory{Charge: c}
	entries, err := l.queries.ListHistory(ctx, c.Number)
	if err != nil {
		return history, err
	}
	for _, row := range entries {
		history.Entries = append(history.Entries, toHistoryRow(row))
	}
	duplicates, err := l.queries.ListDuplicates(ctx, db.ListDuplicatesParams{ChargeNumber: c.Number, RowLimit: maxOccurrences})
	if err != nil {
		return history, err
	}
	for _, row := range slices.Backward(duplicates) {
		history.Duplicates = Occurrences{append(history.Duplicates.First, Occurrence{row.Origin, row.At}), row.Total}
	}
	if history.ExternalPayments, err = l.listMatchingPayments(ctx, c); err != nil {
		return history, err
	}
	if history.Differences, err = l.ListDifferences(ctx, c.ChargeID); err != nil {
		return history, err
	}
	conflicts := DeadLetterFilter{ChargeID: c.ChargeID}
	history.Conflicts, err = CollectRows(l.ListDeadLetters(ctx, conflicts, Range{NewestFirst: true, Limit: maxDeadLetters}))
	if history.ConflictCount = int64(len(history.Conflicts)); history.ConflictCount == maxDeadLetters {
		history.ConflictCount, err = l.CountDeadLetters(ctx, conflicts)
	}
	return history, err
}

// GetDeadLetterOccurrences returns the origins at which a dead letter's body was received.
func (l *Ledger) GetDeadLetterOccurrences(ctx context.Context, deadLetterID string) (Occurrences, error) {
	rows, err := l.queries.ListDeadLetterOrigins(ctx, db.ListDeadLetterOriginsParams{DeadLetterID: deadLetterID, RowLimit: maxOccurrences})
	var occurrences Occurrences
	for _, row := range rows {
		occurrences = Occurrences{append(occurrences.First, Occurrence{row.Origin, row.At}), row.Total}
	}
	return occurrences, err
}

// SearchDeadLetters returns open dead letters that refer to no charge and contain id as a whole word, such as an
// account's invalid events. It searches newest first, and skips bodies longer than maxSearchedBytes.
func (l *Ledger) SearchDeadLetters(ctx context.Context, id string) ([]billing.DeadLetter, error) {
	if id == "" || !IsText(id) {
		return nil, nil
	}
	rows, err := l.queries.SearchDeadLetters(ctx, db.SearchDeadLettersParams{
		Text: []byte(id), SearchLimit: maxDeadLettersSearched, MaxBytes: maxSearchedBytes, RowLimit: pageSize,
	})
	containsID := event.NewIDMatcher(id)
	var matches []billing.DeadLetter
	for _, row := range rows {
		if len(matches) < maxDeadLetters && containsID(row.Raw) {
			matches = append(matches, toDeadLetter(row))
		}
	}
	return matches, err
}
