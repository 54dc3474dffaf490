//go:build chaos

package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/postgres"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

var (
	chaosEventCount = flag.Int("events", 100_000, "number of events to publish; 5% are also sent as duplicates")
	chaosFaultCount = flag.Int("faults", 108, "number of kills, freezes and outages to inject")
	chaosSeed       = flag.Uint64("seed", 0, "seed of the fault sequence, or 0 for a random seed")
)

// chaosOwnershipExpiry is short, so that a freeze can last longer than a partition lease.
const chaosOwnershipExpiry = 4 * time.Second

// faultInjector applies faults, one at a time, to a set of instances and their dependencies.
type faultInjector struct {
	*stack.Environment
	ctx       context.Context
	rng       *rand.Rand
	instances []*stack.Instance
}

func TestChaosChargesEveryEventOnce(t *testing.T) {
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("to reproduce the fault sequence (timing will differ): go test -tags chaos ./test/e2e -run Chaos -seed %d -events %d -faults %d",
		seed, *chaosEventCount, *chaosFaultCount)
	injector := &faultInjector{ctx: t.Context(), rng: rand.New(rand.NewPCG(seed, 0)), Environment: newEnvironment(t, stack.Config{
		Partitions: 8,
		Postgres:   postgres.NewServer(t),
		Settings:   stack.Settings{"STRIPE_TIMEOUT": "2s", "OWNERSHIP_EXPIRY": chaosOwnershipExpiry.String(), "LOG_LEVEL": "info"},
		Stripe: stripesim.Config{
			Seed:    seed,
			Latency: stripesim.Latency{Read: 10 * time.Millisecond, Write: 20 * time.Millisecond, Payment: 100 * time.Millisecond, Jitter: 0.9},
			Faults:  stripesim.Faults{ResetBefore: 0.001, LostReply: 0.001, ErrorBefore: 0.001, ErrorAfter: 0.001},
		},
	})}
	for i := range 3 {
		injector.instances = append(injector.instances, injector.StartInstance(fmt.Sprint("instance-", i)))
	}

	usages, faults := stack.NewUsages("x", *chaosEventCount), injector.buildFaults()
	kinds, countByKind, faultsWithBacklog := slices.Sorted(maps.Keys(faults)), map[string]int{}, 0
	for step := range *chaosFaultCount {
		if step%len(kinds) == 0 { // Each round is a permutation of all kinds, so that a short run also covers every kind.
			injector.rng.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		}
		from, to := len(usages)*step / *chaosFaultCount, len(usages)*(step+1) / *chaosFaultCount
		batch := slices.Clone(usages[from:to])
		for range len(batch) / 20 {
			batch = append(batch, usages[injector.rng.IntN(to)])
		}
		paid := injector.Stripe.PaymentCount()
		injector.Publish(batch...)
		waitForPayments(injector.Environment, min(paid+1, to)) // Inject the fault while charges are in progress.
		if injector.Stripe.PaymentCount() < to {
			faultsWithBacklog++
		}

		kind := kinds[step%len(kinds)]
		faults[kind]()
		countByKind[kind]++
		if injector.rng.IntN(4) == 0 {
			injector.Stripe.ExpireKeys()
		}
		for _, instance := range injector.instances {
			require.False(t, instance.Exited(), "%s exited unexpectedly in step %d (%s)", instance.Name, step, kind)
		}
	}

	// The timeout applies to each payment, so a stall fails the test but a long backlog does not.
	for paid := injector.Stripe.PaymentCount(); paid < len(usages); paid = injector.Stripe.PaymentCount() {
		waitForPayments(injector.Environment, paid+1)
	}
	injector.RequireChargedOnce()
	require.Empty(t, injector.DeadLetters())
	comparison := injector.ComparePayments()
	t.Logf("%d expected, %d paid, %d paid twice, %d lost; %d faults, %d with a backlog: %v",
		comparison.Expected, comparison.Paid, len(comparison.PaidTwice), len(comparison.Unpaid), *chaosFaultCount, faultsWithBacklog, countByKind)
}

func (injector *faultInjector) buildFaults() map[string]func() {
	faults := map[string]func(){
		"kill and restart with the same ID": func() { injector.killInstance(false) },
		"kill and replace with a new ID":    func() { injector.killInstance(true) },
		"kill every instance": func() {
			for _, instance := range injector.instances {
				instance.Kill()
			}
			for i, instance := range injector.instances {
				injector.instances[i] = injector.LaunchInstance(instance.Name)
			}
		},
		"freeze":                 func() { injector.freezeInstance(0) },
		"freeze past the expiry": func() { injector.freezeInstance(chaosOwnershipExpiry) },
		"crash PostgreSQL": func() {
			injector.Database.Server.Crash()
			injector.sleepForFaultDuration()
			injector.RequireNoError(injector.Database.Server.Restart(injector.ctx))
		},
	}
	for _, dependency := range []string{"stripe", "blob", "hub"} {
		faults[dependency+" outage"] = func() {
			defer outageInjectors[dependency](injector.ctx, injector.Environment)()
			injector.sleepForFaultDuration()
		}
	}
	return faults
}

// sleepForFaultDuration sleeps for a random 200 to 1,200 ms while a fault is active.
func (injector *faultInjector) sleepForFaultDuration() {
	time.Sleep(time.Duration(200+injector.rng.IntN(1000)) * time.Millisecond)
}

func (injector *faultInjector) killInstance(newName bool) {
	i := injector.rng.IntN(len(injector.instances))
	injector.instances[i].Kill()
	name := injector.instances[i].Name
	if newName {
		name = fmt.Sprint("instance-", len(injector.Instances()))
	}
	injector.instances[i] = injector.LaunchInstance(name)
}

func (injector *faultInjector) freezeInstance(minDuration time.Duration) {
	instance := injector.instances[injector.rng.IntN(len(injector.instances))]
	instance.Freeze()
	time.Sleep(minDuration)
	injector.sleepForFaultDuration()
	instance.Unfreeze()
}
