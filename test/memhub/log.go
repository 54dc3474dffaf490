// Package memhub provides in-memory fakes of a hub, its blobs and the ledger's positions. They do no I/O, so they
// run under testing/synctest. Each fake has shared state, and a method Via that returns one process's view of it
// through a faulty network.
package memhub

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs/feed"
)

// Network carries one call. It may delay it, fail without making it, or make it
// and fail anyway. The operation is the name of the method called.
type Network func(ctx context.Context, operation string, call func() error) error

func (n Network) execute(ctx context.Context, operation string, call func() error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case n == nil:
		return call()
	}
	return n(ctx, operation, call)
}

// Log is a fake hub. It implements checkpoint.Log, and its Attach method fits feed.Config.
type Log struct {
	*logState
	network Network
}

type logState struct {
	mu         sync.Mutex
	generation int
	created    time.Time
	partitions []*partition
	changed    chan struct{}
}

type partition struct {
	events []processor.Event // those retained
	next   int64
}

// NewLog returns an empty hub.
func NewLog(partitions int) Log {
	l := Log{logState: &logState{changed: make(chan struct{})}}
	l.Recreate(partitions)
	return l
}

// Via returns the same hub, reached through a network.
func (l Log) Via(network Network) Log { return Log{l.logState, network} }

func (l Log) update(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	close(l.changed)
	l.changed = make(chan struct{})
}

// Recreate replaces the hub with an empty one.
func (l Log) Recreate(partitions int) {
	l.update(func() { l.generation, l.created, l.partitions = l.generation+1, time.Now(), nil })
	l.AddPartitions(partitions)
}

// AddPartitions adds empty partitions.
func (l Log) AddPartitions(count int) {
	l.update(func() {
		for range count {
			l.partitions = append(l.partitions, &partition{})
		}
	})
}

// Publish appends one event for each body.
func (l Log) Publish(index int, bodies ...string) {
	l.update(func() {
		p := l.partitions[index]
		for _, body := range bodies {
			p.events = append(p.events, processor.Event{
				Body: []byte(body), Source: "memory", Partition: strconv.Itoa(index),
				Sequence: p.next, Offset: At(p.next).Offset, EnqueuedAt: time.Now(),
			})
			p.next++
		}
	})
}

// Remove deletes the events from one sequence number to another, as retention
// or compaction does.
func (l Log) Remove(index int, from, to int64) {
	l.update(func() {
		p := l.partitions[index]
		p.events = slices.DeleteFunc(p.events, func(e processor.Event) bool { return from <= e.Sequence && e.Sequence <= to })
	})
}

// At returns the position of the event with a sequence number.
func At(sequence int64) checkpoint.Position {
	if sequence < 0 {
		return checkpoint.Beginning
	}
	return checkpoint.Position{Sequence: sequence, Offset: "o" + strconv.FormatInt(sequence, 10)}
}

func (l Log) withPartition(ctx context.Context, operation, id string, f func(*partition) error) error {
	return l.network.execute(ctx, operation, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		index, err := strconv.Atoi(id)
		if err != nil || index >= len(l.partitions) {
			return errors.New("no such partition")
		}
		return f(l.partitions[index])
	})
}

// Layout implements checkpoint.Log.
func (l Log) Layout(ctx context.Context) (layout checkpoint.Layout, err error) {
	err = l.network.execute(ctx, "Layout", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		layout = checkpoint.Layout{ID: strconv.Itoa(l.generation), Created: l.created}
		for i := range l.partitions {
			layout.Partitions = append(layout.Partitions, strconv.Itoa(i))
		}
		return nil
	})
	return layout, err
}

// Bounds implements checkpoint.Log.
func (l Log) Bounds(ctx context.Context, id string) (bounds checkpoint.Bounds, err error) {
	err = l.withPartition(ctx, "Bounds", id, func(p *partition) error {
		bounds = checkpoint.Bounds{First: p.next, Last: At(p.next - 1)}
		if len(p.events) > 0 {
			bounds.First = p.events[0].Sequence
		}
		return nil
	})
	return bounds, err
}

// Before implements checkpoint.Log.
func (l Log) Before(ctx context.Context, id string, t time.Time) (position checkpoint.Position, err error) {
	err = l.withPartition(ctx, "Before", id, func(p *partition) error {
		position = At(p.next - 1)
		if i := slices.IndexFunc(p.events, func(e processor.Event) bool { return !e.EnqueuedAt.Before(t) }); i >= 0 {
			position = At(p.events[i].Sequence - 1)
		}
		return nil
	})
	return position, err
}

// Attach opens a link. Like the SDK's, the link continues in a recreated hub that has already grown past its
// position.
func (l Log) Attach(partition string, after checkpoint.Position) (feed.Link, error) {
	return &link{l, partition, after.Sequence}, nil
}

type link struct {
	log       Log
	partition string
	after     int64
}

func (*link) Close() {}

func (k *link) Receive(ctx context.Context, _ int64) ([]processor.Event, error) {
	for {
		var events []processor.Event
		var changed chan struct{}
		err := k.log.withPartition(ctx, "Receive", k.partition, func(p *partition) error {
			if k.after >= p.next {
				return checkpoint.ErrPositionRejected
			}
			if i := slices.IndexFunc(p.events, func(e processor.Event) bool { return e.Sequence > k.after }); i >= 0 {
				events = slices.Clone(p.events[i:min(i+100, len(p.events))])
			}
			changed = k.log.changed
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(events) > 0 {
			k.after = events[len(events)-1].Sequence
			return events, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
