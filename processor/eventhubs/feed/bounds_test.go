package feed_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs/feed"
	"github.com/ehbilling/ehbilling/test/memhub"
)

// emptyEndLog reports that its partitions never had an event.
type emptyEndLog struct{ memhub.Log }

func (emptyEndLog) Bounds(context.Context, string) (checkpoint.Bounds, error) {
	return checkpoint.Bounds{Last: checkpoint.Beginning}, nil
}

func TestEndBeforeTheCheckpointPausesOnlyAfterItPersists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, blobs, ledger := emptyEndLog{memhub.NewLog(1)}, memhub.NewBlobs(), memhub.NewMirror("ledger")
		f, err := feed.New(feed.Config{
			Attach:    log.Attach,
			Tracker:   checkpoint.New(checkpoint.Config{Log: log, Store: blobs.Checkpoints(), Mirror: ledger, Start: checkpoint.Earliest}),
			Ownership: ownership.Config{ID: "a", Store: blobs.Claims()},
		})
		require.NoError(t, err)
		handler := func(processor.Event) []processor.Call { return nil }
		go func() {
			assert.NoError(t, f.Run(t.Context(), processor.New(t.Context(), processor.Config{Handler: handler})))
		}()
		for range 3 {
			log.Publish(0, "event")
			time.Sleep(4 * time.Minute)
		}
		require.Empty(t, ledger.Backup().Pauses)
		time.Sleep(2 * time.Minute)
		require.Len(t, ledger.Backup().Pauses, 1)
	})
}
