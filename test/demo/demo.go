package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// An instance that restarts with the same INSTANCE_ID reclaims its partitions without waiting for their leases to
// expire.
const instanceName = "demo-instance"

var config = stack.Config{
	Stripe: stripesim.Config{Latency: stripesim.Latency{
		Read: 20 * time.Millisecond, Write: 40 * time.Millisecond, Payment: 300 * time.Millisecond, Slow: 8 * time.Second, Jitter: 0.2,
	}},
	Settings: stack.Settings{
		"STRIPE_RATE":      "360", // 120 charges per second, so that the progress bar is visible.
		"STRIPE_TIMEOUT":   "15s",
		"OWNERSHIP_EXPIRY": "20s",
	},
}

type demo struct {
	*stack.Stack
	out            io.Writer
	lastReportTime time.Time
	lastPaidCount  int
}

func (d *demo) printLine(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) runCrashScenario(ctx context.Context) error {
	events := generateEvents()
	reply := d.Stripe.HoldReply(stripesim.Match{Op: stripesim.ConfirmIntent, Customer: events.interrupted.Customer})
	instance, err := d.sendEventsAndStart(ctx, events)
	if err != nil {
		return err
	}
	err = d.waitWithProgress(ctx, func(context.Context) error {
		select {
		case <-reply.Matched():
			return nil
		default:
			return errors.New("the instance has not sent a confirm request for " + events.interrupted.Account)
		}
	})
	if err != nil {
		return err
	}
	instance.Kill()
	reply.Release()
	states, err := d.CountStates(ctx)
	if err != nil {
		return err
	}
	d.printLine("Killed the instance (SIGKILL) with %d charges in progress. Stripe has collected %s from %s,\nbut the ledger has not recorded it. Restarting the instance.",
		states["pending"]+states["prepared"], money.Format(events.interrupted.AmountMinor, "usd"), events.interrupted.Account)
	if _, err := d.Start(instanceName); err != nil {
		return err
	}
	if err := d.waitAndReport(ctx); err != nil {
		return err
	}
	return d.runCorrection(ctx, events.interrupted)
}

// sendEventsAndStart publishes events with "ehbilling send" and starts an instance.
func (d *demo) sendEventsAndStart(ctx context.Context, events eventSet, changes ...stack.Settings) (*stack.Instance, error) {
	d.ExpectPayment(events.expectedPayments...)
	result, err := d.Exec(ctx, stack.Command{Args: []string{"send", "-"}, Stdin: events.jsonLines})
	if err := cmp.Or(err, result.Err()); err != nil {
		return nil, err
	}
	d.printLine("Sent %s.\n\nStarting an instance.", events.summary)
	d.lastReportTime = time.Now()
	return d.Start(instanceName, changes...)
}

// waitWithProgress prints progress until check returns nil.
func (d *demo) waitWithProgress(ctx context.Context, check func(context.Context) error) error {
	return d.WaitUntil(ctx, func(ctx context.Context) error {
		if time.Since(d.lastReportTime) >= time.Second {
			d.reportProgress()
		}
		return check(ctx)
	})
}

// waitAndReport waits for the last charge and prints the result. It returns an error if any event has an unexpected
// outcome.
func (d *demo) waitAndReport(ctx context.Context) error {
	if err := d.waitWithProgress(ctx, d.CheckIdle); err != nil {
		return err
	}
	d.reportProgress()
	states, err := d.CountStates(ctx)
	if err != nil {
		return err
	}
	deadLetters, err := d.ListDeadLetters(ctx)
	if err != nil {
		return err
	}
	comparison := d.ComparePayments()
	d.reportResult(comparison, states, deadLetters)
	if states["succeeded"] != comparison.Paid || states["declined"] != declineCount || states["requires_action"] != 1 || len(deadLetters) != 1 {
		err = fmt.Errorf("the ledger does not match the events: it has %v and %d dead letters", states, len(deadLetters))
	}
	return errors.Join(comparison.Err(), err)
}
