package payment

import (
	"context"
	"errors"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

const (
	// newChargeStreakLimit is the number of new charges in a row after which FilterDuplicates skips its query.
	newChargeStreakLimit = 4
	// duplicateFilterTimeout is short because the filter is only an optimization, and every partition waits for it.
	duplicateFilterTimeout = 2 * time.Second
)

// HandleRecord turns decoded.Records[index] into a charge, a duplicate or a dead letter. It returns nil once
// that outcome is durable, and fails only if ctx ends first.
func (s *Service) HandleRecord(ctx context.Context, guard Guard, decoded *DecodedEvent, index int) error {
	record, origin := &decoded.Records[index], decoded.Origin
	request := &record.Request
	// The charge may have finished while this call waited in its lane.
	if record.Err == nil && len(s.FilterDuplicates(ctx, []billing.Occurrence{{Request: request, Origin: origin}})) > 0 {
		return nil
	}
	job := s.newChargeJob(request.ChargeID, guard)
	job.event, job.syncer.Origin, job.syncer.Record = decoded, origin, record
	saveInvalidRecord := func(cause error) error {
		invalid := *record
		invalid.Err = cause
		return job.syncer.SaveDeadLetter(ctx, billing.NewDeadLetter(s.config.Rules, invalid), "", billing.NewInvalidEventReason(cause))
	}
	if record.Err != nil {
		return s.retry.Do(ctx, func() error { return saveInvalidRecord(record.Err) })
	}
	// extendChargeLeases must also cover the delays between retries, or a sweeper would claim the row during an outage.
	defer s.inFlight.add(request.ChargeID)()
	eventRecorded := false // an earlier try stored this event, as the charge's first or as a duplicate
	return job.retryOrDefer(ctx, func() error {
		c, inserted, err := job.insertOrGetCharge(ctx, *request, eventRecorded)
		if errors.Is(err, errMappingReplaced) {
			return saveInvalidRecord(err)
		} else if err != nil {
			return err
		}
		if inserted {
			s.newChargeStreak.Add(1)
		} else {
			s.newChargeStreak.Store(0)
		}
		if reason, found := c.FindConflict(*request); found {
			// The charge may have been corrected to another customer before this one was erased.
			if erasedAt, err := s.config.Ledger.GetErasureTimes(ctx, []string{request.CustomerID}); err != nil || erasedAt[request.CustomerID].After(c.CreatedAt) {
				return err
			}
			return job.syncer.SaveDeadLetter(ctx, billing.NewDeadLetter(s.config.Rules, *record).WithAmounts(c, *request), c.ChargeID, reason)
		}
		if !inserted && !eventRecorded {
			// The row's request is used, because the event may omit an optional id.
			if _, err := s.config.Ledger.RecordDuplicates(ctx, []billing.Occurrence{{Request: new(c.GetRequest()), Origin: origin}}); err != nil {
				return err
			}
			s.syncer.Metrics.Duplicates.Inc()
		}
		if eventRecorded = true; !inserted {
			return job.resumeCharge(ctx, c)
		}
		return job.processCharge(ctx, c)
	})
}

// FilterDuplicates records, in one statement, the occurrences that duplicate a charge that is not in progress, and
// returns their indexes. They need no HandleRecord call. It may miss some, which HandleRecord finds at a higher cost.
func (s *Service) FilterDuplicates(ctx context.Context, occurrences []billing.Occurrence) []int {
	if s.newChargeStreak.Load() >= newChargeStreakLimit {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, duplicateFilterTimeout)
	defer cancel()
	indexes, err := s.config.Ledger.RecordDuplicates(ctx, occurrences)
	if err != nil || len(indexes) == 0 {
		return nil
	}
	s.newChargeStreak.Store(0)
	s.syncer.Metrics.Duplicates.Add(float64(len(indexes)))
	return indexes
}
