package live

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/stack"
)

// environment is a new local ledger with a scope of its own, connected to the check's Stripe account and to the hub.
// Its field Stripe is an unused simulator, so RequireChargedOnce does not apply; use check.requirePaymentCount.
type environment struct {
	*stack.Environment

	check  *check
	source *commandSource
	period string
}

// sandboxTimings allow for the latency of real services. An empty STRIPE_RATE is the default for a sandbox.
var sandboxTimings = stack.Settings{"STRIPE_RATE": "", "STRIPE_TIMEOUT": "20s", "OWNERSHIP_INTERVAL": "2s", "OWNERSHIP_EXPIRY": "30s", "SWEEP_INTERVAL": "2s"}

// startEnvironment moves the hub's checkpoints to its end, and starts no instance.
func (c *check) startEnvironment() *environment {
	c.Helper()
	source, period := &commandSource{settings: c.source}, time.Now().UTC().Format("2006-01")
	if len(source.settings) == 0 {
		source.settings = getLocalSource(c)
	}
	settings := stack.Settings{
		"STRIPE_API_KEY": c.stripeKey, "STRIPE_API_BASE": c.stripeURL, "FIRST_PERIOD": period, "START_POSITION": "",
		"BILLING_SCOPE": "live-" + strings.ToLower(rand.Text()[:10]),
	}
	if *useSandbox {
		settings = settings.With(sandboxTimings)
	}
	env := &environment{Environment: stack.New(c, stack.Config{Source: source, Settings: settings}), check: c, source: source, period: period}
	source.stack = env.Stack
	if *useSandbox {
		env.Env = listInheritedVariables()
	}
	// The reset fails until the leases of an earlier check's killed instance have expired.
	env.WaitFor(func(ctx context.Context) error {
		_, err := source.runCommand(ctx, "", "checkpoints", "reset", "--to", "latest", "--yes")
		return err
	})
	env.RunCommand("resume", "--yes") // a new ledger pauses if the container has the checkpoints of an earlier one
	c.Cleanup(env.stopInstances)
	return env
}

// stopInstances releases the partition leases, for the next check.
func (env *environment) stopInstances() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(env.check.Context()), time.Minute)
	defer cancel()
	for _, instance := range env.Instances() {
		instance.Terminate()
		_, _ = instance.Wait(ctx)
	}
}

var localSource stack.Settings

// getLocalSource returns one hub and one container for all checks, as a user gives them.
func getLocalSource(c *check) stack.Settings {
	if localSource == nil {
		ctx := context.WithoutCancel(c.Context())
		container, err := azurite.Shared(c).CreateContainer(ctx)
		require.NoError(c, err)
		created, err := hub.Shared(c).CreateHub(ctx, 4)
		require.NoError(c, err)
		localSource = stack.Settings{
			"EVENTHUB_CONNECTION_STRING": created.ConnectionString(), "BLOB_CONNECTION_STRING": container.Server.ConnectionString(), "BLOB_CONTAINER": container.Name,
		}
	}
	return localSource
}

// listInheritedVariables returns what ehbilling needs to use a proxy and to sign in to Entra ID.
func listInheritedVariables() (variables []string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		if name == "HOME" || strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "AZURE_") || strings.HasPrefix(name, "SSL_CERT_") {
			variables = append(variables, variable)
		}
	}
	return variables
}

// newUsage returns the event of a new account.
func (env *environment) newUsage(customerID string, amountMinor int64) stack.Usage {
	return stack.Usage{Account: "acc-" + rand.Text(), Period: env.period, AmountMinor: amountMinor, Customer: customerID}
}

// sendUsage publishes the event of a new account.
func (env *environment) sendUsage(customerID string, amountMinor int64) stack.Usage {
	env.check.Helper()
	usage := env.newUsage(customerID, amountMinor)
	env.Send(usage.Message())
	return usage
}

// waitForState returns the usage's charge once it has the state.
func (env *environment) waitForState(usage stack.Usage, state string) (charge stack.Charge) {
	env.check.Helper()
	env.WaitFor(func(ctx context.Context) error {
		charges, err := env.ListCharges(ctx, "--account", usage.Account)
		if err != nil || len(charges) == 0 {
			return fmt.Errorf("%s has no charge (%w)", usage.Account, err)
		}
		if charge = charges[0]; charge.State != state {
			return fmt.Errorf("the charge of %s is %s (%s), expected %s", usage.Customer, charge.State, charge.Reason, state)
		}
		return nil
	})
	return charge
}

// commandSource is a stack.Source that reaches the hub only through ehbilling's commands, so it works with any credential.
type commandSource struct {
	settings stack.Settings
	stack    *stack.Stack
}

func (s *commandSource) Settings() stack.Settings { return s.settings }

func (s *commandSource) Send(ctx context.Context, messages ...stack.Message) error {
	var file bytes.Buffer
	for _, message := range messages {
		fmt.Fprintf(&file, "%s\n", message.Body)
	}
	_, err := s.runCommand(ctx, file.String(), "send", "-")
	return err
}

func (s *commandSource) Backlog(ctx context.Context) (backlog int64, err error) {
	partitions, err := s.listPartitions(ctx)
	for _, partition := range partitions {
		backlog += partition.Lag
	}
	return backlog, err
}

type partitionStatus struct {
	Owner string `json:"owner"`
	Lag   int64  `json:"lag"`
}

func (s *commandSource) listPartitions(ctx context.Context) (partitions []partitionStatus, err error) {
	output, err := s.runCommand(ctx, "", "checkpoints", "list", "--output", "json")
	if err == nil {
		err = json.Unmarshal([]byte(output), &partitions)
	}
	return partitions, err
}

func (s *commandSource) runCommand(ctx context.Context, stdin string, args ...string) (stdout string, err error) {
	result, err := s.stack.Exec(ctx, stack.Command{Args: args, Stdin: stdin})
	if err != nil {
		return "", err
	}
	return result.Stdout, result.Err()
}
