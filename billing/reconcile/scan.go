package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/retry"
)

const (
	// scanConcurrency reaches Stripe's limit of 25 requests per second and endpoint at a latency of up to 0.6 s.
	scanConcurrency = 16
	// pagesPerSlice is the expected length of a slice. Its last page is half empty on average, which wastes 4% of the requests.
	pagesPerSlice = 12
	// maxBufferedItems bounds the memory of the pages that wait for a newer slice.
	maxBufferedItems = 30_000
)

// timeSlice is a range of creation times, which is listed one page at a time.
type timeSlice[T any] struct {
	query billing.ListQuery
	// items have been listed and not yet visited.
	items            []T
	inFlight, isDone bool
}

// parallelScan lists a time range with concurrent requests, and visits the objects in the order of a sequential list.
// The order matters, because a row is rebuilt from the newest PaymentIntent of its charge.
type parallelScan[T any] struct {
	retry      retry.Policy
	list       func(context.Context, billing.ListQuery) (billing.Page[T], error)
	getCreated func(T) time.Time
	// visit is called by one goroutine at a time, and again with the same items after an error.
	// Once it returns, every object that was created at from or later has been visited.
	visit func(items []T, from time.Time) error

	// Only the goroutine of run uses these.
	slices        []*timeSlice[T] // newest first
	inFlightCount int
	bufferedCount int
}

// run returns once every object in the range has been visited.
func (s *parallelScan[T]) run(ctx context.Context, created billing.TimeRange) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Workers send the state change of their result, which this goroutine applies.
	results := make(chan func(), scanConcurrency+1)
	start := func(operation func() error, onSuccess func()) {
		workers.Go(func() {
			if err := s.retry.Do(ctx, operation); err != nil {
				cancel(err)
				return
			}
			results <- onSuccess
		})
	}
	s.slices = []*timeSlice[T]{{query: billing.ListQuery{TimeRange: created}}}
	visiting := false
	for visiting || len(s.slices) > 0 {
		for slice := s.takeIdleSlice(); slice != nil; slice = s.takeIdleSlice() {
			var page billing.Page[T]
			query := slice.query
			start(func() (err error) { page, err = s.list(ctx, query); return err }, func() { s.addPage(slice, page) })
		}
		if !visiting {
			if items, from, found := s.takeVisitableItems(); found {
				visiting = true
				start(func() error { return s.visit(items, from) }, func() { visiting = false })
			}
		}
		select {
		case apply := <-results:
			apply()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// takeIdleSlice marks as in flight the newest slice that may request its next page, or returns nil.
func (s *parallelScan[T]) takeIdleSlice() *timeSlice[T] {
	if s.inFlightCount == scanConcurrency {
		return nil
	}
	for i, slice := range s.slices {
		// The newest slice must continue when the buffer is full, because the others cannot be visited before it.
		hasRoom := s.bufferedCount < maxBufferedItems || i == 0 && len(slice.items) == 0
		if hasRoom && !slice.inFlight && !slice.isDone {
			slice.inFlight = true
			s.inFlightCount++
			return slice
		}
	}
	return nil
}

// addPage buffers a page. If the density of the page predicts that much of the slice remains, it splits the remainder.
func (s *parallelScan[T]) addPage(slice *timeSlice[T], page billing.Page[T]) {
	s.inFlightCount--
	s.bufferedCount += len(page.Items)
	slice.items = append(slice.items, page.Items...)
	slice.inFlight, slice.isDone, slice.query.After = false, page.Next == "", page.Next
	if slice.isDone {
		return
	}
	oldest := s.getCreated(page.Items[len(page.Items)-1])
	length := pagesPerSlice * max(s.getCreated(page.Items[0]).Sub(oldest), time.Second)
	// Two splits for each page let the number of slices grow although only the last one is long.
	for boundary := oldest.Add(-length); boundary.After(oldest.Add(-3 * length)); boundary = boundary.Add(-length) {
		if boundary.Add(-length).Before(billing.MaxTime(slice.query.From, time.Unix(0, 0))) {
			return
		}
		older := &timeSlice[T]{query: billing.ListQuery{From: slice.query.From, To: boundary}}
		slice.query.From = boundary
		s.slices = slices.Insert(s.slices, slices.Index(s.slices, slice)+1, older)
		slice = older
	}
}

// takeVisitableItems removes up to one batch of the items before which every newer item has been removed.
func (s *parallelScan[T]) takeVisitableItems() (items []T, from time.Time, found bool) {
	for len(s.slices) > 0 && len(items) < billing.BatchSize {
		newest := s.slices[0]
		if count := min(len(newest.items), billing.BatchSize-len(items)); count > 0 {
			items, newest.items = append(items, newest.items[:count]...), newest.items[count:]
			// The next page may have more objects of the same second.
			from, found = s.getCreated(items[len(items)-1]).Add(time.Second), true
		}
		if !newest.isDone || len(newest.items) > 0 {
			break
		}
		from, found, s.slices = newest.query.From, true, s.slices[1:]
	}
	s.bufferedCount -= len(items)
	return items, from, found
}
