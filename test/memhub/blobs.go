package memhub

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
)

// Blobs is a fake blob container.
type Blobs struct {
	*blobState
	network Network
}

type blobState struct {
	mu              sync.Mutex
	writes          int
	records         map[string]checkpoint.Record
	claims, members map[string]storedClaim
}

type storedClaim struct {
	ownership.Claim
	at time.Time
}

// NewBlobs returns an empty container.
func NewBlobs() Blobs {
	b := Blobs{blobState: &blobState{}}
	b.Wipe()
	return b
}

// Via returns the same container, reached through a network.
func (b Blobs) Via(network Network) Blobs { return Blobs{b.blobState, network} }

// Wipe deletes every blob.
func (b Blobs) Wipe() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.records, b.claims, b.members = map[string]checkpoint.Record{}, map[string]storedClaim{}, map[string]storedClaim{}
}

// Checkpoints is the container as a checkpoint.Store.
func (b Blobs) Checkpoints() checkpoint.Store { return checkpoints{b} }

// Claims is the container as an ownership.Store.
func (b Blobs) Claims() ownership.Store { return claims{b} }

func (b Blobs) execute(ctx context.Context, operation string, f func() error) error {
	return b.network.execute(ctx, operation, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return f()
	})
}

func (b Blobs) nextVersion() string {
	b.writes++
	return strconv.Itoa(b.writes)
}

type checkpoints struct{ Blobs }

func (s checkpoints) List(ctx context.Context) (records map[string]checkpoint.Record, err error) {
	err = s.execute(ctx, "List", func() error {
		records = maps.Clone(s.records)
		return nil
	})
	return records, err
}

func (s checkpoints) Get(ctx context.Context, partition string) (record checkpoint.Record, err error) {
	err = s.execute(ctx, "Get", func() error {
		record = s.records[partition]
		return nil
	})
	return record, err
}

func (s checkpoints) Put(ctx context.Context, partition string, r checkpoint.Record) (string, error) {
	err := s.execute(ctx, "Put", func() error {
		if s.records[partition].Version != r.Version {
			return checkpoint.ErrConflict
		}
		r.Version, r.Modified = s.nextVersion(), time.Now()
		s.records[partition] = r
		return nil
	})
	return r.Version, err
}

type claims struct{ Blobs }

func (s claims) List(ctx context.Context) (listing ownership.Listing, err error) {
	withAges := func(all map[string]storedClaim) map[string]ownership.Claim {
		found := map[string]ownership.Claim{}
		for name, w := range all {
			w.Age = time.Since(w.at)
			found[name] = w.Claim
		}
		return found
	}
	err = s.execute(ctx, "List", func() error {
		listing = ownership.Listing{Claims: withAges(s.claims), Members: withAges(s.members)}
		return nil
	})
	return listing, err
}

func (s claims) Get(ctx context.Context, partition string) (claim ownership.Claim, err error) {
	err = s.execute(ctx, "Get", func() error {
		claim = s.claims[partition].Claim
		return nil
	})
	return claim, err
}

func (s claims) Swap(ctx context.Context, partition string, c ownership.Claim) (string, error) {
	err := s.execute(ctx, "Swap", func() error {
		if s.claims[partition].Version != c.Version {
			return ownership.ErrConflict
		}
		c.Version = s.nextVersion()
		s.claims[partition] = storedClaim{c, time.Now()}
		return nil
	})
	return c.Version, err
}

func (s claims) Announce(ctx context.Context, c ownership.Claim) error {
	return s.execute(ctx, "Announce", func() error {
		c.Version = s.nextVersion()
		s.members[c.Owner] = storedClaim{c, time.Now()}
		return nil
	})
}

func (s claims) Leave(ctx context.Context, id string) error {
	return s.execute(ctx, "Leave", func() error {
		delete(s.members, id)
		return nil
	})
}
