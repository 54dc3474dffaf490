// Package checkpoint stores the position at which each partition resumes after a restart.
//
// Invariant: a checkpoint never passes an event whose outcome is not yet durable, and no event is skipped without
// an [Incident]. A checkpoint that lags causes redelivery; one that leads loses an event.
//
// Positions are kept in a [Store] that other tools can read. A handler that writes to a database can also keep
// them there, in a [Mirror], which this package calls the ledger. The ledger is then the source of truth. It is
// written first, so a write that the store has and the ledger lacks proves a database rollback, such as a restore
// from a backup.
package checkpoint
