// Command bench measures ehbilling on the local stack. It compares ehbilling with two hand-written consumers,
// and with itself under different conditions.
//
// Commits are durable, and all settings except the Stripe rate limit have their defaults. A trial fails if the
// Stripe simulator recorded a duplicate or incorrect payment. The exception is a baseline under faults.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"github.com/ehbilling/ehbilling/test/stack"
)

type options struct {
	scenarioPattern, binary, profileDirectory string
	runCount, ledgerSize                      int
	scale                                     float64
}

// bench holds the state shared by all trials.
type bench struct {
	options

	servers         *stack.Servers
	dir             string // temporary directory, removed when the benchmark ends
	baselinePath    string // path of the baseline binary, built on first use
	ledgerTemplates ledgerTemplates
}

func main() {
	var o options
	flag.StringVar(&o.scenarioPattern, "run", "^headline/", "run the scenarios whose names match this `regexp`")
	flag.IntVar(&o.runCount, "runs", 1, "run each variant this many times, and show medians")
	flag.Float64Var(&o.scale, "scale", 1, "multiply sizes and durations; 0.01 only shows that a scenario works")
	flag.IntVar(&o.ledgerSize, "ledger", 5_000_000, "charges in the large ledger")
	flag.StringVar(&o.binary, "binary", "", "run this ehbilling instead of building one")
	flag.StringVar(&o.profileDirectory, "profile", "", "write CPU and heap profiles of the instance to this `directory`")
	flag.Usage = printUsage
	flag.Parse()
	pattern, err := regexp.Compile(o.scenarioPattern)
	selected := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return err != nil || !pattern.MatchString(s.name) })
	if len(selected) == 0 || flag.NArg() > 0 || o.runCount < 1 || o.scale <= 0 {
		fmt.Fprintln(os.Stderr, "-run must match a scenario, -runs and -scale must be above 0, and positional arguments are not accepted.")
		printUsage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = runBenchmark(ctx, o, selected)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The benchmark failed:", err)
		os.Exit(1)
	}
}

func printUsage() {
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nScenarios:")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "  %-22s %s\n", s.name, s.description)
	}
}

func runBenchmark(ctx context.Context, o options, selected []scenario) (err error) {
	b := &bench{options: o, ledgerTemplates: ledgerTemplates{}}
	if b.dir, err = os.MkdirTemp("", "ehbilling-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.servers, err = stack.StartServers(ctx, o.binary); err != nil {
		return err
	}
	defer b.servers.Close()

	fmt.Printf("%d cores, %s/%s, %s; runs per variant: %d; scale: %g\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), o.runCount, o.scale)
	var failed []error
	for _, s := range selected {
		fmt.Printf("\n%s: %s\n", s.name, s.description)
		results, err := b.runScenario(ctx, s)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			fmt.Println("failed:", err)
			failed = append(failed, errors.New(s.name))
		default:
			results.print(os.Stdout, s)
		}
	}
	return errors.Join(failed...)
}

// runScenario interleaves the variants' runs, so that temporary load on the machine does not bias one variant.
func (b *bench) runScenario(ctx context.Context, s scenario) (*table, error) {
	results := &table{}
	for range b.runCount {
		for _, v := range s.variants {
			t := &trial{bench: b, name: s.name + " " + v.name, report: func(metric string, value float64) { results.add(metric, v.name, value) }}
			if err := t.runWorkload(ctx, v.workload); err != nil {
				return nil, fmt.Errorf("%s: %w", v.name, err)
			}
		}
	}
	return results, nil
}
