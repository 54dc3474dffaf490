package operator

import (
	"context"

	"golang.org/x/sync/singleflight"

	"github.com/ehbilling/ehbilling/billing"
)

// sharedControlsLedger lets the concurrent actions of one bulk job share a read of the controls that is in flight.
// They have one context, so one action cannot cancel another's read.
type sharedControlsLedger struct {
	billing.Ledger

	reads *singleflight.Group
}

func (l sharedControlsLedger) GetControls(ctx context.Context) (billing.Controls, error) {
	controls, err, _ := l.reads.Do("", func() (any, error) { return l.Ledger.GetControls(ctx) })
	return controls.(billing.Controls), err
}
