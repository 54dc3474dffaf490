package memledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/billing"
)

// WriteCharge implements billing.ChargeStore.
func (l Ledger) WriteCharge(ctx context.Context, write billing.ChargeWrite) (billing.WriteResult, error) {
	results, err := l.WriteCharges(ctx, []billing.ChargeWrite{write})
	if err != nil {
		return billing.WriteResult{}, err
	}
	return results[0], nil
}

// WriteCharges implements billing.BulkChargeStore.
func (l Ledger) WriteCharges(ctx context.Context, writes []billing.ChargeWrite) (results []billing.WriteResult, err error) {
	err = l.runStatement(ctx, "WriteCharges", func() error {
		results, err = l.writeAll(writes)
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (s *server) writeAll(writes []billing.ChargeWrite) ([]billing.WriteResult, error) {
	results, overCap := make([]billing.WriteResult, len(writes)), billing.FindWritesOverCap(writes, s.getCapUsage)
	for i, write := range writes {
		if results[i].OverCap = overCap[i]; results[i].OverCap {
			continue
		}
		if write.MinGrowthBaseline != 0 {
			baseline := s.getGrowthBaseline(write.Charge.CustomerID, write.Charge.Currency, write.Charge.CreatedAt)
			if baseline != 0 && baseline < write.MinGrowthBaseline {
				continue
			}
		}
		results[i].Written = s.hasExpectedVersion(write)
		// PostgreSQL checks a new row before it looks for a conflict.
		if err := checkConstraints(s.buildRow(write)); err != nil && (results[i].Written || write.Expected.State == "") {
			s.onWrite(write, err)
			return nil, err
		}
		if results[i].Written && s.charges[write.Charge.ChargeID].IsErased() && !write.Charge.IsErased() {
			s.onWrite(write, errErasedCharge)
			return nil, errErasedCharge
		}
	}
	for i, write := range writes {
		if !results[i].Written {
			continue
		}
		write.Charge = s.buildRow(write)
		s.charges[write.Charge.ChargeID] = write.Charge
		if write.Entry.Action != "" {
			s.history = append(s.history, write)
		}
		results[i].ScanWatermark = s.getWatermark(write.Charge.CustomerID)
		s.onWrite(write, nil)
	}
	return results, nil
}

func (s *server) hasExpectedVersion(write billing.ChargeWrite) bool {
	previous := s.charges[write.Charge.ChargeID]
	return previous.Version() == write.Expected && (!previous.Exists() || previous.CreatedAt.Equal(write.Charge.CreatedAt))
}

// buildRow returns the row that write stores. An update keeps Number and Period.
func (s *server) buildRow(write billing.ChargeWrite) billing.Charge {
	c := write.Charge
	c.Number, c.ScanWatermark = int64(len(s.charges)+1), billing.Watermark{}
	if c.Reason == "" {
		c.ReasonCode = ""
	}
	if write.Expected.State != "" {
		previous := s.charges[c.ChargeID]
		c.Number, c.Period, c.EnqueuedAt = previous.Number, previous.Period, previous.EnqueuedAt
		// PostgreSQL keeps the stored value of an empty field.
		c.Adjustment, c.DisputeStatus = cmp.Or(c.Adjustment, previous.Adjustment), cmp.Or(c.DisputeStatus, previous.DisputeStatus)
		c.Source, c.ReplacedMethodID = cmp.Or(c.Source, previous.Source), cmp.Or(c.ReplacedMethodID, previous.ReplacedMethodID)
		if billing.GetTerms(c.ChargeRequest) == billing.GetTerms(previous.ChargeRequest) {
			c.Review = cmp.Or(c.Review, previous.Review)
		}
	}
	return c
}

func (s *server) getCapUsage(next billing.Charge) (usage billing.CapUsage) {
	for id, c := range s.charges {
		if c.CustomerID == next.CustomerID && c.Period == next.Period && c.Currency == next.Currency && (c.State.CountsTowardCap() || c.IntentID != "") {
			usage.CustomerMinor += c.GetNetMinor()
			if id == next.ChargeID {
				usage.OwnMinor = c.GetNetMinor()
			}
		}
	}
	return usage
}

var (
	errWriteConflict = errors.New("another writer changed a row of the transaction")
	errErasedCharge  = errors.New("ERROR: UPDATE on charges is not allowed (SQLSTATE 23001)")
)

// WithTransaction implements billing.ChargeStore. Where PostgreSQL would block a concurrent writer, this fails at commit.
func (l Ledger) WithTransaction(ctx context.Context, change func(billing.BulkChargeStore) error) error {
	var writes []billing.ChargeWrite
	snapshot := &server{onWrite: func(write billing.ChargeWrite, err error) {
		if err == nil {
			writes = append(writes, write)
		}
	}}
	if err := l.exec(ctx, "Begin", func() { snapshot.tables, snapshot.startTime = l.clone(), l.startTime }); err != nil {
		return err
	}
	if err := change(Ledger{snapshot, l.network}); err != nil {
		return err
	}
	return l.runStatement(ctx, "Commit", func() error {
		touched := map[string]bool{}
		for _, write := range writes {
			if !touched[write.Charge.ChargeID] && !l.hasExpectedVersion(write) || !snapshot.startTime.Equal(l.startTime) {
				return errWriteConflict
			}
			touched[write.Charge.ChargeID] = true
		}
		for write := range slices.Chunk(writes, 1) {
			if _, err := l.writeAll(write); err != nil {
				return err
			}
		}
		return nil
	})
}

// RecordDuplicates implements billing.ChargeStore. It stores nothing, because the interface cannot read duplicates.
func (l Ledger) RecordDuplicates(ctx context.Context, occurrences []billing.Occurrence) ([]int, error) {
	return query(ctx, l, "RecordDuplicates", func() (skippable []int) {
		for i, occurrence := range occurrences {
			request, c := occurrence.Request, l.charges[occurrence.Request.ChargeID]
			if c.Exists() && c.DescribeConflict(*request) == "" && c.AccountID == request.AccountID && c.OrderID == request.OrderID && !c.State.InProgress() {
				skippable = append(skippable, i)
			}
		}
		return skippable
	})
}

// AdvanceWatermark implements billing.ChargeStore.
func (l Ledger) AdvanceWatermark(ctx context.Context, customerID string, from billing.Watermark, to time.Time) error {
	return l.exec(ctx, "AdvanceWatermark", func() {
		if from.ServerStart.Equal(l.startTime) && !l.isErasedSince(customerID, to) && !from.Time.After(l.getWatermark(customerID).Time) {
			l.watermarks[customerID] = maxTime(l.watermarks[customerID], to)
		}
	})
}

func (s *server) getWatermark(customerID string) billing.Watermark {
	watermark := billing.Watermark{Time: s.watermarks[customerID], ServerStart: s.startTime}
	if s.minWatermark != nil {
		watermark.Time = maxTime(watermark.Time, *s.minWatermark)
	}
	return watermark
}

// ClaimDue implements billing.ChargeStore.
func (l Ledger) ClaimDue(ctx context.Context, kind billing.DueKind, now, until time.Time, limit int) ([]billing.DueCharge, error) {
	return query(ctx, l, "ClaimDue", func() (claims []billing.DueCharge) {
		due := l.filterCharges(func(c billing.Charge) bool {
			isPoll := c.IntentID != "" && !c.State.InProgress() && c.State != billing.Succeeded && (c.RetryAt.IsZero() || c.RetryAt.After(now))
			return !c.DueAt.IsZero() && !c.DueAt.After(now) && isPoll == (kind == billing.DuePolls)
		})
		slices.SortStableFunc(due, func(a, b billing.Charge) int { return a.DueAt.Compare(b.DueAt) })
		for _, c := range due[:min(limit, len(due))] {
			c.DueAt = until
			l.charges[c.ChargeID] = c
			claims = append(claims, billing.DueCharge{ChargeID: c.ChargeID, CustomerID: c.CustomerID})
		}
		return claims
	})
}

// ExtendChargeLeases implements billing.ChargeStore.
func (l Ledger) ExtendChargeLeases(ctx context.Context, ids []string, until time.Time) error {
	return l.exec(ctx, "ExtendChargeLeases", func() {
		for _, id := range ids {
			if c := l.charges[id]; (c.State.InProgress() || c.ReasonCode == billing.ReasonAdjusting) && !c.DueAt.IsZero() && c.DueAt.Before(until) {
				c.DueAt = until
				l.charges[id] = c
			}
		}
	})
}
