package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/test/memhub"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// simulation is one run: an event hub, a Stripe account and the deployments that use them.
type simulation struct {
	plan
	takeoverPlan
	linkPlan
	adjustmentState
	trace

	seed      uint64
	customers []customer
	messages  []message
	// events holds each partition's messages, by sequence number.
	events [][]message

	hub         memhub.Log
	stripe      *stripesim.Sim
	deployments []*deployment

	// ctx is canceled when the run ends.
	ctx           context.Context
	faultsStopped atomic.Bool
	tasks         sync.WaitGroup
	// activeFaultCount is the number of scheduled faults and commands that have not finished.
	activeFaultCount atomic.Int64
}

// newRandomStream returns the seed's random stream with this name. Each actor has its own, so that goroutine
// scheduling affects as few random choices as possible.
func (s *simulation) newRandomStream(name string) randomStream {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return randomStream{rand.New(rand.NewPCG(s.seed, hash.Sum64()))}
}

// runSimulation runs one seed to completion and returns its final state. It must be called in a synctest bubble.
func runSimulation(seed uint64, overrides ...func(*simulation)) *simulation {
	s := &simulation{seed: seed, startTime: time.Now()}
	rng := s.newRandomStream("plan")
	s.plan = newPlan(rng)
	s.drawHoldSettings(s.newRandomStream("holds"))
	s.takeoverPlan = newTakeoverPlan(s.newRandomStream("takeover"))
	s.customers = newCustomers(rng)
	s.messages = newMessages(rng, s.plan, s.customers)
	s.linkPlan = newLinkPlan(s.newRandomStream("links"))
	for _, override := range overrides {
		override(s)
	}
	s.events = make([][]message, s.partitionCount)
	for _, m := range s.messages {
		s.events[m.partition] = append(s.events[m.partition], m)
	}
	s.hub = memhub.NewLog(s.partitionCount)
	s.stripe = stripesim.New(stripesim.Config{
		Seed: seed, Faults: s.plan.stripeFaults, SettleAfter: 5 * time.Second,
		Latency: stripesim.Latency{
			Read: 100 * time.Millisecond, Write: 200 * time.Millisecond, Payment: 700 * time.Millisecond, Slow: stripeTimeout, Jitter: 0.9,
		},
	})
	defer s.stripe.Close()
	s.stripe.SetListLag(s.listLag)
	var stop context.CancelFunc
	s.ctx, stop = context.WithCancel(context.Background())
	defer s.tasks.Wait()
	defer stop()

	messages := s.runOldConsumer()
	s.deployments = []*deployment{s.newDeployment("a")}
	if s.twoLedgers {
		s.deployments = append(s.deployments, s.newDeployment("b"))
	}
	for _, d := range s.deployments {
		d.startInstances()
	}
	for _, m := range messages {
		time.Sleep(m.at - time.Since(s.startTime))
		s.hub.Publish(m.partition, string(m.body))
	}
	time.Sleep(s.plan.faultPhaseDuration() - time.Since(s.startTime))
	s.faultsStopped.Store(true)
	s.stripe.SetFaults(stripesim.Faults{})
	s.logf("test", "fault injection stops")
	s.waitForConvergence()
	s.checkGuarantee()
	s.runAdjustments()
	s.runErasure()
	return s
}

// waitForConvergence waits until no work remains, while operators follow the runbooks. It records a violation
// after convergenceTimeout.
func (s *simulation) waitForConvergence() {
	for startTime := time.Now(); !s.hasViolations(); {
		time.Sleep(time.Second)
		var pendingErr error
		if count := s.activeFaultCount.Load(); count > 0 {
			pendingErr = fmt.Errorf("%d commands or faults have not finished", count)
		} else {
			for _, d := range s.deployments {
				d.followRunbooks()
			}
		}
		for _, d := range s.deployments {
			if pendingErr == nil {
				pendingErr = d.checkConverged()
			}
		}
		if pendingErr == nil {
			return
		}
		if time.Since(startTime) > convergenceTimeout {
			s.recordViolation(notConverged, "%v", pendingErr)
			return
		}
	}
}

// scheduleFault runs inject after delay. The run does not converge until inject has returned.
func (s *simulation) scheduleFault(delay time.Duration, inject func()) {
	s.activeFaultCount.Add(1)
	s.tasks.Go(func() {
		defer s.activeFaultCount.Add(-1)
		if sleep(s.ctx, delay) {
			inject()
		}
	})
}

// sleep waits for duration. It returns false if ctx was canceled.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
