package ledger_test

import (
	"encoding/json/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

func TestReleasedWriteKeepsTheAdjustmentAndCountsItsRefund(t *testing.T) {
	r, ctx := loadReleasedLedger(t), t.Context()
	r.migrate(t)
	write := newChargeWrite("adjusted")
	c := write.Charge
	c.Period, c.State, c.IntentID, c.PaidAt = "2031-01", billing.Succeeded, "pi_adjusted", c.CreatedAt
	c = c.OpenAdjustment(c.NewCorrection(billing.Terms{CustomerID: c.CustomerID, AmountMinor: 1, Currency: c.Currency}, nil))
	write.Charge = c
	_, err := r.WriteCharge(ctx, write)
	require.NoError(t, err)

	recordRefundAsReleased := func(attempt int) (rowCount int64) {
		input, err := json.Marshal([]map[string]any{{
			"id": c.ChargeID, "account_id": c.AccountID, "period": c.Period, "amount_minor": c.AmountMinor, "currency": c.Currency,
			"customer_id": c.CustomerID, "created_at": c.CreatedAt, "changed_at": c.ChangedAt, "paid_at": c.PaidAt, "due_at": c.DueAt,
			"state": c.State, "reason": c.Reason, "attempt": attempt, "intent_id": c.IntentID, "refunded_minor": 7, "action": "reversed",
			"expect_state": c.State, "expect_attempt": attempt, "expect_intent_id": c.IntentID,
		}})
		require.NoError(t, err)
		result, err := r.conn.Exec(ctx, "ChargesWrite", input, []string{c.ChargeID})
		require.NoError(t, err)
		return result.RowsAffected()
	}
	require.Zero(t, recordRefundAsReleased(c.Attempt-1), "a write based on the row before its adjustment must fail")
	require.EqualValues(t, 1, recordRefundAsReleased(c.Attempt))

	stored, err := r.GetCharge(ctx, c.ChargeID)
	require.NoError(t, err)
	require.Equal(t, c.Adjustment, stored.Adjustment)
	require.Equal(t, billing.ReasonAdjusting, stored.ReasonCode)
	totals, err := r.GetRefundTotals(ctx, c.Period, c.Period)
	require.NoError(t, err)
	require.Len(t, totals, 1)
	require.EqualValues(t, 7, totals[0].RefundedMinor)
}

func TestReleasedConflictsListTheirAmounts(t *testing.T) {
	r, ctx := loadReleasedLedger(t), t.Context()
	r.migrate(t)
	c := r.getChargeHistory(t, "acc-paid").Charge
	adjusted := c.OpenAdjustment(c.NewCorrection(billing.Terms{CustomerID: c.CustomerID, AmountMinor: 900, Currency: "usd"}, nil))
	adjusted.ChangedAt = r.getChargeHistory(t, "acc-paid").Conflicts[0].LastSeen.Add(time.Second)
	_, err := r.WriteCharge(ctx, billing.ChargeWrite{Charge: adjusted, Expected: c.Version(), Entry: billing.HistoryEntry{Action: billing.ActionAdjusted}})
	require.NoError(t, err)
	inYen := billing.SetTerms(c.ChargeRequest, billing.Terms{CustomerID: c.CustomerID, AmountMinor: 700, Currency: "jpy"})
	for id, body := range map[string][]byte{"dl_yen": inYen.JSON(), "dl_invalid": []byte("{")} {
		_, err = r.conn.Exec(ctx, "LettersKeep", []string{id}, [][]byte{body}, []string{"any text"}, []string{c.ChargeID}, []string{"0#1"})
		require.NoError(t, err)
		_, err = r.conn.Exec(ctx, "UPDATE dead_letters SET last_seen = $1 WHERE id = $2", adjusted.ChangedAt.Add(time.Second), id)
		require.NoError(t, err)
	}

	conflicts, err := ledger.CollectRows(r.ListDeadLetters(ctx, ledger.DeadLetterFilter{Conflicts: true}, ledger.Range{}))
	require.NoError(t, err)
	var amounts []billing.ConflictAmounts
	for _, conflict := range conflicts {
		amounts = append(amounts, conflict.Amounts)
	}
	require.ElementsMatch(t, []billing.ConflictAmounts{
		{Old: billing.Amount{Minor: 1250, Currency: "usd"}, New: billing.Amount{Minor: 1300, Currency: "usd"}},
		{Old: billing.Amount{Minor: 900, Currency: "usd"}, New: billing.Amount{Minor: 700, Currency: "jpy"}},
		{Old: billing.Amount{Minor: 900, Currency: "usd"}},
	}, amounts)
}
