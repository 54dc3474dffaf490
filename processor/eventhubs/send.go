package eventhubs

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/processor"
)

// Send implements processor.Source. It picks each key's partition itself,
// because a batch can carry only one partition key.
func (s *Source) Send(ctx context.Context, messages []processor.Message) error {
	return s.hub.wrapSettingError(wrapHubError("send", s.hub.send(ctx, messages)), "EVENTHUB_NAME", s.hub.name)
}

func (h *hub) send(ctx context.Context, messages []processor.Message) error {
	producer, err := h.newProducer()
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		_ = producer.Close(ctx) // everything sent has been accepted
	}()
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := producer.GetEventHubProperties(callCtx, nil)
	if err != nil {
		return err
	}
	if len(found.PartitionIDs) == 0 {
		return errNoPartitions
	}
	bodies := map[string][][]byte{}
	for i, message := range messages {
		if message.Key != "" {
			i = int(crc32.ChecksumIEEE([]byte(message.Key)) >> 1)
		}
		partition := found.PartitionIDs[i%len(found.PartitionIDs)]
		bodies[partition] = append(bodies[partition], message.Body)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for partition, rest := range bodies {
		group.Go(func() (err error) {
			for len(rest) > 0 && err == nil {
				rest, err = sendBatch(ctx, producer, partition, rest)
			}
			return err
		})
	}
	return group.Wait()
}

// sendBatch sends as many bodies as fit in one batch, and returns the others.
func sendBatch(ctx context.Context, producer *azeventhubs.ProducerClient, partition string, bodies [][]byte) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	batch, err := producer.NewEventDataBatch(ctx, &azeventhubs.EventDataBatchOptions{PartitionID: &partition})
	if err != nil {
		return nil, err
	}
	for ; len(bodies) > 0; bodies = bodies[1:] {
		err := batch.AddEventData(&azeventhubs.EventData{Body: bodies[0]}, nil)
		if errors.Is(err, azeventhubs.ErrEventDataTooLarge) && batch.NumEvents() > 0 {
			break
		} else if err != nil {
			return nil, fmt.Errorf("an event of %d bytes: %w", len(bodies[0]), err)
		}
	}
	return bodies, producer.SendEventDataBatch(ctx, batch, nil)
}
