package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/postgres"
)

var sharedBinary = child.GetShared(Build)

// Environment is a Stack for one test. Its methods fail the test, and each wait times out after child.Timeout.
type Environment struct {
	*Stack
	t testing.TB
}

// New creates an Environment on the servers that the tests of this process share; see child.Main. At cleanup it fails
// the test if an event was paid twice, or if an instance panicked or reported a data race.
func New(t testing.TB, config Config) *Environment {
	t.Helper()
	servers := &Servers{Binary: sharedBinary(t).Path}
	if config.Postgres == nil {
		servers.Postgres = postgres.Shared(t)
	}
	if config.Source == nil {
		servers.Azurite, servers.Hubs = azurite.Shared(t), hub.Shared(t)
	}
	env := &Environment{t: t}
	t.Cleanup(env.checkAfterTest) // Runs after Close, when the logs and Stripe's records are final.
	env.Stack = child.StartForTest(t, func(ctx context.Context) (*Stack, error) { return servers.Open(ctx, config) })
	return env
}

func (env *Environment) checkAfterTest() {
	if env.Stack == nil {
		return
	}
	if paidTwice := env.ComparePayments().PaidTwice; len(paidTwice) > 0 {
		env.t.Errorf("paid twice: %v", paidTwice)
	}
	for _, instance := range env.Instances() {
		if log := instance.Output(); strings.Contains(log, "WARNING: DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			env.t.Errorf("instance %s raced or panicked:\n%s", instance.Name, log)
		}
	}
	if env.t.Failed() {
		for _, instance := range env.Instances() {
			env.t.Log(instance.Name, instance.ExitError())
		}
	}
}

// requireResult runs operation with child.Timeout and fails the test if it returns an error.
func requireResult[Value any](env *Environment, operation func(context.Context) (Value, error)) Value {
	env.t.Helper()
	ctx, cancel := context.WithTimeout(env.t.Context(), child.Timeout)
	defer cancel()
	value, err := operation(ctx)
	require.NoError(env.t, err)
	return value
}

// RequireNoError fails the test if err is not nil.
func (env *Environment) RequireNoError(err error) {
	env.t.Helper()
	require.NoError(env.t, err)
}

// Publish publishes usage that must be paid.
func (env *Environment) Publish(usages ...Usage) {
	env.t.Helper()
	env.RequireNoError(env.Stack.Publish(env.t.Context(), usages...))
}

// Send publishes messages for which no payment is expected.
func (env *Environment) Send(messages ...Message) {
	env.t.Helper()
	env.RequireNoError(env.Stack.Send(env.t.Context(), messages...))
}

// LaunchInstance starts an instance that may never become ready.
func (env *Environment) LaunchInstance(name string, changes ...Settings) *Instance {
	env.t.Helper()
	instance, err := env.Start(name, changes...)
	env.RequireNoError(err)
	return instance
}

// StartInstance starts an instance and waits until it is ready.
func (env *Environment) StartInstance(name string, changes ...Settings) *Instance {
	env.t.Helper()
	instance := env.LaunchInstance(name, changes...)
	env.RequireNoError(instance.WaitUntilReady(env.t.Context()))
	return instance
}

// StopInstance sends SIGTERM and requires exit code 0.
func (env *Environment) StopInstance(instance *Instance) {
	env.t.Helper()
	instance.Terminate()
	require.Zero(env.t, env.WaitForExit(instance), "exit code of %s", instance.Name)
}

// WaitForExit returns an instance's exit code.
func (env *Environment) WaitForExit(instance *Instance) int {
	env.t.Helper()
	return requireResult(env, instance.Wait)
}

// TryCommand runs a command that may fail.
func (env *Environment) TryCommand(command Command) Result {
	env.t.Helper()
	return requireResult(env, func(ctx context.Context) (Result, error) { return env.Exec(ctx, command) })
}

// RunCommand runs a command, requires exit code 0, and returns its standard output.
func (env *Environment) RunCommand(args ...string) string {
	env.t.Helper()
	result := env.TryCommand(Command{Args: args})
	env.RequireNoError(result.Err())
	return result.Stdout
}

// PauseCharging runs "pause", and then waits for the one second within which a pause reaches every instance.
func (env *Environment) PauseCharging() {
	env.t.Helper()
	env.RunCommand("pause")
	time.Sleep(time.Second)
}

// Charges returns what "charges list" prints.
func (env *Environment) Charges(selectors ...string) []Charge {
	env.t.Helper()
	return requireResult(env, func(ctx context.Context) ([]Charge, error) { return env.ListCharges(ctx, selectors...) })
}

// DeadLetters returns what "dead-letters list" prints.
func (env *Environment) DeadLetters(selectors ...string) []DeadLetter {
	env.t.Helper()
	return requireResult(env, func(ctx context.Context) ([]DeadLetter, error) { return env.ListDeadLetters(ctx, selectors...) })
}

// Checkpoints returns the sequence number in each partition's checkpoint blob.
func (env *Environment) Checkpoints() map[string]int64 {
	env.t.Helper()
	return requireResult(env, env.Stack.Checkpoints)
}

// Owners returns the owner's instance ID for each partition.
func (env *Environment) Owners() map[string]string {
	env.t.Helper()
	return requireResult(env, env.Stack.Owners)
}

// WaitFor polls check until it returns nil.
func (env *Environment) WaitFor(check func(context.Context) error) {
	env.t.Helper()
	env.RequireNoError(env.WaitUntil(env.t.Context(), check))
}

// WaitForLog waits until an instance has logged text.
func (env *Environment) WaitForLog(instance *Instance, text string) {
	env.t.Helper()
	env.RequireNoError(instance.WaitUntil(env.t.Context(), func(context.Context) error {
		if !strings.Contains(instance.Output(), text) {
			return fmt.Errorf("%s has not logged %q", instance.Name, text)
		}
		return nil
	}))
}

// WaitForMetric waits until Instance.Metric returns expected.
func (env *Environment) WaitForMetric(instance *Instance, expected float64, name string, labels ...string) {
	env.t.Helper()
	env.RequireNoError(instance.WaitUntil(env.t.Context(), func(ctx context.Context) error {
		actual, err := instance.Metric(ctx, name, labels...)
		if err == nil && actual != expected {
			return fmt.Errorf("%s%v of %s is %v, expected %v", name, labels, instance.Name, actual, expected)
		}
		return err
	}))
}

// WaitForStates waits until the number of charges in each state equals expected, with no charge in any other state.
func (env *Environment) WaitForStates(expected map[string]int) {
	env.t.Helper()
	env.waitForCounts("charges by state", expected, env.CountStates)
}

// WaitForShares waits until the number of partitions that each instance owns equals expected, with no other owner.
func (env *Environment) WaitForShares(expected map[string]int) {
	env.t.Helper()
	env.waitForCounts("partitions by owner", expected, func(ctx context.Context) (map[string]int, error) {
		owners, err := env.Stack.Owners(ctx)
		partitionCounts := map[string]int{}
		for _, owner := range owners {
			partitionCounts[owner]++
		}
		return partitionCounts, err
	})
}

func (env *Environment) waitForCounts(description string, expected map[string]int, count func(context.Context) (map[string]int, error)) {
	env.t.Helper()
	env.WaitFor(func(ctx context.Context) error {
		actual, err := count(ctx)
		if err == nil && !maps.Equal(actual, expected) {
			return fmt.Errorf("%s are %v, expected %v", description, actual, expected)
		}
		return err
	})
}

// WaitUntilIdle waits until every event is handled and no charge is in progress.
func (env *Environment) WaitUntilIdle() {
	env.t.Helper()
	env.WaitFor(env.CheckIdle)
}

// RequireChargedOnce waits until Stripe has every expected payment and the stack is idle. It then requires that each
// was paid once, that nothing else was paid, and that the ledger has the same number of succeeded charges.
func (env *Environment) RequireChargedOnce() {
	env.t.Helper()
	env.WaitFor(func(ctx context.Context) error {
		if err := env.CheckIdle(ctx); err != nil {
			return err
		}
		comparison := env.ComparePayments()
		if len(comparison.PaidTwice)+len(comparison.Wrong) > 0 {
			return nil // These violations are permanent, so stop polling.
		}
		states, err := env.CountStates(ctx)
		if err == nil && states["succeeded"] != comparison.Paid {
			err = fmt.Errorf("Stripe has %d payments, and the ledger has %v", comparison.Paid, states)
		}
		return errors.Join(comparison.Err(), err)
	})
	env.RequireNoError(env.ComparePayments().Err())
}
