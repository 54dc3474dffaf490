package intents

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

var (
	supersededReason = billing.Reason{Code: billing.ReasonSuperseded, Text: "a later adjustment replaced it"}
	excessReason     = billing.Reason{Code: billing.ReasonSuperseded, Text: "it exceeds what is left to collect, because an earlier refund failed"}
)

// LoadGroup reads the supplements of a charge.
func (s Syncer) LoadGroup(ctx context.Context, c billing.Charge) (billing.ChargeGroup, error) {
	supplements, err := s.Ledger.ListSupplements(ctx, c.ChargeID)
	return billing.NewChargeGroup(c, supplements), err
}

// SyncGroup is LoadGroup after it has recorded the supplements that only Stripe has, as it may after a
// rollback or beside another ledger. That can change the charge's own row, which the caller then holds an old copy of.
func (s Syncer) SyncGroup(ctx context.Context, c billing.Charge) (billing.ChargeGroup, error) {
	group, err := s.LoadGroup(ctx, c)
	if err != nil {
		return nil, err
	}
	customerIDs := []string{c.GetTotal().CustomerID}
	for _, row := range group {
		customerIDs = append(customerIDs, row.CustomerID)
	}
	slices.Sort(customerIDs)
	var supplements []billing.Intent
	for _, customerID := range slices.Compact(customerIDs) {
		intents, err := listAll(ctx, s.Stripe.ListIntents, billing.ListQuery{From: c.IntentCreated.Add(-WatermarkMargin), CustomerID: customerID})
		if err != nil && !billing.HasErrorKind(err, billing.KindNotFound) {
			return nil, err
		}
		supplements = append(supplements, slices.DeleteFunc(intents, func(intent billing.Intent) bool {
			return intent.ChargeID == c.ChargeID || billing.GetChargeID(intent.ChargeRequest) != c.ChargeID
		})...)
	}
	if len(supplements) == 0 {
		return group, nil
	}
	if _, err := s.ReconcileIntents(ctx, supplements, time.Time{}); err != nil {
		return nil, err
	}
	return s.LoadGroup(ctx, c)
}

// CancelSupplementsBefore cancels the unpaid supplements of the adjustments before revision, and updates them in group.
func (s Syncer) CancelSupplementsBefore(ctx context.Context, group billing.ChargeGroup, revision int64) error {
	return s.cancelSupplements(ctx, group, supersededReason, func(c billing.Charge) bool { return c.GetAdjustment().Revision < revision })
}

// CancelExcessSupplements cancels the unpaid supplements whose amount exceeds shortfallMinor, and updates them in group.
// While there is a shortfall it keeps one that an operator had closed, so that no new supplement replaces it.
func (s Syncer) CancelExcessSupplements(ctx context.Context, group billing.ChargeGroup, shortfallMinor int64) error {
	return s.cancelSupplements(ctx, group, excessReason, func(c billing.Charge) bool {
		return c.AmountMinor > shortfallMinor && (shortfallMinor == 0 || c.ReasonCode != billing.ReasonOperatorActionLost)
	})
}

// cancelSupplements records a supplement as paid if Stripe has collected it meanwhile.
func (s Syncer) cancelSupplements(ctx context.Context, group billing.ChargeGroup, reason billing.Reason, isSelected func(billing.Charge) bool) (err error) {
	for i := 1; i < len(group); i++ {
		for c := &group[i]; isSelected(*c) && billing.ActionCanceled.AppliesTo(c.State); {
			switch err = s.CancelChargeIntents(ctx, *c); {
			case errors.Is(err, billing.ErrNotAllowed):
				*c, err = s.Ledger.GetCharge(ctx, c.ChargeID)
			case err == nil:
				next := c.WithoutIntent().WithState(billing.Canceled, reason)
				*c, _, err = s.WriteCharge(ctx, *c, next, billing.HistoryEntry{Action: billing.ActionCanceled})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// RestoreFromRefunds calls restoreAdjustment for each refund that an adjustment in this scope made.
func (s Syncer) RestoreFromRefunds(ctx context.Context, refunds []billing.Reversal) error {
	for _, refund := range refunds {
		if refund.Scope == s.Rules.Scope {
			if err := s.restoreAdjustment(ctx, refund.ChargeID, refund.Adjustment); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Syncer) restoreFromSupplements(ctx context.Context, intents []billing.Intent) error {
	for _, intent := range intents {
		if err := s.restoreAdjustment(ctx, intent.ChargeID, intent.Adjustment); err != nil {
			return err
		}
	}
	return nil
}

// restoreAdjustment gives a charge an adjustment from Stripe's metadata, unless the ledger has that one or a later one.
// rowID is the id of the charge or of one of its supplements. The sweeper then does whatever part of it remains.
func (s Syncer) restoreAdjustment(ctx context.Context, rowID string, found *billing.Adjustment) error {
	if found == nil || found.Revision == 0 {
		return nil
	}
	chargeID, _ := billing.SplitSupplementID(rowID)
	c, err := s.loadPaidCharge(ctx, chargeID, found.IntentID)
	for written := false; err == nil && !written; {
		if c.State != billing.Succeeded || c.IsErased() || c.GetAdjustment().Revision >= found.Revision {
			return nil
		}
		adjustment, next := *found, c
		adjustment.PendingRefund, adjustment.KeyVersion = c.GetAdjustment().PendingRefund, c.GetAdjustment().KeyVersion
		adjustment.ManualRefundsMinor = c.GetAdjustment().ManualRefundsMinor
		if adjustment.Terms.CustomerID != c.GetTotal().CustomerID {
			next.PaymentMethodID, next.StripeOptions = "", event.StripeOptions{}
		}
		c, written, err = s.WriteCharge(ctx, c, next.OpenAdjustment(adjustment), billing.HistoryEntry{Action: billing.ActionAdjustmentRestored})
	}
	if err != nil {
		return err
	}
	group, err := s.LoadGroup(ctx, c)
	if err != nil {
		return err
	}
	return s.CancelSupplementsBefore(ctx, group, found.Revision)
}

// loadPaidCharge returns a charge's row. If the ledger does not have it as paid, it first records the payment intentID.
func (s Syncer) loadPaidCharge(ctx context.Context, chargeID, intentID string) (billing.Charge, error) {
	c, err := s.Ledger.GetCharge(ctx, chargeID)
	if err != nil || c.State == billing.Succeeded {
		return c, err
	}
	intent, err := s.Stripe.GetIntent(ctx, intentID, billing.ExpandNone)
	switch {
	case billing.HasErrorKind(err, billing.KindNotFound):
		return c, nil
	case err != nil || intent.ChargeID != chargeID:
		return c, err
	}
	if _, err := s.ReconcileIntents(ctx, []billing.Intent{intent}, time.Time{}); err != nil {
		return c, err
	}
	return s.Ledger.GetCharge(ctx, chargeID)
}

// reopenAdjustment makes the sweeper compare a charge's payments with its total again.
func (s Syncer) reopenAdjustment(ctx context.Context, chargeID string) error {
	c, err := s.Ledger.GetCharge(ctx, chargeID)
	for written := false; err == nil && !written && c.IsAdjusted() && !c.IsErased(); {
		c, written, err = s.WriteCharge(ctx, c, c.OpenAdjustment(c.GetAdjustment()), billing.HistoryEntry{})
	}
	return err
}

// StopAdjustment records why an adjustment needs an operator. Unless retryDelay is zero, the sweeper looks at it again after that delay.
func (s Syncer) StopAdjustment(ctx context.Context, c billing.Charge, reason billing.Reason, retryDelay time.Duration) (written bool, err error) {
	next, entry := c.WithAdjustment(c.GetAdjustment()).WithState(billing.Succeeded, reason), billing.HistoryEntry{}
	if retryDelay != 0 {
		next.DueAt = time.Now().Add(retryDelay)
	}
	if reason.Code != c.ReasonCode {
		entry.Action = billing.ActionAdjustmentStopped
	}
	if _, written, err = s.WriteCharge(ctx, c, next, entry); written && entry.Action != "" {
		s.Log.Warn("an adjustment needs an operator", zap.String("charge", c.ChargeID), zap.String("reason", reason.Text))
	}
	return written, err
}
