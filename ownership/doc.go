// Package ownership assigns partitions to processes with expiring claims.
//
// Invariant: a live owner is never preempted. A partition changes owner only when its owner has released it, when
// its claim has expired by the store's clock, or when a process restarts under the same id. The store's
// conditional write is the source of truth; a listing only suggests which claims to attempt.
//
// A release waits until the partition's work has returned, and renews the claim meanwhile. After a lease is lost,
// the process does not write its claim again.
package ownership
