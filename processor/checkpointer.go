package processor

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/internal/wait"
)

// checkpointer decides when a stream's watermark is saved. Calls never wait for it: the next write covers all
// events that finish during the current one.
type checkpointer struct {
	stream        *Stream
	moved         chan struct{} // the watermark has moved, so the next tick saves it
	due           chan struct{} // it has moved by Config.CheckpointEvery events, so it is saved immediately
	quit          chan struct{} // ends run between two saves
	cancel        context.CancelFunc
	ended         chan struct{}
	observedCount int // the count last passed to observeWatermark; guarded by Processor.mu
	savedCount    int // the count last saved; used by run, then by Drain
}

func startCheckpointer(s *Stream) *checkpointer {
	ctx, cancel := context.WithCancel(s.p.hardStop)
	c := &checkpointer{
		stream: s, moved: make(chan struct{}, 1), due: make(chan struct{}, 1),
		quit: make(chan struct{}), cancel: cancel, ended: make(chan struct{}),
	}
	go c.run(ctx)
	return c
}

func (c *checkpointer) run(ctx context.Context) {
	defer close(c.ended)
	ticker := time.NewTicker(c.stream.p.config.CheckpointInterval)
	defer ticker.Stop()
	due := c.due
	for ctx.Err() == nil {
		// With nothing to save, the select ignores the ticker, so an idle partition uses no CPU.
		ticks, moved := ticker.C, c.moved
		if c.stream.readWatermark().count == c.savedCount {
			ticks = nil
		} else {
			moved = nil
		}
		select {
		case <-moved:
			select {
			case <-ticker.C: // discard a tick from the idle period
			default:
			}
			continue
		case <-ticks:
		case <-due:
		case <-c.quit:
			return
		case <-ctx.Done():
			return
		}
		due = c.due
		if c.saveWatermark(ctx) != nil {
			due = nil // after an error, retry once per interval, whatever the event rate
		}
	}
}

func (c *checkpointer) saveWatermark(ctx context.Context) error {
	watermark := c.stream.readWatermark()
	if watermark.count == c.savedCount {
		return nil
	}
	if err := c.stream.config.Save(ctx, watermark.Position); err != nil {
		return err
	}
	c.savedCount = watermark.count
	return nil
}

// observeWatermark wakes run if the watermark has moved. The caller holds Processor.mu.
func (c *checkpointer) observeWatermark(watermark countedPosition) {
	if watermark.count == c.observedCount {
		return
	}
	previous := c.observedCount
	c.observedCount = watermark.count
	wait.Signal(c.moved)
	if every := c.stream.p.config.CheckpointEvery; watermark.count/every != previous/every {
		wait.Signal(c.due)
	}
}

// stopAfterSave ends run once a write in progress has returned, unless ctx ends first: canceling a conditional write
// leaves its outcome unknown to the next one.
func (c *checkpointer) stopAfterSave(ctx context.Context) {
	select {
	case c.quit <- struct{}{}:
	case <-c.ended:
	case <-ctx.Done():
	}
}

// stop cancels a write in progress, and waits for run to return.
func (c *checkpointer) stop() {
	c.cancel()
	<-c.ended
}
