package intents

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
)

// errStaleRefunds is retried, like a locked object.
var errStaleRefunds = &billing.StripeError{Kind: billing.KindBusy, Message: "the list of refunds lacks a refund that the payment already shows"}

// RecordReversals copies a payment's refunded amount and dispute to its row, and returns the row and the refunds. It reads
// Stripe again after each write, because that write may have overwritten a newer value from another instance.
func (s Syncer) RecordReversals(ctx context.Context, c billing.Charge) (_ billing.Charge, refunds []billing.Reversal, _ error) {
	for {
		intent, err := s.Stripe.GetIntent(ctx, c.IntentID, billing.ExpandLatestCharge)
		if err != nil {
			return c, nil, err
		}
		if refunds, err = listAll(ctx, s.Stripe.ListRefunds, billing.ListQuery{IntentID: c.IntentID}); err != nil {
			return c, nil, err
		}
		var refundedMinor, listedMinor int64
		for _, refund := range refunds {
			if listedMinor += refund.AmountMinor; !refund.HasFailed() {
				refundedMinor += refund.AmountMinor
			}
		}
		if listedMinor < intent.RefundedMinor {
			return c, nil, errStaleRefunds
		}
		disputeStatus, err := s.getDisputeStatus(ctx, intent)
		if err != nil {
			return c, nil, err
		}
		next := c.WithRefundedMinor(refundedMinor)
		next.Disputed, next.DisputeStatus = intent.Disputed, cmp.Or(disputeStatus, c.DisputeStatus)
		if next.RefundedMinor == c.RefundedMinor && next.Disputed == c.Disputed && next.DisputeStatus == c.DisputeStatus {
			return c, refunds, nil
		}
		if c, _, err = s.WriteCharge(ctx, c, next, billing.HistoryEntry{Action: billing.ActionReversed, RequestID: intent.RequestID}); err != nil {
			return c, nil, err
		}
	}
}

// getDisputeStatus returns "" if the payment has no dispute, or if the key lacks the optional permission to list disputes.
func (s Syncer) getDisputeStatus(ctx context.Context, intent billing.Intent) (string, error) {
	if !intent.Disputed {
		return "", nil
	}
	page, err := s.Stripe.ListDisputes(ctx, billing.ListQuery{IntentID: intent.ID, Limit: 1})
	switch {
	case billing.HasErrorKind(err, billing.KindUnauthorized):
		return "", nil
	case err != nil || len(page.Items) == 0:
		return "", err
	}
	return page.Items[0].Status, nil
}

// syncReversals records the refunds and the dispute of a payment, and what they mean for the adjustment of its charge.
func (s Syncer) syncReversals(ctx context.Context, previous billing.Charge) error {
	payment, refunds, err := s.RecordReversals(ctx, previous)
	if err != nil {
		return err
	}
	if err := s.RestoreFromRefunds(ctx, refunds); err != nil {
		return err
	}
	failedIndex := slices.IndexFunc(refunds, billing.Reversal.HasFailed)
	for written := false; !written; {
		c, err := s.Ledger.GetCharge(ctx, billing.GetChargeID(payment.ChargeRequest))
		if err != nil || !c.IsAdjusted() || c.IsAdjustmentOpen() || c.IsErased() {
			return err
		}
		group, err := s.LoadGroup(ctx, c)
		if err != nil {
			return err
		}
		ownMinor := billing.SumOwnRefunds(refunds)[payment.IntentID]
		hasOwnRefundFailed := ownMinor < c.Adjustment.OwnRefundedMinor[payment.IntentID]
		if hasOwnRefundFailed { // an unpaid supplement may include its amount
			ownRefundedMinor := maps.Clone(c.Adjustment.OwnRefundedMinor)
			ownRefundedMinor[payment.IntentID] = ownMinor
			if err := s.CancelExcessSupplements(ctx, group, group.ComputeShortfall(ownRefundedMinor)); err != nil {
				return err
			}
		}
		switch isRefundDue := group.PlanRefunds() != nil; {
		case isRefundDue && failedIndex >= 0 && !c.IsAdjustmentStopped():
			written, err = s.StopAdjustment(ctx, c, NewRefundFailedReason(refunds[failedIndex], payment.Currency), 0)
		case !isRefundDue && payment.RefundedMinor > previous.RefundedMinor:
			// Either an operator has made the missing refund, or a request that was given up has been executed late.
			return s.reopenAdjustment(ctx, c.ChargeID)
		case hasOwnRefundFailed && !c.IsAdjustmentStopped():
			return s.reopenAdjustment(ctx, c.ChargeID)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RestoreRefundedAmounts raises the refunded amount of each row to that of its payment in a page of Stripe Charges.
// It covers the refunds that have no metadata, as those from the Dashboard.
func (s Syncer) RestoreRefundedAmounts(ctx context.Context, page []billing.Payment) error {
	for _, payment := range page {
		refunded := payment.Refunded
		if refunded.AmountMinor == 0 || refunded.Scope != s.Rules.Scope {
			continue
		}
		c, err := s.loadPaidCharge(ctx, refunded.RowID, payment.IntentID)
		for err == nil && c.State == billing.Succeeded && c.IntentID == payment.IntentID && c.RefundedMinor < refunded.AmountMinor {
			c, _, err = s.WriteCharge(ctx, c, c.WithRefundedMinor(refunded.AmountMinor), billing.HistoryEntry{Action: billing.ActionReversed})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// NewRefundFailedReason describes a refund that Stripe accepted and that later failed.
func NewRefundFailedReason(refund billing.Reversal, currency string) billing.Reason {
	return billing.Reason{Code: billing.ReasonRefundFailed, Text: fmt.Sprintf("refund %s of %s did not reach the customer: %s",
		refund.ID, money.Format(refund.AmountMinor, currency), cmp.Or(refund.FailureReason, refund.Status))}
}
