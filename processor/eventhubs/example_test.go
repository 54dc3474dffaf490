package eventhubs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/processor"
	"github.com/ehbilling/ehbilling/processor/eventhubs"
	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/hub"
)

// A program with its own handler and no database gets balanced partitions, graceful handovers, and checkpoints
// that never pass unfinished work.
func Example() {
	hubString, blobString, closeLocal := startEmulators("hello", "again")
	defer closeLocal()

	source := must(eventhubs.New(eventhubs.Config{
		ConnectionString:     func() string { return hubString },
		BlobConnectionString: func() string { return blobString },
		InstanceID:           "worker-1",
		Start:                checkpoint.Earliest,
	}))
	running, drain := context.WithCancel(context.Background()) // or signal.NotifyContext
	defer drain()
	p := processor.New(context.Background(), processor.Config{Handler: func(event processor.Event) []processor.Call {
		return []processor.Call{{Lane: event.Partition, Run: func(ctx context.Context, guard processor.Guard) error {
			if _, err := guard(ctx); err != nil { // before an irreversible step
				return err
			}
			fmt.Println(string(event.Body))
			if event.Sequence == 1 {
				drain()
			}
			return nil
		}}}
	}})
	fmt.Println(source.Run(running, p), source.Close(context.Background()))
	// Output:
	// hello
	// again
	// <nil> <nil>
}

// startEmulators starts a hub that contains the given events, and Azurite.
func startEmulators(bodies ...string) (hubString, blobString string, closeLocal func()) {
	ctx := context.Background()
	hubs, blobs := must(hub.Start(ctx)), must(azurite.Start(ctx))
	events := must(hubs.CreateHub(ctx, 1))
	for _, body := range bodies {
		must(events.Publish(ctx, hub.Event{Body: []byte(body)}))
	}
	return events.ConnectionString(), blobs.ConnectionString(), func() { hubs.Close(); blobs.Close() }
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
