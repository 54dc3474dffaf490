package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// replaceRole returns databaseURL with role as its user, and a password that must never be printed.
func replaceRole(t *testing.T, databaseURL, role string) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	u.User = url.UserPassword(role, "hunter2")
	return u.String()
}

func requireGetOK(t *testing.T, instance *stack.Instance, path string) string {
	t.Helper()
	status, body, err := instance.Get(t.Context(), path)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, body)
	return body
}

func TestInstanceStartedDuringAnOutageIsLiveAndRecovers(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	database := netfault.New(t, env.Database.Server.Addr())
	database.SetDown(true)
	env.Settings["DATABASE_URL"] = postgres.URL(database.Addr(), env.Database.Name)
	instance, stopped := env.LaunchInstance("a"), env.LaunchInstance("b")
	env.RequireNoError(instance.WaitUntilUnready(t.Context(), "EHBILLING_DATABASE_URL"))
	requireGetOK(t, instance, "/livez")
	require.Contains(t, requireGetOK(t, instance, "/metrics"), `ehbilling_dependency_up{dependency="ledger"} 0`)
	env.RequireNoError(stopped.WaitUntilUnready(t.Context(), "EHBILLING_DATABASE_URL"))
	env.StopInstance(stopped)

	env.WaitForLog(instance, "dependency is down")
	require.Equal(t, 1, strings.Count(instance.Output(), "dependency is down"))
	database.SetDown(false)
	env.RequireNoError(instance.WaitUntilReady(t.Context()))
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.RequireChargedOnce()
	// The instance now uses the other dependencies, whose requests can time out under CPU load.
	require.Equal(t, 1, strings.Count(instance.Output(), `"dependency is down","dependency":"ledger"`))
	for line := range strings.Lines(instance.Output()) {
		require.NotEmpty(t, decoded[map[string]any](t, line)["msg"])
	}
}

func TestInvalidSettingStopsTheInstanceAndIsNamed(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	running := env.StartInstance("a")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.RequireChargedOnce()
	empty := postgres.New(t).URL()
	for _, c := range []struct {
		expected string
		changes  []string
	}{
		{"EHBILLING_DATABASE_URL", []string{"DATABASE_URL=" + replaceRole(t, env.Database.URL(), "nobody")}},
		{"EHBILLING_DATABASE_URL", []string{"DATABASE_URL=" + env.Database.Server.URL("absent")}},
		{"ehbilling migrate", []string{"DATABASE_URL=" + empty, "MIGRATE=false"}},
		{"checkpoints reset", []string{"DATABASE_URL=" + empty}},
		{"EHBILLING_IDENTITY", []string{"IDENTITY=order"}},
		{"EHBILLING_HTTP_ADDR", []string{"HTTP_ADDR=" + running.Addr}},
		{"EHBILLING_EVENTHUB_CONNECTION_STRING", []string{"EVENTHUB_CONNECTION_STRING=" + hub.ConnectionString(env.Hub.Addr, "hunter2")}},
	} {
		log := newShell(env).with("INSTANCE_ID=b", "HTTP_ADDR=off").with(c.changes...).requireExit(t, exitUsage, "run")
		require.Contains(t, log, c.expected)
		require.NotContains(t, log, "hunter2")
	}
}

func TestDrainWaitsForAConfirmInFlightUnlessSignaledAgain(t *testing.T) {
	t.Parallel()
	// Neither the held confirm nor the drain may time out before the second signal.
	env := stack.New(t, stack.Config{Partitions: 1, Settings: stack.Settings{"STRIPE_TIMEOUT": "3m", "OWNERSHIP_EXPIRY": "5m", "DRAIN_TIMEOUT": "4m"}})
	for _, expected := range []int{exitOK, exitFailed} {
		instance := env.StartInstance("a")
		reply := env.Stripe.HoldReply(stripesim.Match{Op: stripesim.ConfirmIntent})
		env.Publish(stack.NewUsages(strings.Repeat("x", expected+1), 1)...)
		reply.Wait(t)
		instance.Terminate()
		env.RequireNoError(instance.WaitUntilUnready(t.Context(), "draining"))
		requireGetOK(t, instance, "/livez")
		if expected == exitOK {
			reply.Release()
		} else {
			time.Sleep(500 * time.Millisecond) // signals less than 250 ms apart count as one
			instance.Terminate()
		}
		require.Equal(t, expected, env.WaitForExit(instance))
	}
	env.StartInstance("a")
	env.RequireChargedOnce()
}

func TestWebhooksNotificationsAndARotatedKeyAreWired(t *testing.T) {
	t.Parallel()
	notified := make(chan string, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notified <- string(body)
	}))
	defer receiver.Close()
	keyFile := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte(stripesim.Key+"\n"), 0o600))
	env := stack.New(t, stack.Config{Partitions: 1})
	instance := env.StartInstance("a", stack.Settings{
		"STRIPE_API_KEY": "", "STRIPE_API_KEY_FILE": keyFile, "WEBHOOK_ADDR": "127.0.0.1:0", "STRIPE_WEBHOOK_SECRET": "whsec_old,whsec_new",
		"NOTIFY_URL": receiver.URL, "NOTIFY_SECRET": "c2VjcmV0LW9mLXR3ZW50eS1mb3VyLWJ5dGVz", "SWEEP_INTERVAL": "1h",
	})
	addr := regexp.MustCompile(`WEBHOOK_ADDR","address":"([^"]+)"`).FindStringSubmatch(instance.Output())[1]
	env.Stripe.SetWebhook(stripesim.Webhook{URL: "http://" + addr + "/webhooks/stripe", Secret: "whsec_new"})

	env.Stripe.AddKey("sk_test_rotated")
	env.Stripe.RevokeKey(stripesim.Key)
	require.NoError(t, os.WriteFile(keyFile, []byte("sk_test_rotated\n"), 0o600))
	env.Publish(stack.NewUsage(stripesim.Authenticate.Customer("ada"), 1250))
	env.WaitForStates(map[string]int{"requires_action": 1})
	env.RequireNoError(env.Stripe.Pay(env.Stripe.Intents()[0].ID))
	env.WaitFor(func(ctx context.Context) error {
		select {
		case body := <-notified:
			if strings.Contains(body, "charge.succeeded") {
				return nil
			}
		case <-ctx.Done():
		}
		return errors.New("no notification of the payment")
	})
	require.Contains(t, instance.Output(), "secret rotated")
	require.NotContains(t, instance.Output(), "sk_test_")
}

func TestDocsListEveryExportedMetric(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	instance := env.StartInstance("a")
	env.Publish(stack.NewUsage("cus_ada", 1250))
	env.RequireChargedOnce()

	root, err := child.FindProjectRoot()
	require.NoError(t, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "metrics.md"))
	require.NoError(t, err)
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(ehbilling_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, strings.Join(slices.Concat(row[1:3], findFirstGroups(`(\w+)`, row[3])), " "))
	}

	// A scrape omits the ledger's metrics if their queries time out.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, scrape, err := instance.Get(t.Context(), "/metrics")
		require.NoError(c, err)

		var exported []string
		for _, family := range regexp.MustCompile(`(?m)^# TYPE (\S+) (\S+)`).FindAllStringSubmatch(scrape, -1) {
			name := family[1]
			if strings.HasPrefix(name, "ehbilling_go_") || strings.HasPrefix(name, "ehbilling_process_") {
				continue
			}
			series := regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ].*`).FindString(scrape)
			exported = append(exported, strings.Join(slices.Concat(family[1:], findFirstGroups(`(\w+)="`, series)), " "))
		}
		require.ElementsMatch(c, documented, exported, "each is a name, a type and the labels")
	}, child.Timeout, 200*time.Millisecond)
}

// findFirstGroups returns the first group of each match.
func findFirstGroups(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
