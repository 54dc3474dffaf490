package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/internal/output"
)

// idKinds are the IDs that many charges can share. Each name is also a selector.
var idKinds = []struct {
	name  string
	getID func(billing.Charge) string
}{
	{"account", func(c billing.Charge) string { return c.AccountID }},
	{"order", func(c billing.Charge) string { return c.OrderID }},
	{"customer", func(c billing.Charge) string { return c.CustomerID }},
}

// A search is the result of looking up the ID that a user typed.
type search struct {
	// ID is the text that was typed or, if IsCorrected, the only ID that differs from it just in case.
	ID          string
	IsCorrected bool
	// Kind is the kind of ID that matched. OtherKindURLs links to the results for each other kind that it matches.
	Kind          string
	OtherKindURLs map[string]string
	// SimilarIDs is set if nothing matched.
	SimilarIDs []string
	// DeadLetters are those that contain ID.
	DeadLetters []billing.DeadLetter

	// redirectPath is set if ID identifies one charge or dead letter.
	redirectPath string
}

// cleanPastedID removes the invisible characters, quotes and punctuation that come with an ID from an email, a chat or JSON.
func cleanPastedID(text string) string {
	visible := strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || unicode.In(r, unicode.C, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		} else if r >= '\u2010' && r <= '\u2015' { // a word processor replaces hyphens by dashes
			return '-'
		}
		return r
	}, text)
	return strings.TrimFunc(visible, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Quotation_Mark, r) || strings.ContainsRune("`,;.<>()[]*", r)
	})
}

// searchID tries text as it is, because an ID may contain anything; then cleaned; then ignoring case.
func (c *console) searchID(ctx context.Context, r *http.Request, text string) (s search, err error) {
	cleaned := cleanPastedID(text)
	for _, id := range slices.Compact([]string{text, cleaned}) {
		if s, err = c.findExactID(ctx, r, id); err != nil || s.isFound() {
			return s, err
		}
	}
	similarIDs, err := c.Ledger.FindSimilarIDs(ctx, cleaned)
	equalIDs := slices.DeleteFunc(slices.Clone(similarIDs), func(id string) bool { return !strings.EqualFold(id, cleaned) })
	if len(equalIDs) == 1 && len(s.DeadLetters) == 0 {
		s, err = c.findExactID(ctx, r, equalIDs[0])
		s.IsCorrected = true
	} else {
		s.SimilarIDs = similarIDs
	}
	return s, err
}

func (s search) isFound() bool { return s.Kind != "" || s.redirectPath != "" }

func (c *console) findExactID(ctx context.Context, r *http.Request, id string) (search, error) {
	s := search{ID: id, OtherKindURLs: map[string]string{}}
	if id == "" || !ledger.IsText(id) {
		return s, nil
	}
	if deadLetter, err := c.Ledger.GetDeadLetter(ctx, id); err != nil || deadLetter.ID != "" {
		return search{redirectPath: "/dead-letters/" + url.PathEscape(id)}, err
	}
	found, err := c.Ledger.FindCharges(ctx, id, rowsPerPage)
	if err != nil {
		return s, err
	}
	for _, kind := range idKinds {
		if !slices.ContainsFunc(found, func(c billing.Charge) bool { return kind.getID(c) == id }) {
			continue
		}
		s.OtherKindURLs[kind.name] = buildListURL(r, "as", kind.name)
		if s.Kind == "" {
			s.Kind = kind.name
		}
	}
	for _, kind := range idKinds {
		if len(found) > 0 && kind.name == getParameter(r, "as") { // its charges may be older than those found
			s.Kind = kind.name
		}
	}
	delete(s.OtherKindURLs, s.Kind)
	if s.Kind == "" && len(found) > 0 {
		return search{redirectPath: "/charges/" + url.PathEscape(found[0].ChargeID)}, nil
	}
	s.DeadLetters, err = c.Ledger.SearchDeadLetters(ctx, id)
	return s, err
}

// isPrintable reports whether the ID can be part of a copied command.
func (s search) isPrintable() bool { return output.EscapeText(s.ID) == s.ID }
