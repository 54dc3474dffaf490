// Package importfile reads the files that operators supply: payments made by
// another system, and lists of ids. A file is CSV or JSON events.
//
// Invariant: a CSV row is validated by the same event.Rules as an event, so both
// give the same charge id. An ambiguous value is an error, never a guess.
package importfile
