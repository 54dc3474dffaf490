// Package telemetry provides the logger, the metrics registry, and the HTTP handlers for probes and profiles.
//
// Invariant: liveness depends on nothing outside the process. Only readiness reflects dependencies.
package telemetry
