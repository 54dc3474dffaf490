package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed")
	seedCount     = flag.Uint64("seeds", 0, "number of seeds to run; 0 uses the test's default")
	maxFailures   = flag.Int64("failures", 3, "stop after this many failed seeds")
	onlyViolation = flag.String("violation", "", "report only this kind of violation")
	printTrace    = flag.Bool("trace", false, "also print the trace of seeds that pass")
)

func TestSimulation(t *testing.T) { runSeeds(t, 300) }

func runSeeds(t *testing.T, count uint64) {
	if *seedCount > 0 {
		count = *seedCount
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the live heap is small, so the default setting collects too often
	var (
		startedCount atomic.Uint64
		failedCount  atomic.Int64
		workers      sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := startedCount.Add(1); n <= count && failedCount.Load() < *maxFailures; n = startedCount.Add(1) {
				seed := *firstSeed + n - 1
				if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runSeed(t, seed) }) {
					failedCount.Add(1)
				}
			}
		})
	}
	workers.Wait()
}

func runSeed(t *testing.T, seed uint64) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // lets goroutines that outlive their instance finish before the bubble ends
		if s := runSimulation(seed); s.hasViolations() {
			t.Errorf("seed %d: %s\nTo reproduce: go test ./test/simulation -seed %[1]d -seeds 1 -count 20", seed, s.formatTrace())
		} else if *printTrace {
			t.Log(s.formatTrace())
		}
	})
}
