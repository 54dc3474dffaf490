package ledger

import (
	"context"
	"encoding/json/v2"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// SaveErrorStreak implements billing.ControlStore.
func (l *Ledger) SaveErrorStreak(ctx context.Context, streak billing.ErrorStreak, pauseReason string) (bool, error) {
	encoded, err := json.Marshal(streak)
	if err != nil {
		return false, err
	}
	rowCount, err := l.queries.SaveErrorStreak(ctx, db.SaveErrorStreakParams{Streak: encoded, PauseReason: pauseReason, ExpectedRevision: streak.Revision - 1})
	return rowCount > 0, err
}
