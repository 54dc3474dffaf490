package api

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/selector"
	"github.com/ehbilling/ehbilling/internal/output"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// listInput gives a handler the whole query, which parseQuery reads with the parameters of package selector.
type listInput struct{ rawQuery string }

// Resolve implements huma.Resolver.
func (i *listInput) Resolve(ctx huma.Context) []error {
	i.rawQuery = ctx.URL().RawQuery
	return nil
}

type page struct {
	Items      []map[string]any `json:"items"`
	NextCursor *string          `json:"nextCursor"`
}

func describeListParameters(selectors []selector.Parameter) (parameters []*huma.Param) {
	addParameter := func(name, description string, schema *huma.Schema) {
		parameters = append(parameters, &huma.Param{Name: name, In: "query", Description: description, Schema: schema})
	}
	for _, parameter := range selectors {
		if parameter.Value.Type() == "list" {
			parameter.Description += ": " + strings.Join(parameter.Choices, ", ")
		}
		addParameter(parameter.Name, parameter.Description, &huma.Schema{Type: huma.TypeString})
	}
	addParameter("limit", "the maximum number of items", &huma.Schema{
		Type: huma.TypeInteger, Minimum: new(1.0), Maximum: new(float64(maxPageSize)), Default: defaultPageSize,
	})
	addParameter("newest", "list the newest first", &huma.Schema{Type: huma.TypeBoolean, Default: false})
	addParameter("cursor", "the previous page's nextCursor; repeat the other parameters unchanged", &huma.Schema{Type: huma.TypeString})
	return parameters
}

// parseQuery sets the selectors, and returns the range of the requested page.
func (i *listInput) parseQuery(selectors []selector.Parameter) (rowRange ledger.Range, err error) {
	var limit, newest, cursor selector.Text
	query, err := url.ParseQuery(i.rawQuery)
	if err != nil {
		return rowRange, selector.NewError(fmt.Errorf("invalid query: %w", err))
	}
	err = selector.SetParameters(append(selectors, selector.Parameter{Name: "limit", Value: &limit},
		selector.Parameter{Name: "newest", Value: &newest}, selector.Parameter{Name: "cursor", Value: &cursor}), query)
	if err != nil {
		return rowRange, err
	}
	if rowRange.Limit = defaultPageSize; limit != "" {
		if rowRange.Limit, err = strconv.Atoi(string(limit)); err != nil || rowRange.Limit < 1 || rowRange.Limit > maxPageSize {
			return rowRange, selector.NewError(fmt.Errorf("invalid limit %.40q: expected an integer from 1 to %d", limit, maxPageSize))
		}
	}
	if newest != "" {
		if rowRange.NewestFirst, err = strconv.ParseBool(string(newest)); err != nil {
			return rowRange, selector.NewError(fmt.Errorf("invalid newest %.40q: expected true or false", newest))
		}
	}
	if cursor != "" {
		prefix, bound := getCursorBound(&rowRange)
		number, hasPrefix := strings.CutPrefix(string(cursor), prefix)
		if *bound, err = strconv.ParseInt(number, 10, 64); err != nil || !hasPrefix || *bound < 1 {
			return rowRange, selector.NewError(errors.New("invalid cursor: expected the nextCursor of a request with the same value of newest"))
		}
	}
	return rowRange, nil
}

// getCursorBound returns the bound that a cursor sets. A cursor is prefix and a row number, so every page costs the same.
func getCursorBound(rowRange *ledger.Range) (prefix string, bound *int64) {
	if rowRange.NewestFirst {
		return "before_", &rowRange.Below
	}
	return "after_", &rowRange.Above
}

func loadPage[T any](rowRange ledger.Range, columns []output.Column[T], getNumber func(T) int64, list func(ledger.Range) iter.Seq2[T, error],
) (result page, _ error) {
	pageSize := rowRange.Limit
	rowRange.Limit++
	rows, err := ledger.CollectRows(list(rowRange))
	if len(rows) > pageSize {
		prefix, _ := getCursorBound(&rowRange)
		rows, result.NextCursor = rows[:pageSize], new(prefix+strconv.FormatInt(getNumber(rows[pageSize-1]), 10))
	}
	for _, row := range rows {
		result.Items = append(result.Items, output.GetFields(columns, row))
	}
	return result, err
}
