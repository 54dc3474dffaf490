package report

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/health"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/processor"
)

// HealthState summarizes the heartbeats of all instances.
type HealthState string

// The values of Health.State.
const (
	HealthOK       HealthState = "healthy"  // an instance runs, and none reports an error
	HealthStarting HealthState = "starting" // every instance is still starting
	HealthDegraded HealthState = "degraded" // some instances cannot use a dependency
	HealthFailing  HealthState = "failing"  // every instance cannot use a dependency
	HealthStopped  HealthState = "stopped"  // no instance runs
	HealthUnknown  HealthState = "unknown"  // only instances that send no heartbeat run
)

const (
	// phaseUnresponsive is that of an instance whose heartbeat expired: it was killed, is suspended or cannot reach the ledger.
	phaseUnresponsive health.Phase = "unresponsive"
	// sweepTTL is three default sweep intervals.
	sweepTTL = 90 * time.Second
	// unresponsiveRetention is how long an unresponsive instance is listed while others run.
	unresponsiveRetention = 5 * time.Minute
	maxNamedInstances     = 3
)

// Health is what the instances have published about themselves.
type Health struct {
	State HealthState `json:"state" enum:"healthy,starting,degraded,failing,stopped,unknown"`
	// Instances are those that run or recently became unresponsive. If none runs, it includes the last one that did.
	Instances []Instance `json:"instances"`
}

// An Instance is the latest heartbeat of one `ehbilling run` process.
type Instance struct {
	Name    string       `json:"name"`
	Source  string       `json:"source"`
	Version string       `json:"version"`
	Phase   health.Phase `json:"phase" enum:"starting,running,draining,stopped,unresponsive"`
	Errors  []string     `json:"errors"`
	SeenAt  time.Time    `json:"seenAt"`
}

func (i Instance) isActive() bool { return i.Phase == health.Starting || i.Phase == health.Running }

// LoadHealth reads the heartbeats from the ledger.
func LoadHealth(ctx context.Context, store *ledger.Ledger) (Health, error) {
	heartbeats, err := store.GetHeartbeats(ctx)
	return newHealth(heartbeats), err
}

func newHealth(heartbeats ledger.Heartbeats) (h Health) {
	var (
		last                                    Instance
		activeCount, failingCount, runningCount int
	)
	for _, heartbeat := range heartbeats.Latest {
		i := Instance{heartbeat.Instance, heartbeat.Source, heartbeat.Version, health.Phase(heartbeat.Phase), heartbeat.Errors, heartbeat.SentAt.UTC()}
		age := heartbeats.Now.Sub(i.SeenAt)
		if age > health.HeartbeatTTL && i.Phase != health.Stopped {
			i.Phase = phaseUnresponsive
		}
		if i.SeenAt.After(last.SeenAt) {
			last = i
		}
		if i.Phase != health.Stopped && age < unresponsiveRetention {
			h.Instances = append(h.Instances, i)
		}
		if !i.isActive() {
			continue
		}
		if activeCount++; len(i.Errors) > 0 {
			failingCount++
		} else if i.Phase == health.Running {
			runningCount++
		}
	}
	switch {
	case failingCount > 0 && runningCount > 0:
		h.State = HealthDegraded
	case failingCount > 0:
		h.State = HealthFailing
	case runningCount > 0:
		h.State = HealthOK
	case activeCount > 0:
		h.State = HealthStarting
	case heartbeats.Now.Sub(heartbeats.SweptAt) < sweepTTL && heartbeats.SweptAt.After(last.SeenAt.Add(health.HeartbeatTTL)):
		h.State = HealthUnknown // none of the instances that send heartbeats made that sweep
	default:
		if h.State = HealthStopped; last.Name != "" && !slices.ContainsFunc(h.Instances, func(i Instance) bool { return i.SeenAt.Equal(last.SeenAt) }) {
			h.Instances = append(h.Instances, last)
		}
	}
	return h
}

// HasOutage reports whether a running instance cannot use one of its dependencies.
func (h Health) HasOutage() bool { return h.State == HealthDegraded || h.State == HealthFailing }

// IsImpaired reports whether a charge that needs an instance may not get one that works.
func (h Health) IsImpaired() bool { return h.HasOutage() || h.State == HealthStopped }

// HasError reports whether a running instance has published text as one of its errors.
func (h Health) HasError(text string) bool {
	return slices.ContainsFunc(h.Instances, func(i Instance) bool { return i.isActive() && slices.Contains(i.Errors, text) })
}

// describeState returns a clause that says why the state is not HealthOK.
func (h Health) describeState() string {
	var dependencies []string
	for _, i := range h.Instances {
		for _, text := range i.Errors {
			if name, _, _ := strings.Cut(text, ":"); i.isActive() && !slices.Contains(dependencies, name) {
				dependencies = append(dependencies, name)
			}
		}
	}
	slices.Sort(dependencies)
	return map[HealthState]string{
		HealthStarting: "the instances are still starting",
		HealthDegraded: "some instances cannot use " + strings.Join(dependencies, ", "),
		HealthFailing:  "the instances cannot use " + strings.Join(dependencies, ", "),
		HealthStopped:  "no instance is running",
		HealthUnknown:  "only instances of an older version are running, and they do not report their health",
	}[h.State]
}

// ListProblems returns one sentence for each distinct error, and for each instance that ended unexpectedly or was the last to run.
func (h Health) ListProblems() (problems []string) {
	var errorTexts []string
	namesByError := map[string][]string{}
	for _, i := range h.Instances {
		switch {
		case i.Phase == phaseUnresponsive:
			problems = append(problems, fmt.Sprintf("Instance %q has not reported since %s: it was killed, is suspended or cannot reach the ledger.",
				i.Name, FormatTime(i.SeenAt)))
		case i.Phase == health.Stopped:
			problems = append(problems, fmt.Sprintf("The last instance, %q, stopped at %s%s.", i.Name, FormatTime(i.SeenAt),
				formatIfSet(" with an error: %s", strings.Join(i.Errors, "; "))))
		case i.isActive():
			for _, text := range i.Errors {
				if namesByError[text] = append(namesByError[text], fmt.Sprintf("%q", i.Name)); len(namesByError[text]) == 1 {
					errorTexts = append(errorTexts, text)
				}
			}
		}
	}
	for _, text := range errorTexts {
		names := namesByError[text]
		subject := "Instance " + names[0]
		if len(names) > maxNamedInstances {
			subject = output.FormatCount(len(names), "instance")
		} else if len(names) > 1 {
			subject = "Instances " + strings.Join(names, ", ")
		}
		problems = append(problems, fmt.Sprintf("%s cannot use %s", subject, text))
	}
	return problems
}

// IsChargeDelayed reports whether the next step of c is that of an instance, and the instances are impaired.
func (h Health) IsChargeDelayed(c billing.Charge) bool {
	return h.IsImpaired() && (isAwaitingInstance(c) || c.State == billing.Processing || !c.RetryAt.IsZero() || c.ReasonCode == billing.ReasonFuturePeriod)
}

func isAwaitingInstance(c billing.Charge) bool {
	return c.State.InProgress() && !c.DueAt.IsZero() || c.ReasonCode == billing.ReasonAdjusting
}

// AdviseOnCharge is the function AdviseOnCharge, corrected for the health of the instances.
func (h Health) AdviseOnCharge(c billing.Charge) Advice {
	if !h.IsChargeDelayed(c) {
		return AdviseOnCharge(c)
	}
	remedy := newAdvice(" Start one with ", NewCommand("run"), ".")
	if h.HasOutage() {
		remedy = newAdvice(" ", NewCommand("status"), " shows the error.")
	}
	switch cause := h.describeState(); {
	case isAwaitingInstance(c) && h.State == HealthDegraded:
		return slices.Concat(newAdvice("It may be stalled, because ", cause, "."), remedy)
	case isAwaitingInstance(c):
		return slices.Concat(newAdvice("It is stalled, because ", cause, "."), remedy)
	case c.State == billing.Processing:
		return slices.Concat(newAdvice("The bank reports the result within days. Recording it needs a working instance, but ", cause, "."), remedy)
	default:
		return slices.Concat(AdviseOnCharge(c), newAdvice(" That needs a working instance, but ", cause, "."), remedy)
	}
}

// IsStalled reports whether work that should proceed cannot: a dependency is down, or charging is not paused and
// events or charges wait for an instance that does not run. An idle deployment that is scaled to zero is not stalled.
func (s Status) IsStalled() bool {
	hasEvents := slices.ContainsFunc(s.Partitions, func(p processor.PartitionStatus) bool { return p.Lag > 0 })
	switch {
	case s.Health.HasOutage():
		return true
	case s.Paused:
		return false
	case s.Health.State == HealthStopped:
		return hasEvents || s.hasOverdueCharges || !s.OldestInProgressAt.IsZero() || s.Adjustments[billing.ReasonAdjusting] > 0
	}
	return s.Health.State == HealthOK && hasEvents && !s.hasSourceReader()
}

// hasSourceReader is false if only the instances of other sources run. An owner may be an instance that sends no heartbeat.
func (s Status) hasSourceReader() bool {
	return slices.ContainsFunc(s.Health.Instances, func(i Instance) bool { return i.isActive() && i.Source == s.Source }) ||
		slices.ContainsFunc(s.Partitions, func(p processor.PartitionStatus) bool { return p.Owner != "" })
}

var chargingByHealthState = map[HealthState]string{
	HealthStarting: "Charging has not started",
	HealthDegraded: "Charging is DEGRADED",
	HealthFailing:  "Charging is FAILING",
	HealthStopped:  "Charging is STOPPED",
	HealthUnknown:  "Charging is not paused",
}

// ListHealthProblems returns the details that follow DescribeCharging.
func (s Status) ListHealthProblems() []string {
	if s.Paused && s.Health.State != HealthOK {
		return append([]string{"Also, " + s.Health.describeState() + "."}, s.Health.ListProblems()...)
	}
	return s.Health.ListProblems()
}
