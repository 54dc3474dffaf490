package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/processor"
)

func TestHealthFromHeartbeats(t *testing.T) {
	now := time.Date(2026, 11, 1, 9, 0, 0, 0, time.UTC)
	newHeartbeat := func(name, phase string, age time.Duration, errorTexts ...string) ledger.Heartbeat {
		return ledger.Heartbeat{Instance: name, Phase: phase, SentAt: now.Add(-age), Errors: errorTexts}
	}
	healthy, failing := newHeartbeat("a", "running", time.Second), newHeartbeat("b", "running", time.Second, "stripe: 503")
	for name, test := range map[string]struct {
		heartbeats []ledger.Heartbeat
		sweepAge   time.Duration
		state      HealthState
		problems   string
	}{
		"never started":    {nil, time.Hour, HealthStopped, "^$"},
		"healthy":          {[]ledger.Heartbeat{healthy, newHeartbeat("old", "stopped", time.Second)}, 0, HealthOK, "^$"},
		"starting":         {[]ledger.Heartbeat{newHeartbeat("a", "starting", 0)}, time.Hour, HealthStarting, "^$"},
		"one of two fails": {[]ledger.Heartbeat{healthy, failing}, 0, HealthDegraded, `^Instance "b" cannot use stripe: 503$`},
		"all fail": {
			[]ledger.Heartbeat{newHeartbeat("a", "starting", 0, "stripe: 503"), failing}, 0, HealthFailing, `^Instances "a", "b" cannot use stripe: 503$`,
		},
		"only draining":      {[]ledger.Heartbeat{newHeartbeat("a", "draining", 0, "stripe: 503")}, 0, HealthStopped, "^$"},
		"stopped":            {[]ledger.Heartbeat{newHeartbeat("a", "stopped", time.Second)}, 2 * time.Second, HealthStopped, `"a", stopped at 2026-11-01 08:59:59 UTC\.$`},
		"exited with error":  {[]ledger.Heartbeat{newHeartbeat("a", "stopped", time.Hour, "bad setting")}, time.Hour, HealthStopped, "with an error: bad setting"},
		"killed after sweep": {[]ledger.Heartbeat{newHeartbeat("a", "running", 12*time.Second)}, 11 * time.Second, HealthStopped, `"a" has not reported since`},
		"killed before the last one stopped": {
			[]ledger.Heartbeat{newHeartbeat("a", "running", time.Minute), newHeartbeat("b", "stopped", time.Second)},
			time.Hour, HealthStopped, `^Instance "a" has not reported since .*\nThe last instance, "b", stopped at [^\n]*$`,
		},
		"killed and replaced": {
			[]ledger.Heartbeat{healthy, newHeartbeat("b", "running", time.Minute, "stripe: 503"), newHeartbeat("c", "running", time.Hour)},
			0, HealthOK, `^Instance "b" has not reported since [^\n]*$`,
		},
		"first release":             {nil, 30 * time.Second, HealthUnknown, "^$"},
		"first release after a new": {[]ledger.Heartbeat{newHeartbeat("a", "stopped", time.Minute)}, time.Second, HealthUnknown, "^$"},
	} {
		h := newHealth(ledger.Heartbeats{Latest: test.heartbeats, SweptAt: now.Add(-test.sweepAge), Now: now})
		require.Equal(t, test.state, h.State, name)
		require.Regexp(t, test.problems, strings.Join(h.ListProblems(), "\n"), name)
		require.Equal(t, test.state == HealthOK, strings.Contains(Status{Health: h}.DescribeCharging(), "Charging is on"), name)
		advice := h.AdviseOnCharge(billing.Charge{State: billing.Prepared, DueAt: now}).String()
		require.Equal(t, h.IsImpaired(), strings.Contains(advice, "stalled"), name)
		require.Equal(t, h.IsImpaired(), !strings.Contains(advice, "no action is needed"), name)
	}
}

func TestStatusIsStalledOnlyIfWorkCannotProceed(t *testing.T) {
	stopped, backlog := Health{State: HealthStopped}, []processor.PartitionStatus{{Lag: 1}}
	require.False(t, Status{Health: stopped}.IsStalled(), "scaled to zero")
	require.True(t, Status{Health: stopped, Partitions: backlog}.IsStalled())
	require.True(t, Status{Health: stopped, OldestInProgressAt: time.Now()}.IsStalled())
	require.False(t, Status{Health: stopped, Partitions: backlog, Paused: true}.IsStalled())
	require.False(t, Status{Health: Health{State: HealthUnknown}, Partitions: backlog}.IsStalled())
	require.True(t, Status{Health: Health{State: HealthDegraded}, Paused: true}.IsStalled())
}
