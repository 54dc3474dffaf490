package stripe

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"
)

// A body must be buffered before its signature can be checked. Each request may buffer smallWebhookBytes, which
// fits the events that are handled, so requests that never finish cannot exclude those. Only maxLargeWebhooks may buffer more.
const (
	smallWebhookBytes = 16 << 10
	maxLargeWebhooks  = 16
)

var errTooManyLargeWebhooks = errors.New("too many large requests are in progress")

// readWebhookBody returns a release function, which the caller must call when it no longer needs body, also after an error.
func readWebhookBody(w http.ResponseWriter, r *http.Request, largeBodies *semaphore.Weighted) (body []byte, release func(), err error) {
	reader := http.MaxBytesReader(w, r.Body, MaxWebhookBytes)
	if body, err = io.ReadAll(io.LimitReader(reader, smallWebhookBytes)); err != nil || len(body) < smallWebhookBytes {
		return body, func() {}, err
	}
	if !largeBodies.TryAcquire(1) {
		return nil, func() {}, errTooManyLargeWebhooks
	}
	body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), reader))
	return body, func() { largeBodies.Release(1) }, err
}
