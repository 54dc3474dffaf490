// Package billing defines charges, their state transitions and the hold rules,
// and the interfaces of the ledger and of Stripe. It does no I/O.
//
// Invariant: a PaymentIntent is confirmed only while every other PaymentIntent of
// its charge is canceled. One PaymentIntent can succeed only once, so the guarantee
// depends neither on idempotency keys, which expire, nor on the ledger, which can be
// restored from a backup. The ledger is the source of truth for what is owed, and
// Stripe for what was paid.
//
// Package payment charges events, package operator applies operator actions, and
// package reconcile compares the ledger with Stripe. Only payment can move money.
package billing
