package operator

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/money"
)

// A SelectedRow is a charge or dead letter as it was when it was selected.
type SelectedRow struct {
	ID         string
	ReasonCode billing.ReasonCode
	// Terms has one element for a charge, and one for each valid record of a dead letter that the action decodes.
	Terms []billing.Terms
}

// NewSelectedCharge returns the part of a charge that a digest covers.
func NewSelectedCharge(c billing.Charge) SelectedRow {
	return SelectedRow{c.ChargeID, c.ReasonCode, []billing.Terms{billing.GetTerms(c.GetRequest())}}
}

// A Selection summarizes a sequence of SelectedRows in constant memory.
type Selection struct {
	Total        money.Tally
	ByReasonCode map[billing.ReasonCode]money.Tally

	hash [sha256.Size]byte
}

// Add appends a row to the selection.
func (s *Selection) Add(row SelectedRow) {
	if s.ByReasonCode == nil {
		s.ByReasonCode = map[billing.ReasonCode]money.Tally{}
	}
	tally := s.ByReasonCode[row.ReasonCode]
	tally.Count++
	s.Total.Count++
	text := fmt.Appendf(nil, "%x %q %q", s.hash, row.ID, row.ReasonCode)
	for _, terms := range row.Terms {
		tally.Add(0, terms.AmountMinor, terms.Currency)
		s.Total.Add(0, terms.AmountMinor, terms.Currency)
		text = fmt.Appendf(text, " %q %d %q", terms.CustomerID, terms.AmountMinor, terms.Currency)
	}
	s.ByReasonCode[row.ReasonCode], s.hash = tally, sha256.Sum256(text)
}

// Digest identifies the rows, with their reason codes, customers, amounts and currencies.
func (s *Selection) Digest() string {
	sum := sha256.Sum256(s.hash[:])
	return hex.EncodeToString(sum[:8])
}

// checkDigest returns a billing.ErrNotAllowed error unless the selection has the expected digest.
// The error omits the actual digest, so that a selection is not confirmed without a new preview.
func (s *Selection) checkDigest(expected string) error {
	if strings.EqualFold(expected, s.Digest()) {
		return nil
	}
	return newDigestError(expected)
}

func newDigestError(expected string) error {
	return billing.NewNotAllowedError("nothing was changed: the selection no longer has the digest %q; preview it again", expected)
}

// verifyTargets reads all targets and, if they have the digest, returns exactly those. A row that arrives later is not among them.
// An empty digest and a maxRows of zero are not checked.
func verifyTargets(targets iter.Seq2[target, error], digest string, maxRows int) (_ iter.Seq2[target, error], err error) {
	var (
		verified  []target
		selection Selection
	)
	for next, err := range targets {
		if err != nil {
			return nil, fmt.Errorf("read the selection from the ledger: %w", err)
		}
		if verified = append(verified, next); maxRows > 0 && len(verified) > maxRows {
			return nil, billing.NewNotAllowedError("nothing was changed: the selection has more than %d rows; narrow it, or use the command", maxRows)
		}
		selection.Add(next.SelectedRow)
	}
	if digest != "" {
		err = selection.checkDigest(digest)
	}
	return func(yield func(target, error) bool) {
		for _, next := range verified {
			if !yield(next, nil) {
				return
			}
		}
	}, err
}

// checkUnchanged rejects a charge whose terms or reason code differ from those that the digest covered.
func (row SelectedRow) checkUnchanged(c billing.Charge) error {
	if current := NewSelectedCharge(c); row.ID == c.ChargeID && (current.ReasonCode != row.ReasonCode || current.Terms[0] != row.Terms[0]) {
		return billing.NewNotAllowedError("charge %s changed after the digest was checked: it is now %s, %s",
			c.ChargeID, money.Format(current.Terms[0].AmountMinor, current.Terms[0].Currency), cmp.Or(c.Reason, string(c.State)))
	}
	return nil
}
