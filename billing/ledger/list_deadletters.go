package ledger

import (
	"context"
	"iter"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// DeadLetterFilter selects the dead letters that match each field that is set.
type DeadLetterFilter struct {
	State billing.DeadLetterState
	// Conflicts selects only dead letters that refer to a charge. The next three fields match that charge.
	Conflicts                    bool
	ChargeID, Period, CustomerID string
	// Reason is a case-insensitive substring of the reason.
	Reason string
	// ReasonCodes matches any one of them.
	ReasonCodes []billing.ReasonCode
}

// DeadLetterSummary is a dead letter without Raw, which GetDeadLetter returns.
type DeadLetterSummary struct {
	billing.DeadLetter

	SizeBytes int
	// Owner is that of a conflict's charge, or else has the ids that the start of the body names.
	event.Owner
	// For a conflict, these fields come from its charge.
	Period      string
	ChargeState billing.State
}

// ListDeadLetters streams dead letters in the order in which they were first seen.
func (l *Ledger) ListDeadLetters(ctx context.Context, f DeadLetterFilter, r Range) iter.Seq2[DeadLetterSummary, error] {
	return paginate(r, func(summary DeadLetterSummary) int64 { return summary.Number }, func(page Range) ([]DeadLetterSummary, error) {
		rows, err := l.queries.ListDeadLetters(ctx, db.ListDeadLettersParams{
			State: string(f.State), Conflicts: f.Conflicts, ChargeID: f.ChargeID, Period: f.Period, CustomerID: f.CustomerID, Reason: f.Reason, ReasonCodes: billing.ToStrings(f.ReasonCodes),
			Above: page.Above, Below: page.Below, NewestFirst: page.NewestFirst, RowLimit: int32(page.Limit), MaxBytes: maxSearchedBytes,
		})
		summaries := make([]DeadLetterSummary, len(rows))
		for i, row := range rows {
			summaries[i] = DeadLetterSummary{
				DeadLetter: toDeadLetter(db.DeadLetter{
					ID: row.ID, Number: row.Number, ReasonCode: row.ReasonCode, Reason: row.Reason, ChargeID: row.ChargeID, Origin: row.Origin, Count: row.Count,
					State: row.State, Actor: row.Actor, Note: row.Note, FirstSeen: row.FirstSeen, LastSeen: row.LastSeen, Amounts: row.Amounts,
				}),
				SizeBytes: int(row.Size), AccountID: row.AccountID, OrderID: row.OrderID, Period: row.Period, CustomerID: row.CustomerID,
				ChargeState: billing.State(row.ChargeState),
			}
			if row.ChargeID == "" {
				summaries[i].Owner = event.FindOwner(row.RawPrefix)
			}
		}
		if err != nil {
			return nil, err
		}
		return summaries, l.deriveMissingAmounts(ctx, summaries)
	})
}

// CountDeadLetters counts the dead letters that match f.
func (l *Ledger) CountDeadLetters(ctx context.Context, f DeadLetterFilter) (int64, error) {
	return l.queries.CountDeadLetters(ctx, db.CountDeadLettersParams{
		State: string(f.State), Conflicts: f.Conflicts, ChargeID: f.ChargeID, Period: f.Period, CustomerID: f.CustomerID, Reason: f.Reason, ReasonCodes: billing.ToStrings(f.ReasonCodes),
	})
}
