package payment

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

const (
	// maxQueuedCharges bounds the rows that a sweeper has claimed and not finished.
	maxQueuedCharges = 100_000
	// concurrencyPerPollSlot keeps polls, which wait long for the rate limiter, from taking the slots of new charges.
	concurrencyPerPollSlot = 16
)

// sweeper does the work that no event triggers. Every instance runs two. One does polls of unpaid PaymentIntents.
// The other does the rest: charges whose lease expired or that a command scheduled, and scheduled retries.
type sweeper struct {
	service *Service
	runtime Runtime
	kind    billing.DueKind
	// slots is a semaphore with one element for each customer in queues, so a customer with many rows delays no other.
	slots chan struct{}
	// queued is a semaphore with one element for each row in queues.
	queued  chan struct{}
	workers sync.WaitGroup

	mu sync.Mutex
	// queues has the claimed rows by customer. A customer is present exactly while a worker runs for them.
	queues map[string][]claimedCharge
}

type claimedCharge struct {
	chargeID         string
	removeFromFlight func()
}

func (s *Service) runSweepLoop(ctx context.Context, runtime Runtime, kind billing.DueKind) {
	slotCount := runtime.Concurrency
	if kind == billing.DuePolls {
		slotCount, ctx = slotCount/concurrencyPerPollSlot, billing.WithBackgroundPriority(ctx)
	}
	w := sweeper{
		service: s, runtime: runtime, kind: kind, queues: map[string][]claimedCharge{},
		slots: make(chan struct{}, max(1, slotCount)), queued: make(chan struct{}, maxQueuedCharges),
	}
	defer w.workers.Wait()
	s.repeatEachSweep(ctx, "the sweep stopped early", w.sweepDueCharges)
}

// repeatEachSweep calls step every SweepInterval, when the ledger can be trusted, and logs its errors under failureMessage.
func (s *Service) repeatEachSweep(ctx context.Context, failureMessage string, step func(context.Context) error) {
	for {
		_, err := s.controls.waitForControls(ctx, billing.Watermark{})
		if err == nil {
			err = step(ctx)
		}
		if err != nil && ctx.Err() == nil {
			s.config.Log.Warn(failureMessage, zap.Error(err))
		}
		if !wait.Sleep(ctx, s.config.SweepInterval) {
			return
		}
	}
}

// sweepDueCharges queues every row that is due. It does not wait for the work to end.
func (w *sweeper) sweepDueCharges(ctx context.Context) error {
	s := w.service
	for {
		// Half the slots at a time keeps this instance busy without claiming rows that another could start sooner.
		limit, now := (cap(w.slots)+1)/2, time.Now()
		due, err := s.config.Ledger.ClaimDue(ctx, w.kind, now, now.Add(s.config.ChargeLease), limit)
		if err != nil {
			return err
		}
		claimed := make([]claimedCharge, len(due))
		for i, charge := range due {
			claimed[i] = claimedCharge{charge.ChargeID, s.inFlight.add(charge.ChargeID)}
		}
		for i, charge := range due {
			w.enqueueCharge(ctx, charge.CustomerID, claimed[i])
		}
		if len(due) < limit {
			return nil
		}
	}
}

// enqueueCharge blocks until the customer has a worker. Workers empty their queues when ctx ends, so it cannot block a drain.
func (w *sweeper) enqueueCharge(ctx context.Context, customerID string, charge claimedCharge) {
	w.queued <- struct{}{}
	w.mu.Lock()
	queue, hasWorker := w.queues[customerID]
	w.queues[customerID] = append(queue, charge)
	w.mu.Unlock()
	if !hasWorker {
		w.slots <- struct{}{}
		w.workers.Go(func() { w.runWorker(ctx, customerID); <-w.slots })
	}
}

func (w *sweeper) runWorker(ctx context.Context, customerID string) {
	lane := customerID
	if w.kind == billing.DuePolls {
		lane = "" // a poll that waits for the rate limiter must not delay the customer's next event
	}
	for charge, found := w.dequeueCharge(customerID); found; charge, found = w.dequeueCharge(customerID) {
		_ = w.runtime.Do(ctx, lane, func(ctx context.Context, guard Guard) error {
			job := w.service.newChargeJob(charge.chargeID, guard)
			job.isPoll = w.kind == billing.DuePolls
			return job.retryOrDefer(ctx, func() error { return job.sweepCharge(ctx) })
		})
		charge.removeFromFlight()
		<-w.queued
	}
}

func (w *sweeper) dequeueCharge(customerID string) (charge claimedCharge, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.queues[customerID]
	if len(queue) == 0 {
		delete(w.queues, customerID)
		return charge, false
	}
	w.queues[customerID] = queue[1:]
	return queue[0], true
}
