// Package report holds the read models that the commands and the console share: the status, the explanation of an ID,
// the report of a billing period, and the columns of each list. Their JSON encodings are those of `--output json`.
//
// Invariant: nothing here changes the ledger, and every statement is derived from its rows. Returned text can contain
// values from events, so the caller must escape it.
package report
