package health

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

var errRefused = errors.New("connection refused")

func newObservedMonitor(required ...string) (*Monitor, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	return NewMonitor(zap.New(core), nil, required...), logs
}

func TestDependencyIsDownUntilEveryTaskSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, _ := newObservedMonitor()
		monitor.Report("hub", "read 0", errRefused)
		monitor.Report("hub", "read 1", errors.New("timeout"))
		monitor.Report("hub", "read 1", nil)
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"hub: connection refused"}, monitor.ListUnreadyReasons())
		monitor.Report("hub", "read 0", nil)
		require.True(t, monitor.Ready())
	})
}

func TestStartingTaskDelaysReadinessWithoutOutage(t *testing.T) {
	monitor, logs := newObservedMonitor("hub")
	monitor.Report("hub", "probe", ErrStarting)
	monitor.Report("hub", "read 0", nil)
	require.Equal(t, []string{"starting: not yet reached hub"}, monitor.ListUnreadyReasons())
	monitor.Report("hub", "probe", nil)
	require.True(t, monitor.Ready())
	require.Zero(t, logs.Len())
}

func TestOutageIsLoggedAtStartAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, logs := newObservedMonitor()
		var reporters sync.WaitGroup
		for range 50 {
			reporters.Go(func() {
				for range 100 {
					monitor.Report("stripe", "request", errRefused)
					time.Sleep(5 * time.Second)
				}
			})
		}
		reporters.Wait()
		require.NotEmpty(t, monitor.ListUnreadyReasons(), "only a reported success ends an outage")
		monitor.Report("stripe", "request", nil)
		require.Empty(t, monitor.ListUnreadyReasons())
		require.Equal(t, 2, logs.Len())
	})
}

func TestChangedErrorTextIsLoggedOncePerInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, logs := newObservedMonitor()
		for port := range 90 {
			monitor.Report("blob", "request", fmt.Errorf("read from port %d: reset", port))
			time.Sleep(time.Second)
		}
		require.Equal(t, 2, logs.Len())
	})
}

func TestIntermittentFailureBecomesOneOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, logs := newObservedMonitor()
		for tick := range 6000 {
			if tick%100 == 0 { // every ten seconds
				monitor.Report("hub", "request", errRefused)
			}
			monitor.Report("hub", "request", nil)
			synctest.Sleep(100 * time.Millisecond)
			if tick > 200 {
				require.NotEmpty(t, monitor.ListUnreadyReasons())
			}
		}
		require.Equal(t, 5, logs.Len(), "two short outages, then one long one")
		synctest.Sleep(maxRecoveryDelay)
		require.Empty(t, monitor.ListUnreadyReasons())
	})
}

func BenchmarkReportUnchanged(b *testing.B) {
	monitor, _ := newObservedMonitor()
	for b.Loop() {
		monitor.Report("ledger", "request", nil)
	}
}
