package reconcile

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sort"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/retry"
)

// fakeList lists indexes into created, which is sorted newest first, at Stripe's rate limit.
type fakeList struct {
	created []time.Time
	latency time.Duration

	mu            sync.Mutex
	rng           *rand.Rand
	nextRequestAt time.Time
	errorRate     float64
}

const (
	requestInterval = time.Second / 25
	pageSize        = 100
)

func (l *fakeList) listPage(_ context.Context, query billing.ListQuery) (page billing.Page[int], err error) {
	l.mu.Lock()
	l.nextRequestAt = billing.MaxTime(l.nextRequestAt.Add(requestInterval), time.Now())
	delay, fails := time.Until(l.nextRequestAt)+l.latency/2+time.Duration(l.rng.Int64N(int64(l.latency))), l.rng.Float64() < l.errorRate
	l.mu.Unlock()
	if time.Sleep(delay); fails {
		return page, errors.New("the connection was reset")
	}
	findFirstBefore := func(t time.Time) int {
		return sort.Search(len(l.created), func(i int) bool { return l.created[i].Before(t) })
	}
	start, end := 0, findFirstBefore(query.From)
	if !query.To.IsZero() {
		start = findFirstBefore(query.To)
	}
	if after, err := strconv.Atoi(query.After); err == nil {
		start = max(start, after+1)
	}
	for i := start; i < min(end, start+pageSize); i++ {
		page.Items = append(page.Items, i)
	}
	if start+pageSize < end {
		page.Next = strconv.Itoa(start + pageSize - 1)
	}
	return page, nil
}

// scanAll checks that each index is visited once and in order, and that from never passes an unvisited one.
func (l *fakeList) scanAll(t *testing.T) {
	visitedCount := 0
	scan := parallelScan[int]{retry: retry.Policy{}, list: l.listPage, getCreated: func(i int) time.Time { return l.created[i] }}
	scan.visit = func(items []int, from time.Time) error {
		time.Sleep(10 * time.Millisecond)
		for _, index := range items {
			if index != visitedCount {
				t.Errorf("visited index %d, expected %d", index, visitedCount)
			}
			visitedCount++
		}
		if visitedCount < len(l.created) && !l.created[visitedCount].Before(from) {
			t.Errorf("from is %s, but index %d of %s is not visited", from, visitedCount, l.created[visitedCount])
		}
		return nil
	}
	require.NoError(t, scan.run(t.Context(), billing.TimeRange{}))
	require.Len(t, l.created, visitedCount)
}

// generateCreationTimes returns count times in whole seconds, newest first. getGap gives the interval before each.
func generateCreationTimes(count int, getGap func(index int) time.Duration) []time.Time {
	created, at := make([]time.Time, count), time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC)
	for i := range created {
		at = at.Add(-getGap(i))
		created[i] = at.Truncate(time.Second)
	}
	return created
}

func TestParallelScanVisitsEachObjectOnceNewestFirst(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rng, gap := rand.New(rand.NewPCG(seed, 0)), time.Duration(0)
				created := generateCreationTimes(rng.IntN(1+int(seed*seed)*20), func(int) time.Duration {
					if rng.IntN(700) == 0 {
						gap = []time.Duration{0, time.Millisecond, time.Second, time.Minute, time.Hour}[rng.IntN(5)]
					}
					return gap
				})
				(&fakeList{created: created, latency: 300 * time.Millisecond, rng: rng, errorRate: 0.05}).scanAll(t)
			})
		})
	}
}

func TestParallelScanUsesNineTenthsOfTheRateLimit(t *testing.T) {
	const count = 1_000_000
	for name, getGap := range map[string]func(int) time.Duration{
		"even": func(int) time.Duration { return 30 * time.Second },
		"monthly runs": func(index int) time.Duration {
			if index%50_000 == 0 {
				return 30 * 24 * time.Hour
			}
			return requestInterval
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				startedAt := time.Now()
				(&fakeList{created: generateCreationTimes(count, getGap), latency: 500 * time.Millisecond, rng: rand.New(rand.NewPCG(1, 1))}).scanAll(t)
				share := (count / pageSize * requestInterval).Seconds() / time.Since(startedAt).Seconds()
				t.Logf("full pages at %.1f%% of the limit", 100*share)
				require.Greater(t, share, 0.9)
			})
		})
	}
}
