package ledger

import (
	"context"
	"encoding/json/v2"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// SaveScan implements billing.ControlStore.
func (l *Ledger) SaveScan(ctx context.Context, scan billing.Scan, storedStartedAt, serverStart time.Time) (bool, error) {
	text, err := json.Marshal(scan)
	if err != nil {
		return false, err
	}
	count, err := l.queries.SaveScan(ctx, db.SaveScanParams{
		Scan: text, Repair: int32(scan.Repair), ServerStart: serverStart, StoredStartedAt: storedStartedAt.Format(time.RFC3339Nano),
		StartedAt: scan.StartedAt, IsNew: !scan.StartedAt.Equal(storedStartedAt),
	})
	return count == 1, err
}

// SaveExternalPayments implements billing.ExternalPaymentStore.
func (l *Ledger) SaveExternalPayments(ctx context.Context, payments []billing.Payment, voidIDs []string) error {
	params := db.SaveExternalPaymentsParams{VoidIds: voidIDs}
	for _, p := range payments {
		params.Ids, params.IntentIds, params.Created = append(params.Ids, p.ID), append(params.IntentIds, p.IntentID), append(params.Created, p.Created)
		params.CustomerIds, params.Currencies = append(params.CustomerIds, p.CustomerID), append(params.Currencies, p.Currency)
		params.Amounts = append(params.Amounts, p.AmountMinor)
	}
	return l.queries.SaveExternalPayments(ctx, params)
}

// DeleteRefundedPayments implements billing.ExternalPaymentStore.
func (l *Ledger) DeleteRefundedPayments(ctx context.Context, refunds []billing.Reversal) error {
	var params db.DeleteRefundedPaymentsParams
	for _, refund := range refunds {
		params.Ids, params.Amounts = append(params.Ids, refund.PaymentID), append(params.Amounts, refund.AmountMinor)
	}
	return l.queries.DeleteRefundedPayments(ctx, params)
}

// FindExternalPayment implements billing.ExternalPaymentStore. It shares a statement with other callers.
func (l *Ledger) FindExternalPayment(ctx context.Context, query billing.ExternalPaymentQuery) (billing.ExternalPayment, error) {
	return l.externalPayments.submit(ctx, query)
}

func (l *Ledger) findExternalPaymentBatch(ctx context.Context, queries []billing.ExternalPaymentQuery) ([]billing.ExternalPayment, error) {
	var params db.FindExternalPaymentsParams
	for i, q := range queries {
		params.Indexes, params.ChargeIds = append(params.Indexes, int32(i)), append(params.ChargeIds, q.ChargeID)
		params.CustomerIds, params.Currencies = append(params.CustomerIds, q.CustomerID), append(params.Currencies, q.Currency)
		params.Amounts, params.Starts, params.Inserts = append(params.Amounts, q.AmountMinor), append(params.Starts, q.From), append(params.Inserts, q.IsInsert)
	}
	rows, err := l.queries.FindExternalPayments(ctx, params)
	payments := make([]billing.ExternalPayment, len(queries))
	for _, row := range rows {
		payments[row.QueryIndex] = toExternalPayment(row.ExternalPayment)
	}
	return payments, err
}

// LinkExternalPayments implements billing.ExternalPaymentStore.
func (l *Ledger) LinkExternalPayments(ctx context.Context, links []billing.PaymentLink) (int, error) {
	var params db.LinkExternalPaymentsParams
	for _, link := range links {
		params.Ids, params.OldChargeIds = append(params.Ids, link.Payment.ID), append(params.OldChargeIds, link.Payment.ChargeID)
		params.ChargeIds = append(params.ChargeIds, link.ChargeID)
	}
	count, err := l.queries.LinkExternalPayments(ctx, params)
	return int(count), err
}

// GetMatchGroups implements billing.ExternalPaymentStore.
func (l *Ledger) GetMatchGroups(ctx context.Context, terms []billing.Terms, states []billing.State) (map[billing.Terms]billing.MatchGroup, error) {
	all := toTermColumns(terms)
	params := db.ListChargesWithExternalPaymentsParams{CustomerIds: all.CustomerIds, Currencies: all.Currencies, Amounts: all.Amounts}
	for _, state := range states {
		params.States = append(params.States, string(state))
	}
	charges, err := toCharges(l.queries.ListChargesWithExternalPayments(ctx, params))
	groups := map[billing.Terms]billing.MatchGroup{}
	if err != nil || len(charges) == 0 {
		return groups, err
	}
	var matched []billing.Terms
	for _, c := range charges {
		group, found := groups[billing.GetTerms(c.ChargeRequest)]
		if !found {
			matched = append(matched, billing.GetTerms(c.ChargeRequest))
		}
		group.Charges = append(group.Charges, c)
		groups[billing.GetTerms(c.ChargeRequest)] = group
	}
	rows, err := l.queries.ListExternalPayments(ctx, toTermColumns(matched))
	for _, row := range rows {
		payment := toExternalPayment(row)
		group := groups[payment.Terms()]
		group.Payments = append(group.Payments, payment)
		groups[payment.Terms()] = group
	}
	return groups, err
}

func (l *Ledger) listMatchingPayments(ctx context.Context, c billing.Charge) ([]billing.ExternalPayment, error) {
	terms := billing.GetTerms(c.ChargeRequest)
	groups, err := l.GetMatchGroups(ctx, []billing.Terms{terms}, billing.States)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	controls, err := l.GetControls(ctx)
	return groups[terms].ListPaymentsOfCharge(c.ChargeID, controls), err
}

func toTermColumns(terms []billing.Terms) (columns db.ListExternalPaymentsParams) {
	for _, t := range terms {
		columns.CustomerIds, columns.Currencies = append(columns.CustomerIds, t.CustomerID), append(columns.Currencies, t.Currency)
		columns.Amounts = append(columns.Amounts, t.AmountMinor)
	}
	return columns
}

func toExternalPayment(row db.ExternalPayment) billing.ExternalPayment {
	return billing.ExternalPayment{
		ID: row.ID, IntentID: row.IntentID, CustomerID: row.CustomerID, Currency: row.Currency, AmountMinor: row.AmountMinor,
		Created: row.CreatedAt, External: true, ChargeID: row.ChargeID,
	}
}
