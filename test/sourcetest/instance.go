// Package sourcetest runs a source with a simple handler that a test controls.
package sourcetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/processor"
)

const waitTimeout = time.Minute

// WaitUntil polls condition, for state changes that a broker does not signal.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(10 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "timed out waiting until "+description)
	}
}

// NewBodies returns prefix0, prefix1 and so on.
func NewBodies(prefix string, count int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprint(prefix, i)
	}
	return bodies
}

// Instance handles each event by counting its body. A body that starts with "slow" passes its guard and then
// blocks until Release, like a payment in progress. One that starts with "stuck" blocks before its guard, as in an
// outage.
type Instance struct {
	Registry *prometheus.Registry
	// BeforeCall, if set before Start, runs first in each call. Its error fails the call.
	BeforeCall func(ctx context.Context, guard processor.Guard, event processor.Event) error
	// Release unblocks all current and future calls.
	Release func()
	// Drain and Kill are the two stages of stopping. They do not wait.
	Drain, Kill context.CancelFunc

	released chan struct{}
	exited   chan struct{}
	runErr   error // valid once exited is closed

	mu      sync.Mutex
	done    map[string]int
	waiting int
	results map[string]map[string]error // the last result by dependency and task
}

// NewInstance returns an instance whose Report and Registry go into a source's Config.
func NewInstance() *Instance {
	i := &Instance{Registry: prometheus.NewRegistry(), released: make(chan struct{}), exited: make(chan struct{}), done: map[string]int{}, results: map[string]map[string]error{}}
	i.Release = sync.OnceFunc(func() { close(i.released) })
	return i
}

// Start runs the source until the test ends.
func (i *Instance) Start(t testing.TB, source processor.Source) *Instance {
	hardStop, kill := context.WithCancel(context.Background())
	running, drain := context.WithCancel(hardStop)
	i.Drain, i.Kill = drain, kill
	core := processor.New(hardStop, processor.Config{Handler: i.handle, CheckpointInterval: 50 * time.Millisecond, Registerer: i.Registry})
	go func() {
		defer close(i.exited)
		i.runErr = source.Run(running, core)
	}()
	t.Cleanup(func() {
		kill()
		<-i.exited
	})
	return i
}

func (i *Instance) handle(event processor.Event) []processor.Call {
	body := string(event.Body)
	return []processor.Call{{Lane: body, Run: func(ctx context.Context, guard processor.Guard) error {
		if i.BeforeCall != nil {
			if err := i.BeforeCall(ctx, guard, event); err != nil {
				return err
			}
		}
		if err := i.blockIf(ctx, strings.HasPrefix(body, "stuck")); err != nil {
			return err
		}
		ctx, err := guard(ctx)
		if err != nil {
			return err
		}
		if err := i.blockIf(ctx, strings.HasPrefix(body, "slow")); err != nil {
			return err
		}
		i.withLock(func() { i.done[body]++ })
		return nil
	}}}
}

func (i *Instance) blockIf(ctx context.Context, wait bool) error {
	if !wait {
		return nil
	}
	i.withLock(func() { i.waiting++ })
	defer i.withLock(func() { i.waiting-- })
	select {
	case <-i.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (i *Instance) withLock(do func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	do()
}

// Report is the source's health callback.
func (i *Instance) Report(dependency, task string, err error) {
	i.withLock(func() {
		if i.results[dependency] == nil {
			i.results[dependency] = map[string]error{}
		}
		i.results[dependency][task] = err
	})
}

// GetHealth joins the errors of a dependency's tasks. It returns health.ErrStarting before the first report.
func (i *Instance) GetHealth(dependency string) (err error) {
	i.withLock(func() { err = i.joinErrors(dependency) })
	return err
}

// joinErrors covers all dependencies if name is empty. The caller holds mu.
func (i *Instance) joinErrors(name string) error {
	var errs []error
	isStarting := false
	for dependency, results := range i.results {
		for _, err := range results {
			if name != "" && name != dependency {
				continue
			}
			if errors.Is(err, health.ErrStarting) {
				isStarting, err = true, nil
			}
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil || !isStarting && len(errs) > 0 {
		return err
	}
	return health.ErrStarting
}

// Done counts the finished calls by body.
func (i *Instance) Done() (done map[string]int) {
	i.withLock(func() { done = maps.Clone(i.done) })
	return done
}

// Exited reports whether Run has returned.
func (i *Instance) Exited() bool {
	select {
	case <-i.exited:
		return true
	default:
		return false
	}
}

// WaitForExit returns Run's error.
func (i *Instance) WaitForExit(t testing.TB) error {
	t.Helper()
	WaitUntil(t, "Run returns", i.Exited)
	return i.runErr
}

// Stop drains the instance and requires a clean exit.
func (i *Instance) Stop(t testing.TB) {
	t.Helper()
	i.Drain()
	require.NoError(t, i.WaitForExit(t))
}

// WaitForDone waits until this many different bodies are done.
func (i *Instance) WaitForDone(t testing.TB, count int) {
	t.Helper()
	i.waitUntil(t, fmt.Sprint(count, " events are done"), func() bool { return len(i.done) >= count })
}

// WaitForBlocked waits until exactly this many calls wait for Release.
func (i *Instance) WaitForBlocked(t testing.TB, count int) {
	t.Helper()
	i.waitUntil(t, fmt.Sprint(count, " calls wait"), func() bool { return i.waiting == count })
}

// WaitUntilHealthy waits until every task's last result is a success.
func (i *Instance) WaitUntilHealthy(t testing.TB) {
	t.Helper()
	i.waitUntil(t, "the source is healthy", func() bool { return i.joinErrors("") == nil })
}

// WaitForError waits until a task's last result is an error that contains text.
func (i *Instance) WaitForError(t testing.TB, text string) {
	t.Helper()
	i.waitUntil(t, "the source reports "+text, func() bool {
		err := i.joinErrors("")
		return err != nil && !errors.Is(err, health.ErrStarting) && strings.Contains(err.Error(), text)
	})
}

func (i *Instance) waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	WaitUntil(t, description, func() (met bool) {
		i.withLock(func() { met = condition() })
		if !met && i.Exited() {
			require.Failf(t, "Run returned", "before %s: %v", description, i.runErr)
		}
		return met
	})
}

// Metric sums the series of a counter or a gauge.
func (i *Instance) Metric(t testing.TB, name string) (sum float64) {
	families, err := i.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, metric := range family.GetMetric() {
				sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// NewSecret returns a secret getter whose value never changes.
func NewSecret(value string) func() string { return func() string { return value } }

// ExpectOnce is what Done returns when each of these bodies was handled once.
func ExpectOnce(bodies ...string) map[string]int {
	done := map[string]int{}
	for _, body := range bodies {
		done[body] = 1
	}
	return done
}

// RequireSettingError requires an error that names a setting.
func RequireSettingError(t testing.TB, err error, setting string) {
	t.Helper()
	var settingErr *processor.SettingError
	require.ErrorAs(t, err, &settingErr)
	require.Equal(t, setting, settingErr.Setting, err)
}
