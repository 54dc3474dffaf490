package main

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
)

// The types here keep one partition in memory, for one reader. With Azure, use
// checkpoint/blobstore and ownership/blobstore, or processor/eventhubs for all of it.
const partition = "0"

type memoryLog []string

func (memoryLog) Layout(context.Context) (checkpoint.Layout, error) {
	return checkpoint.Layout{ID: "names", Partitions: []string{partition}}, nil
}

func (l memoryLog) Bounds(context.Context, string) (checkpoint.Bounds, error) {
	return checkpoint.Bounds{Last: checkpoint.Position{Sequence: int64(len(l)) - 1}}, nil
}

func (memoryLog) Before(context.Context, string, time.Time) (checkpoint.Position, error) {
	return checkpoint.Position{}, errors.New("memoryLog does not store timestamps")
}

type checkpointStore struct {
	mu     sync.Mutex
	record checkpoint.Record
}

func (s *checkpointStore) List(ctx context.Context) (map[string]checkpoint.Record, error) {
	record, err := s.Get(ctx, partition)
	if record.Version == "" {
		return map[string]checkpoint.Record{}, err
	}
	return map[string]checkpoint.Record{partition: record}, err
}

func (s *checkpointStore) Get(context.Context, string) (checkpoint.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record, nil
}

func (s *checkpointStore) Put(_ context.Context, _ string, record checkpoint.Record) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if record.Version != s.record.Version {
		return "", checkpoint.ErrConflict
	}
	record.Version = rand.Text()
	s.record = record
	return record.Version, nil
}

type claimStore struct {
	mu      sync.Mutex
	claim   ownership.Claim
	members map[string]ownership.Claim
}

func (s *claimStore) List(context.Context) (ownership.Listing, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ownership.Listing{Claims: map[string]ownership.Claim{partition: s.claim}, Members: maps.Clone(s.members)}, nil
}

func (s *claimStore) Get(context.Context, string) (ownership.Claim, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claim, nil
}

func (s *claimStore) Swap(_ context.Context, _ string, claim ownership.Claim) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if claim.Version != s.claim.Version {
		return "", ownership.ErrConflict
	}
	claim.Version = rand.Text()
	s.claim = claim
	return claim.Version, nil
}

func (s *claimStore) Announce(_ context.Context, member ownership.Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = map[string]ownership.Claim{member.Owner: member}
	return nil
}

func (s *claimStore) Leave(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, id)
	return nil
}
