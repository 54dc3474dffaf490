package eventhubs_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/sourcetest"
)

func TestRestartResumesAfterTheCheckpointWithoutALedger(t *testing.T) {
	f := newFixture(t, 2)
	f.config.Mirror = nil
	f.publish(500, 0, 1)
	first := f.startInstance("a")
	f.requireSeenOnce(f.sent...)
	f.requireHealth("hub", true)
	f.requireHealth("blob", true)
	first.Stop(t)
	require.Equal(t, []string{"499", "499"}, f.listMetadata(t, "checkpoint", "sequencenumber"))
	require.Equal(t, []string{"", ""}, f.listMetadata(t, "ownership", "ownerid"))
	require.Empty(t, f.listMetadata(t, "members", "ownerid"))

	f.publish(5, 0, 1)
	f.config.Group, f.config.Start = "$default", checkpoint.Latest // neither matters any more
	f.startInstance("b")
	f.requireSeenOnce(f.sent...)
}

func TestCheckpointDoesNotPassAFailingCallAcrossARestart(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(10, 0)
	f.handle = func(_ context.Context, _ processor.Guard, event processor.Event) error {
		if event.Sequence >= 4 {
			return errors.New("the database is down")
		}
		return nil
	}
	first := f.startInstance("a")
	f.requireCheckpoints("3")
	first.Stop(t)
	f.handle = nil
	f.startInstance("a")
	f.requireSeenOnce(f.sent...)
}

func TestShutdownStopsTheCheckpointBeforeACancelledCall(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(10, 0)
	f.handle = func(ctx context.Context, _ processor.Guard, event processor.Event) error {
		if event.Sequence == 2 {
			<-ctx.Done()
		}
		return ctx.Err()
	}
	p := f.startInstance("a")
	f.requireSeenOnce(slices.Concat(f.sent[:2], f.sent[3:])...)
	p.Stop(t)
	f.requireCheckpoints("1")
}

func TestDeletedContainerAndAddedPartitionCauseNoLossOrDuplicate(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(5, 0)
	f.startInstance("a")
	f.requireCheckpoints("4")
	_, err := f.blobs.Client.Delete(t.Context(), nil)
	require.NoError(t, err)
	f.requireCheckpoints("4")

	require.NoError(t, f.hub.AddPartitions(t.Context(), 1))
	f.publish(5, 0, 1)
	f.requireSeenOnce(f.sent...)
	f.requireCheckpoints("9", "4")
}

func TestRecreatedHubIsReadFromItsStart(t *testing.T) {
	for name, count := range map[string]int{"shorter": 3, "longer": 30} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.publish(10, 0)
			f.startInstance("a")
			f.requireCheckpoints("9")
			require.NoError(t, f.hub.SetDown(t.Context(), true))
			require.NoError(t, f.hub.Recreate(t.Context(), 1))
			f.publish(count, 0)
			require.NoError(t, f.hub.SetDown(t.Context(), false))
			f.waitUntil(func(c *assert.CollectT) {
				require.Len(c, f.countHandled(), 10+count)
				require.EqualValues(c, count-1, f.ledger.Backup().Entries["0"].Sequence)
				require.Len(c, f.ledger.Backup().Incidents, 1)
			})
			require.Equal(t, checkpoint.Recreated, f.ledger.Backup().Incidents[0].Kind)
			f.requireHealth("hub", true)
		})
	}
}

func TestEventsLostToRetentionAreRecorded(t *testing.T) {
	for name, firstKept := range map[string]int64{"some": 7, "all": 10} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.publish(3, 0)
			p := f.startInstance("a")
			f.requireCheckpoints("2")
			p.Stop(t)
			f.publish(7, 0)
			require.NoError(t, f.hub.Trim(t.Context(), "0", firstKept))
			f.startInstance("a")
			f.requireCheckpoints("9")
			f.requireIncident(checkpoint.Retention, 3, firstKept-1)
			f.requireSeenOnce(slices.Concat(f.sent[:3], f.sent[firstKept:])...)
		})
	}
}

func TestGapIsRecorded(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(3, 0)
	require.NoError(t, f.hub.Skip(t.Context(), "0", 2))
	f.publish(3, 0)
	f.startInstance("a")
	f.requireSeenOnce(f.sent...)
	f.requireIncident(checkpoint.Gap, 3, 4)
}

func TestStalledLinkIsReopenedAndAnIdleOneIsNot(t *testing.T) {
	f := newFixture(t, 2)
	f.publish(1, 0, 1)
	f.startInstance("a")
	f.requireSeenOnce(f.sent...)
	idle := f.listPartitions()[1].Attaches
	require.NoError(t, f.hub.SilenceLinks(t.Context()))
	f.publish(3, 0)
	f.requireSeenOnce(f.sent...)
	require.Equal(t, idle, f.listPartitions()[1].Attaches)
}

func TestReadingResumesAfterASlowReconnect(t *testing.T) {
	f := newFixture(t, 1)
	network := netfault.New(t, f.hub.Addr)
	f.config.ConnectionString = sourcetest.NewSecret(hub.ConnectionString(network.Addr(), f.hub.Key))
	f.publish(3, 0)
	f.startInstance("a")
	f.requireSeenOnce(f.sent...)
	network.SetDelay(60 * time.Millisecond) // an attach now takes longer than the initial stall timeout
	network.Cut()
	f.publish(3, 0)
	f.requireSeenOnce(f.sent...)
}

func TestHubOutageIsReportedAndRetried(t *testing.T) {
	f := newFixture(t, 2)
	require.NoError(t, f.hub.SetDown(t.Context(), true))
	f.startInstance("a")
	for range 2 { // at the start, then while running
		f.requireHealth("hub", false)
		f.publish(3, 0, 1)
		require.NoError(t, f.hub.SetDown(t.Context(), false))
		f.requireSeenOnce(f.sent...)
		f.requireHealth("hub", true)
		require.NoError(t, f.hub.SetDown(t.Context(), true))
	}
}

func TestBlobOutageIsReportedAndRetried(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(3, 0)
	f.startInstance("a")
	f.requireCheckpoints("2")
	removeFault := f.proxy.Fail(netfault.Match{}, netfault.Status(503))
	f.publish(3, 0)
	f.requireHealth("blob", false)
	f.requireSeenOnce(f.sent...)
	removeFault()
	f.requireCheckpoints("5")
	f.requireHealth("blob", true)
}

func TestPartitionOpensAfterItsCheckpointReadFails(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(3, 0)
	read := netfault.Match{Method: "HEAD", URL: "/checkpoint/"}
	f.proxy.FailNext(4, read, netfault.Status(500))
	f.startInstance("a")
	f.requireSeenOnce(f.sent...)
	require.Greater(t, f.proxy.Count(read), 4)
}

func TestLostWriteRepliesCostNeitherPartitionNorCheckpoint(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(3, 0)
	f.proxy.FailNext(1, netfault.Match{Method: "PUT", URL: "/ownership/"}, netfault.LoseReply)
	f.proxy.FailNext(2, netfault.Match{Method: "PUT", URL: "/checkpoint/"}, netfault.LoseReply)
	f.startInstance("a")
	f.requireCheckpoints("2")
	f.publish(3, 0)
	f.requireCheckpoints("5")
	f.requireSeenOnce(f.sent...)
}

func TestScalingOutAndInNeverGivesAPartitionTwoWorkers(t *testing.T) {
	f := newFixture(t, 4)
	var workers [4]atomic.Pointer[string]
	startInstance := func(id string) *sourcetest.Instance {
		f.handle = func(ctx context.Context, guard processor.Guard, event processor.Event) error {
			if _, err := guard(ctx); err != nil {
				return err
			}
			worker := &workers[event.Partition[0]-'0']
			worker.Store(&id)
			time.Sleep(400 * time.Millisecond) // a step that a drain must wait for
			assert.Equal(t, id, *worker.Load())
			return nil
		}
		return f.startInstance(id)
	}
	waitForOwners := func(owners ...string) {
		f.waitUntil(func(c *assert.CollectT) {
			f.publish(1, 0, 1, 2, 3)
			require.ElementsMatch(c, owners, f.listMetadata(c, "ownership", "ownerid"))
		})
	}
	startInstance("a")
	waitForOwners("a", "a", "a", "a")
	others := []*sourcetest.Instance{startInstance("b"), startInstance("c"), startInstance("d")}
	waitForOwners("a", "b", "c", "d")
	for _, p := range others {
		p.Drain()
	}
	waitForOwners("a", "a", "a", "a")
	f.waitUntil(func(c *assert.CollectT) { require.Len(c, f.countHandled(), len(f.sent)) })
}

func TestEveryCheckpointReachesItsEndSoThatKEDASeesNoLag(t *testing.T) {
	f := newFixture(t, 32)
	f.publish(300, 3, 4)
	f.startInstance("a")
	f.requireCheckpoints("299", "299") // KEDA sees no lag where there is neither an event nor a blob
}
