// Package mutation proves that the simulation can fail. Its test builds the simulation with
// safeguards that can be disabled, and requires the violation that each safeguard prevents.
// The changes exist only in a build overlay: the product has no switch for them.
package mutation
