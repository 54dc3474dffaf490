package service

import (
	"bytes"
	"compress/gzip"
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/payment"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/processor"
)

func TestWindowCountsTheDecompressedSizeOfAnEvent(t *testing.T) {
	const decompressedBytes, windowBytes = 1 << 20, 8 << 20
	var body bytes.Buffer
	writer := gzip.NewWriter(&body)
	_, err := writer.Write([]byte("{}" + strings.Repeat(" ", decompressedBytes)))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	client := stripe.New(stripe.Config{BaseURL: "http://127.0.0.1:1", Key: func() string { return "sk_test_unused" }})
	t.Cleanup(client.Close)
	handle := NewHandler(payment.New(payment.Config{Log: zap.NewNop(), Stripe: client}), event.Rules{}, NewEventRecorder(nil, "hub", zap.NewNop(), nil))

	synctest.Test(t, func(t *testing.T) {
		decodedCount := 0
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream := processor.New(ctx, processor.Config{WindowBytes: windowBytes, Handler: func(e processor.Event) []processor.Call {
			decodedCount++
			calls := handle(e)
			calls[0].Run = func(ctx context.Context, _ processor.Guard) error { <-ctx.Done(); return ctx.Err() }
			return calls
		}}).Open(ctx, processor.StreamConfig{Partition: "0"})
		defer stream.Lose()
		go func() {
			for sequence := range int64(30) {
				_ = stream.Feed(processor.Event{Sequence: sequence + 1, Body: body.Bytes()}) // fails once the test has ended
			}
		}()
		synctest.Wait()
		require.LessOrEqual(t, decodedCount, windowBytes/decompressedBytes+1)
	})
}
