package main

import (
	"context"
	"encoding/json/v2"
	"log"
	"log/slog"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// workerCount equals ehbilling's default CONCURRENCY.
const workerCount = 256

// Kind makes a usage the arguments of a River job.
func (usage) Kind() string { return "charge" }

// InsertOpts makes River skip a duplicate event.
func (usage) InsertOpts() river.InsertOpts {
	return river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

type jobQueue struct{ client *river.Client[pgx.Tx] }

// startJobQueue starts the workers. They stop when ctx is canceled.
func startJobQueue(ctx context.Context, c *charger) (*jobQueue, error) {
	driver, logger := riverpgxv5.New(c.database), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	// The migration fails while another instance is applying it.
	_, err = backoff.Retry(ctx, func() (any, error) { return migrator.Migrate(ctx, rivermigrate.DirectionUp, nil) })
	if err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[usage]) error { return c.chargeUsage(ctx, job.Args) }))
	client, err := river.NewClient(driver, &river.Config{
		Logger: logger, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workerCount}},
		// The default of 100 ms would limit throughput, and add to every latency.
		FetchCooldown: 5 * time.Millisecond,
	})
	if err != nil {
		return nil, err
	}
	return &jobQueue{client}, client.Start(ctx)
}

// enqueueEvents inserts one job for each distinct event, in one statement.
func (q *jobQueue) enqueueEvents(ctx context.Context, events []*azeventhubs.ReceivedEventData) error {
	var jobs []river.InsertManyParams
	seen := map[usage]bool{} // PostgreSQL rejects an upsert that has one key twice.
	for _, event := range events {
		var u usage
		if err := json.Unmarshal(event.Body, &u); err != nil {
			log.Printf("skipped an event: %v", err)
		} else if !seen[u] {
			seen[u], jobs = true, append(jobs, river.InsertManyParams{Args: u})
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	_, err := backoff.Retry(ctx, func() (any, error) { return q.client.InsertMany(ctx, jobs) })
	return err
}
