// Package simulation runs the real service on virtual time, injects faults chosen by a seed, and checks the
// guarantee against the payments that the Stripe simulator recorded. It contains only tests; docs/testing.md
// describes the method.
package simulation
