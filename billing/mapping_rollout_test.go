package billing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/event"
)

func TestEventDecodedBeforeAMappingIsPublishedIsNotChargedUnderItsOldID(t *testing.T) {
	env := newEnvironment(t, withSource("billing"))
	instance, charged := env.startInstance(), newRequest("charged", "cus_a", 1000)
	instance.handleRequest(charged)
	waiting := newRequest("waiting", "cus_b", 2000)
	decoded := newDecodedEvent(event.Record{Raw: waiting.JSON(), Request: waiting}, "billing/0#2")

	published := billing.NewSourceSettings(env.config.Options)
	published.Mapping = `.accountId += "/new"`
	require.NoError(t, env.config.Ledger.PublishSettings(t.Context(), "billing", published))
	instance.ExpireControls()

	require.NoError(t, instance.HandleRecord(instance.ctx, allowConfirm, decoded, 0))
	require.False(t, env.getCharge(waiting).Exists())
	require.Contains(t, env.getDeadLetter(waiting).Reason, "EHBILLING_EVENT_MAPPING")
	// An event whose charge exists is still a duplicate.
	require.Equal(t, billing.Succeeded, instance.handleRequest(charged).State)
	require.Empty(t, env.getDeadLetter(charged).ID)
	env.requirePaid(1000)
}
