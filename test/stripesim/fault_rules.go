package stripesim

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

type stage int

const (
	beforeExecution stage = iota + 1
	duringExecution
	afterExecution
)

// fault is the failure or hold injected into one call. The zero value injects nothing.
type fault struct {
	stage        stage
	fails        bool // otherwise the call is held until release closes
	status       int  // HTTP status of the failure; 0 resets the connection
	executeAfter time.Duration
	release      <-chan struct{}
	rule         *FaultRule
}

// Match selects requests. An empty field matches any.
type Match struct {
	Op       Op
	Customer string
	Charge   string // see [Request]
	Caller   string // see [As]
}

func (m Match) matches(r *Request) bool {
	return (m.Op == "" || m.Op == r.Op) &&
		(m.Customer == "" || m.Customer == r.Customer) &&
		(m.Charge == "" || m.Charge == r.Charge) &&
		(m.Caller == "" || m.Caller == r.Caller)
}

// FaultRule injects a fault into the next matching request. If several rules match, the oldest applies.
type FaultRule struct {
	sim     *Sim
	match   Match
	fault   fault
	repeats bool
	matched chan struct{}
	request Request // the first matching request; set before matched is closed
	release func()
}

// HoldRequest blocks a request before it is processed, until Release.
func (s *Sim) HoldRequest(m Match) *FaultRule {
	return s.addFaultRule(m, fault{stage: beforeExecution})
}

// HoldWork blocks a request after it has acquired its idempotency key and its intent's lock, until Release.
func (s *Sim) HoldWork(m Match) *FaultRule { return s.addFaultRule(m, fault{stage: duringExecution}) }

// HoldReply executes a request and blocks its reply until Release.
func (s *Sim) HoldReply(m Match) *FaultRule { return s.addFaultRule(m, fault{stage: afterExecution}) }

// DropRequest resets the connection before the request is processed. Over a
// socket, net/http may resend a dropped request by itself.
func (s *Sim) DropRequest(m Match) *FaultRule { return s.FailRequest(m, 0) }

// DropReply executes a request and then resets the connection.
func (s *Sim) DropReply(m Match) *FaultRule { return s.FailReply(m, 0) }

// FailRequest returns status without executing the request. Only a 500 is stored under the idempotency key.
func (s *Sim) FailRequest(m Match, status int) *FaultRule {
	return s.addFaultRule(m, newFailureFault(beforeExecution, status))
}

// FailReply executes a request and returns status. A 500 is stored under the idempotency key; for any other
// status, the real reply is stored.
func (s *Sim) FailReply(m Match, status int) *FaultRule {
	return s.addFaultRule(m, newFailureFault(afterExecution, status))
}

// FailThenFinish returns a 500, stores it under the idempotency key, and executes the request after delay.
func (s *Sim) FailThenFinish(m Match, delay time.Duration) *FaultRule {
	failing := newFailureFault(beforeExecution, http.StatusInternalServerError)
	failing.executeAfter = delay
	return s.addFaultRule(m, failing)
}

func newFailureFault(at stage, status int) fault {
	return fault{stage: at, fails: true, status: status}
}

func (s *Sim) addFaultRule(m Match, injected fault) *FaultRule {
	released := make(chan struct{})
	rule := &FaultRule{sim: s, match: m, matched: make(chan struct{}), release: sync.OnceFunc(func() { close(released) })}
	injected.release, injected.rule = released, rule
	rule.fault = injected
	s.withLock(func() { s.faultRules = append(s.faultRules, rule) })
	return rule
}

// Always applies the rule to every matching request until Release. Call it before sending requests.
func (r *FaultRule) Always() *FaultRule {
	r.sim.withLock(func() { r.repeats = true })
	return r
}

// Matched returns a channel that is closed when a matching request reaches the rule's stage.
func (r *FaultRule) Matched() <-chan struct{} { return r.matched }

// Wait returns the first matching request. It fails the test if none arrives within two minutes.
func (r *FaultRule) Wait(tb testing.TB) Request {
	tb.Helper()
	select {
	case <-r.matched:
	case <-time.After(2 * time.Minute):
		tb.Fatalf("timed out waiting for a Stripe request that matches %+v", r.match)
	}
	return r.request
}

// Release unblocks held requests and removes the rule.
func (r *FaultRule) Release() {
	r.sim.withLock(r.remove)
	r.release()
}

func (r *FaultRule) remove() {
	r.sim.faultRules = slices.DeleteFunc(r.sim.faultRules, func(other *FaultRule) bool { return other == r })
}

// selectFault returns the fault for a new call: from the outage, else from a matching rule, else at random.
func (s *Sim) selectFault(c *call) fault {
	if s.outage != Up {
		return s.outage.toFault()
	}
	for _, rule := range s.faultRules {
		if rule.match.matches(c.Request) {
			if !rule.repeats {
				rule.remove()
			}
			return rule.fault
		}
	}
	return s.config.Faults.selectFault(s.rng.Float64())
}

// waitAtStage does nothing unless the call's fault applies at this stage. It then signals the fault's rule and,
// for a hold, blocks until Release. It returns false if Close interrupted it.
func (s *Sim) waitAtStage(c *call, at stage) bool {
	if c.fault.stage != at {
		return true
	}
	if rule := c.fault.rule; rule != nil {
		s.withLock(func() {
			if rule.request.ID == "" {
				rule.request = *c.Request
				close(rule.matched)
			}
		})
	}
	if c.fault.fails {
		return true
	}
	select {
	case <-c.fault.release:
		return true
	case <-s.ctx.Done():
		return false
	}
}
