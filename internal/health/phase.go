package health

import "time"

// Phase is the stage of an instance's life cycle.
type Phase string

// The phases, in order. Their values are stored in the ledger.
const (
	Starting Phase = "starting" // a required dependency has no result yet
	Running  Phase = "running"
	Draining Phase = "draining"
	Stopped  Phase = "stopped"
)

const (
	// HeartbeatInterval is the longest time between two heartbeats of an instance that can reach the ledger.
	HeartbeatInterval = 2 * time.Second
	// HeartbeatTTL is the age at which a heartbeat no longer shows that its instance runs.
	HeartbeatTTL = 5 * HeartbeatInterval
)
