package live

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v79"
)

func TestAdjustmentRefundsOnce(t *testing.T) {
	c := newCheck(t, "a partial refund keeps its metadata, is listed by its PaymentIntent, and shows in the payment's refunded amount")
	env := c.startEnvironment()
	env.StartInstance("a")
	charge := env.waitForState(env.sendUsage(c.createCustomer(validCard), 1250), "succeeded")
	for _, total := range []string{"1000", "600"} {
		env.RunCommand("charges", "adjust", charge.ID, "--amount-cents", total, "--yes")
		env.WaitFor(func(ctx context.Context) error {
			adjusting, err := env.ListCharges(ctx, "--reason-code", "adjusting")
			if len(adjusting) > 0 {
				return errors.New("the adjustment has not finished")
			}
			return err
		})
	}

	refundedByTotal := map[string]int64{}
	refunds := c.api.Refunds.List(&stripe.RefundListParams{PaymentIntent: &charge.Intent})
	for refunds.Next() {
		refundedByTotal[refunds.Refund().Metadata["ehbilling_total"]] += refunds.Refund().Amount
	}
	require.NoError(t, refunds.Err())
	require.Equal(t, map[string]int64{"1000": 250, "600": 400}, refundedByTotal)
	intent, err := c.api.PaymentIntents.Get(charge.Intent, &stripe.PaymentIntentParams{Expand: []*string{new("latest_charge")}})
	require.NoError(t, err)
	require.EqualValues(t, 650, intent.LatestCharge.AmountRefunded)
}
