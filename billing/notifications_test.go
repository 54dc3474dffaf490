package billing_test

import (
	"encoding/json/v2"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
	"github.com/ehbilling/ehbilling/billing/notify"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// startNotifier returns a function that counts the delivered notifications by type.
func (env *environment) startNotifier() (countByType func() map[string]int) {
	var mu sync.Mutex
	counts := map[string]int{}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message notify.Message
		if err := json.UnmarshalRead(r.Body, &message); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		counts[message.Type]++
	}))
	env.Cleanup(receiver.Close)
	notifier, err := notify.New(env.Context(), env.config.Ledger.(*ledger.Ledger), receiver.URL, func() string { return "c2VjcmV0" }, env.config.Log)
	require.NoError(env, err)
	var running sync.WaitGroup
	running.Go(func() { notifier.Run(env.Context()) })
	env.Cleanup(running.Wait)
	return func() map[string]int {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(counts)
	}
}

func TestFailuresThatAnAccountWideErrorExplainsAreNotNotified(t *testing.T) {
	env := newEnvironment(t)
	countByType, instance := env.startNotifier(), env.startInstance()
	env.sim.RejectAll(stripesim.CreateIntent, http.StatusBadRequest, "Restricted.")
	handleRequests("a", 1, instance)
	env.waitUntil(func() bool { return countByType()["charge.failed"] == 1 }, "a single rejection is not delayed")

	handleRequests("b", billing.AccountErrorCustomerCount-2, instance)
	require.Never(t, func() bool { return countByType()["charge.failed"] > 1 }, 2*time.Second, 100*time.Millisecond)
	handleRequests("c", 1, instance)
	env.waitUntil(func() bool {
		return env.database.Exec(t.Context(), "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM notifications); END $$") == nil
	})
	require.Equal(t, 1, countByType()["charge.failed"])
	require.GreaterOrEqual(t, countByType()["charge.held"], billing.AccountErrorCustomerCount)
}

func TestDelayedFailuresAreNotifiedAfterASuccessOrATimeout(t *testing.T) {
	env := newEnvironment(t)
	countByType, instance := env.startNotifier(), env.startInstance()
	stopRejecting := env.sim.RejectAll(stripesim.CreateIntent, http.StatusBadRequest, "Rejected.")
	handleRequests("a", 3, instance)
	require.NoError(t, env.database.Exec(t.Context(), "UPDATE notifications SET due_at = due_at - interval '5 minutes' WHERE tries = 0"))
	env.waitUntil(func() bool { return countByType()["charge.failed"] >= 3 })

	handleRequests("b", 3, instance)
	stopRejecting()
	handleRequests("ok", 1, instance)
	env.waitUntil(func() bool { return countByType()["charge.failed"] >= 6 })
}
