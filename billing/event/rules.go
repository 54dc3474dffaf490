package event

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/ehbilling/ehbilling/billing/event/jq"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Rules are the settings that determine how an event is decoded.
type Rules struct {
	Scope       string
	Identity    Identity
	PeriodKind  PeriodKind
	Currency    string // "" if each event names its own
	FirstPeriod string // "" for no lower bound
	// Mapping converts each JSON value of an event to records. It may be nil.
	Mapping *jq.Program
}

// ChargeID returns the id of the one charge that an account or order can have in a period.
// The period must be in the form that PeriodKind.Parse returns.
func (r Rules) ChargeID(id, period string) string {
	parts := make([]byte, 0, 128)
	for _, part := range [...]string{r.Scope, string(r.Identity), id, period} {
		// The length prefix distinguishes ("a", "bc") from ("ab", "c").
		parts = binary.BigEndian.AppendUint32(parts, uint32(len(part)))
		parts = append(parts, part...)
	}
	sum := sha256.Sum256(parts)
	return string(hex.AppendEncode(append(parts[:0], "chg_"...), sum[:16]))
}

// GetID returns the account or order id from which the request's charge id is computed.
func (r Rules) GetID(request ChargeRequest) string {
	if r.Identity == ByOrder {
		return request.OrderID
	}
	return request.AccountID
}

// ListEquivalentChargeIDs returns the other charge ids that the request has if its id is normalized to NFC or NFD.
// An ASCII id has none.
func (r Rules) ListEquivalentChargeIDs(request ChargeRequest) (chargeIDs []string) {
	id := r.GetID(request)
	for _, form := range [...]norm.Form{norm.NFC, norm.NFD} {
		if normalized := form.String(id); normalized != id {
			chargeIDs = append(chargeIDs, r.ChargeID(normalized, request.Period))
		}
	}
	return chargeIDs
}

// Identity says which id, with the period, makes a charge unique.
type Identity string

// The values of EHBILLING_IDENTITY.
const (
	ByAccount Identity = "account"
	ByOrder   Identity = "order"
)

// UnmarshalText parses the setting, ignoring case.
func (i *Identity) UnmarshalText(text []byte) error {
	return parseEnum(i, text, ByAccount, ByOrder)
}

// Currency is the value of EHBILLING_CURRENCY, ready for Rules.Currency: a
// lower-case code, or "" if each event names its own.
type Currency string

// UnmarshalText parses a currency code or the word "event", ignoring case.
func (c *Currency) UnmarshalText(text []byte) error {
	switch word := strings.TrimSpace(string(text)); {
	case strings.EqualFold(word, "event"):
		*c = ""
	case money.IsCurrency(word):
		*c = Currency(strings.ToLower(word))
	default:
		return fmt.Errorf("%s is not a currency: use a code such as usd, or event", Quote(word))
	}
	return nil
}

func parseEnum[T ~string](setting *T, text []byte, one, other T) error {
	word := T(strings.ToLower(strings.TrimSpace(string(text))))
	if word != one && word != other {
		return fmt.Errorf("%s is neither %s nor %s", Quote(text), one, other)
	}
	*setting = word
	return nil
}
