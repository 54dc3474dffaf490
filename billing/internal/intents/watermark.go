package intents

import (
	"context"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// WatermarkMargin allows for a PaymentIntent whose creation time is slightly earlier than its first appearance in a list.
const WatermarkMargin = 10 * time.Second

// AdvanceWatermark raises the created[gte] bound of the customer's next PaymentIntent list request.
// It makes no request unless the listing has another charge's PaymentIntent that is older than the new bound.
func (s Syncer) AdvanceWatermark(ctx context.Context, c billing.Charge, listing Listing) error {
	watermark := listing.newestAt.Add(-WatermarkMargin)
	for _, intent := range listing.own {
		if intent.Status != billing.IntentCanceled && intent.ID != c.IntentID {
			watermark = billing.MinTime(watermark, intent.Created)
		}
	}
	older := slices.DeleteFunc(listing.others, func(i billing.Intent) bool { return !i.Created.Before(watermark) })
	if len(older) == 0 {
		return nil
	}
	watermark, err := s.ReconcileIntents(ctx, older, watermark)
	if err != nil || !watermark.After(c.ScanWatermark.Time) {
		return err
	}
	return s.Ledger.AdvanceWatermark(ctx, c.CustomerID, c.ScanWatermark, watermark)
}
