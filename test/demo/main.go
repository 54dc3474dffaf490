// Command demo charges about a thousand events on the local stack, kills the instance partway through, and verifies
// against the simulated Stripe's records that each event was paid once.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/ehbilling/ehbilling/test/stack"
)

const exitInterrupted = 130

func main() {
	dev := flag.Bool("dev", false, "keep the stack and an instance running, and print their settings")
	binary := flag.String("binary", "", "run this ehbilling instead of building one")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Stdout, *binary, *dev)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err == nil:
	case interrupted:
		fmt.Fprintln(os.Stderr, "\nInterrupted. Everything is stopped.")
		os.Exit(exitInterrupted)
	default:
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, binary string, dev bool) error {
	var err error
	if binary == "" {
		fmt.Fprintln(out, "Building ehbilling. The first build takes a few minutes.")
	} else if binary, err = filepath.Abs(binary); err != nil { // Dev mode prints it for use in any directory.
		return err
	}
	fmt.Fprintln(out, "Starting PostgreSQL, Azurite, a local Event Hubs and a simulated Stripe.")
	servers, err := stack.StartServers(ctx, binary)
	if err != nil {
		return err
	}
	defer servers.Close()
	localStack, err := servers.Open(ctx, config)
	if err != nil {
		return err
	}
	defer localStack.Close()

	d := &demo{Stack: localStack, out: out}
	if dev {
		err = d.runDevMode(ctx)
	} else {
		err = d.runCrashScenario(ctx)
	}
	if instances := localStack.Instances(); err != nil && len(instances) > 0 && !instances[len(instances)-1].Exited() {
		instance := instances[len(instances)-1]
		instance.Kill()
		return errors.Join(err, instance.ExitError()) // ExitError includes the end of the instance's log.
	}
	return err
}
