package importfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// ErrMissingID is wrapped by the Err of a CSV row that has no account, or no order with EHBILLING_IDENTITY=order.
var ErrMissingID = errors.New("is missing: if the row is a payment for another product, add --skip-without-id")

var (
	trueValues  = strings.Fields("true t yes y 1 wahr vrai verdadero ja oui")
	falseValues = strings.Fields("false f no n 0 falsch faux falso nein non")
	// notPaidValues also has the statuses of an invoice that is not paid.
	notPaidValues = slices.Concat(unpaidStatuses, inProgressStatuses, strings.Fields("notpaid notcaptured authorized open draft overdue pastdue uncollectible"))
	emptyValues   = []string{"", "null", "none", "n/a", "nan"}
	zeroPattern   = regexp.MustCompile(`^[^1-9]*0[^1-9]*$`)
)

// checkPaidColumns returns an error if a column other than the status says that the row is unpaid.
func (t table) checkPaidColumns(r row) error {
	newUnpaidError := func(column int) error {
		return t.wrapCellError(r.line, column, fmt.Errorf("%s means that the row is unpaid, but it may still be paid: wait for it, or remove the row", event.Quote(r.getCell(column))))
	}
	for _, column := range t.columns.indexes[columnIsPaid] {
		switch value := normalizeHeader(r.getCell(column)); {
		case slices.Contains(falseValues, value) || slices.Contains(notPaidValues, value) || zeroPattern.MatchString(value):
			return newUnpaidError(column)
		case value == "" && !t.columns.has(columnStatus):
			return t.wrapCellError(r.line, column, errors.New("is empty: write true if the row is paid, or remove the row"))
		}
	}
	hasValue := func(values []string) func(int) bool {
		return func(column int) bool { return slices.Contains(values, normalizeHeader(r.getCell(column))) }
	}
	// With a status, a failure reason may be that of an earlier attempt.
	hasFailed := func(column int) bool {
		return !t.columns.has(columnStatus) && !slices.Contains(emptyValues, normalizeHeader(r.getCell(column)))
	}
	for _, check := range []struct {
		kind     event.Field
		isUnpaid func(column int) bool
	}{{columnIsUnpaid, hasValue(trueValues)}, {columnOtherStatus, hasValue(notPaidValues)}, {columnFailureReason, hasFailed}} {
		if index := slices.IndexFunc(t.columns.indexes[check.kind], check.isUnpaid); index >= 0 {
			return newUnpaidError(t.columns.indexes[check.kind][index])
		}
	}
	for _, column := range t.columns.indexes[columnPaidAmount] {
		amount, _, _ := t.columns.readCell(r, event.FieldAmount)
		majorAmount, _, _ := t.columns.readCell(r, event.FieldAmountMajor)
		if zeroPattern.MatchString(r.getCell(column)) && !zeroPattern.MatchString(amount+majorAmount) {
			return newUnpaidError(column)
		}
	}
	return nil
}

var (
	paymentIDPattern = regexp.MustCompile(`^(?:ch|py|pi|in)_\w+$`)
	digitsPattern    = regexp.MustCompile(`^0*[1-9]\d*$`)
	apiHeaders       = strings.Fields("object livemode captured amount_captured amount_received amount_refunded payment_intent payment_intent_id")
)

// validateMajorUnits rejects a whole number in the column "amount" of data from Stripe's API, Sigma or Data Pipeline.
// There it is in minor units, while the Dashboard's column "Amount" is in major units.
func (t table) validateMajorUnits(r row, column int, currency string) error {
	title, text := strings.TrimSpace(strings.TrimPrefix(t.header[column], bom)), r.getCell(column)
	if title != "amount" && title != "AMOUNT" || !digitsPattern.MatchString(text) || money.Decimals(currency) == 0 {
		return nil
	}
	isAPIHeader := func(title string) bool { return slices.Contains(apiHeaders, strings.ToLower(title)) }
	if !slices.ContainsFunc(r.cells, paymentIDPattern.MatchString) && !slices.ContainsFunc(t.header, isAPIHeader) {
		return nil
	}
	return fmt.Errorf("%s is ambiguous, because Stripe's API gives amounts in minor units: name the column %s for minor units, or %s for major units",
		event.Quote(text), event.FieldAmount, event.FieldAmountMajor)
}
