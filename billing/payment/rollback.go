package payment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/wait"
)

// failoverVerificationTimeout is how long a starting instance waits for one that ran through a failover to verify it.
const failoverVerificationTimeout = 10 * time.Second

var errFailoverUnverified = errors.New("waiting for a running instance to verify the database failover")

// rollbackDetector pauses charging when the ledger has, or may have, lost an operator action. Stripe cannot restore
// such an action, and without it a charge that was canceled, marked paid or imported would be collected.
type rollbackDetector struct {
	service *Service

	// hasBaseline is set once this instance has read a verified ledger. lastActionAt is the latest action that it has seen.
	hasBaseline  bool
	lastActionAt time.Time
	// firstReadAt is when this instance first read the controls.
	firstReadAt time.Time
}

// checkControls reports whether it changed the controls, which must then be read again.
func (d *rollbackDetector) checkControls(ctx context.Context, controls billing.Controls) (changed bool, err error) {
	config := &d.service.config
	reason, err := d.findRollback(ctx, controls)
	if err != nil {
		return false, err
	}
	if reason != "" && !controls.RollbackDetected {
		reason = "database rollback detected: " + reason
		config.Log.Error(reason)
		if err := config.Ledger.PauseForRollback(ctx, reason); err != nil {
			return false, err
		}
		changed = true
	}
	if controls.Database != controls.VerifiedDatabase {
		if err := config.Ledger.RecordVerifiedDatabase(ctx, controls.Database); err != nil {
			return false, err
		}
		changed = true
	}
	if d.hasBaseline && !controls.LastActionAt.Equal(d.lastActionAt) {
		wait.Signal(d.service.actionsSeen)
	}
	d.hasBaseline, d.lastActionAt = true, controls.LastActionAt
	return changed, nil
}

// findRollback returns the evidence of a rollback, or "".
func (d *rollbackDetector) findRollback(ctx context.Context, controls billing.Controls) (string, error) {
	if d.firstReadAt.IsZero() {
		d.firstReadAt = time.Now()
	}
	switch {
	case controls.Database.CopyID != controls.VerifiedDatabase.CopyID:
		return "this database is a copy of the ledger, and may lack the latest operator actions", nil
	case !d.lastActionAt.IsZero() && !controls.LastActionAt.Equal(d.lastActionAt):
		if found, err := d.service.config.Ledger.HasOperatorAction(ctx, d.lastActionAt); err != nil || found {
			return "", err
		}
		return fmt.Sprintf("the ledger has lost the operator action of %s", d.lastActionAt.UTC().Format(time.RFC3339)), nil
	case d.hasBaseline || controls.Database.Timeline == controls.VerifiedDatabase.Timeline:
		return "", nil
	case time.Since(d.firstReadAt) < failoverVerificationTimeout:
		return "", errFailoverUnverified
	}
	return "the database failed over or was restored while no instance ran, and may lack the latest operator actions", nil
}

// runActionCheckpointLoop has each operator action recorded in the source's checkpoints. Those outlive this instance,
// and so also reveal the restore of a disk snapshot, which keeps the database's identity.
func (s *Service) runActionCheckpointLoop(ctx context.Context, verifyCheckpoints func(context.Context) error) {
	for wait.Sleep(ctx, time.Second) {
		select {
		case <-s.actionsSeen:
			if err := verifyCheckpoints(ctx); err != nil && ctx.Err() == nil {
				s.config.Log.Warn("could not record an operator action in the checkpoints; the source tries again", zap.Error(err))
			}
		case <-ctx.Done():
		}
	}
}
