package feed_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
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

var errNetwork = errors.New("the network failed")

// faultInjector runs several instances on an unreliable network. The handler's outcomes are in the same database
// as the positions, so a failover rolls back both.
type faultInjector struct {
	*testing.T
	log            memhub.Log
	blobs          memhub.Blobs
	ledger         memhub.Mirror
	faultsDisabled atomic.Bool

	mu       sync.Mutex
	rng      *rand.Rand
	outcomes []string
}

func (s *faultInjector) randomInt(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rng.IntN(n)
}

// startInstance runs an instance, and returns a function that drains or kills it.
func (s *faultInjector) startInstance(id string) (stop func(kill bool)) {
	alive, killProcess := context.WithCancel(s.Context())
	network := func(_ context.Context, _ string, call func() error) error {
		time.Sleep(time.Duration(s.randomInt(50)) * time.Millisecond)
		outcome := s.randomInt(20)
		if s.faultsDisabled.Load() {
			outcome = -1
		}
		if alive.Err() != nil || outcome == 0 {
			return errNetwork
		}
		if err := call(); err != nil || outcome != 1 {
			return err
		}
		return errNetwork // a lost reply
	}
	log, blobs := s.log.Via(network), s.blobs.Via(network)
	f, err := feed.New(feed.Config{
		Attach:    log.Attach,
		Tracker:   checkpoint.New(checkpoint.Config{Source: "hub", Log: log, Store: blobs.Checkpoints(), Mirror: s.ledger.Via(network), Start: checkpoint.Earliest}),
		Ownership: ownership.Config{ID: id, Store: blobs.Claims()},
	})
	require.NoError(s, err)
	p := processor.New(alive, processor.Config{CheckpointInterval: 3 * time.Second, Handler: func(event processor.Event) []processor.Call {
		return []processor.Call{{Run: func(ctx context.Context, guard processor.Guard) error {
			if _, err := guard(ctx); err != nil {
				return err
			}
			time.Sleep(time.Duration(s.randomInt(4000)) * time.Millisecond)
			s.mu.Lock()
			defer s.mu.Unlock()
			if alive.Err() == nil {
				s.outcomes = append(s.outcomes, string(event.Body))
			}
			return alive.Err()
		}}}
	}})
	ctx, drain := context.WithCancel(alive)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s, f.Run(ctx, p)) })
	return func(kill bool) {
		if kill {
			killProcess()
		}
		drain()
		running.Wait()
		killProcess()
	}
}

func TestNoEventIsLostUnderRandomFaults(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &faultInjector{T: t, log: memhub.NewLog(3), blobs: memhub.NewBlobs(), ledger: memhub.NewMirror("ledger"), rng: rand.New(rand.NewPCG(seed, 0))}
				instances := []func(bool){s.startInstance("0"), s.startInstance("1"), s.startInstance("2")}
				time.Sleep(time.Minute)
				partitions, sent := 3, []string{}
				backup, kept := s.ledger.Backup(), 0
				for range 40 {
					for range 3 {
						sent = append(sent, strconv.Itoa(len(sent)))
						s.log.Publish(s.randomInt(partitions), sent[len(sent)-1])
					}
					time.Sleep(time.Duration(s.randomInt(8000)) * time.Millisecond)
					action, i := s.randomInt(12), s.randomInt(len(instances))
					if action < 3 {
						instances[i](action > 0)
						instances[i] = s.startInstance(strconv.Itoa(i))
					}
					s.mu.Lock()
					switch action {
					case 3:
						backup, kept = s.ledger.Backup(), len(s.outcomes)
					case 4:
						s.ledger.Restore(backup, true)
						s.outcomes = s.outcomes[:kept]
					case 5:
						s.blobs.Wipe()
					case 6:
						s.log.AddPartitions(1)
						partitions++
					}
					s.mu.Unlock()
				}
				s.faultsDisabled.Store(true)
				time.Sleep(4 * time.Minute)
				for _, stop := range instances {
					stop(false)
				}

				require.Subset(t, s.outcomes, sent)
				require.Empty(t, s.ledger.Backup().Incidents)
				records, err := s.blobs.Checkpoints().List(t.Context())
				require.NoError(t, err)
				for partition, entry := range s.ledger.Backup().Entries {
					bounds, err := s.log.Bounds(t.Context(), partition)
					require.NoError(t, err)
					require.Equal(t, bounds.Last, entry.Position)
					if entry.Position != checkpoint.Beginning {
						require.Equal(t, bounds.Last, records[partition].Position)
					}
				}
			})
		})
	}
}

// lossyLink silently drops an event from a batch, as the SDK can.
type lossyLink struct{ feed.Link }

func (l lossyLink) Receive(ctx context.Context, backlog int64) ([]processor.Event, error) {
	events, err := l.Link.Receive(ctx, backlog)
	if len(events) > 2 {
		events = append(events[:1], events[2:]...)
	}
	return events, err
}

func TestEventDroppedByTheClientIsReadAgainAndIsNoIncident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, blobs, ledger := memhub.NewLog(1), memhub.NewBlobs(), memhub.NewMirror("ledger")
		sent := []string{"a", "b", "c", "d", "e"}
		log.Publish(0, sent...)
		f, err := feed.New(feed.Config{
			Attach: func(partition string, after checkpoint.Position) (feed.Link, error) {
				link, err := log.Attach(partition, after)
				return lossyLink{link}, err
			},
			Tracker:   checkpoint.New(checkpoint.Config{Log: log, Store: blobs.Checkpoints(), Mirror: ledger, Start: checkpoint.Earliest}),
			Ownership: ownership.Config{ID: "a", Store: blobs.Claims()},
		})
		require.NoError(t, err)
		var seen []string
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, f.Run(ctx, processor.New(t.Context(), processor.Config{Handler: func(event processor.Event) []processor.Call {
			seen = append(seen, string(event.Body))
			return nil
		}})))
		require.Equal(t, sent, seen)
		require.Empty(t, ledger.Backup().Incidents)
	})
}

// laggingLog keeps its id when it is recreated, and returns bounds that are 15 seconds old.
type laggingLog struct{ memhub.Log }

func (l laggingLog) Layout(ctx context.Context) (checkpoint.Layout, error) {
	layout, err := l.Log.Layout(ctx)
	layout.ID = "the same"
	return layout, err
}

func (l laggingLog) Bounds(ctx context.Context, partition string) (checkpoint.Bounds, error) {
	bounds, err := l.Log.Bounds(ctx, partition)
	if err == nil {
		bounds.Last, err = l.Before(ctx, partition, time.Now().Add(-15*time.Second))
	}
	return bounds, err
}

func TestStaleEndIsIgnoredUntilThePositionIsRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, blobs, ledger := laggingLog{memhub.NewLog(1)}, memhub.NewBlobs(), memhub.NewMirror("ledger")
		var receiveCount atomic.Int64
		failingLinks := log.Via(func(_ context.Context, _ string, call func() error) error {
			if receiveCount.Add(1)%6 >= 2 { // four consecutive links fail
				return errNetwork
			}
			return call()
		})
		f, err := feed.New(feed.Config{
			Attach:    failingLinks.Attach,
			Tracker:   checkpoint.New(checkpoint.Config{Log: log, Store: blobs.Checkpoints(), Mirror: ledger, Start: checkpoint.Earliest}),
			Ownership: ownership.Config{ID: "a", Store: blobs.Claims()},
		})
		require.NoError(t, err)
		var seen atomic.Int64
		go func() {
			assert.NoError(t, f.Run(t.Context(), processor.New(t.Context(), processor.Config{CheckpointEvery: 1, Handler: func(processor.Event) []processor.Call {
				seen.Add(1)
				return nil
			}})))
		}()
		for _, idleTime := range []time.Duration{time.Second, 40 * time.Second, 3 * time.Minute, 3 * time.Minute} {
			log.Publish(0, "old")
			time.Sleep(idleTime)
		}
		require.EqualValues(t, 4, seen.Load())
		require.Empty(t, ledger.Backup().Incidents)

		log.Recreate(1)
		log.Publish(0, "new")
		time.Sleep(2 * time.Minute)
		require.Len(t, ledger.Backup().Pauses, 1)
		require.EqualValues(t, 5, seen.Load())
		require.Len(t, ledger.Backup().Incidents, 1)
	})
}
