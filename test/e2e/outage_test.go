package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/netfault"
	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// outageInjectors maps each dependency name in /readyz to a function that starts an outage and returns a function that
// ends it.
var outageInjectors = map[string]func(context.Context, *stack.Environment) (endOutage func()){
	"ledger": func(ctx context.Context, env *stack.Environment) func() {
		env.RequireNoError(env.Database.SetReachable(ctx, false))
		return func() { env.RequireNoError(env.Database.SetReachable(ctx, true)) }
	},
	"stripe": func(_ context.Context, env *stack.Environment) func() {
		env.Stripe.SetOutage(stripesim.Broken)
		return func() { env.Stripe.SetOutage(stripesim.Up) }
	},
	"blob": func(_ context.Context, env *stack.Environment) func() {
		return env.Blob.Fail(netfault.Match{}, netfault.Hang)
	},
	"hub": func(ctx context.Context, env *stack.Environment) func() {
		env.RequireNoError(env.Hub.SetDown(ctx, true))
		return func() { env.RequireNoError(env.Hub.SetDown(ctx, false)) }
	},
}

func TestOutageIsReportedByReadyzLoggedOnceAndRetried(t *testing.T) {
	t.Parallel()
	for dependency, startOutage := range outageInjectors {
		t.Run(dependency, func(t *testing.T) {
			t.Parallel()
			env, ctx := newEnvironment(t, stack.Config{}), t.Context()
			instance := env.StartInstance("a", stack.Settings{"LOG_LEVEL": "info"})
			publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))
			logOffset := len(instance.Output())

			endOutage := startOutage(ctx, env)
			env.Publish(stack.NewUsages("x", 20)...)
			env.RequireNoError(instance.WaitUntilUnready(ctx, dependency+":"))
			env.WaitForMetric(instance, 0, "ehbilling_dependency_up", `dependency="`+dependency+`"`)
			status, _, err := instance.Get(ctx, "/livez")
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, status)
			endOutage()
			env.RequireChargedOnce()
			env.RequireNoError(instance.WaitUntilReady(ctx))

			env.WaitForLog(instance, `"dependency is back","dependency":"`+dependency+`"`) // Output is copied from a pipe, and can lag behind /readyz.
			log := instance.Output()[logOffset:]
			for _, change := range []string{"down", "back"} {
				require.Equal(t, 1, strings.Count(log, `"dependency is `+change+`","dependency":"`+dependency+`"`), log)
			}
			require.Less(t, strings.Count(log, "\n")-strings.Count(log, "charge succeeded"), 15, "an outage must not log one line per event:\n%s", log)
		})
	}
}

// mountSecret moves a secret setting into a file, and returns a function that replaces the file atomically.
func mountSecret(t *testing.T, env *stack.Environment, setting string) (rotate func(value string)) {
	file := filepath.Join(t.TempDir(), "secret")
	rotate = func(value string) {
		env.RequireNoError(os.WriteFile(file+".new", []byte(value+"\n"), 0o600))
		env.RequireNoError(os.Rename(file+".new", file))
	}
	rotate(env.Settings[setting])
	env.Settings[setting], env.Settings[setting+"_FILE"] = "", file
	return rotate
}

func TestKeyForAnotherStripeAccountIsAnOutageAndFailsNoCharge(t *testing.T) {
	t.Parallel()
	env, ctx := newEnvironment(t, stack.Config{Partitions: 1}), t.Context()
	rotate := mountSecret(t, env, "STRIPE_API_KEY")
	other := env.Stripe.AddAccount("sk_test_other")
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))

	rotate("sk_test_other")
	env.WaitForLog(instance, "secret rotated")
	env.Publish(stack.NewUsages("x", 10)...)
	env.RequireNoError(instance.WaitUntilUnready(ctx, "EHBILLING_STRIPE_API_KEY is for another account"))
	rotate(stripesim.Key)
	env.RequireChargedOnce()
	env.RequireNoError(instance.WaitUntilReady(ctx))
	require.Empty(t, other.Intents())
}

// The old credentials are revoked before the files change, so that authentication errors are logged.
func TestRotatedStripeKeyAndDatabasePasswordAreReloadedAndNeverLogged(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := newPasswordAuthServer(t)
	env := newEnvironment(t, stack.Config{Partitions: 1, Postgres: server})
	env.RequireNoError(env.Database.Exec(ctx, "CREATE ROLE billing LOGIN PASSWORD 'hunter1'", "ALTER DATABASE "+env.Database.Name+" OWNER TO billing"))
	url := func(password string) string {
		return strings.Replace(env.Database.URL(), "//postgres@", "//billing:"+password+"@", 1)
	}
	env.Settings["DATABASE_URL"] = url("hunter1")
	rotateURL, rotateKey := mountSecret(t, env, "DATABASE_URL"), mountSecret(t, env, "STRIPE_API_KEY")
	instance := env.StartInstance("a")
	publishAndRequireChargedOnce(env, stack.NewUsage("cus_ada", 1250))

	env.RequireNoError(env.Database.Exec(ctx, "ALTER ROLE billing PASSWORD 'hunter2'",
		"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'billing'"))
	env.Publish(stack.NewUsages("x", 5)...)
	env.RequireNoError(instance.WaitUntilUnready(ctx, "password authentication failed"))
	rotateURL(url("hunter2"))
	env.RequireChargedOnce()

	env.Stripe.AddKey("sk_test_rotated")
	env.Stripe.RevokeKey(stripesim.Key)
	env.Publish(stack.NewUsages("y", 5)...)
	env.RequireNoError(instance.WaitUntilUnready(ctx, "stripe:"))
	_, reasons, err := instance.Get(ctx, "/readyz")
	require.NoError(t, err)
	require.NotRegexp(t, secretPattern, reasons)
	rotateKey("sk_test_rotated")
	env.RequireChargedOnce()
	env.RequireNoError(instance.WaitUntilReady(ctx))
}

func newPasswordAuthServer(t *testing.T) *postgres.Server {
	// t.TempDir is not accessible to the user that PostgreSQL runs as.
	hbaFile := filepath.Join(os.TempDir(), fmt.Sprint("ehbilling-hba-", os.Getpid()))
	require.NoError(t, os.WriteFile(hbaFile, []byte("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"), 0o644))
	t.Cleanup(func() { _ = os.Remove(hbaFile) })
	return postgres.NewServer(t, "fsync=off", "hba_file="+hbaFile)
}
