package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/internal/intents"
	"github.com/ehbilling/ehbilling/billing/money"
)

// refundSums has, by PaymentIntent id, the sums of the refunds that have not failed: all of them, and those that adjustments made.
type refundSums struct{ all, own map[string]int64 }

// compareNetAmounts reports each adjusted charge whose net payment at Stripe is not its total, and that no instance is adjusting.
func (r Reconciler) compareNetAmounts(ctx context.Context, c *comparer) error {
	sums, listedAt := refundSums{map[string]int64{}, map[string]int64{}}, time.Now()
	addRefunds := func(query billing.ListQuery) error {
		return intents.ForEachPage(ctx, r.Retry.Do, query, r.Syncer.Stripe.ListRefunds, func(page []billing.Reversal) error {
			for _, refund := range page {
				if !refund.HasFailed() {
					sums.all[refund.IntentID] += refund.AmountMinor
				}
				if !refund.HasFailed() && refund.Key != "" {
					sums.own[refund.IntentID] += refund.AmountMinor
				}
			}
			return nil
		})
	}
	if len(c.adjustedIDs) > 0 && c.CustomerID == "" {
		if err := addRefunds(billing.ListQuery{From: c.From}); err != nil {
			return err
		}
	}
	for chargeID := range c.adjustedIDs {
		row, err := r.Syncer.Ledger.GetCharge(ctx, chargeID)
		if err != nil {
			return err
		}
		if row.ReasonCode == billing.ReasonAdjusting || row.ChangedAt.After(listedAt) {
			continue
		}
		group, err := r.Syncer.LoadGroup(ctx, row)
		if err != nil {
			return err
		}
		for i, payment := range group {
			if payment.State == billing.Succeeded && c.CustomerID != "" {
				if err := addRefunds(billing.ListQuery{IntentID: payment.IntentID}); err != nil {
					return err
				}
			}
			group[i].RefundedMinor = sums.all[payment.IntentID]
		}
		if detail := describeNetDifference(group, sums.own); detail != "" {
			if err := c.reportDifference(newDifference(billing.OtherNetAmount, row, row.IntentID, detail)); err != nil {
				return err
			}
		}
	}
	return nil
}

// describeNetDifference returns "" if nothing is left to refund, and any amount left to collect has a supplement.
func describeNetDifference(group billing.ChargeGroup, ownRefundedMinor map[string]int64) string {
	total := group[0].GetTotal()
	prefix := "the total is " + money.Format(total.AmountMinor, total.Currency)
	if plans := group.PlanRefunds(); plans != nil {
		return fmt.Sprintf("%s, but %s of payment %s has not been refunded", prefix,
			money.Format(plans[0].AmountMinor, plans[0].Payment.Currency), plans[0].Payment.IntentID)
	}
	_, hasSupplement := group.FindCurrentSupplement()
	if shortfall := group.ComputeShortfall(ownRefundedMinor); shortfall > 0 && !hasSupplement {
		return fmt.Sprintf("%s, but %s has not been collected", prefix, money.Format(shortfall, total.Currency))
	}
	return ""
}
