package stripe

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	stripego "github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"github.com/ehbilling/ehbilling/billing"
)

func formatIntentPath(id string) string { return intentsPath + "/" + url.PathEscape(id) }

// encodeParams sorts the parameters, so that one idempotency key always has the same body.
func encodeParams(params any) string {
	values := &form.Values{}
	form.AppendTo(values, params)
	return values.ToValues().Encode()
}

// nilIfEmpty omits a parameter. Stripe reads an empty string as a request to unset the field.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func toListParams(query billing.ListQuery) (stripego.ListParams, *stripego.RangeQueryParams) {
	// The zero time has a negative Unix time, and stripe-go omits a bound of 0.
	return stripego.ListParams{Limit: new(int64(cmp.Or(query.Limit, pageSize))), StartingAfter: nilIfEmpty(query.After)},
		&stripego.RangeQueryParams{GreaterThanOrEqual: max(0, query.From.Unix()), LesserThan: max(0, query.To.Unix())}
}

// computeIdempotencyKey includes a digest of the parameters, so a version that sends different ones cannot reuse an old key.
// The format must not change: instances of two versions resend each other's requests during a rollout.
func computeIdempotencyKey(charge billing.Charge, step, digestPrefix, form string) *string {
	return new(fmt.Sprintf("%s:%s:%d:%s", charge.ChargeID, step, charge.Attempt, computeDigest(digestPrefix+form)))
}

func computeDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// sizedBodyTransport sets Content-Length, without which net/http sends stripe-go's body chunked, in a second packet.
type sizedBodyTransport struct{ next http.RoundTripper }

func (t sizedBodyTransport) RoundTrip(original *http.Request) (*http.Response, error) {
	request := new(*original)
	request.Header, request.Body, request.GetBody = maps.Clone(original.Header), nil, nil
	request.Header.Del("X-Stripe-Client-User-Agent") // telemetry about the host
	if request.Method == http.MethodPost {
		body, _ := io.ReadAll(original.Body) // it is in memory
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return t.next.RoundTrip(request)
}
