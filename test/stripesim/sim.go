// Package stripesim is a stateful fake of the part of Stripe's API that billing uses. Tests, the demo and the
// benchmark run against it.
//
// It implements the worst case that Stripe's documentation allows: a write takes effect at the end of its
// latency and a read at the start, a request continues after its client disconnects, and idempotency keys replay
// errors and expire. Its records are the source of truth for what was paid. It was written from the
// documentation and stripe-go's source, and has not been compared with a real account.
//
// It blocks only on timers and channels, never with a mutex held, so a [Sim] created inside a testing/synctest
// bubble runs on the bubble's virtual clock.
package stripesim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// Key is the main account's API key unless [Config] sets another.
const Key = "sk_test_simulated"

// Config configures a simulator. The zero value has no latency, rate limits or faults.
type Config struct {
	Key          string // API key of the main account, which is in live mode if the key contains "_live_"
	Seed         uint64 // seeds the random faults and jitter
	Latency      Latency
	Limits       Limits
	Faults       Faults
	SettleAfter  time.Duration // duration of a bank debit; with 0, debits stay pending until SettleDebits
	LockTimeout  time.Duration // how long a write waits for an intent's lock; default 2 s
	ConfirmLimit int           // maximum confirms per intent, after which a confirm cancels it; default 10
}

// Latency is the processing time of each kind of request.
type Latency struct {
	Read    time.Duration
	Write   time.Duration // a write that moves no money
	Payment time.Duration // a confirm or a direct charge
	Slow    time.Duration // a payment by a [Slow] customer
	Jitter  float64       // with 0.2, each latency is uniform between 80% and 120% of its value
}

// Sim is a simulated Stripe. It embeds its main [Account].
type Sim struct {
	*Account

	ctx           context.Context
	cancelWorkers context.CancelFunc
	workers       sync.WaitGroup

	// mu guards the fields below and every Account. No goroutine blocks while holding it.
	mu         sync.Mutex
	config     Config
	rng        *rand.Rand
	serial     int64
	keys       map[string]apiKey
	faultRules []*FaultRule
	outage     Outage
	requests   []*Request
	baseURL    string // set by Serve
}

// New returns a simulator, which the caller must close.
func New(config Config) *Sim {
	config.LockTimeout = cmp.Or(config.LockTimeout, 2*time.Second)
	config.ConfirmLimit = cmp.Or(config.ConfirmLimit, 10)
	s := &Sim{
		config: config,
		rng:    rand.New(rand.NewPCG(config.Seed, 0)),
		keys:   map[string]apiKey{},
	}
	s.ctx, s.cancelWorkers = context.WithCancel(context.Background())
	s.Account = s.AddAccount(cmp.Or(config.Key, Key))
	s.autoCreateCustomers = true
	s.SetLimits(config.Limits)
	return s
}

// Close interrupts all blocked requests, stops the servers and waits for their goroutines. The recorded requests
// and payments remain readable.
func (s *Sim) Close() {
	s.withLock(s.cancelWorkers)
	s.workers.Wait()
}

// SetLatency sets the latency of subsequent requests.
func (s *Sim) SetLatency(latency Latency) {
	s.withLock(func() { s.config.Latency = latency })
}

func (s *Sim) withLock(run func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run()
}

// startWorker runs work in a goroutine that Close waits for. After Close it returns false instead. The caller
// must hold mu.
func (s *Sim) startWorker(work func()) bool {
	if s.ctx.Err() != nil {
		return false
	}
	s.workers.Go(work)
	return true
}

// scheduleChange runs change with mu held, after delay. The caller must hold mu.
func (s *Sim) scheduleChange(delay time.Duration, change func()) {
	s.startWorker(func() {
		if s.sleep(delay) {
			s.withLock(change)
		}
	})
}

// sleep waits for duration. It returns false if Close interrupted it.
func (s *Sim) sleep(duration time.Duration) bool {
	if duration <= 0 {
		return true
	}
	select {
	case <-time.After(duration):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// newID returns an id that is unique across accounts. As at Stripe, ids do not sort by creation time.
func (s *Sim) newID(prefix string) string {
	s.serial++
	const oddMultiplier = 0x9e3779b97f4a7c15 // odd, so no two serials collide
	return prefix + "_" + strconv.FormatUint(uint64(s.serial)*oddMultiplier, 36)
}

func (s *Sim) computeLatency(c *call) time.Duration {
	latency := s.config.Latency
	duration := latency.Read
	switch {
	case c.isPayment() && parseBehavior(c.Customer) == Slow:
		duration = cmp.Or(latency.Slow, latency.Payment)
	case c.isPayment():
		duration = latency.Payment
	case c.isWrite:
		duration = latency.Write
	}
	return time.Duration(float64(duration) * (1 + latency.Jitter*(2*s.rng.Float64()-1)))
}
