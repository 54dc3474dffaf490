package report

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
)

// A Pause is the start and the effect of the current pause.
type Pause struct {
	// StartedAt is zero if it is not known.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Held sums every held charge, whatever its reason.
	Held money.Tally `json:"-"`
}

// LoadPause returns nil unless controls.Paused is set.
func LoadPause(ctx context.Context, store *ledger.Ledger, controls billing.Controls) (*Pause, error) {
	if !controls.Paused {
		return nil, nil
	}
	startedAt, err := store.GetPauseStart(ctx)
	if err != nil {
		return nil, err
	}
	totals, err := store.SumCharges(ctx, ledger.ChargeFilter{States: []billing.State{billing.Held}})
	return &Pause{startedAt.UTC(), SumTotals(totals)}, err
}

// Describe returns a sentence that gives the start and the total held.
func (p Pause) Describe() string {
	text := "Held: " + DescribeTally(p.Held, "charge") + "."
	if p.StartedAt.IsZero() {
		return "Paused. " + text
	}
	return "Paused since " + FormatTime(p.StartedAt) + ". " + text
}
