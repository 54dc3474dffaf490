package importfile

import (
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
)

// Column kinds that are not event fields.
const (
	columnStatus = event.FieldCount + iota
	columnIsPaid
	columnIsUnpaid
	columnOtherStatus
	columnFailureReason
	columnPaidAmount
	columnScope
	columnAdjustedCharge
	columnKindCount
)

// Normalized headers that are recognized in addition to the field names.
var (
	kindByHeader = map[string]event.Field{
		"amount": event.FieldAmountMajor, "status": columnStatus, "paymentstatus": columnStatus, "ehbillingscope": columnScope,
		"captured": columnIsPaid, "iscaptured": columnIsPaid, "paid": columnIsPaid, "ispaid": columnIsPaid, "paid?": columnIsPaid,
		"succeeded": columnIsPaid, "success": columnIsPaid, "successful": columnIsPaid, "charged": columnIsPaid, "captured?": columnIsPaid,
		"unpaid": columnIsUnpaid, "isunpaid": columnIsUnpaid, "uncaptured": columnIsUnpaid, "failed": columnIsUnpaid, "declined": columnIsUnpaid,
		"capturestatus": columnOtherStatus, "chargestatus": columnOtherStatus, "invoicestatus": columnOtherStatus, "paymentstate": columnOtherStatus,
		"transactionstatus": columnOtherStatus, "paymentintentstatus": columnOtherStatus, "outcome": columnOtherStatus, "result": columnOtherStatus,
		"declinereason": columnFailureReason, "failurecode": columnFailureReason, "failuremessage": columnFailureReason,
		"adjustedchargeid": columnAdjustedCharge,
		"amountcaptured":   columnPaidAmount, "amountreceived": columnPaidAmount, "amountpaid": columnPaidAmount,
	}
	// These headers are ambiguous, so they are used only if no other column has the same kind.
	kindByAmbiguousHeader = map[string]event.Field{
		"account": event.FieldAccount, "accounts": event.FieldAccount, "accountnumber": event.FieldAccount,
		"order": event.FieldOrder, "orders": event.FieldOrder, "ordernumber": event.FieldOrder,
		"period": event.FieldPeriod, "month": event.FieldPeriod, "billingmonth": event.FieldPeriod,
		"customer": event.FieldCustomer, "units": event.FieldUnits, "state": columnStatus,
	}
)

// A columnMap lists the column indexes of each kind. A kind can have several:
// Stripe's Dashboard exports one column for each metadata key of any payment.
type columnMap struct {
	indexes  [columnKindCount][]int
	currency string // from a header such as "Amount (EUR)"
}

func mapColumns(header []string) columnMap {
	var exact, ambiguous columnMap
	for i, title := range header {
		name := normalizeHeader(title)
		if code := strings.Trim(strings.TrimPrefix(name, "amount"), "()"); strings.HasPrefix(name, "amount") && money.IsCurrency(code) && exact.currency == "" {
			name, exact.currency = "amount", code
		}
		name, isMetadata := strings.CutSuffix(name, "(metadata)")
		kind, known := event.LookupField(name)
		if !known {
			kind, known = kindByHeader[name]
		}
		found := &exact
		if !known {
			kind, known = kindByAmbiguousHeader[name]
			found = &ambiguous
		}
		// Metadata columns may only identify the charge. The amount and customer come from Stripe's own columns.
		if known && (!isMetadata || kind == event.FieldAccount || kind == event.FieldOrder || kind == event.FieldPeriod || kind == columnScope) {
			found.indexes[kind] = append(found.indexes[kind], i)
		}
	}
	if exact.has(columnStatus) {
		exact.indexes[columnOtherStatus] = append(exact.indexes[columnOtherStatus], ambiguous.indexes[columnStatus]...)
	}
	for kind := range columnKindCount {
		if !exact.has(kind) {
			exact.indexes[kind] = ambiguous.indexes[kind]
		}
	}
	return exact
}

func normalizeHeader(title string) string {
	return event.NormalizeName(strings.Join(strings.Fields(strings.Trim(title, bom+"#*:")), ""))
}

func (c columnMap) has(kind event.Field) bool { return c.indexes[kind] != nil }

func (c columnMap) countKinds() int {
	count := 0
	for kind := range columnKindCount {
		if c.has(kind) {
			count++
		}
	}
	return count
}

// readCell returns r's value of one kind and its column index, which is -1 if the table has no such column.
func (c columnMap) readCell(r row, kind event.Field) (text string, column int, err error) {
	column = -1
	for _, i := range c.indexes[kind] {
		switch cell := r.getCell(i); {
		case column < 0 || text == "" && cell != "":
			text, column = cell, i
		case cell != "" && cell != text:
			return text, i, fmt.Errorf("%w, as %s and %s", event.ErrDuplicateField, event.Quote(text), event.Quote(cell))
		}
	}
	return text, column, nil
}
