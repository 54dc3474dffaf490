package simulation

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/stripe"
	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// process is one execution of an instance or a command. All its external calls go through callWithFaults, which
// is also where it is killed, drained or frozen: its state between calls is not observable.
type process struct {
	*deployment
	name string

	// runCtx is canceled when a drain begins, and aliveCtx when the drain times out or the process is killed.
	runCtx, aliveCtx context.Context
	drain, kill      context.CancelFunc

	mu          sync.Mutex
	frozenUntil time.Time
	streams     map[string]randomStream
}

func (d *deployment) newProcess(name string) *process {
	p := &process{deployment: d, name: name, streams: map[string]randomStream{}}
	p.aliveCtx, p.kill = context.WithCancel(d.ctx)
	p.runCtx, p.drain = context.WithCancel(p.aliveCtx)
	return p
}

var errConnectionReset = errors.New("the connection was reset")

// callFaults holds the delays and faults injected into one call.
type callFaults struct {
	requestDelay, replyDelay time.Duration
	lostRequest, lostReply   bool
	// processFault kills, drains or freezes the process: before the request is sent if beforeRequest is set, and
	// otherwise before the reply arrives.
	processFault  func()
	beforeRequest bool
}

// pollingOperations run every few seconds. They get fewer faults, so that most faults hit the calls that process
// a charge.
var pollingOperations = map[string]bool{
	"GetControls": true, "ClaimDue": true, "ListPausedCharges": true, "ListFutureCharges": true, "List": true, "Announce": true, "Swap": true,
	"Layout": true, "Bounds": true, "Receive": true, "LoadPositions": true,
}

func (p *process) drawFaults(dependency, operation string) (f callFaults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rng, found := p.streams[operation]
	if !found {
		rng = p.newRandomStream(p.name + operation)
		p.streams[operation] = rng
	}
	if !pollingOperations[operation] {
		f.requestDelay = rng.drawDuration(20 * time.Millisecond)
	}
	f.replyDelay = rng.drawDuration(20 * time.Millisecond)
	if p.faultsStopped.Load() || pollingOperations[operation] && rng.drawBool(0.85) {
		return f
	}
	f.lostRequest, f.lostReply, f.beforeRequest = rng.drawBool(p.lostRequest), rng.drawBool(p.lostReply), rng.drawBool(0.5)
	if rng.drawBool(p.stall) {
		*pickOne(rng, &f.requestDelay, &f.replyDelay) = rng.drawDuration(stripeTimeout)
	}
	when := "after"
	if f.beforeRequest {
		when = "before"
	}
	switch duration := time.Duration(rng.Int64N(int64(2 * ownershipExpiry))); {
	case rng.drawBool(p.plan.kill):
		f.processFault = func() { p.logf(p.name, "is killed %s %s %s", when, dependency, operation); p.kill() }
	case rng.drawBool(p.plan.drain):
		f.processFault = func() { p.logf(p.name, "drains %s %s %s", when, dependency, operation); p.drain() }
	case rng.drawBool(p.plan.freeze):
		f.processFault = func() {
			p.logf(p.name, "freezes %s %s %s, for %s", when, dependency, operation, duration)
			p.freeze(duration)
		}
	}
	return f
}

func (p *process) freeze(duration time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozenUntil = time.Now().Add(duration)
}

// waitWhileFrozen blocks until the process is not frozen. It returns false if the process was killed.
func (p *process) waitWhileFrozen() bool {
	for p.aliveCtx.Err() == nil {
		p.mu.Lock()
		remaining := time.Until(p.frozenUntil)
		p.mu.Unlock()
		if remaining <= 0 {
			return true
		}
		sleep(p.aliveCtx, remaining)
	}
	return false
}

// callWithFaults runs call with random delays and faults. Like a request already sent, call runs even if ctx is
// canceled in the meantime.
func (p *process) callWithFaults(ctx context.Context, dependency, operation string, call func() error) error {
	f := p.drawFaults(dependency, operation)
	if f.processFault != nil && f.beforeRequest {
		f.processFault()
	}
	err := errConnectionReset
	if p.waitWhileFrozen() && !f.lostRequest {
		if time.Sleep(f.requestDelay); !p.isDown(dependency) {
			err = call()
		}
	}
	if f.processFault != nil && !f.beforeRequest {
		f.processFault()
	}
	if time.Sleep(f.replyDelay); !p.waitWhileFrozen() || f.lostReply {
		err = errConnectionReset
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (p *process) newNetwork(dependency string) memhub.Network {
	return func(ctx context.Context, operation string, call func() error) error {
		if operation == "Put" || operation == "MovePositions" {
			return p.callWithFaults(ctx, dependency, operation, func() error { return p.checkPositionWrite(p, call) })
		}
		return p.callWithFaults(ctx, dependency, operation, call)
	}
}

// RoundTrip sends the process's requests to the Stripe simulator.
func (p *process) RoundTrip(request *http.Request) (response *http.Response, err error) {
	ctx, endpoint := request.Context(), path.Base(request.URL.Path)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	defer p.trackRefundRequest(request)()
	if strings.HasPrefix(endpoint, "pi_") {
		endpoint = "intent"
	} else if strings.HasPrefix(endpoint, "cs_") {
		endpoint = "session"
	}
	err = p.callWithFaults(ctx, "stripe", request.Method+" "+endpoint, func() (err error) {
		if ctx.Err() != nil {
			request = request.WithContext(context.WithoutCancel(ctx))
		}
		response, err = p.simulation.stripe.RoundTrip(request) //nolint:bodyclose // the body is an in-memory buffer
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (p *process) newBillingOptions() billing.Options {
	return billing.Options{
		Ledger: p.ledger.Via(p.newNetwork("ledger")), Rules: rules, Actor: p.name,
		RetrySchedule: retrySchedule, SweepInterval: p.sweepInterval, MaxAdvance: p.getMaxAdvance(),
	}
}

func (p *process) newStripeClient() *stripe.Client {
	return stripe.New(stripe.Config{
		Key: func() string { return stripesim.Key }, BaseURL: stripesim.As(stripesim.MemoryURL, p.name), Timeout: stripeTimeout, Transport: p,
	})
}
