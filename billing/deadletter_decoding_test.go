package billing_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/event/jq"
)

func TestDeadLettersOfALargeMappedEventDoNotEachStoreIt(t *testing.T) {
	mapping, err := jq.Compile(`range(.count) | {accountId: ., stripeCustomerId: "cus_1", billingPeriod: "2026-10", amountCents: 5, currency: "jpy"}`)
	require.NoError(t, err)
	mappingRules := event.Rules{Scope: "default", Identity: event.ByAccount, PeriodKind: event.Month, Currency: "usd", Mapping: mapping}
	decodeOutputs := func(count int) []event.Record {
		records := mappingRules.DecodeMessage(fmt.Appendf(nil, `{"count":%d,"padding":%q}`, count, strings.Repeat("x", 500_000)), nil)
		require.Len(t, records, count)
		return records
	}
	small := decodeOutputs(2)[1]
	require.Len(t, billing.NewDeadLetter(mappingRules, small).Raw, len(small.Raw))

	conflictIDs, rejected := map[string]bool{}, map[string]billing.DeadLetter{}
	for _, record := range decodeOutputs(40) {
		conflict := billing.NewDeadLetter(mappingRules, record)
		conflictIDs[conflict.ID] = true
		require.Less(t, len(conflict.Raw), 200)
		decoded := conflict.Decode(mappingRules)
		require.Len(t, decoded, 1)
		require.Equal(t, record.Request, decoded[0].Request)

		record.Err = errors.New("a newer mapping gives it another charge id")
		deadLetter := billing.NewDeadLetter(mappingRules, record)
		rejected[deadLetter.ID] = deadLetter
	}
	require.Len(t, conflictIDs, 40)
	require.Len(t, rejected, 1)
	for _, deadLetter := range rejected {
		require.Len(t, deadLetter.Decode(mappingRules), 40)
	}
}
