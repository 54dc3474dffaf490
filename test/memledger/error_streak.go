package memledger

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// SaveErrorStreak implements billing.ControlStore.
func (l Ledger) SaveErrorStreak(ctx context.Context, streak billing.ErrorStreak, pauseReason string) (bool, error) {
	return query(ctx, l, "SaveErrorStreak", func() bool {
		c := &l.controls
		if streak.Revision != c.ErrorStreak.Revision+1 {
			return false
		}
		if c.ErrorStreak = streak; !c.Paused {
			c.Paused, c.PauseReason = pauseReason != "", pauseReason
		}
		return true
	})
}
