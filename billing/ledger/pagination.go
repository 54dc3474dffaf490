package ledger

import (
	"cmp"
	"iter"
	"math"
	"sync"
)

// pageSize is the number of rows that a list reads with one query.
const pageSize = 2000

// Range selects part of a list by row Number. The zero Range selects all rows, oldest first.
type Range struct {
	NewestFirst bool
	// Above and Below are exclusive bounds; zero is unbounded. The next page starts from the last row's Number.
	Above, Below int64
	// Limit is the maximum number of rows; zero is unlimited.
	Limit int
}

// paginate yields the rows of successive pages from fetch. It fetches the next page while the caller handles the current one,
// and holds no connection between pages.
func paginate[T any](r Range, getNumber func(T) int64, fetch func(Range) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var (
			fetching    sync.WaitGroup
			fetchedRows []T
			err         error
		)
		defer fetching.Wait()
		page, remainingCount := r, cmp.Or(r.Limit, math.MaxInt)
		startFetch := func() {
			page.Limit = min(pageSize, remainingCount)
			remainingCount -= page.Limit
			fetching.Go(func() { fetchedRows, err = fetch(page) })
		}
		startFetch()
		for hasMore := true; hasMore; {
			if fetching.Wait(); err != nil {
				yield(*new(T), err)
				return
			}
			rows := fetchedRows
			if hasMore = len(rows) == page.Limit && remainingCount > 0; hasMore {
				if last := getNumber(rows[len(rows)-1]); r.NewestFirst {
					page.Below = last
				} else {
					page.Above = last
				}
				startFetch()
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

// CollectRows reads a list into a slice. The list should have a Limit.
func CollectRows[T any](rows iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, nil
}
