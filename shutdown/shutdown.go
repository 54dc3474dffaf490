// Package shutdown stops a program in two stages.
//
// The first signal starts a drain: no new work starts, and irreversible work in flight completes. The drain
// timeout or a second signal triggers the hard stop, which cancels the remaining work.
//
// Invariant: Run returns within five seconds of the hard stop, even if the work ignores cancellation.
package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"
)

// ErrHardStop means that work in flight was canceled, so the program should exit with code 1.
var ErrHardStop = errors.New("stopped before the drain was complete")

// hardStopGracePeriod is how long Run waits for work to return after the hard stop.
const hardStopGracePeriod = 5 * time.Second

// duplicateSignalWindow is how long after the first signal another one is ignored. The timeout command signals both
// the process and its group, and a shell or a container runtime may forward one signal twice.
const duplicateSignalWindow = 250 * time.Millisecond

// Stages tells work when to stop.
type Stages struct {
	// Running ends when the drain begins.
	Running context.Context
	// HardStop ends at the hard stop, and never before Running.
	HardStop context.Context
	// Drain begins the drain without a signal, for example after a fatal error.
	Drain func()
}

// Run calls work and stops it in stages on SIGTERM or SIGINT. It returns work's error, joined with ErrHardStop
// after a hard stop. Canceling ctx also begins the drain. The logger may be nil.
func Run(ctx context.Context, drainTimeout time.Duration, logger *zap.Logger, work func(Stages) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)
	return runStages(ctx, signals, drainTimeout, cmp.Or(logger, zap.NewNop()), work)
}

func runStages(ctx context.Context, signals <-chan os.Signal, drainTimeout time.Duration, logger *zap.Logger, work func(Stages) error) error {
	hardStop, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	running, drain := context.WithCancel(ctx)
	defer drain()
	result := make(chan error, 1)
	go func() { result <- work(Stages{Running: running, HardStop: hardStop, Drain: drain}) }()

	// Signals are counted separately from the stages: a first signal during a drain that began for another reason
	// does not trigger the hard stop.
	var firstSignalAt time.Time
	draining := running.Done()
	var timeout <-chan time.Time
	var hardStopErr error
	for hardStopErr == nil {
		select {
		case err := <-result:
			return err
		case <-signals:
			if firstSignalAt.IsZero() {
				firstSignalAt = time.Now()
			} else if time.Since(firstSignalAt) > duplicateSignalWindow {
				hardStopErr = fmt.Errorf("%w: received a second signal", ErrHardStop)
			}
			drain()
		case <-draining:
			logger.Info("draining", zap.Duration("timeout", drainTimeout))
			draining, timeout = nil, time.After(drainTimeout)
		case <-timeout:
			hardStopErr = fmt.Errorf("%w: exceeded the drain timeout of %s", ErrHardStop, drainTimeout)
		}
	}

	stop()
	select {
	case err := <-result:
		if errors.Is(err, context.Canceled) {
			return hardStopErr
		}
		return errors.Join(hardStopErr, err)
	case <-time.After(hardStopGracePeriod):
		return hardStopErr
	}
}
