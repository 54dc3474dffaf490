package billing

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// LinkPath precedes the token in the URL of a payment link.
	LinkPath = "/pay/"
	// LinkTTL is how long a payment link is valid after it is issued.
	LinkTTL = 30 * 24 * time.Hour
)

// A token is the charge id, a dot, and the base64 of these three fields.
const expiryBytes, customerDigestBytes, signatureBytes = 6, 8, 16

// LinkKey signs the tokens of payment links, so that a link needs no row and an invalid one costs no query.
type LinkKey []byte

// Link is the content of a valid token.
type Link struct {
	ChargeID       string
	customerDigest string
}

// IsFor reports whether the link was issued for the charge and its current customer, whom a correction can replace.
func (l Link) IsFor(c Charge) bool {
	return l.ChargeID == c.ChargeID && l.customerDigest == string(computeCustomerDigest(c))
}

// NewURL returns the payment link of an unpaid charge. It returns "" for any other charge, or if publicURL is empty.
func (k LinkKey) NewURL(publicURL string, c Charge, issuedAt time.Time) string {
	if publicURL == "" || !slices.Contains(UnpaidStates, c.State) {
		return ""
	}
	expiry := binary.BigEndian.AppendUint64(nil, uint64(issuedAt.Add(LinkTTL).Unix()))[8-expiryBytes:]
	return publicURL + LinkPath + k.signToken(c.ChargeID, append(expiry, computeCustomerDigest(c)...))
}

// ParseToken reports false unless the key signed the token and it has not expired.
func (k LinkKey) ParseToken(token string, now time.Time) (Link, bool) {
	chargeID, encoded, _ := strings.Cut(token, ".")
	fields, err := base64.RawURLEncoding.DecodeString(encoded)
	if len(k) == 0 || err != nil || len(fields) != expiryBytes+customerDigestBytes+signatureBytes {
		return Link{}, false
	}
	payload := fields[:expiryBytes+customerDigestBytes]
	expiry := binary.BigEndian.Uint64(append(make([]byte, 8-expiryBytes), payload[:expiryBytes]...))
	if !hmac.Equal([]byte(token), []byte(k.signToken(chargeID, payload))) || now.Unix() >= int64(expiry) {
		return Link{}, false
	}
	return Link{chargeID, string(payload[expiryBytes:])}, true
}

func (k LinkKey) signToken(chargeID string, payload []byte) string {
	mac := hmac.New(sha256.New, k)
	mac.Write(slices.Concat(payload, []byte(chargeID)))
	return chargeID + "." + base64.RawURLEncoding.EncodeToString(slices.Concat(payload, mac.Sum(nil)[:signatureBytes]))
}

func computeCustomerDigest(c Charge) []byte {
	sum := sha256.Sum256([]byte(c.ChargeID + " " + c.GetTotal().CustomerID))
	return sum[:customerDigestBytes]
}

// ComputeFormVersion identifies the attempt and the terms that a link's page shows. A form is accepted only with the
// current value, so a second click starts no second attempt, and a corrected amount is shown before it is charged.
func (c Charge) ComputeFormVersion() string {
	return fmt.Sprint(c.GetAttemptNumber(), "-", GetTerms(c.ChargeRequest).ComputeDigest())
}

// HasLinkUsesLeft reports whether a link may start another attempt or Checkout Session.
func (c Charge) HasLinkUsesLeft() bool { return c.Collection.LinkUseCount < MaxLinkUses }

// LinkURLs are the pages to which Stripe sends the customer back. Each contains the link's token.
type LinkURLs struct{ Page, AfterBank, AfterCheckout string }

// CheckoutSession is a Stripe Checkout Session in setup mode.
type CheckoutSession struct {
	ID string
	// URL is empty unless the session is open.
	URL        string
	CustomerID string
	// MethodID is the saved card. It is empty unless the session is complete and its SetupIntent has succeeded.
	MethodID string
	// DefaultMethodID is the customer's.
	DefaultMethodID string
}

// FindPublicURL returns the address of payment links that a source published most recently, or "".
func (c Controls) FindPublicURL() string {
	var latest SourceSettings
	for _, settings := range c.Sources {
		if settings.PublicURL != "" && settings.PublishedAt.After(latest.PublishedAt) {
			latest = settings
		}
	}
	return latest.PublicURL
}
