package importfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
)

// maxReportedErrors limits the length of the error for a file in which every line is invalid.
const maxReportedErrors = 20

// ReadIDs returns the sorted, distinct account or order ids (by rules.Identity) in f: a
// list with one id per line, a CSV with such a column, or a file of events. Other
// fields are not validated, so the export of an earlier period is accepted.
func ReadIDs(rules event.Rules, f io.Reader) ([]string, error) {
	file, err := openInputFile(f)
	if err != nil {
		return nil, err
	}
	idField := rules.Identity.Field()
	ids := map[string]struct{}{}
	records := file.scanEvents(rules, func(d event.Fields) (event.ChargeRequest, error) {
		id := strings.TrimSpace(d.Text[idField])
		if err := cmp.Or(d.Errors[idField], event.ValidatePresent(id), event.ValidateID(id)); err != nil {
			return event.ChargeRequest{}, fmt.Errorf("%s %w", idField, err)
		}
		ids[id] = struct{}{}
		return event.ChargeRequest{}, nil
	})
	if !file.containsEvents() {
		t := file.findTable(func(header []string) columnMap { return mapIDColumns(header, idField) })
		if t.header != nil && !t.columns.has(idField) {
			return nil, event.WrapWithLine(t.headerLine, fmt.Errorf("the header has no column for %s", idField))
		}
		records = t.scanRecords(file.text, func(r row) (event.ChargeRequest, error) {
			id, err := t.readID(r, idField)
			if id != "" {
				ids[strings.Clone(id)] = struct{}{} // the cell is a substring that would retain its whole row
			}
			return event.ChargeRequest{}, err
		})
	}

	var errs []error
	for record, err := range records {
		if err := cmp.Or(err, record.Err); err != nil && !errors.Is(err, ErrRowSkipped) {
			if len(errs) == maxReportedErrors {
				errs = append(errs, errors.New("and more"))
				break
			}
			errs = append(errs, err)
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	if delete(ids, event.ErasedID); len(ids) == 0 {
		return nil, fmt.Errorf("the file contains no %s", idField)
	}
	return slices.Sorted(maps.Keys(ids)), nil
}

// mapIDColumns also accepts a column named "id", except in a table of payments, where that is the payment id.
func mapIDColumns(header []string, idField event.Field) columnMap {
	found := mapColumns(header)
	index := slices.IndexFunc(header, func(title string) bool { return normalizeHeader(title) == "id" })
	if index >= 0 && !found.has(event.FieldAccount) && !found.has(event.FieldOrder) && !found.has(event.FieldCustomer) && !found.has(event.FieldAmountMajor) {
		found.indexes[idField] = []int{index}
	}
	return found
}

// readID returns "" for a row that is a comment, a Markdown fence or a total.
func (t table) readID(r row, idField event.Field) (string, error) {
	first := cmp.Or(r.cells...)
	if strings.HasPrefix(first, "# ") || strings.HasPrefix(first, "```") ||
		t.header != nil && slices.Contains(totalLabels, normalizeHeader(first)) {
		return "", nil
	}
	id, column, err := t.columns.readCell(r, idField)
	if t.header == nil {
		id, column = strings.TrimRight(r.cells[0], ";"), 0
		if len(r.cells) > 1 || strings.ContainsAny(id, ";\t") {
			err = fmt.Errorf("the line has several values: put one id on each line, or add a header that names the column %s", idField)
		}
	}
	if err := cmp.Or(err, event.ValidatePresent(id), validateCellID(id)); err != nil {
		return "", t.wrapCellError(r.line, column, err)
	}
	return id, nil
}
