// Command baseline is a conventional consumer built on the Azure and Stripe SDKs. The benchmark runs it instead
// of ehbilling, with the same settings.
//
// With BASELINE_KIND=job-queue it inserts each batch of events into River, a PostgreSQL job queue, and checkpoints;
// workers make the charges. With fan-out it charges each batch concurrently, and checkpoints when all have completed.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2/checkpoints"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/ehbilling/ehbilling/internal/blobmeta"
)

// consumerGroup is lowercase because the SDK uses it verbatim in blob names, and the benchmark reads the
// lowercase names.
const consumerGroup = "$default"

// batchTimeout is the maximum wait for a full batch.
const batchTimeout = 50 * time.Millisecond

type consumer struct {
	batchSize   int
	handleBatch func(context.Context, []*azeventhubs.ReceivedEventData) error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func getSetting(name string) string { return os.Getenv("EHBILLING_" + name) }

func run(ctx context.Context) error {
	charger, err := newCharger(ctx)
	if err != nil {
		return err
	}
	c := consumer{batchSize: 100, handleBatch: charger.chargeEvents}
	if os.Getenv("BASELINE_KIND") == "job-queue" {
		queue, err := startJobQueue(ctx, charger)
		if err != nil {
			return err
		}
		c = consumer{batchSize: 500, handleBatch: queue.enqueueEvents}
	}
	processor, err := newProcessor()
	if err != nil {
		return err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	readers.Go(func() {
		for partition := processor.NextPartitionClient(ctx); partition != nil; partition = processor.NextPartitionClient(ctx) {
			readers.Go(func() {
				defer partition.Close(context.WithoutCancel(ctx))
				log.Printf("partition %s ended: %v", partition.PartitionID(), c.consumePartition(ctx, partition))
			})
		}
	})
	return processor.Run(ctx)
}

func newProcessor() (*azeventhubs.Processor, error) {
	blobs, err := container.NewClientFromConnectionString(getSetting("BLOB_CONNECTION_STRING"), getSetting("BLOB_CONTAINER"), blobmeta.NewClientOptions())
	if err != nil {
		return nil, err
	}
	store, err := checkpoints.NewBlobStore(blobs, nil)
	if err != nil {
		return nil, err
	}
	client, err := azeventhubs.NewConsumerClientFromConnectionString(getSetting("EVENTHUB_CONNECTION_STRING"), "", consumerGroup, nil)
	if err != nil {
		return nil, err
	}
	return azeventhubs.NewProcessor(client, store, &azeventhubs.ProcessorOptions{
		// By default it claims one partition every 10 s, and the benchmark would measure that.
		LoadBalancingStrategy:       azeventhubs.ProcessorStrategyGreedy,
		UpdateInterval:              time.Second,
		PartitionExpirationDuration: 7 * time.Second,
		StartPositions:              azeventhubs.StartPositions{Default: azeventhubs.StartPosition{Earliest: new(true)}},
	})
}

func (c consumer) consumePartition(ctx context.Context, partition *azeventhubs.ProcessorPartitionClient) error {
	for ctx.Err() == nil {
		receiveCtx, cancel := context.WithTimeout(ctx, batchTimeout)
		events, err := partition.ReceiveEvents(receiveCtx, c.batchSize, nil)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if len(events) == 0 {
			continue
		}
		if err := c.handleBatch(ctx, events); err != nil {
			return err
		}
		if err := partition.UpdateCheckpoint(ctx, events[len(events)-1], nil); err != nil {
			return err
		}
	}
	return ctx.Err()
}
