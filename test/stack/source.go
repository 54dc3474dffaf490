package stack

import (
	"context"
	"strconv"
	"strings"

	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/netfault"
)

// Source is the hub, topic or queue of a Stack.
type Source interface {
	// Settings point ehbilling at the source.
	Settings() Settings
	// Send stores messages. Those with one key keep their order.
	Send(ctx context.Context, messages ...Message) error
	// Backlog counts the events that are not yet checkpointed or acknowledged.
	Backlog(ctx context.Context) (int64, error)
}

// Message is one event's bytes, valid or not.
type Message struct {
	Key  string
	Body []byte
}

// EventHubs is the default Source: a local hub with its checkpoints in Azurite.
type EventHubs struct {
	Hub       *hub.Hub
	Container *azurite.Container
	// Blob proxies every request from ehbilling to Azurite.
	Blob *netfault.HTTPProxy
}

func (s *Servers) openEventHubs(ctx context.Context, partitions int) (*EventHubs, error) {
	container, err := s.Azurite.CreateContainer(ctx)
	if err != nil {
		return nil, err
	}
	created, err := s.Hubs.CreateHub(ctx, partitions)
	if err != nil {
		return nil, err
	}
	return &EventHubs{Hub: created, Container: container, Blob: netfault.StartHTTP(s.Azurite.Addr())}, nil
}

func (e *EventHubs) close() {
	e.Blob.Close()
	e.Hub.Close()
}

// Settings implements Source.
func (e *EventHubs) Settings() Settings {
	return Settings{
		"EVENTHUB_CONNECTION_STRING": e.Hub.ConnectionString(),
		"BLOB_CONNECTION_STRING":     e.Container.Server.ConnectionStringVia(e.Blob.Addr()),
		"BLOB_CONTAINER":             e.Container.Name,
	}
}

// Send implements Source.
func (e *EventHubs) Send(ctx context.Context, messages ...Message) error {
	events := make([]hub.Event, len(messages))
	for i, message := range messages {
		events[i] = hub.Event{Key: message.Key, Body: message.Body}
	}
	_, err := e.Hub.Publish(ctx, events...)
	return err
}

// Backlog implements Source. A checkpoint past the end, left by a recreated hub, counts as none.
func (e *EventHubs) Backlog(ctx context.Context) (backlog int64, err error) {
	checkpoints, err := e.Checkpoints(ctx)
	if err != nil {
		return 0, err
	}
	partitions, err := e.Hub.Partitions(ctx)
	for _, partition := range partitions {
		done := max(-1, partition.FirstSequence-1)
		if checkpoint, ok := checkpoints[partition.ID]; ok && checkpoint <= partition.LastSequence {
			done = max(done, checkpoint)
		}
		backlog += partition.LastSequence - done
	}
	return backlog, err
}

// Checkpoints returns the sequence number in each partition's checkpoint blob.
func (e *EventHubs) Checkpoints(ctx context.Context) (map[string]int64, error) {
	values, err := e.readMetadata(ctx, "checkpoint", "sequencenumber")
	checkpoints := map[string]int64{}
	for partition, value := range values {
		if checkpoints[partition], err = strconv.ParseInt(value, 10, 64); err != nil {
			break
		}
	}
	return checkpoints, err
}

// GetCheckpointRevisions returns the revision in each partition's checkpoint blob.
func (e *EventHubs) GetCheckpointRevisions(ctx context.Context) (map[string]string, error) {
	return e.readMetadata(ctx, "checkpoint", "ehbillingrevision")
}

// Owners returns the instance ID in each partition's ownership blob, even if the lease has expired. Released
// partitions are omitted.
func (e *EventHubs) Owners(ctx context.Context) (map[string]string, error) {
	return e.readMetadata(ctx, "ownership", "ownerid")
}

// readMetadata returns, by partition, the metadata value key of each blob under prefix in the consumer group $Default.
// It ignores the namespace, which differs when an instance connects through a proxy.
func (e *EventHubs) readMetadata(ctx context.Context, prefix, key string) (map[string]string, error) {
	blobs, err := e.Container.Metadata(ctx, "")
	values := map[string]string{}
	for name, metadata := range blobs {
		if _, partition, ok := strings.Cut(name, "/"+hub.Name+"/$default/"+prefix+"/"); ok && metadata[key] != "" {
			values[partition] = metadata[key]
		}
	}
	return values, err
}
