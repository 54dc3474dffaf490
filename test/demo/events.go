package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

const (
	payingCustomerCount = 929
	duplicateCount      = 50
	declineCount        = 18
)

// eventSet holds the demo's events for one billing period.
type eventSet struct {
	jsonLines string
	// expectedPayments excludes declined cards and the customer who never authenticates.
	expectedPayments []stack.Usage
	// interrupted is the charge whose confirm request is in flight when the instance is killed.
	interrupted stack.Usage
	summary     string
}

func generateEvents() eventSet {
	rng := rand.New(rand.NewPCG(1, 1)) // A fixed seed gives the same totals in every run.
	newUsage := func(customer string) stack.Usage {
		units := 100 + rng.Int64N(4000)
		usage := stack.NewUsage(customer, 900+5*units)
		usage.Units = units
		return usage
	}
	var events eventSet
	for i := range payingCustomerCount {
		events.expectedPayments = append(events.expectedPayments, newUsage(fmt.Sprintf("cus_%04d", i+1)))
	}
	usages := append([]stack.Usage{newUsage(stripesim.Authenticate.Customer("unauthenticated"))}, events.expectedPayments...)
	for i := range declineCount {
		behavior := []stripesim.Behavior{stripesim.SoftDecline, stripesim.SoftDecline, stripesim.HardDecline}[i%3]
		usages = append(usages, newUsage(behavior.Customer(fmt.Sprint(i+1))))
	}
	rng.Shuffle(len(usages), func(i, j int) { usages[i], usages[j] = usages[j], usages[i] })

	slow := newUsage(stripesim.Slow.Customer("bank")) // Sent first, so that the kill interrupts it too.
	events.interrupted = newUsage("cus_ada")
	events.expectedPayments = append(events.expectedPayments, slow, events.interrupted)
	usages = slices.Insert(usages, len(usages)*2/5, events.interrupted)
	usages = slices.Insert(usages, 0, slow)
	usages = append(usages, events.expectedPayments[:duplicateCount]...)

	lines := []string{`{"accountId":"acc-typo","billingPeriod":"` + stack.Period + `","amountCents":99.5,"stripeCustomerId":"cus_typo"}`}
	for _, usage := range usages {
		lines = append(lines, string(usage.Message().Body))
	}
	events.jsonLines = strings.Join(lines, "\n")
	events.summary = fmt.Sprintf("%s, with %d duplicates, %d declined cards, one invalid event,\none slow 3-D Secure check, and one customer who has not authenticated",
		output.FormatCount(len(lines), "event"), duplicateCount, declineCount)
	return events
}
