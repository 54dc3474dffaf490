package ledger

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/billing/ledger/internal/db"
)

// A Heartbeat is the latest health report of one instance.
type Heartbeat struct {
	Instance, Source, Version string
	// Phase is a health.Phase.
	Phase string
	// Errors are those of the dependencies that are down, or the error with which the instance exited.
	Errors []string
	// SentAt is set by the database.
	SentAt time.Time
}

// Heartbeats is the ledger's evidence of running instances.
type Heartbeats struct {
	// Latest has one element for each instance of the last day, in order of name.
	Latest []Heartbeat
	// SweptAt is the start of the latest sweep. Instances of the first release record that too, although they send no heartbeat.
	SweptAt time.Time
	// Now is the database's time, so that the reader's clock does not affect the age of a heartbeat.
	Now time.Time
}

// SaveHeartbeat replaces the instance's previous heartbeat.
func (l *Ledger) SaveHeartbeat(ctx context.Context, h Heartbeat) error {
	return l.queries.SaveHeartbeat(ctx, db.SaveHeartbeatParams{Instance: h.Instance, Source: h.Source, Version: h.Version, Phase: h.Phase, Errors: h.Errors})
}

// GetHeartbeats returns the latest heartbeat of each instance.
func (l *Ledger) GetHeartbeats(ctx context.Context) (Heartbeats, error) {
	sweep, err := l.queries.GetLastSweep(ctx)
	if err != nil {
		return Heartbeats{}, err
	}
	rows, err := l.queries.ListHeartbeats(ctx)
	heartbeats := Heartbeats{SweptAt: sweep.SweptAt, Now: sweep.Now}
	for _, row := range rows {
		heartbeats.Latest = append(heartbeats.Latest, Heartbeat(row))
	}
	return heartbeats, err
}
