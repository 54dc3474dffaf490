package intents

import (
	"context"

	"github.com/ehbilling/ehbilling/billing"
)

// ForEachPage calls visit for each page that is not empty. runAttempts, such as retry.Policy.Do,
// runs the request and visit together, so visit may get a page twice.
func ForEachPage[T any](ctx context.Context, runAttempts func(context.Context, func() error) error, query billing.ListQuery,
	list func(context.Context, billing.ListQuery) (billing.Page[T], error), visit func([]T) error,
) error {
	for hasMore := true; hasMore; hasMore = query.After != "" {
		err := runAttempts(ctx, func() error {
			page, err := list(ctx, query)
			if err == nil && len(page.Items) > 0 {
				err = visit(page.Items)
			}
			if err == nil {
				query.After = page.Next
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// listAll requests each page once, and returns no items after an error.
func listAll[T any](ctx context.Context, list func(context.Context, billing.ListQuery) (billing.Page[T], error), query billing.ListQuery,
) (items []T, _ error) {
	runOnce := func(_ context.Context, attempt func() error) error { return attempt() }
	if err := ForEachPage(ctx, runOnce, query, list, func(page []T) error { items = append(items, page...); return nil }); err != nil {
		return nil, err
	}
	return items, nil
}
