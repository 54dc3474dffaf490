package console

import (
	"iter"
	"net/http"
	"slices"
	"strconv"

	"github.com/ehbilling/ehbilling/billing/ledger"
)

const rowsPerPage = 50

// A listing is one page of rows, newest first. It uses keyset pagination on the row number,
// so every page costs the same, and new rows do not shift later pages.
type listing[T any] struct {
	Rows                          []T
	NewestURL, NewerURL, OlderURL string
}

func loadListing[T any](r *http.Request, getNumber func(T) int64, list func(ledger.Range) iter.Seq2[T, error]) (l listing[T], err error) {
	rowRange := ledger.Range{Limit: rowsPerPage + 1}
	for name, bound := range map[string]*int64{"before": &rowRange.Below, "after": &rowRange.Above} {
		if text := getParameter(r, name); text != "" {
			if *bound, err = strconv.ParseInt(text, 10, 64); err != nil || *bound < 1 {
				return l, newBadRequestError("Parameter %s must be a positive row number, got %q.", name, text)
			}
		}
	}
	rowRange.NewestFirst = rowRange.Above == 0
	rows, err := ledger.CollectRows(list(rowRange))
	l.Rows = rows[:min(len(rows), rowsPerPage)]
	hasOlder, hasNewer := len(rows) > rowsPerPage, rowRange.Below != 0
	if !rowRange.NewestFirst {
		slices.Reverse(l.Rows)
		hasOlder, hasNewer = true, len(rows) > rowsPerPage
	}
	if hasNewer || !rowRange.NewestFirst && len(rows) == 0 {
		l.NewestURL = buildListURL(r, "", "")
	}
	if hasNewer && len(rows) > 0 {
		l.NewerURL = buildListURL(r, "after", strconv.FormatInt(getNumber(l.Rows[0]), 10))
	}
	if hasOlder && len(rows) > 0 {
		l.OlderURL = buildListURL(r, "before", strconv.FormatInt(getNumber(l.Rows[len(l.Rows)-1]), 10))
	}
	return l, err
}

// buildListURL returns the request's URL without its page position, and with the parameter name set unless name is empty.
func buildListURL(r *http.Request, name, value string) string {
	query := r.URL.Query()
	query.Del("before")
	query.Del("after")
	if name != "" {
		query.Set(name, value)
	}
	return r.URL.Path + "?" + query.Encode()
}
