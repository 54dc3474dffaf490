// Package event decodes the bytes that producers send into charge requests.
//
// Invariant: every record in a body yields exactly one Record, which has either
// a ChargeRequest or the error that makes it a dead letter or ErrIgnored. No amount
// or id is rounded or guessed, and an invalid record does not affect the other records.
// Decoding is a pure function of the bytes, the message properties and the Rules,
// so a replay gives the same charge ids.
package event
