// Package cli implements the commands. Each file parses the flags of one command
// and prints its result.
//
// Invariant: no business rule lives here. Commands read through internal/report,
// change the ledger through billing/operator, and start the service through
// internal/service.
package cli
