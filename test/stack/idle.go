package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/ehbilling/ehbilling/test/child"
)

// CountStates counts the ledger's charges by state. It is cheap enough to poll, which "charges list" is not.
func (s *Stack) CountStates(ctx context.Context) (map[string]int, error) {
	rows, _ := s.ledger.Query(ctx, "SELECT state::text, count(*) FROM charges GROUP BY 1") // ForEachRow returns the query's error.
	states, state, count := map[string]int{}, "", 0
	_, err := pgx.ForEachRow(rows, []any{&state, &count}, func() error {
		states[state] = count
		return nil
	})
	return states, err
}

// CheckIdle returns nil if every event is handled and no charge is in progress, and otherwise an error that describes the remaining work.
func (s *Stack) CheckIdle(ctx context.Context) error {
	backlog, err := s.Backlog(ctx)
	if err != nil {
		return err
	}
	if backlog > 0 {
		return fmt.Errorf("%d events are not handled", backlog)
	}
	states, err := s.CountStates(ctx)
	if states["pending"]+states["prepared"] > 0 {
		return fmt.Errorf("charges are in progress: %v", states)
	}
	return err
}

// WaitUntil polls check until it returns nil. It fails early if all instances have exited, because the result can no
// longer change.
func (s *Stack) WaitUntil(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return child.Poll(ctx, func(ctx context.Context) error {
		instances := s.Instances()
		running := slices.ContainsFunc(instances, func(instance *Instance) bool { return !instance.Exited() })
		err := check(ctx)
		if err != nil && len(instances) > 0 && !running {
			cancel(errors.Join(errors.New("no instance is running"), instances[len(instances)-1].ExitError()))
		}
		return err
	})
}
