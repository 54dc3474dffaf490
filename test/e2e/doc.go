// Package e2e tests the whole binary on the local stack, and verifies the results against the simulated Stripe's records.
//
// It contains only tests that need real processes: kills, signals, failovers and multiple instances. The build tag
// chaos adds a long run with seeded faults.
package e2e
