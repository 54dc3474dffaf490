package billing_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/operator"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestOnlySavedMethodIsUsedWhenThereIsNoDefault(t *testing.T) {
	env := newEnvironment(t)
	env.config.RetrySchedule = nil // or the poll could retry the charge before the operator does
	instance := env.startInstance()
	instance.handleRequest(newRequest("default", "cus_ok", 1000))
	require.Empty(t, env.listRequests(stripesim.ListMethods), "a customer with a default needs no further request")

	env.sim.FailRequest(stripesim.Match{Op: stripesim.ListMethods}, http.StatusInternalServerError)
	require.Equal(t, "pm_saved", instance.handleRequest(newRequest("saved", "cus_saved", 2000)).MethodID)

	several := newRequest("several", "cus_several", 3000)
	c := instance.handleRequest(several)
	require.Equal(t, billing.Failed, c.State)
	require.Equal(t, billing.ReasonNoPaymentMethod, c.ReasonCode)
	require.Contains(t, c.Reason, "several saved methods")
	env.requirePaid(1000, 2000)

	env.sim.SetCustomer("cus_several", stripesim.SavedOnly)
	_, err := env.newOperator().Retry(t.Context(), several.ChargeID, operator.ActionOptions{})
	require.NoError(t, err)
	require.Equal(t, c.IntentID, env.waitForState(several, billing.Succeeded).IntentID)
}

func TestKeyWithoutPaymentMethodPermissionIsNotAnOutage(t *testing.T) {
	env := newEnvironment(t)
	env.sim.AddKey(stripesim.Key, stripesim.ListMethods)
	instance := env.startInstance()
	c := instance.handleRequest(newRequest("saved", "cus_saved", 2000))
	require.Equal(t, billing.ReasonNoPaymentMethod, c.ReasonCode)
	require.Contains(t, c.Reason, `"Payment Methods: read"`)
	require.Equal(t, billing.Succeeded, instance.handleRequest(newRequest("default", "cus_ok", 1000)).State)
	require.NoError(t, env.waitForHealth("stripe", true))
}
