package stripesim

import (
	"maps"
	"net/http"
	"time"
)

const idempotencyKeyTTL = 24 * time.Hour

// idempotencyRecord is the request and reply stored under an idempotency key.
type idempotencyRecord struct {
	params    string
	createdAt time.Time
	reply     *reply // nil while the first request runs
}

// ExpireKeys deletes the idempotency keys of all completed requests, as if their TTL had elapsed.
func (a *Account) ExpireKeys() {
	a.sim.withLock(func() {
		maps.DeleteFunc(a.idempotencyRecords, func(_ string, r *idempotencyRecord) bool { return r.reply != nil })
	})
}

// runIdempotently calls write, unless the call's idempotency key is in use or has a stored reply.
func (a *Account) runIdempotently(c *call, write func(*call) *reply) (r *reply) {
	if c.IdempotencyKey == "" {
		return write(c)
	}
	record := &idempotencyRecord{params: c.path + "?" + c.form.Encode(), createdAt: time.Now()}
	a.sim.withLock(func() {
		switch first := a.idempotencyRecords[c.IdempotencyKey]; {
		case first != nil && first.reply == nil:
			r = newFailureReply(http.StatusConflict)
		case first == nil || time.Since(first.createdAt) >= idempotencyKeyTTL:
			a.idempotencyRecords[c.IdempotencyKey] = record
		case first.params != record.params:
			r = apiError{
				Type:    "idempotency_error",
				Message: "Keys for idempotent requests can only be used with the same parameters they were first used with.",
			}.toReply(http.StatusBadRequest)
		default:
			r, c.replayed = first.reply, true
		}
	})
	if r != nil {
		return r
	}

	r = write(c)
	a.sim.withLock(func() {
		record.reply = r
		if r.status == http.StatusTooManyRequests { // the lock timed out, so nothing ran
			delete(a.idempotencyRecords, c.IdempotencyKey)
		}
	})
	return r
}
