package report

import (
	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/processor"
)

// Scripts may read CSV by column index, so a new column goes at the end of its list.

// NewChargeColumns returns the columns of a list of charges. They use the field names of an event, so that a saved list
// is valid input for `charges import` and `report --expect`.
func NewChargeColumns(identity event.Identity) []output.Column[billing.Charge] {
	type charge = billing.Charge
	accountTitle, orderTitle := GetIdentityTitles(identity)
	return []output.Column[charge]{
		{Name: "id", Title: "ID", Value: func(c *charge) any { return c.ChargeID }},
		{Name: "state", Title: "STATE", Value: func(c *charge) any { return c.State }},
		{Name: "accountId", Title: accountTitle, Value: func(c *charge) any { return c.AccountID }},
		{Name: "orderId", Title: orderTitle, Value: func(c *charge) any { return c.OrderID }},
		{Name: "billingPeriod", Title: "PERIOD", Value: func(c *charge) any { return c.Period }},
		{Title: "AMOUNT", Right: true, Value: func(c *charge) any { return money.Format(c.AmountMinor, c.Currency) }},
		{Title: "REFUNDED", Right: true, Value: func(c *charge) any {
			if c.RefundedMinor == 0 {
				return nil
			}
			return money.Format(c.RefundedMinor, c.Currency)
		}},
		{Name: "amountCents", Value: func(c *charge) any { return c.AmountMinor }},
		{Name: "amount", Value: func(c *charge) any { return money.Decimal(c.AmountMinor, c.Currency) }},
		{Name: "currency", Value: func(c *charge) any { return c.Currency }},
		{Name: "stripeCustomerId", Title: "CUSTOMER", Value: func(c *charge) any { return c.CustomerID }},
		{Name: "paymentIntentId", Value: func(c *charge) any { return c.IntentID }},
		{Name: "reason", Title: "REASON", Value: func(c *charge) any { return c.Reason }},
		{Name: "paidAt", Value: func(c *charge) any { return c.PaidAt }},
		{Name: "refundedCents", Value: func(c *charge) any { return c.RefundedMinor }},
		{Name: "disputed", Value: func(c *charge) any { return c.Disputed }},
		{Name: "nextRetryAt", Value: func(c *charge) any { return c.RetryAt }},
		{Name: "unitsConsumed", Value: func(c *charge) any { return c.Units }},
		{Name: "description", Value: func(c *charge) any { return c.Description }},
		{Name: "receivedAt", Value: func(c *charge) any { return c.CreatedAt }},
		{Name: "reasonCode", Value: func(c *charge) any { return c.ReasonCode }},
		{Name: "netCents", Value: func(c *charge) any { return c.GetNetMinor() }},
		{Name: "totalCents", Value: func(c *charge) any { return c.GetTotal().AmountMinor }},
		{Name: "adjustedChargeId", Value: func(c *charge) any { return c.GetAdjustedChargeID() }},
		{Name: "disputeStatus", Value: func(c *charge) any { return c.DisputeStatus }},
		{Name: "receiptEmail", Value: func(c *charge) any { return c.StripeOptions.ReceiptEmail }},
		{Name: "statementDescriptorSuffix", Value: func(c *charge) any { return c.StripeOptions.StatementDescriptorSuffix }},
		{Name: "stripeMetadata", Value: func(c *charge) any { return string(c.StripeOptions.Metadata) }},
	}
}

// NewDeadLetterColumns returns the columns of a list of dead letters.
func NewDeadLetterColumns(identity event.Identity) []output.Column[ledger.DeadLetterSummary] {
	type deadLetter = ledger.DeadLetterSummary
	accountTitle, orderTitle := GetIdentityTitles(identity)
	oldText, oldMinor, oldCurrency := newConflictColumns("old", "OLD AMOUNT", func(a billing.ConflictAmounts) billing.Amount { return a.Old })
	newText, newMinor, newCurrency := newConflictColumns("new", "NEW AMOUNT", func(a billing.ConflictAmounts) billing.Amount { return a.New })
	return []output.Column[deadLetter]{
		{Name: "id", Title: "ID", Value: func(d *deadLetter) any { return d.ID }},
		{Name: "state", Title: "STATE", Value: func(d *deadLetter) any { return d.State }},
		{Name: "lastSeenAt", Title: "LAST SEEN", Value: func(d *deadLetter) any { return d.LastSeen }},
		{Name: "count", Title: "COUNT", Right: true, Value: func(d *deadLetter) any { return d.Count }},
		{Name: "accountId", Title: accountTitle, Value: func(d *deadLetter) any { return d.AccountID }},
		{Name: "orderId", Title: orderTitle, Value: func(d *deadLetter) any { return d.OrderID }},
		oldText, newText,
		{Name: "reason", Title: "REASON", Value: func(d *deadLetter) any { return d.Reason }},
		{Name: "chargeId", Value: func(d *deadLetter) any { return d.ChargeID }},
		{Name: "billingPeriod", Value: func(d *deadLetter) any { return d.Period }},
		{Name: "stripeCustomerId", Value: func(d *deadLetter) any { return d.CustomerID }},
		{Name: "origin", Value: func(d *deadLetter) any { return d.Origin }},
		{Name: "bytes", Value: func(d *deadLetter) any { return d.SizeBytes }},
		{Name: "firstSeenAt", Value: func(d *deadLetter) any { return d.FirstSeen }},
		{Name: "actor", Value: func(d *deadLetter) any { return d.Actor }},
		{Name: "note", Value: func(d *deadLetter) any { return d.Note }},
		{Name: "reasonCode", Value: func(d *deadLetter) any { return d.ReasonCode }},
		{Name: "chargeState", Value: func(d *deadLetter) any { return d.ChargeState }},
		oldMinor, oldCurrency, newMinor, newCurrency,
	}
}

// GetIdentityTitles returns the titles of the account and order columns. The one that does not identify a charge is empty, which hides it in a table.
func GetIdentityTitles(identity event.Identity) (account, order string) {
	if identity == event.ByOrder {
		return "", "ORDER"
	}
	return "ACCOUNT", ""
}

// TotalColumns are the columns of the totals by state and currency.
var TotalColumns = []output.Column[Total]{
	{Name: "state", Title: "STATE", Value: func(t *Total) any { return t.State }},
	{Name: "charges", Title: "CHARGES", Right: true, Value: func(t *Total) any { return t.Charges }},
	{Title: "AMOUNT", Right: true, Value: func(t *Total) any { return money.Format(t.AmountMinor, t.Currency) }},
	{Name: "amountCents", Value: func(t *Total) any { return t.AmountMinor }},
	{Name: "currency", Value: func(t *Total) any { return t.Currency }},
}

// IncidentColumns are the columns of a list of incidents.
var IncidentColumns = []output.Column[ledger.Incident]{
	{Name: "recordedAt", Title: "RECORDED", Value: func(i *ledger.Incident) any { return i.RecordedAt }},
	{Name: "kind", Title: "KIND", Value: func(i *ledger.Incident) any { return string(i.Kind) }},
	{Name: "source", Title: "SOURCE", Value: func(i *ledger.Incident) any { return i.Source }},
	{Name: "partition", Title: "PARTITION", Value: func(i *ledger.Incident) any { return i.Partition }},
	{Name: "from", Title: "FROM", Right: true, Value: func(i *ledger.Incident) any { return i.From }},
	{Name: "to", Title: "TO", Right: true, Value: func(i *ledger.Incident) any {
		if i.Kind == checkpoint.Recreated {
			return nil // the last sequence number of the deleted log is unknown
		}
		return i.To
	}},
	{Name: "note", Title: "NOTE", Value: func(i *ledger.Incident) any { return i.Note }},
}

// PartitionColumns are the columns of a list of partitions.
var PartitionColumns = []output.Column[processor.PartitionStatus]{
	{Name: "partition", Title: "PARTITION", Value: func(p *processor.PartitionStatus) any { return p.Partition }},
	{Name: "owner", Title: "OWNER", Value: func(p *processor.PartitionStatus) any { return p.Owner }},
	{Name: "checkpoint", Value: func(p *processor.PartitionStatus) any { return p.Checkpoint }},
	{Name: "end", Value: func(p *processor.PartitionStatus) any { return p.End }},
	{Title: "CHECKPOINT", Right: true, Value: func(p *processor.PartitionStatus) any { return omitUnsetSequence(p.Checkpoint) }},
	{Title: "END", Right: true, Value: func(p *processor.PartitionStatus) any { return omitUnsetSequence(p.End) }},
	{Name: "lag", Title: "LAG", Right: true, Value: func(p *processor.PartitionStatus) any { return p.Lag }},
}

// omitUnsetSequence turns the sequence number -1, which means none, into an empty cell.
func omitUnsetSequence(n int64) any {
	if n < 0 {
		return nil
	}
	return n
}

// DifferenceColumns are the columns of a list of differences between the ledger and Stripe.
var DifferenceColumns = []output.Column[billing.Difference]{
	{Name: "kind", Title: "DIFFERENCE", Value: func(d *billing.Difference) any { return d.Kind }},
	{Name: "chargeId", Title: "CHARGE", Value: func(d *billing.Difference) any { return d.ChargeID }},
	{Name: "stripeCustomerId", Title: "CUSTOMER", Value: func(d *billing.Difference) any { return d.CustomerID }},
	{Name: "paymentId", Title: "PAYMENT", Value: func(d *billing.Difference) any { return d.PaymentID }},
	{Title: "AMOUNT", Right: true, Value: func(d *billing.Difference) any { return money.Format(d.AmountMinor, d.Currency) }},
	{Name: "amountCents", Value: func(d *billing.Difference) any { return d.AmountMinor }},
	{Name: "currency", Value: func(d *billing.Difference) any { return d.Currency }},
	{Name: "repaired", Title: "REPAIRED", Value: func(d *billing.Difference) any { return d.Repaired }},
	{Name: "detail", Title: "DETAIL", Value: func(d *billing.Difference) any { return d.Detail }},
}
