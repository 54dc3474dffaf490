package importfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// ErrRowSkipped is wrapped by the Err of a row that is valid but is not a payment
// to import: it is unpaid, belongs to another scope, is a total, is erased, or is ignored by the mapping.
var ErrRowSkipped = errors.New("skipped")

// ReadRecords streams the payments that another system made, from a file of events
// or a CSV file. A record without a period gets defaultPeriod, if that is not "".
// rules.FirstPeriod does not apply, because an import charges nothing.
//
// A Record's Err names the line, and in a CSV file the column, of each invalid value,
// or wraps ErrRowSkipped. An error ends the sequence: the file cannot be used.
func ReadRecords(rules event.Rules, f io.Reader, defaultPeriod string) iter.Seq2[event.Record, error] {
	rules.FirstPeriod = ""
	return func(yield func(event.Record, error) bool) {
		im := importer{rules: rules, defaultPeriod: defaultPeriod}
		records, err := im.open(f)
		if err != nil {
			yield(event.Record{}, err)
			return
		}
		skipRowsWithError(records, event.ErrErased)(yield)
	}
}

// SkipRowsWithoutID turns each record with ErrMissingID into a skipped one.
func SkipRowsWithoutID(records iter.Seq2[event.Record, error]) iter.Seq2[event.Record, error] {
	return skipRowsWithError(records, ErrMissingID)
}

func skipRowsWithError(records iter.Seq2[event.Record, error], target error) iter.Seq2[event.Record, error] {
	return func(yield func(event.Record, error) bool) {
		for record, err := range records {
			if errors.Is(record.Err, target) {
				record.Err = fmt.Errorf("%w: %w", ErrRowSkipped, record.Err)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

type importer struct {
	rules         event.Rules
	defaultPeriod string
	table         table
}

func (im *importer) open(f io.Reader) (iter.Seq2[event.Record, error], error) {
	if im.defaultPeriod != "" {
		period, err := im.rules.PeriodKind.Parse(im.defaultPeriod)
		if err != nil {
			return nil, fmt.Errorf("--period %w", err)
		}
		im.defaultPeriod = period
	}
	file, err := openInputFile(f)
	if err != nil {
		return nil, err
	}
	if file.containsEvents() {
		return file.scanEvents(im.rules, func(d event.Fields) (event.ChargeRequest, error) {
			d.Text[event.FieldPeriod] = cmp.Or(strings.TrimSpace(d.Text[event.FieldPeriod]), im.defaultPeriod)
			return im.rules.Validate(d)
		}), nil
	}
	im.table = file.findTable(mapColumns)
	return im.table.scanRecords(file.text, im.convertRow), im.validateHeader()
}

func (im *importer) validateHeader() error {
	columns := im.table.columns
	var missing []string
	require := func(present bool, name string) {
		if !present {
			missing = append(missing, name)
		}
	}
	require(columns.has(im.rules.Identity.Field()), im.rules.Identity.Field().String())
	require(columns.has(event.FieldPeriod) || im.defaultPeriod != "", "billingPeriod (or give --period)")
	require(columns.has(event.FieldAmount) || columns.has(event.FieldAmountMajor), "amountCents or Amount")
	require(columns.has(event.FieldCustomer), "stripeCustomerId")
	require(columns.has(event.FieldCurrency) || columns.currency != "" || im.rules.Currency != "", "currency (required by EHBILLING_CURRENCY=event)")
	switch {
	case columns.countKinds() == 0:
		return fmt.Errorf("the file contains no events, and its first %d lines contain no header with the columns %s", headLines, strings.Join(missing, ", "))
	case missing != nil:
		return event.WrapWithLine(im.table.headerLine, fmt.Errorf("the header has no column for %s", strings.Join(missing, ", nor for ")))
	}
	return nil
}

// convertRow normalizes a row's cells to event fields, and validates them as an event.
func (im *importer) convertRow(r row) (event.ChargeRequest, error) {
	paidErr := im.checkPaid(r)
	if id, column, _ := im.table.columns.readCell(r, im.rules.Identity.Field()); id == "" && !errors.Is(paidErr, ErrRowSkipped) {
		return event.ChargeRequest{}, im.table.wrapCellError(r.line, column, ErrMissingID)
	}
	if paidErr != nil {
		return event.ChargeRequest{}, paidErr
	}
	var d event.Fields
	var columnIndexes [event.FieldCount]int
	columns := im.table.columns
	for f := range event.FieldCount {
		d.Text[f], columnIndexes[f], d.Errors[f] = columns.readCell(r, f)
	}
	d.Errors[event.FieldDescription] = nil
	for _, f := range []event.Field{event.FieldReceiptEmail, event.FieldDescriptorSuffix, event.FieldMetadata} {
		d.Text[f], d.Errors[f] = "", nil // an import sends nothing to Stripe
	}
	d.SetError(event.FieldAccount, validateCellID(d.Text[event.FieldAccount]))
	d.SetError(event.FieldOrder, validateCellID(d.Text[event.FieldOrder]))
	if customer := d.Text[event.FieldCustomer]; customer != "" && !strings.HasPrefix(customer, "cus_") &&
		!strings.HasPrefix(normalizeHeader(im.table.header[columnIndexes[event.FieldCustomer]]), "stripe") {
		d.SetError(event.FieldCustomer, fmt.Errorf("%s does not start with cus_: name the column of Stripe's ids stripeCustomerId", event.Quote(customer)))
	}
	d.Text[event.FieldPeriod] = im.normalizePeriod(d.Text[event.FieldPeriod])
	d.Text[event.FieldCurrency] = cmp.Or(d.Text[event.FieldCurrency], columns.currency)
	normalizeNumber(&d, event.FieldUnits, money.ParseInteger)
	currency := im.rules.ResolveCurrency(&d)
	majorText, majorErr := d.Text[event.FieldAmountMajor], d.Errors[event.FieldAmountMajor]
	d.Text[event.FieldAmountMajor], d.Errors[event.FieldAmountMajor] = "", nil
	if columns.has(event.FieldAmount) {
		normalizeNumber(&d, event.FieldAmount, func(text string) (int64, error) {
			amount, err := money.ParseInteger(text)
			if err == nil && amount != 0 && majorText == "" {
				err = event.ValidateMinorUnits(text, currency)
			}
			return amount, err
		})
	} else {
		column := columnIndexes[event.FieldAmountMajor]
		d.Text[event.FieldAmount], columnIndexes[event.FieldAmount], d.Errors[event.FieldAmount] = majorText, column, majorErr
		if d.Errors[event.FieldCurrency] == nil {
			d.SetError(event.FieldAmount, im.table.validateMajorUnits(r, column, currency))
			normalizeNumber(&d, event.FieldAmount, func(text string) (int64, error) { return money.Parse(text, currency) })
		} else {
			d.Text[event.FieldAmount] = "0" // the amount cannot be parsed without a currency, whose error is reported
		}
	}

	request := im.rules.BuildRequest(&d)
	var errs []error
	for f, err := range d.Errors {
		if err != nil {
			errs = append(errs, im.table.wrapCellError(r.line, max(0, columnIndexes[f]), err))
		}
	}
	return request, errors.Join(errs...)
}

func normalizeNumber(d *event.Fields, f event.Field, parse func(string) (int64, error)) {
	text := d.Text[f]
	if text == "" {
		return
	}
	n, err := parse(text)
	if !utf8.ValidString(text) {
		err = errors.New("is not valid UTF-8")
	}
	if err != nil {
		d.SetError(f, fmt.Errorf("%s %w", event.Quote(text), err))
	}
	d.Text[f] = strconv.FormatInt(n, 10)
}

// Normalized statuses from Stripe's Dashboard, Stripe's API and our own export. A
// refunded payment counts as paid: charging it again would undo the refund.
var (
	paidStatuses = strings.Fields("paid succeeded paidelsewhere refunded partiallyrefunded partialrefund refundpending disputed")
	// These are errors: if imported they might never be paid, and if skipped they might be paid twice.
	inProgressStatuses = strings.Fields("pending prepared processing uncaptured requirescapture")
	unpaidStatuses     = strings.Fields(`failed declined blocked canceled cancelled void expired incomplete unpaid held skipped
		requiresaction requirespaymentmethod requiresconfirmation`)
	totalLabels = strings.Fields("total totals subtotal grandtotal sum")
)

func (im *importer) checkPaid(r row) error {
	columns := im.table.columns
	skipRow := func(reason string) error {
		return event.WrapWithLine(r.line, fmt.Errorf("%w: %s", ErrRowSkipped, reason))
	}
	if customer, _, _ := columns.readCell(r, event.FieldCustomer); customer == "" && slices.Contains(totalLabels, normalizeHeader(cmp.Or(r.cells...))) {
		return skipRow("the row is a total")
	}
	if scope, _, _ := columns.readCell(r, columnScope); scope != "" && scope != im.rules.Scope {
		return skipRow("its scope is " + event.Quote(scope))
	}
	if chargeID, _, _ := columns.readCell(r, columnAdjustedCharge); chargeID != "" {
		return skipRow("it is a supplement of " + event.Quote(chargeID))
	}
	status, column, err := columns.readCell(r, columnStatus)
	switch normalized := normalizeHeader(status); {
	case err != nil:
	case column < 0 || slices.Contains(paidStatuses, normalized):
		return im.table.checkPaidColumns(r)
	case slices.Contains(unpaidStatuses, normalized):
		return skipRow("its status is " + event.Quote(status))
	case slices.Contains(inProgressStatuses, normalized):
		err = fmt.Errorf("%s may still be paid: wait for it, or write paid or unpaid", event.Quote(status))
	default:
		err = fmt.Errorf("%s is not a known status: write paid or unpaid", event.Quote(status))
	}
	return im.table.wrapCellError(r.line, column, err)
}

var yearLastPattern = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4})$`)

// normalizePeriod reverses a spreadsheet's date formatting where the result is
// unambiguous. Other text is returned unchanged, for PeriodKind.Parse to accept or reject.
func (im *importer) normalizePeriod(text string) string {
	if text == "" {
		return im.defaultPeriod
	}
	date := event.TrimMidnight(text)
	if parts := yearLastPattern.FindStringSubmatch(date); parts != nil {
		first, _ := strconv.Atoi(parts[1])
		second, _ := strconv.Atoi(parts[3])
		switch {
		case first > 12 || first == second || parts[2] == ".": // no locale writes month.day.year
			return fmt.Sprintf("%s-%02d-%02d", parts[4], second, first)
		case second > 12:
			return fmt.Sprintf("%s-%02d-%02d", parts[4], first, second)
		}
	}
	// defaultPeriod resolves ambiguous dates such as Oct-26 and 10/1/2026.
	if im.defaultPeriod != "" {
		start := im.rules.PeriodKind.Start(im.defaultPeriod)
		layouts := []string{"1/2/2006", "2/1/2006", "01/02/2006", "02/01/2006", "1/2/06", "2/1/06", "01/02/06", "02/01/06", "2-Jan-06", "02-Jan-06"}
		if im.rules.PeriodKind == event.Month {
			layouts = append(layouts, "Jan-06", "Jan 06", "06-Jan")
		}
		if slices.ContainsFunc(layouts, func(layout string) bool { return strings.EqualFold(start.Format(layout), date) }) {
			return im.defaultPeriod
		}
	}
	return text
}
