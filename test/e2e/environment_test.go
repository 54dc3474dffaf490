package e2e

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestMain(m *testing.M) { child.Main(m) }

var (
	confirmRequests = stripesim.Match{Op: stripesim.ConfirmIntent}
	// longTimeouts prevents held requests from timing out and partition leases from expiring, even under CPU load.
	longTimeouts = stack.Settings{"STRIPE_TIMEOUT": "3m", "OWNERSHIP_EXPIRY": "5m", "DRAIN_TIMEOUT": "4m"}
	// secretPattern matches Stripe's keys and client secrets, a password in a URL, and the tests' own passwords.
	secretPattern = regexp.MustCompile(`sk_test_|pi_\w+_secret_|://[^/\s:]*:[^/\s@]+@|hunter\d`)
)

// azuriteSemaphore limits the environments that use Azurite concurrently. Azurite is single-threaded, and requests
// time out when many more instances use it.
var azuriteSemaphore = make(chan struct{}, 6)

// newEnvironment calls stack.New with LOG_LEVEL=debug, and fails the test if any instance logs a secret.
func newEnvironment(t *testing.T, config stack.Config) *stack.Environment {
	t.Helper()
	if config.Source == nil {
		azuriteSemaphore <- struct{}{}
		t.Cleanup(func() { <-azuriteSemaphore })
	}
	config.Settings = stack.Settings{"LOG_LEVEL": "debug"}.With(config.Settings)
	env := stack.New(t, config)
	azureKeys := regexp.MustCompile(`Key=([^;]+)`).FindAllStringSubmatch(
		env.Settings["EVENTHUB_CONNECTION_STRING"]+";"+env.Settings["BLOB_CONNECTION_STRING"], -1)
	t.Cleanup(func() {
		for _, instance := range env.Instances() {
			require.NotRegexp(t, secretPattern, instance.Output())
			for _, key := range azureKeys {
				require.NotContains(t, instance.Output(), key[1])
			}
		}
	})
	return env
}

func matchConfirmRequests(usage stack.Usage) stripesim.Match {
	return stripesim.Match{Op: stripesim.ConfirmIntent, Customer: usage.Customer}
}

// publishAndRequireChargedOnce publishes usages and waits until every expected payment has been made exactly once.
func publishAndRequireChargedOnce(env *stack.Environment, usages ...stack.Usage) {
	env.Publish(usages...)
	waitForPayments(env, env.ComparePayments().Expected) // Polling Stripe costs much less than polling the source.
	env.RequireChargedOnce()
}

// waitForPayments queries only Stripe, so it works while the ledger or the source is down.
func waitForPayments(env *stack.Environment, minCount int) {
	env.WaitFor(func(context.Context) error {
		if paid := env.Stripe.PaymentCount(); paid < minCount {
			return fmt.Errorf("Stripe has %d payments, expected at least %d", paid, minCount)
		}
		return nil
	})
}

// requireOneConfirmPerCharge is stricter than RequireChargedOnce: it also fails if a confirm request was sent twice.
func requireOneConfirmPerCharge(t *testing.T, env *stack.Environment) {
	t.Helper()
	require.Len(t, env.Stripe.Requests(confirmRequests), env.ComparePayments().Expected)
}

// requireOneInstancePerCharge requires that all requests for a customer came from one instance. Use it only if every
// charge had sent its confirm request before the handover.
func requireOneInstancePerCharge(t *testing.T, env *stack.Environment) {
	t.Helper()
	instances := map[string]string{}
	for _, request := range env.Stripe.Requests(stripesim.Match{}) {
		if request.Customer == "" || request.Op == stripesim.GetIntent {
			continue // At startup an instance reads an arbitrary paid intent to validate its API key.
		}
		if instance, seen := instances[request.Customer]; seen {
			require.Equal(t, instance, request.Caller, "%s for %s", request.Op, request.Customer)
		}
		instances[request.Customer] = request.Caller
	}
}
