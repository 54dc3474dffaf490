package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// HistoryRow is one entry of a charge's history: an action, and the charge's values after it.
type HistoryRow struct {
	billing.HistoryEntry

	ID            int64
	At            time.Time
	State         billing.State
	ReasonCode    billing.ReasonCode
	Reason        string
	Attempt       int
	AmountMinor   int64
	Currency      string
	CustomerID    string
	IntentID      string
	RefundedMinor int64
	Disputed      bool
	DisputeStatus string
	Adjustment    *billing.Adjustment
	Collection    billing.Collection
	RetryAt       time.Time
}

// ToCharge returns a charge with the values of the entry. It has no id.
func (r HistoryRow) ToCharge() billing.Charge {
	return billing.Charge{
		AmountMinor: r.AmountMinor, Currency: r.Currency, CustomerID: r.CustomerID, State: r.State,
		RefundedMinor: r.RefundedMinor, Disputed: r.Disputed, DisputeStatus: r.DisputeStatus, Adjustment: r.Adjustment,
		Collection: r.Collection, RetryAt: r.RetryAt,
	}
}

func toHistoryRow(row db.History) HistoryRow {
	return HistoryRow{
		Action: billing.Action(row.Action), Actor: row.Actor, Note: row.Note, Origin: row.Origin, RequestID: row.RequestID,
		ID: row.ID, At: row.At, State: billing.State(row.State), Reason: row.Reason, Attempt: int(row.Attempt),
		AmountMinor: row.AmountMinor, Currency: row.Currency, CustomerID: row.CustomerID, IntentID: row.IntentID,
		ReasonCode: billing.ReasonCode(row.ReasonCode), RefundedMinor: row.RefundedMinor, Disputed: row.Disputed,
		DisputeStatus: row.DisputeStatus, Adjustment: decodeAdjustment(row.Adjustment),
		Collection: decodeCollection(row.Collection, 0), RetryAt: derefTime(row.RetryAt),
	}
}

// Notification is an outcome that NOTIFY_URL has not yet accepted.
type Notification struct {
	Charge billing.Charge
	Entry  HistoryRow
	// IsWithdrawn is set for a failure that the pause for an account-wide error has since replaced by a hold.
	IsWithdrawn bool
}

// EnableNotifications makes the ledger queue every outcome for the next 30 days, whichever instance or command records it.
func (l *Ledger) EnableNotifications(ctx context.Context) error {
	return l.queries.EnableNotifications(ctx)
}

// ClaimNotifications returns up to limit due notifications. Until FinishNotifications deletes it, each is due
// again after initialDelay, which doubles with each attempt up to one hour.
func (l *Ledger) ClaimNotifications(ctx context.Context, limit int, initialDelay time.Duration) ([]Notification, error) {
	rows, err := l.queries.ClaimNotifications(ctx, db.ClaimNotificationsParams{RowLimit: int32(limit), InitialDelaySeconds: initialDelay.Seconds()})
	notifications := make([]Notification, len(rows))
	for i, row := range rows {
		notifications[i] = Notification{toCharge(row.Charge), toHistoryRow(row.History), row.IsWithdrawn}
	}
	return notifications, err
}

// FinishNotifications deletes delivered notifications by the ID of their HistoryRow.
func (l *Ledger) FinishNotifications(ctx context.Context, historyIDs []int64) error {
	return l.queries.DeleteNotifications(ctx, historyIDs)
}
