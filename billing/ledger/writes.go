package ledger

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// bulkStore implements billing.BulkChargeStore on the pool or on one transaction.
type bulkStore struct{ queries *db.Queries }

// WriteCharge implements billing.ChargeStore.
func (l *Ledger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	return l.writes.submit(ctx, write)
}

func getWriteKey(write billing.ChargeWrite) string { return write.Charge.ChargeID }

func (b bulkStore) WriteCharges(ctx context.Context, writes []billing.ChargeWrite) ([]billing.WriteResult, error) {
	return b.writeWithinCaps(ctx, writes, make([]bool, len(writes)))
}

// WithTransaction implements billing.ChargeStore.
func (l *Ledger) WithTransaction(ctx context.Context, change func(billing.BulkChargeStore) error) error {
	return l.runTransaction(ctx, func(tx bulkStore) error { return change(tx) })
}

func (l *Ledger) runTransaction(ctx context.Context, change func(bulkStore) error) error {
	// The cap check needs a new snapshot for each statement, whatever the server's default isolation level.
	return pgx.BeginTxFunc(ctx, l.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return change(bulkStore{db.New(tx)})
	})
}

// WriteCharges implements billing.BulkChargeStore.
func (l *Ledger) WriteCharges(ctx context.Context, writes []billing.ChargeWrite) (results []billing.WriteResult, err error) {
	var capped db.GetCapUsageParams
	for _, write := range writes {
		if c := write.Charge; write.CustomerCap != 0 {
			capped.Ids, capped.CustomerIds = append(capped.Ids, c.ChargeID), append(capped.CustomerIds, c.CustomerID)
			capped.Periods, capped.Currencies = append(capped.Periods, c.Period), append(capped.Currencies, c.Currency)
		}
	}
	if capped.Ids == nil {
		return bulkStore{l.queries}.WriteCharges(ctx, writes)
	}
	for _, state := range billing.States {
		if state.CountsTowardCap() {
			capped.CountedStates = append(capped.CountedStates, string(state))
		}
	}
	err = l.runTransaction(ctx, func(tx bulkStore) error {
		if err := tx.queries.LockCustomers(ctx, capped.CustomerIds); err != nil {
			return err
		}
		rows, err := tx.queries.GetCapUsage(ctx, capped)
		if err != nil {
			return err
		}
		customerMinor, ownMinor := map[[3]string]int64{}, map[[4]string]int64{}
		for _, row := range rows {
			customerMinor[[3]string{row.CustomerID, row.Period, row.Currency}] += row.AmountMinor
			ownMinor[[4]string{row.CustomerID, row.Period, row.Currency, row.ChargeID}] = row.AmountMinor
		}
		results, err = tx.writeWithinCaps(ctx, writes, billing.FindWritesOverCap(writes, func(c billing.Charge) billing.CapUsage {
			return billing.CapUsage{
				CustomerMinor: customerMinor[[3]string{c.CustomerID, c.Period, c.Currency}],
				OwnMinor:      ownMinor[[4]string{c.CustomerID, c.Period, c.Currency, c.ChargeID}],
			}
		}))
		return err
	})
	return results, err
}

func (b bulkStore) writeWithinCaps(ctx context.Context, writes []billing.ChargeWrite, overCap []bool) ([]billing.WriteResult, error) {
	results := make([]billing.WriteResult, len(writes))
	indexes := make(map[string]int, len(writes))
	rows := make([]writeRow, 0, len(writes))
	var params db.WriteChargesParams
	for i := range writes {
		if results[i].OverCap = overCap[i]; !results[i].OverCap {
			indexes[writes[i].Charge.ChargeID] = i
		}
	}
	// Every statement locks its rows in the same order, so that two cannot deadlock.
	for _, id := range slices.Sorted(maps.Keys(indexes)) {
		write := &writes[indexes[id]]
		if rows = append(rows, toWriteRow(write)); write.Expected.State != "" {
			params.UpdatedIds = append(params.UpdatedIds, id)
		}
	}
	if len(rows) == 0 {
		return results, nil
	}
	var err error
	if params.Writes, err = json.Marshal(rows, json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, err
	}
	written, err := b.queries.WriteCharges(ctx, params)
	for _, row := range written {
		results[indexes[row.ChargeID]] = billing.WriteResult{Written: true, ScanWatermark: billing.Watermark{Time: row.Watermark, ServerStart: row.ServerStart}}
	}
	return results, err
}

// writeRow is one record of the JSON input of the SQL function write_charges. Zero values are omitted, because
// parsing a field costs the server more than storing it.
//
// A new column of charges needs a field here, in toWriteRow and in toCharge, and a migration that replaces
// write_charges. Copy the function from the last migration that defines it.
type writeRow struct {
	ID                string              `json:"id"`
	AccountID         string              `json:"account_id"`
	OrderID           string              `json:"order_id"`
	Period            string              `json:"period"`
	AmountMinor       int64               `json:"amount_minor"`
	Currency          string              `json:"currency"`
	CustomerID        string              `json:"customer_id"`
	PaymentMethodID   string              `json:"named_method_id"`
	Description       string              `json:"description"`
	Units             *int64              `json:"units"`
	StripeOptions     *string             `json:"stripe_options"`
	State             billing.State       `json:"state"`
	ReasonCode        string              `json:"reason_code"`
	Reason            string              `json:"reason"`
	Source            string              `json:"source"`
	Review            billing.Review      `json:"review"`
	ReplacedMethodID  string              `json:"replaced_method_id"`
	Adjustment        *billing.Adjustment `json:"adjustment"`
	Collection        *billing.Collection `json:"collection"`
	DisputeStatus     string              `json:"dispute_status"`
	MinGrowthBaseline int64               `json:"min_growth_baseline"`
	Attempt           int                 `json:"attempt"`
	IntentID          string              `json:"intent_id"`
	IntentCreated     time.Time           `json:"intent_created_at"`
	MethodID          string              `json:"method_id"`
	BaselineChargeID  string              `json:"baseline"`
	RetryCount        int                 `json:"retries"`
	RetryAt           time.Time           `json:"retry_at"`
	DueAt             time.Time           `json:"due_at"`
	PaidAt            time.Time           `json:"paid_at"`
	RefundedMinor     int64               `json:"refunded_minor"`
	Disputed          bool                `json:"disputed"`
	EnqueuedAt        time.Time           `json:"enqueued_at"`
	CreatedAt         time.Time           `json:"created_at"`
	ChangedAt         time.Time           `json:"changed_at"`
	ExpectedState     billing.State       `json:"expect_state"`
	ExpectedAttempt   int                 `json:"expect_attempt"`
	ExpectedIntentID  string              `json:"expect_intent_id"`
	Action            billing.Action      `json:"action"`
	Actor             string              `json:"actor"`
	Note              string              `json:"note"`
	Origin            string              `json:"origin"`
	RequestID         string              `json:"request_id"`
}

func toWriteRow(write *billing.ChargeWrite) writeRow {
	c, entry := &write.Charge, &write.Entry
	return writeRow{
		ID: c.ChargeID, AccountID: c.AccountID, OrderID: c.OrderID, Period: c.Period, AmountMinor: c.AmountMinor,
		Currency: c.Currency, CustomerID: c.CustomerID, PaymentMethodID: c.PaymentMethodID, Description: c.Description, Units: c.Units,
		State: c.State, ReasonCode: string(c.ReasonCode), Reason: c.Reason, Attempt: c.Attempt, IntentID: c.IntentID, IntentCreated: c.IntentCreated,
		MethodID: c.MethodID, BaselineChargeID: c.BaselineChargeID, RetryCount: c.RetryCount, RetryAt: c.RetryAt, DueAt: c.DueAt, PaidAt: c.PaidAt,
		RefundedMinor: c.RefundedMinor, Disputed: c.Disputed, EnqueuedAt: c.EnqueuedAt, CreatedAt: c.CreatedAt, ChangedAt: c.ChangedAt,
		Source: c.Source, Review: c.Review, ReplacedMethodID: c.ReplacedMethodID, MinGrowthBaseline: write.MinGrowthBaseline,
		Adjustment: c.Adjustment, DisputeStatus: c.DisputeStatus, StripeOptions: encodeStripeOptions(write), Collection: &c.Collection,
		ExpectedState: write.Expected.State, ExpectedAttempt: write.Expected.Attempt, ExpectedIntentID: write.Expected.IntentID,
		Action: entry.Action, Actor: entry.Actor, Note: entry.Note, Origin: entry.Origin, RequestID: entry.RequestID,
	}
}
