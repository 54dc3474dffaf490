package stripesim

import (
	"net/http"
	"time"
)

// handleCall records a call, processes it, and applies its fault before or after processing.
func (s *Sim) handleCall(c *call) *reply {
	s.withLock(func() {
		s.setRequestFields(c)
		s.requests = append(s.requests, c.Request)
		c.fault = s.selectFault(c)
		c.latency = s.computeLatency(c)
	})

	r := connectionReset
	if s.waitAtStage(c, beforeExecution) {
		r = s.processCall(c)
	}
	if c.fault.stage == afterExecution && c.fault.fails && c.fault.status != http.StatusInternalServerError {
		r = newFailureReply(c.fault.status)
	}
	if !s.waitAtStage(c, afterExecution) {
		r = connectionReset
	}

	s.withLock(func() { c.Status, c.Replayed, c.Answered = r.status, c.replayed, time.Now() })
	return r
}

// processCall applies Stripe's checks in order (access and rate limits, parameters, idempotency key) and
// executes the call.
func (s *Sim) processCall(c *call) (r *reply) {
	if c.fault.stage == beforeExecution && c.fault.fails && c.fault.status != http.StatusInternalServerError {
		return newFailureReply(c.fault.status)
	}
	if c.handler == nil {
		return newErrorReply(http.StatusNotFound, "", "Unrecognized request URL ("+string(c.Op)+").")
	}
	if s.withLock(func() { r = s.checkAccess(c) }); r != nil {
		return r
	}
	defer s.withLock(func() { c.account.inProgressCount-- })
	if r = c.checkParams(); r != nil {
		return r
	}
	if !c.isWrite {
		s.withLock(func() { r = s.runHandler(c) })
		if !s.waitAtStage(c, duringExecution) || !s.sleep(c.latency) {
			return connectionReset
		}
		return r
	}
	return c.account.runIdempotently(c, s.executeWrite)
}

// executeWrite executes a write after its latency, holding the lock of the call's intent, if any, throughout.
func (s *Sim) executeWrite(c *call) (r *reply) {
	var in *intent
	s.withLock(func() { in = c.account.intents.byID[c.objectID] })
	if in != nil {
		select {
		case in.lock <- struct{}{}:
			defer func() { <-in.lock }()
		case <-time.After(s.config.LockTimeout):
			return newErrorReply(http.StatusTooManyRequests, "lock_timeout", "This object cannot be accessed right now because another API request or Stripe process is currently accessing it.")
		case <-s.ctx.Done():
			return connectionReset
		}
	}
	if !s.waitAtStage(c, duringExecution) || !s.sleep(c.latency) {
		return connectionReset
	}
	s.withLock(func() { r = s.runHandler(c) })
	return r
}

// runHandler runs the endpoint's handler. An injected 500 is generated here, inside the idempotency layer, so
// that it is stored under the key.
func (s *Sim) runHandler(c *call) *reply {
	if rejection := c.account.rejections[c.Op]; rejection != nil {
		return rejection
	}
	switch injected := c.fault; {
	case injected.status != http.StatusInternalServerError:
		return c.handler(c.account, c)
	case injected.stage == afterExecution:
		c.handler(c.account, c)
	case injected.executeAfter > 0:
		s.scheduleChange(injected.executeAfter, func() { c.handler(c.account, c) })
	}
	return newFailureReply(http.StatusInternalServerError)
}
