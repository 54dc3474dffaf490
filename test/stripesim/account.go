package stripesim

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// Account is one Stripe account in test or live mode. Objects are not shared between accounts.
type Account struct {
	sim                 *Sim
	live                bool
	autoCreateCustomers bool

	customers    map[string]*customer
	methods      map[string]Behavior // overrides of the behavior encoded in a payment method's id
	intents      collection[*intent]
	charges      collection[*charge]
	refunds      collection[*adjustment]
	disputes     collection[*adjustment]
	sessions     map[string]*session
	challenges   map[string]*challenge
	paymentCount int

	rejections          map[Op]*reply
	disabledMethodTypes []string
	listLag             time.Duration

	idempotencyRecords map[string]*idempotencyRecord
	concurrencyLimit   int
	inProgressCount    int
	globalLimiter      *rate.Limiter
	endpointLimiters   map[Op]*rate.Limiter

	webhook    Webhook
	deliveries []Delivery
}

type apiKey struct {
	account *Account
	denied  []Op
}

// AddAccount creates another account, in live mode if key contains "_live_". It has only the customers passed to
// SetCustomer, so tests can use it to simulate a key for the wrong account.
func (s *Sim) AddAccount(key string) *Account {
	a := &Account{
		sim:                s,
		live:               strings.Contains(key, "_live_"),
		customers:          map[string]*customer{},
		sessions:           map[string]*session{},
		challenges:         map[string]*challenge{},
		methods:            map[string]Behavior{},
		rejections:         map[Op]*reply{},
		idempotencyRecords: map[string]*idempotencyRecord{},
	}
	a.SetLimits(Limits{})
	a.AddKey(key)
	return a
}

// AddKey registers an API key for this account. The denied operations return 403 with that key.
func (a *Account) AddKey(key string, denied ...Op) {
	a.sim.withLock(func() { a.sim.keys[key] = apiKey{a, denied} })
}

// RevokeKey makes requests with key return 401 until it is added again.
func (s *Sim) RevokeKey(key string) {
	s.withLock(func() { delete(s.keys, key) })
}

// Limits are an account's limits. 0 is no limit.
type Limits struct {
	// Global and PerEndpoint are requests per second, with a burst of one second's worth.
	Global, PerEndpoint int
	// Concurrent is the number of requests in progress.
	Concurrent int
}

// SetLimits replaces the account's rate limits.
func (a *Account) SetLimits(limits Limits) {
	a.sim.withLock(func() {
		a.concurrencyLimit = limits.Concurrent
		a.globalLimiter = newLimiter(limits.Global)
		a.endpointLimiters = map[Op]*rate.Limiter{}
		for _, e := range endpoints {
			a.endpointLimiters[e.op] = newLimiter(limits.PerEndpoint)
		}
	})
}

func newLimiter(perSecond int) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(perSecond), perSecond)
}

// checkAccess checks the API key, its permissions and the rate limits, which precede the idempotency layer. It
// returns an error reply, or sets c.account, counts the call as in progress and returns nil.
func (s *Sim) checkAccess(c *call) *reply {
	key, known := s.keys[c.apiKey]
	switch {
	case !known:
		// Stripe echoes only part of the key. Echoing all of it lets tests detect a client that logs this message.
		return newErrorReply(http.StatusUnauthorized, "", "Invalid API Key provided: "+c.apiKey)
	case slices.Contains(key.denied, c.Op),
		slices.Contains(key.denied, GetCustomer) && c.expands("customer"),
		slices.Contains(key.denied, ListCharges) && c.expands("latest_charge"):
		return newErrorReply(http.StatusForbidden, "", "The provided key '"+c.apiKey+"' does not have the required permissions for this endpoint.")
	case !key.account.endpointLimiters[c.Op].Allow():
		return newRateLimitReply("endpoint-rate")
	case !key.account.globalLimiter.Allow():
		return newRateLimitReply("global-rate")
	case key.account.concurrencyLimit > 0 && key.account.inProgressCount >= key.account.concurrencyLimit:
		return newRateLimitReply("global-concurrency")
	}
	c.account = key.account
	c.account.inProgressCount++
	return nil
}
