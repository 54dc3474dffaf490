package cli

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/notify"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func getLinkPage(t *testing.T, link string) string {
	t.Helper()
	response, err := http.Get(link)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return string(body)
}

func TestNotificationsHaveTheFieldsForReminders(t *testing.T) {
	t.Parallel()
	outcomes := make(chan notify.Outcome, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message notify.Message
		if json.UnmarshalRead(r.Body, &message) == nil {
			outcomes <- message.Data
		}
	}))
	defer receiver.Close()
	byAttempt := map[int]notify.Outcome{}
	waitForAttempt := func(attempt int) notify.Outcome {
		for byAttempt[attempt].ID == "" {
			select {
			case outcome := <-outcomes:
				byAttempt[outcome.Attempt] = outcome
			case <-time.After(child.Timeout):
				t.Fatalf("no notification of attempt %d", attempt)
			}
		}
		return byAttempt[attempt]
	}
	links, err := stack.NewLinkSettings()
	require.NoError(t, err)
	env := stack.New(t, stack.Config{Partitions: 1})
	instance := env.StartInstance("a", links, stack.Settings{
		"NOTIFY_URL": receiver.URL, "NOTIFY_SECRET": "c2VjcmV0LW9mLXR3ZW50eS1mb3VyLWJ5dGVz", "RETRY_SCHEDULE": "1s", "LOG_LEVEL": "debug",
	})
	env.Publish(stack.NewUsage("cus_soft", 1250))

	first, last := waitForAttempt(1), waitForAttempt(2)
	require.False(t, first.Final)
	require.NotNil(t, first.NextRetryAt)
	require.True(t, last.Final)
	require.Nil(t, last.NextRetryAt)
	printed := strings.TrimSpace(env.RunCommand("charges", "link", first.ID))
	for _, link := range []string{first.PaymentURL, last.PaymentURL, printed} {
		require.Contains(t, getLinkPage(t, link), "Example Ltd")
	}
	require.Contains(t, env.RunCommand("charges", "link", first.ID, "--output", "json"), `"expiresAt"`)

	env.Stripe.SetCustomer("cus_soft", stripesim.Pays)
	paid := waitForAttempt(3)
	require.EqualValues(t, "succeeded", paid.State)
	require.Empty(t, paid.PaymentURL)
	require.Contains(t, getLinkPage(t, printed), "Paid")
	require.Contains(t, env.RunCommand("explain", first.ID), "new payment method")
	require.NotContains(t, instance.Output(), "/pay/")
	for id, message := range map[string]string{first.ID: `state is "succeeded"`, "chg_none": `no charge "chg_none"`} {
		require.ErrorContains(t, env.TryCommand(stack.Command{Args: []string{"charges", "link", id}}).Err(), message)
	}
}

func TestLinkNeedsPublicURL(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	env.StartInstance("a")
	env.Send(stack.NewUsage("cus_hard", 1250).Message())
	env.WaitForStates(map[string]int{"declined": 1})
	require.ErrorContains(t, env.TryCommand(stack.Command{Args: []string{"charges", "link", env.Charges()[0].ID}}).Err(), "EHBILLING_PUBLIC_URL")
}
