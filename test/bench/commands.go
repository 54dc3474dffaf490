package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

// commands run in this order, with the mutating ones last. FROM is replaced by the time of the oldest intent.
var commands = []struct{ name, line string }{
	{"status", "status"},
	{"explain", "explain acc-ok_42"},
	{"report", "report --period " + lastSeededPeriod},
	{"report --expect, of every account", "report --period " + lastSeededPeriod + " --expect accounts.csv"},
	{"report --from --to", "report --from 2026-05 --to " + lastSeededPeriod},
	{"report --aging", "report --aging"},
	{"charges list --limit 50", "charges list --limit 50"},
	{"charges list --limit 50, declined", "charges list --limit 50 --newest --state declined --period " + lastSeededPeriod},
	{"full JSON export", "charges list --output json"},
	{"full CSV export", "charges list --output csv"},
	{"dead-letters list", "dead-letters list"},
	{"reconcile of up to 10,000 payments", "reconcile --from FROM"},
	{"retry of up to 10,000", "charges retry --ids declined.txt --yes"},
	{"import of 10,000", "charges import billed.jsonl"},
	{"import of a fifth of the ledger's size", "charges import many.jsonl"},
	{"pause", "pause --note benchmark"},
	{"resume", "resume --yes"},
}

func newCommandsWorkload(useLedger workload) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{}); err != nil {
			return err
		}
		if err := useLedger(ctx, t); err != nil {
			return err
		}
		declined, err := t.ListCharges(ctx, "--state", "declined", "--limit", "10000")
		var ids []byte
		for _, charge := range declined {
			ids = fmt.Appendln(ids, charge.ID)
		}
		err = errors.Join(err,
			t.writeFile("declined.txt", ids),
			t.writeEvents("billed.jsonl", t.scaleCount(10_000), stack.Period),
			t.writeEvents("many.jsonl", t.ledgerChargeCount/seededMonths, "2026-04"),
			t.writeAccounts(ctx, "accounts.csv"))
		if err != nil {
			return err
		}
		from := t.Stripe.Intents()[0].Created.UTC().Format(time.RFC3339)
		for _, command := range commands {
			if err := t.timeCommand(ctx, command.name, strings.Fields(strings.Replace(command.line, "FROM", from, 1))...); err != nil {
				return err
			}
		}
		return nil
	}
}

func newCheckWorkload(events int) workload {
	return func(ctx context.Context, t *trial) error {
		if err := errors.Join(t.openStack(ctx, stack.Config{}), t.writeEvents("events.jsonl", t.scaleCount(events), stack.Period)); err != nil {
			return err
		}
		return t.timeCommand(ctx, "check", "check", "events.jsonl")
	}
}

func (t *trial) writeFile(name string, content []byte) error {
	return os.WriteFile(filepath.Join(t.dir, name), content, 0o600)
}

func (t *trial) writeEvents(name string, count int, period string) error {
	var lines bytes.Buffer
	for _, usage := range newMixedUsages(count) {
		usage.Period = period
		fmt.Fprintf(&lines, "%s\n", usage.Message().Body)
	}
	return t.writeFile(name, lines.Bytes())
}

// writeAccounts writes an input file for `report --expect`: the CSV export of an earlier month.
func (t *trial) writeAccounts(ctx context.Context, name string) error {
	export, err := t.Exec(ctx, stack.Command{Args: []string{"charges", "list", "--period", "2026-08", "--output", "csv"}})
	return errors.Join(err, export.Err(), t.writeFile(name, []byte(export.Stdout)))
}

// timeCommand reports a command's wall time and peak memory. Memory is sampled, so growth in the last few
// milliseconds is missed.
func (t *trial) timeCommand(ctx context.Context, name string, args ...string) error {
	startTime, peak := time.Now(), math.NaN()
	process, err := child.Start(child.Spec{Path: t.Binary, Args: args, Env: t.Stack.Settings.Environ(), Dir: t.dir, Stdout: io.Discard})
	if err != nil {
		return err
	}
	defer process.Kill()
	for ticks := time.Tick(4 * time.Millisecond); !process.Exited() && ctx.Err() == nil; {
		if now := readPeakMiB(process.PID()); !math.IsNaN(now) {
			peak = now
		}
		select {
		case <-ticks:
		case <-process.Done():
		}
	}
	t.report(name+": ms", toMilliseconds(time.Since(startTime)))
	t.report(name+": peak MiB", peak)
	code, err := process.Wait(ctx)
	if code != 0 {
		return fmt.Errorf("%s: %w", name, process.ExitError())
	}
	return err
}
