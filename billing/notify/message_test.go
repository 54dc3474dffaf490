package notify

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

func TestEachStepOfAnAdjustmentHasItsOwnTypeAndID(t *testing.T) {
	entry := ledger.HistoryRow{
		State: billing.Succeeded, IntentID: "pi_1", AmountMinor: 10_000, RefundedMinor: 400,
		Adjustment: &billing.Adjustment{Revision: 1, Terms: billing.Terms{AmountMinor: 9000}},
	}
	seenIDs := map[string]bool{}
	for action, expectedType := range map[billing.Action]string{
		billing.ActionRecorded: "charge.succeeded", billing.ActionReversed: "charge.reversed",
		billing.ActionAdjusted: "charge.adjusted", billing.ActionAdjustmentRestored: "charge.adjusted",
		billing.ActionAdjustmentStopped: "charge.adjustment_stopped", billing.ActionAdjustmentFinished: "charge.adjustment_finished",
	} {
		entry.ID, entry.Action = entry.ID+1, action
		id, message := buildMessage(ledger.Notification{Charge: billing.Charge{ChargeID: "chg_a"}, Entry: entry})
		require.Equal(t, expectedType, message.Type)
		require.Equal(t, []int64{10_000, 9600, 9000}, []int64{message.Data.AmountCents, message.Data.NetCents, message.Data.TotalCents})
		require.False(t, seenIDs[id], action)
		seenIDs[id] = true
	}
	_, message := buildMessage(ledger.Notification{Charge: billing.Charge{ChargeID: "chg_a_1"}, Entry: entry})
	require.Equal(t, "chg_a", message.Data.AdjustedChargeID)
}
