package ownership

import (
	"context"
	"errors"
	"time"
)

// ErrConflict is returned by a conditional write whose condition did not hold.
var ErrConflict = errors.New("changed by another writer")

// Claim is the ownership record of a partition, or the membership record of a process.
type Claim struct {
	Owner   string        // empty once released
	Process string        // distinguishes processes that share an Owner; empty in another system's claim
	Version string        // set by the store, and new at every write; empty if there is no claim
	Age     time.Duration // set by List: a lower bound on the time since the last write, by the store's clock
}

// IsLive reports whether a listed claim has an owner and has not expired.
func (c Claim) IsLive(expiry time.Duration) bool { return c.Owner != "" && c.Age < expiry }

// Listing is all that a Store holds. It may be stale, and need not be a snapshot.
type Listing struct {
	Claims  map[string]Claim // by partition
	Members map[string]Claim // by id
}

// Store holds the claims and members of one consumer group.
type Store interface {
	List(ctx context.Context) (Listing, error)
	// Get returns the zero Claim if the partition has none.
	Get(ctx context.Context, partition string) (Claim, error)
	// Swap stores c if the stored version is still c.Version, and returns the
	// new one. Otherwise it returns ErrConflict.
	Swap(ctx context.Context, partition string, c Claim) (version string, err error)
	// Announce stores or refreshes the member c.Owner.
	Announce(ctx context.Context, c Claim) error
	// Leave removes a member, if it is there.
	Leave(ctx context.Context, id string) error
}
