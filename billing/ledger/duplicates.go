package ledger

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// RecordDuplicates implements billing.ChargeStore.
func (l *Ledger) RecordDuplicates(ctx context.Context, occurrences []billing.Occurrence) ([]int, error) {
	if len(occurrences) != 1 {
		return l.recordDuplicates(ctx, occurrences)
	}
	// Concurrent calls with one occurrence each are batched.
	if skippable, err := l.duplicates.submit(ctx, occurrences[0]); !skippable {
		return nil, err
	}
	return []int{0}, nil
}

func (l *Ledger) recordDuplicateBatch(ctx context.Context, occurrences []billing.Occurrence) ([]bool, error) {
	indexes, err := l.recordDuplicates(ctx, occurrences)
	skippable := make([]bool, len(occurrences))
	for _, index := range indexes {
		skippable[index] = true
	}
	return skippable, err
}

// duplicateKey holds the fields that the SQL function record_duplicates compares.
type duplicateKey struct {
	chargeID, accountID, orderID, currency, customerID string
	// These are empty if the event omits them.
	description, unitCount, methodID string
	amountMinor                      int64
}

// recordDuplicates sends one row for each distinct request, so many copies of one event add little database load.
func (l *Ledger) recordDuplicates(ctx context.Context, occurrences []billing.Occurrence) (skippable []int, err error) {
	newColumn := func() []string { return make([]string, 0, len(occurrences)) }
	params := db.RecordDuplicatesParams{
		Ids: newColumn(), AccountIds: newColumn(), OrderIds: newColumn(), Currencies: newColumn(), CustomerIds: newColumn(), Origins: newColumn(),
	}
	rowByKey := make(map[duplicateKey]int, len(occurrences))
	indexes := make([][]int, 0, len(occurrences)) // for each row, the indexes of its occurrences
	for index, occurrence := range occurrences {
		request := occurrence.Request
		key := duplicateKey{
			request.ChargeID, request.AccountID, request.OrderID, request.Currency, request.CustomerID,
			request.Description, "", request.PaymentMethodID, request.AmountMinor,
		}
		if request.Units != nil {
			key.unitCount = strconv.FormatInt(*request.Units, 10)
		}
		if row, seen := rowByKey[key]; seen {
			indexes[row] = append(indexes[row], index)
			continue
		}
		rowByKey[key], indexes = len(indexes), append(indexes, []int{index})
		params.Ids, params.Amounts = append(params.Ids, key.chargeID), append(params.Amounts, key.amountMinor)
		params.AccountIds, params.OrderIds = append(params.AccountIds, key.accountID), append(params.OrderIds, key.orderID)
		params.Currencies, params.CustomerIds = append(params.Currencies, key.currency), append(params.CustomerIds, key.customerID)
		params.Descriptions, params.UnitCounts = append(params.Descriptions, key.description), append(params.UnitCounts, key.unitCount)
		params.MethodIds = append(params.MethodIds, key.methodID)
	}
	var origins []string
	for _, group := range indexes {
		origins = origins[:0]
		for _, index := range group {
			origins = append(origins, occurrences[index].Origin)
		}
		params.Origins = append(params.Origins, strings.Join(origins, "\n"))
	}
	rows, err := l.queries.RecordDuplicates(ctx, params)
	for _, row := range rows {
		skippable = append(skippable, indexes[row]...)
	}
	return skippable, err
}

// compactDuplicates keeps a count and the latest origins for each charge. A long backlog is left to later calls.
func (l *Ledger) compactDuplicates(ctx context.Context) error {
	const maxDuration = 5 * time.Second
	for startedAt := time.Now(); time.Since(startedAt) < maxDuration; {
		rowCount, err := l.queries.CompactDuplicates(ctx, db.CompactDuplicatesParams{RowLimit: billing.BatchSize, MaxOrigins: maxOccurrences})
		if err != nil || rowCount < billing.BatchSize {
			return err
		}
	}
	return nil
}
