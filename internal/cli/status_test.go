package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func (s shell) waitForHealth(t *testing.T, expected report.HealthState) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), child.Timeout)
	defer cancel()
	require.NoError(t, child.Poll(ctx, func(context.Context) error {
		if printed := s.requireExit(t, exitOK, "status", "-o", "json", "--exit-zero"); decoded[report.Status](t, printed).Health.State != expected {
			return errors.New(printed)
		}
		return nil
	}))
}

// stopWithLastHeartbeat stops an instance that has LOG_LEVEL=debug. The write of the last heartbeat times out after
// 500 ms, so if the instance logs a failed write, it is started and stopped once more.
func stopWithLastHeartbeat(env *stack.Environment, instance *stack.Instance) {
	logOffset := len(instance.Output())
	env.StopInstance(instance)
	if strings.Contains(instance.Output()[logOffset:], "could not publish the instance's health") {
		env.StopInstance(env.StartInstance(instance.Name))
	}
}

func TestStripeOutageAndKilledInstanceAreShownEverywhere(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1, Settings: stack.Settings{"LOG_LEVEL": "debug"}})
	operator, instance := newShell(env), env.StartInstance("a")
	consoleURL := "http://" + shell{"DATABASE_URL=" + env.Database.URL()}.startConsole(t)
	env.Publish(stack.NewUsage("cus_bob", 700))
	env.RequireChargedOnce()
	operator.waitForHealth(t, report.HealthOK)
	waitForPageText(t, consoleURL, "card status success")

	env.Stripe.SetOutage(stripesim.Unavailable)
	env.Publish(stack.NewUsage("cus_ada", 1250))
	operator.waitForHealth(t, report.HealthFailing)
	require.Regexp(t, `^Charging is FAILING: the instances cannot use stripe.\nInstance "a" cannot use stripe: `, operator.requireExit(t, exitFailed, "status"))
	operator.requireExit(t, exitFailed, "status", "-o", "json")
	operator.requireExit(t, exitOK, "status", "-o", "csv")
	require.Contains(t, operator.requireExit(t, exitOK, "explain", "acc-ada"), "It is stalled, because the instances cannot use stripe.")
	chargePath := "/charges/" + env.Charges("--account", "acc-ada")[0].ID
	for path, expected := range map[string]string{
		"/": "Charging is FAILING", "/api/v1/status": `"state": "failing"`, chargePath: "It is stalled", "/api/v1" + chargePath: "It is stalled",
	} {
		waitForPageText(t, consoleURL+path, expected)
	}

	instance.Kill()
	operator.waitForHealth(t, report.HealthStopped)
	require.Regexp(t, `^Charging is STOPPED: no instance is running.\nInstance "a" has not reported since`, operator.requireExit(t, exitFailed, "status"))
	require.Contains(t, operator.requireExit(t, exitOK, "explain", "acc-ada"), "It is stalled, because no instance is running.")
	waitForPageText(t, consoleURL, "Charging is STOPPED")

	env.Stripe.SetOutage(stripesim.Up)
	instance = env.StartInstance("a")
	env.RequireChargedOnce()
	operator.waitForHealth(t, report.HealthOK)
	require.Contains(t, operator.requireExit(t, exitOK, "status"), "Charging is on.")
	stopWithLastHeartbeat(env, instance)
	require.Regexp(t, `^Charging is STOPPED: no instance is running.\nThe last instance, "a", stopped at`, operator.requireExit(t, exitOK, "status"))
	env.Send(stack.NewUsage("cus_ada", 1250).Message())
	require.Contains(t, operator.requireExit(t, exitFailed, "status"), "1 event waiting")

	require.NoError(t, env.Database.Exec(t.Context(), "INSERT INTO heartbeats VALUES ('b', 'other-source', 'test', 'running', '{}', now() + interval '1 day')"))
	require.Contains(t, operator.requireExit(t, exitFailed, "status"), "No instance is reading 1 partition")
	operator.requireExit(t, exitFailed, "status", "-o", "json")
}

func TestOverdueRetryAndResumeWithoutInstanceAreShown(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1, Settings: stack.Settings{"LOG_LEVEL": "debug"}})
	operator, instance := newShell(env), env.StartInstance("a")
	env.Send(stack.NewUsage(stripesim.SoftDecline.Customer("ada"), 700).Message())
	env.WaitForStates(map[string]int{"declined": 1})
	env.WaitUntilIdle()
	stopWithLastHeartbeat(env, instance)
	operator.requireExit(t, exitOK, "status")
	require.NoError(t, env.Database.Exec(t.Context(), "UPDATE charges SET retry_at = now(), due_at = now()"))
	operator.requireExit(t, exitFailed, "status")

	operator.requireExit(t, exitOK, "pause")
	operator.requireExit(t, exitOK, "status")
	resumed := operator.requireExit(t, exitOK, "resume", "--yes")
	require.Contains(t, resumed, "The pause has ended. Charging is STOPPED: no instance is running.")
	require.NotContains(t, resumed, "Charging is on")
}

func TestRejectedKeyIsShownWithoutTheKey(t *testing.T) {
	t.Parallel()
	const key = "sk_test_revoked0123456789"
	env := stack.New(t, stack.Config{Partitions: 1})
	operator := newShell(env)
	operator.requireExit(t, exitOK, "migrate")
	env.LaunchInstance("a", stack.Settings{"STRIPE_API_KEY": key})
	operator.waitForHealth(t, report.HealthFailing)
	printed := operator.requireExit(t, exitFailed, "status") + operator.requireExit(t, exitFailed, "status", "-o", "json")
	require.Contains(t, printed, "EHBILLING_STRIPE_API_KEY was rejected")
	require.NotContains(t, printed, strings.TrimPrefix(key, "sk_test_"))

	env.StartInstance("b")
	operator.waitForHealth(t, report.HealthDegraded)
	require.Contains(t, operator.requireExit(t, exitFailed, "status"), "Charging is DEGRADED")
}
