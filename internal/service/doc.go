// Package service connects the ledger, Stripe, a source and the payment steps into the instance that
// `ehbilling run` starts. Resources builds the parts from the settings. RunWorkers runs them, and takes only
// interfaces and contexts, so that the simulation runs the same code on in-memory parts.
//
// Invariant: building a part does no network I/O, so an instance is live, and reports which dependency is
// unavailable, during any outage.
package service
