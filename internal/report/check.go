package report

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/internal/output"
)

// The values of the result field of `check`.
const (
	resultCharge     = "charge"
	resultDuplicate  = "repeat"
	resultConflict   = "conflict"
	resultDeadLetter = "dead_letter"
	resultIgnored    = "ignored"
)

// A CheckedRecord is one row of the output of `check`.
type CheckedRecord struct {
	event.Record

	Origin string // a position in the source, or a line of a file
	Result string
	Reason string // set only for a conflict or a dead letter
}

// A Checker computes the result that each record of a series would have in an empty ledger.
type Checker struct {
	countByResult   map[string]int
	totalByCurrency map[string]int64
	// The key is a hash of the charge id. The entries have no pointers, so the garbage collector does not scan them.
	firstRecords map[[16]byte]firstRecord
	// texts has, for each first record, its currency, customer id, account id, order id, origin, payment method id
	// and description, separated by NUL.
	texts strings.Builder
}

// A firstRecord is the part of a charge's first record that a later record can conflict with.
type firstRecord struct {
	amountMinor, units int64
	textOffset         int
	textLength         int32
	hasUnits           bool
}

// NewChecker returns a Checker that has seen no record.
func NewChecker() *Checker {
	return &Checker{countByResult: map[string]int{}, totalByCurrency: map[string]int64{}, firstRecords: map[[16]byte]firstRecord{}}
}

// AddRecord returns record with its Result and Reason set.
func (c *Checker) AddRecord(record CheckedRecord) CheckedRecord {
	record.Result, record.Reason = c.classifyRecord(record)
	c.countByResult[record.Result]++
	return record
}

func (c *Checker) classifyRecord(record CheckedRecord) (result, reason string) {
	if errors.Is(record.Err, event.ErrIgnored) {
		return resultIgnored, ""
	}
	if record.Err != nil {
		return resultDeadLetter, record.Err.Error()
	}
	request := record.Request
	hash := sha256.Sum256([]byte(request.ChargeID))
	key := [16]byte(hash[:])
	first, seen := c.firstRecords[key]
	if !seen {
		fields := []string{request.Currency, request.CustomerID, request.AccountID, request.OrderID, record.Origin, request.PaymentMethodID, request.Description}
		text := strings.Join(fields, "\x00")
		first = firstRecord{amountMinor: request.AmountMinor, textOffset: c.texts.Len(), textLength: int32(len(text))}
		if request.Units != nil {
			first.units, first.hasUnits = *request.Units, true
		}
		c.texts.WriteString(text)
		c.firstRecords[key] = first
		c.totalByCurrency[request.Currency] += request.AmountMinor
		return resultCharge, ""
	}
	fields := strings.SplitN(c.texts.String()[first.textOffset:][:first.textLength], "\x00", 7)
	charge := event.ChargeRequest{
		AmountMinor: first.amountMinor, Currency: fields[0], CustomerID: fields[1], AccountID: fields[2], OrderID: fields[3],
		PaymentMethodID: fields[5], Description: fields[6],
	}
	if first.hasUnits {
		charge.Units = new(first.units)
	}
	if conflict := charge.DescribeConflict(request); conflict != "" {
		return resultConflict, fmt.Sprintf("%s (from %s)", conflict, fields[4])
	}
	return resultDuplicate, ""
}

// HasProblems reports whether any record was a conflict or a dead letter.
func (c *Checker) HasProblems() bool {
	return c.countByResult[resultConflict]+c.countByResult[resultDeadLetter] > 0
}

// FormatSummary returns a sentence that counts each result.
func (c *Checker) FormatSummary() string {
	charges := output.FormatCount(c.countByResult[resultCharge], "charge")
	if len(c.totalByCurrency) > 0 {
		charges += " for " + FormatTotals(c.totalByCurrency)
	}
	ignored := ""
	if count := c.countByResult[resultIgnored]; count > 0 {
		ignored = ", " + output.FormatCount(count, "ignored event")
	}
	return fmt.Sprintf("%s, %s, %s, %s%s.", charges, output.FormatCount(c.countByResult[resultDuplicate], "duplicate"),
		output.FormatCount(c.countByResult[resultConflict], "conflict"), output.FormatCount(c.countByResult[resultDeadLetter], "dead letter"), ignored)
}

// NewCheckColumns returns the columns of the output of `check`.
func NewCheckColumns(rules event.Rules) []output.Column[CheckedRecord] {
	// A dead letter has no request, so these columns are empty for it.
	requestColumn := func(name, title string, value func(event.ChargeRequest) any) output.Column[CheckedRecord] {
		return output.Column[CheckedRecord]{Name: name, Title: title, Right: title == "AMOUNT", Value: func(v *CheckedRecord) any {
			if v.Err != nil {
				return nil
			}
			return value(v.Request)
		}}
	}
	accountTitle, orderTitle := GetIdentityTitles(rules.Identity)
	columns := []output.Column[CheckedRecord]{
		{Name: "origin", Title: "FROM", Value: func(v *CheckedRecord) any { return v.Origin }},
		{Name: "result", Title: "RESULT", Value: func(v *CheckedRecord) any { return v.Result }},
		requestColumn("id", "", func(r event.ChargeRequest) any { return r.ChargeID }),
		requestColumn("accountId", accountTitle, func(r event.ChargeRequest) any { return r.AccountID }),
		requestColumn("orderId", orderTitle, func(r event.ChargeRequest) any { return r.OrderID }),
		requestColumn("billingPeriod", "PERIOD", func(r event.ChargeRequest) any { return r.Period }),
		requestColumn("", "AMOUNT", func(r event.ChargeRequest) any { return money.Format(r.AmountMinor, r.Currency) }),
		requestColumn("amountCents", "", func(r event.ChargeRequest) any { return r.AmountMinor }),
		requestColumn("currency", "", func(r event.ChargeRequest) any { return r.Currency }),
		requestColumn("stripeCustomerId", "CUSTOMER", func(r event.ChargeRequest) any { return r.CustomerID }),
		{Name: "reason", Title: "REASON", Value: func(v *CheckedRecord) any { return v.Reason }},
	}
	if rules.Mapping == nil {
		return columns
	}
	return append(columns, output.Column[CheckedRecord]{Name: "mapped", Title: "MAPPED", Value: func(v *CheckedRecord) any {
		if v.Output == nil {
			return nil
		}
		return string(v.Output.JSON)
	}})
}
