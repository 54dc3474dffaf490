// Command example uses processor, checkpoint and ownership with a handler of its
// own and no billing. It reads a log kept in memory, stops, and after more has
// been written resumes at its checkpoint.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/ownership"
	"github.com/ehbilling/ehbilling/processor"
)

func main() {
	r := reader{checkpoints: &checkpointStore{}, claims: &claimStore{}}
	for _, names := range [][]string{{"Ada", "Grace"}, {"Edsger"}} {
		r.log = append(r.log, names...)
		if err := r.catchUp(context.Background()); err != nil {
			log.Fatal(err)
		}
		fmt.Println("checkpoint at", r.checkpoints.record.Sequence)
	}
}

// greet is the handler. Calls in one lane run in order.
func greet(event processor.Event) []processor.Call {
	return []processor.Call{{Lane: "greetings", Run: func(ctx context.Context, guard processor.Guard) error {
		// Printing is irreversible, so check first that this instance still owns the partition.
		if _, err := guard(ctx); err != nil {
			return err
		}
		_, err := fmt.Printf("hello, %s\n", event.Body)
		return err
	}}}
}

type reader struct {
	log         memoryLog
	checkpoints *checkpointStore
	claims      *claimStore
}

// catchUp claims the partition, reads it to its end and releases it.
func (r reader) catchUp(ctx context.Context) error {
	tracker := checkpoint.New(checkpoint.Config{Source: "names", Log: r.log, Store: r.checkpoints, Start: checkpoint.Earliest})
	if err := tracker.Begin(ctx); err != nil {
		return err
	}
	owner, err := ownership.New(ownership.Config{ID: "example", Store: r.claims, Partitions: tracker.Partitions})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	owner.Run(ctx, func(ctx context.Context, lease *ownership.Lease) {
		defer stop()
		err = r.read(ctx, tracker, lease)
	})
	return err
}

func (r reader) read(ctx context.Context, tracker *checkpoint.Tracker, lease *ownership.Lease) error {
	cursor, err := tracker.Open(ctx, lease.Partition)
	if err != nil {
		return err
	}
	defer cursor.Close()

	last := cursor.Position().Sequence
	stream := processor.New(lease.Held(), processor.Config{Handler: greet}).Open(ctx, processor.StreamConfig{
		Partition: lease.Partition,
		After:     processor.Position{Sequence: last},
		Gate:      lease.Wait,
		Save: func(ctx context.Context, watermark processor.Position) error {
			return cursor.Save(ctx, checkpoint.Position{Sequence: watermark.Sequence})
		},
	})
	for next := last + 1; next < int64(len(r.log)) && err == nil; next++ {
		err = stream.Feed(processor.Event{Partition: lease.Partition, Sequence: next, Body: []byte(r.log[next])})
	}
	stream.Flush()
	return errors.Join(err, stream.Drain(lease.Held()))
}
