package paylink_test

import (
	"encoding/json/v2"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var screenshots = flag.String("screenshots", "", "save each page in this directory, at the width of a phone")

func TestInChromium(t *testing.T) {
	f := newFixture(t)
	chromium, err := child.Program{Name: "chromium"}.Find(t.Context())
	require.NoError(t, err)
	config := map[string]string{"chromium": chromium, "screenshots": *screenshots, "merchant": merchantName}
	expectedAttempts := map[string]int{}
	for name, customer := range map[string]struct {
		id           string
		attemptCount int
	}{"authenticate": {"cus_3ds_1", 2}, "abandon": {"cus_3ds_2", 3}, "doubleClick": {"cus_3ds_3", 2}, "newCard": {"cus_hard", 2}, "noCard": {"cus_nomethod", 2}} {
		id, link := f.chargeCustomer(customer.id)
		config[name], expectedAttempts[id] = link, customer.attemptCount
	}
	f.sim.SetLatency(stripesim.Latency{Payment: 500 * time.Millisecond}) // so that the second click interrupts the first request
	encoded, err := json.Marshal(config)
	require.NoError(t, err)
	spec, err := child.NewNodeSpec(t.Context(), "browser/paylink.js", string(encoded))
	require.NoError(t, err)
	require.NoError(t, child.Run(t.Context(), spec))

	for id, attemptCount := range expectedAttempts {
		c := f.getCharge(id)
		require.Equal(t, billing.Succeeded, c.State, c.CustomerID)
		require.Equal(t, attemptCount, c.GetAttemptNumber(), c.CustomerID)
	}
	require.Len(t, f.sim.Payments(), len(expectedAttempts))
	require.Len(t, f.sim.Intents(), len(expectedAttempts))
}
