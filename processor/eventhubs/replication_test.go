package eventhubs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRejectedOffsetPausesChargingAndThePartitionIsReadAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(3, 0)
	f.startInstance("a")
	f.requireCheckpoints("2")
	f.instances[0].Stop(t)
	require.NoError(t, f.hub.EnableReplication(t.Context()))
	f.publish(2, 0)
	f.startInstance("a")
	f.requireCheckpoints("4")
	require.Len(t, f.countHandled(), 5)
	require.Len(t, f.ledger.Backup().Pauses, 1)
	f.requireHealth("hub", true)
}

func TestReusedSequenceNumbersAreNotDropped(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(5, 0)
	f.startInstance("a")
	f.requireCheckpoints("4")
	f.instances[0].Stop(t)
	require.NoError(t, f.hub.ForcePromotion(t.Context(), "0", 3))
	f.publish(4, 0)
	f.startInstance("a")
	f.waitUntil(func(c *assert.CollectT) { require.Len(c, f.countHandled(), 9) })
	require.Len(t, f.ledger.Backup().Pauses, 1)
}

func TestPromotionIsDetectedWhenTheNewLogHasPassedThePositionBeforeTheReconnect(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Interval = 5 * time.Second // so that the check for a stalled link cannot reattach first
	f.publish(5, 0)
	f.startInstance("a")
	f.requireCheckpoints("4")
	require.NoError(t, f.hub.ForcePromotion(t.Context(), "0", 3))
	f.publish(4, 0)
	f.waitUntil(func(c *assert.CollectT) { require.Len(c, f.countHandled(), 9) })
	require.Len(t, f.ledger.Backup().Pauses, 1)
}

func TestLostLinksResumeWithoutAPauseOrALeakedReader(t *testing.T) {
	f := newFixture(t, 2)
	require.NoError(t, f.hub.EnableReplication(t.Context()))
	f.startInstance("a")
	for _, injectFault := range []func(context.Context) error{f.hub.DropLinks, f.hub.CutConnections, f.hub.DropLinks} {
		f.publish(3, 0, 1)
		f.requireSeenOnce(f.sent...)
		require.NoError(t, injectFault(t.Context()))
	}
	f.publish(3, 0, 1)
	f.requireSeenOnce(f.sent...)
	f.requireHealth("hub", true)
	require.Empty(t, f.ledger.Backup().Pauses)
	for _, partition := range f.listPartitions() {
		require.Len(t, partition.Readers, 1)
	}
}
