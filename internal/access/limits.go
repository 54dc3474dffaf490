package access

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The limits of one process, for the API and the console together.
const (
	RequestRate           = 200  // per second, for each caller
	RequestBurst          = 1000 // the size of a caller's token bucket
	MaxConcurrentRequests = 512
	MaxBodyBytes          = 16 << 10
	// MaxNoteLength is in characters.
	MaxNoteLength = 1000

	ReadTimeout   = 10 * time.Second
	ActionTimeout = 2 * time.Minute
)

// KeyedLimiter has one token bucket for each name that made a request recently.
type KeyedLimiter struct {
	Rate  rate.Limit
	Burst int

	mu        sync.Mutex
	buckets   map[string]*rate.Limiter
	evictedAt time.Time
}

// AllowRequest takes a token from the bucket of name, and reports false if that is empty.
func (l *KeyedLimiter) AllowRequest(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets == nil {
		l.buckets = map[string]*rate.Limiter{}
	}
	if time.Since(l.evictedAt) > time.Minute {
		maps.DeleteFunc(l.buckets, func(_ string, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(l.Burst) })
		l.evictedAt = time.Now()
	}
	if l.buckets[name] == nil {
		l.buckets[name] = rate.NewLimiter(l.Rate, l.Burst)
	}
	return l.buckets[name].Allow()
}
