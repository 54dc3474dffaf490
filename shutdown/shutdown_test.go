package shutdown

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestStages(t *testing.T) {
	const drainTimeout = 90 * time.Second
	errWorkFailed := errors.New("broken")
	drainFor := func(d time.Duration) func(Stages) error {
		return func(s Stages) error {
			<-s.Running.Done()
			select {
			case <-time.After(d):
				return nil
			case <-s.HardStop.Done():
				return s.HardStop.Err()
			}
		}
	}
	for name, c := range map[string]struct {
		signals          int // one a second
		work             func(Stages) error
		expectedErr      error
		expectedDuration time.Duration
	}{
		"work ends by itself":       {0, func(Stages) error { return errWorkFailed }, errWorkFailed, 0},
		"drain ends in time":        {1, drainFor(time.Minute), nil, time.Second + time.Minute},
		"drain times out":           {1, drainFor(time.Hour), ErrHardStop, time.Second + drainTimeout},
		"second signal":             {2, drainFor(time.Hour), ErrHardStop, 2 * time.Second},
		"work starts a drain":       {0, func(s Stages) error { s.Drain(); return drainFor(time.Hour)(s) }, ErrHardStop, drainTimeout},
		"first signal in its drain": {1, func(s Stages) error { s.Drain(); return drainFor(time.Minute)(s) }, nil, time.Minute},
		"canceled without an error": {2, func(s Stages) error { <-s.HardStop.Done(); return nil }, ErrHardStop, 2 * time.Second},
		"fails at the hard stop":    {2, func(s Stages) error { <-s.HardStop.Done(); return errWorkFailed }, errWorkFailed, 2 * time.Second},
		"ignores the hard stop":     {2, func(Stages) error { time.Sleep(time.Hour); return nil }, ErrHardStop, 2*time.Second + hardStopGracePeriod},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				signals := make(chan os.Signal, 2)
				for i := range c.signals {
					time.AfterFunc(time.Duration(i+1)*time.Second, func() { signals <- syscall.SIGTERM })
				}
				startedAt := time.Now()
				require.ErrorIs(t, runStages(t.Context(), signals, drainTimeout, zap.NewNop(), c.work), c.expectedErr)
				require.Equal(t, c.expectedDuration, time.Since(startedAt))
				time.Sleep(time.Hour) // lets abandoned work end
			})
		})
	}
}

func TestSignalsAndTheContextBeginADrain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	for _, trigger := range []func(){
		func() { _ = syscall.Kill(os.Getpid(), syscall.SIGTERM) },
		func() { _ = syscall.Kill(os.Getpid(), syscall.SIGINT) },
		cancel,
	} {
		require.NoError(t, Run(ctx, time.Minute, nil, func(s Stages) error {
			trigger()
			<-s.Running.Done()
			return s.HardStop.Err()
		}))
	}
}

func TestSignalsMillisecondsApartCountAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := make(chan os.Signal, 2)
		signals <- syscall.SIGTERM
		time.AfterFunc(5*time.Millisecond, func() { signals <- syscall.SIGTERM })
		require.NoError(t, runStages(t.Context(), signals, time.Minute, zap.NewNop(), func(s Stages) error {
			time.Sleep(time.Second)
			return s.HardStop.Err()
		}))
	})
}
