// Package health combines the results that an instance's tasks report into its readiness.
//
// Invariant: a dependency is down while the last result of any of its tasks is an error, so one
// task's success never hides another's failure. An outage is logged when it starts and when it ends.
package health

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/internal/output"
)

const (
	// An outage ends no sooner than the recovery delay after the dependency last changed from
	// working to failing. A failure within flapWindow of a recovery quadruples the delay, so a
	// dependency that alternates between success and failure counts as one outage.
	minRecoveryDelay = time.Second
	maxRecoveryDelay = 32 * time.Second
	flapWindow       = time.Minute
	// Error texts differ by port or request id, so a changed text is logged at most this often.
	errorLogInterval = time.Minute
)

// ErrStarting is reported for a task that must succeed before the instance is ready, and has no
// result yet. It does not count as an outage.
var ErrStarting = errors.New("no result yet")

// Monitor tracks the dependencies of one instance. It is safe for concurrent use.
type Monitor struct {
	logger       *zap.Logger
	up           *prometheus.GaugeVec
	dependencies sync.Map // name to *dependencyState
	required     []string
	draining     atomic.Bool
}

type dependencyState struct {
	name string
	// working is true if every task's last result was a success. It is written under mu and read
	// without it, so that the usual report takes no lock.
	working atomic.Bool

	mu                    sync.Mutex
	taskErrors            map[string]error
	outage                error // nil while the dependency is up
	loggedError           string
	recoveryDelay         time.Duration
	downAt, failedAt      time.Time
	loggedAt, recoveredAt time.Time
	recoveryTimer         *time.Timer // set while a recovery waits for recoveryDelay
}

// NewMonitor returns a Monitor that logs changes to logger and exports them to registry, which may
// be nil. The instance is starting until each required dependency has a result.
func NewMonitor(logger *zap.Logger, registry prometheus.Registerer, required ...string) *Monitor {
	metrics := promauto.With(registry)
	m := &Monitor{logger: logger, required: required, up: metrics.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ehbilling_dependency_up",
		Help: "Whether this pod can use the dependency.",
	}, []string{"dependency"})}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ehbilling_ready",
		Help: "Whether /readyz answers 200.",
	}, func() float64 {
		if !m.Ready() {
			return 0
		}
		return 1
	})
	return m
}

// MarkDraining makes the instance permanently not ready.
func (m *Monitor) MarkDraining() { m.draining.Store(true) }

// Report records the latest result of one task's use of a dependency; nil is a success.
// A task that ends after an error must report nil, or the dependency stays down.
func (m *Monitor) Report(dependency, task string, err error) {
	if errors.Is(err, context.Canceled) {
		return // the caller canceled the request, which says nothing about the dependency
	}
	entry, found := m.dependencies.Load(dependency)
	if !found {
		entry, _ = m.dependencies.LoadOrStore(dependency, &dependencyState{name: dependency, taskErrors: map[string]error{}})
	}
	d := entry.(*dependencyState)
	if err == nil && d.working.Load() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	wasFailing := d.findTaskError() != nil
	if delete(d.taskErrors, task); err != nil {
		d.taskErrors[task] = err
	}
	d.working.Store(len(d.taskErrors) == 0)
	switch remaining := d.findTaskError(); {
	case d.working.Load():
		m.recoverAfterDelay(d)
	case err != nil && !errors.Is(err, ErrStarting):
		m.recordFailure(d, err, wasFailing)
	case remaining != nil:
		d.outage = remaining
	}
}

// findTaskError returns the error of any failing task, or nil. The caller holds mu.
func (d *dependencyState) findTaskError() error {
	for _, err := range d.taskErrors {
		if !errors.Is(err, ErrStarting) {
			return err
		}
	}
	return nil
}

func (m *Monitor) recordFailure(d *dependencyState, err error, wasFailing bool) {
	now, isNewOutage := time.Now(), d.outage == nil
	if d.outage = err; !wasFailing {
		d.failedAt = now
	}
	if isNewOutage {
		d.downAt = now
		if now.Sub(d.recoveredAt) < flapWindow {
			d.recoveryDelay = min(4*d.recoveryDelay, maxRecoveryDelay)
		} else {
			d.recoveryDelay = minRecoveryDelay
		}
		m.up.WithLabelValues(d.name).Set(0)
	}
	if isNewOutage || now.Sub(d.loggedAt) >= errorLogInterval && err.Error() != d.loggedError {
		d.loggedAt, d.loggedError = now, err.Error()
		m.logger.Warn("dependency is down", zap.String("dependency", d.name), zap.Error(err))
	}
}

func (m *Monitor) recoverAfterDelay(d *dependencyState) {
	if d.outage != nil {
		if remaining := d.recoveryDelay - time.Since(d.failedAt); remaining > 0 {
			m.scheduleRecovery(d, remaining)
			return
		}
		d.outage, d.recoveredAt = nil, time.Now()
		m.logger.Info("dependency is back", zap.String("dependency", d.name),
			zap.Duration("after", time.Since(d.downAt).Round(time.Millisecond)))
	}
	m.up.WithLabelValues(d.name).Set(1)
}

// scheduleRecovery lets an idle instance recover without another report.
func (m *Monitor) scheduleRecovery(d *dependencyState, delay time.Duration) {
	if d.recoveryTimer != nil {
		return
	}
	d.recoveryTimer = time.AfterFunc(delay, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.recoveryTimer = nil
		if d.working.Load() {
			m.recoverAfterDelay(d)
		}
	})
}

// Ready reports whether /readyz answers 200.
func (m *Monitor) Ready() bool { return len(m.ListUnreadyReasons()) == 0 }

// ListUnreadyReasons returns why the instance is not ready, and nothing if it is ready.
func (m *Monitor) ListUnreadyReasons() []string {
	outages, starting := m.listOutages()
	switch {
	case m.draining.Load():
		return slices.Insert(outages, 0, "draining")
	case len(starting) > 0:
		return slices.Insert(outages, 0, "starting: not yet reached "+strings.Join(starting, ", "))
	}
	return outages
}

// GetState returns the instance's phase, and "dependency: error" for each dependency that is down.
func (m *Monitor) GetState() (_ Phase, outages []string) {
	outages, starting := m.listOutages()
	switch {
	case m.draining.Load():
		return Draining, outages
	case len(starting) > 0:
		return Starting, outages
	}
	return Running, outages
}

// listOutages also returns the required dependencies that have no result yet.
func (m *Monitor) listOutages() (outages, starting []string) {
	starting = slices.Clone(m.required)
	for _, entry := range m.dependencies.Range {
		d := entry.(*dependencyState)
		d.mu.Lock()
		if d.outage != nil {
			outages = append(outages, d.name+": "+output.JoinLines(d.outage.Error()))
		}
		if d.outage != nil || d.working.Load() {
			starting = slices.DeleteFunc(starting, func(name string) bool { return name == d.name })
		}
		d.mu.Unlock()
	}
	slices.Sort(outages)
	return outages, starting
}
