package hub

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ehbilling/ehbilling/test/child"
)

// Name is the name of every hub. Each hub has its own port, and therefore its own namespace.
const Name = "billing"

// Hub is one event hub, with the consumer group $Default.
type Hub struct {
	// Addr is the host and port, which the Go SDK also takes as the namespace.
	Addr string
	// Key is the shared access key that the hub was created with.
	Key    string
	server *Server
}

// CreateHub creates an empty hub.
func (s *Server) CreateHub(ctx context.Context, partitions int) (*Hub, error) {
	key := rand.Text()
	addr, err := callMethod[string](ctx, s, "", "create", Name, key, partitions)
	if err != nil {
		return nil, err
	}
	return &Hub{Addr: addr, Key: key, server: s}, nil
}

// Close deletes the hub.
func (h *Hub) Close() { _ = h.invoke(context.Background(), "close") }

// ConnectionString returns a connection string that uses plain TCP.
func (h *Hub) ConnectionString() string { return ConnectionString(h.Addr, h.Key) }

// ConnectionString returns a connection string for another address, such as a proxy's, or another key.
func ConnectionString(addr, key string) string {
	return secureConnectionString(addr, key) + ";UseDevelopmentEmulator=true"
}

func secureConnectionString(addr, key string) string {
	return fmt.Sprintf("Endpoint=sb://%s;SharedAccessKeyName=local;SharedAccessKey=%s;EntityPath=%s", addr, key, Name)
}

// Event is an event to publish. If Partition is empty, the hash of Key selects the partition; if both are empty,
// partitions are used round-robin.
type Event struct {
	Body      []byte
	Partition string
	Key       string
	// IntegerKey, if not zero, is delivered as a partition key of the AMQP type long.
	IntegerKey int64
	// Message, if set, replaces Body with encoded AMQP sections, which need not be valid.
	Message []byte
	// EnqueuedAt backdates the event, but never to before the previous event of its partition.
	EnqueuedAt time.Time
}

// Position is where an event was stored.
type Position struct {
	Partition string
	Sequence  int64
	Offset    string
}

// Publish stores events without going through AMQP: it is fast, and works while the hub is down.
func (h *Hub) Publish(ctx context.Context, events ...Event) ([]Position, error) {
	type wireEvent struct {
		Body       []byte `json:"body"`
		Partition  string `json:"partition,omitzero"`
		Key        string `json:"key,omitzero"`
		UnixMilli  int64  `json:"time,omitzero"`
		IntegerKey int64  `json:"integerKey,omitzero"`
		Message    []byte `json:"message,omitzero"`
	}
	const eventsPerCall = 5000 // The server delivers nothing during a call.
	positions := make([]Position, 0, len(events))
	for chunk := range slices.Chunk(events, eventsPerCall) {
		wire := make([]wireEvent, len(chunk))
		for i, event := range chunk {
			wire[i] = wireEvent{event.Body, event.Partition, event.Key, max(0, event.EnqueuedAt.UnixMilli()), event.IntegerKey, event.Message}
		}
		stored, err := callMethod[[]Position](ctx, h.server, h.Addr, "publish", wire)
		if err != nil {
			return nil, err
		}
		positions = append(positions, stored...)
	}
	return positions, nil
}

// PublishWithJS sends each value as an event through Microsoft's JavaScript
// SDK, round-robin over the partitions. That SDK encodes a body as JSON, even a string.
func (h *Hub) PublishWithJS(ctx context.Context, values ...any) error {
	input, err := json.Marshal(values)
	if err != nil {
		return err
	}
	spec, err := child.NewNodeSpec(ctx, "hub/publish.js")
	if err != nil {
		return err
	}
	spec.Stdin, spec.Env = bytes.NewReader(input), append(os.Environ(), "CONNECTION_STRING="+h.ConnectionString())
	return child.Run(ctx, spec)
}

// ConsumeWithJS reads the hub with Microsoft's JavaScript SDK, until its Blob checkpoint store has a checkpoint at
// lastSequence. It then releases its partitions.
func (h *Hub) ConsumeWithJS(ctx context.Context, blobConnectionString, container string, lastSequence int64) error {
	spec, err := child.NewNodeSpec(ctx, "hub/consume.js")
	if err != nil {
		return err
	}
	spec.Env = append(os.Environ(), "CONNECTION_STRING="+h.ConnectionString(), "BLOB_CONNECTION_STRING="+blobConnectionString,
		"BLOB_CONTAINER="+container, fmt.Sprint("LAST_SEQUENCE=", lastSequence))
	return child.Run(ctx, spec)
}

// Partition is the state of one partition. Both sequence numbers are -1 until its first event.
type Partition struct {
	ID                          string
	FirstSequence, LastSequence int64
	Readers                     []Reader // attached now
	Attaches                    int      // total number of accepted attaches
}

// Reader is a link that reads a partition.
type Reader struct {
	Group string // in lower case
	Name  string // the client's instance id
	Epoch *int64
}

// Partitions returns every partition, in the order of their ids.
func (h *Hub) Partitions(ctx context.Context) ([]Partition, error) {
	return callMethod[[]Partition](ctx, h.server, h.Addr, "partitions")
}

// AddGroup adds a consumer group. A reader of an unknown one is rejected.
func (h *Hub) AddGroup(ctx context.Context, name string) error {
	return h.invoke(ctx, "addGroup", name)
}

// SetKey replaces the shared access key. Open links are unaffected.
func (h *Hub) SetKey(ctx context.Context, key string) error { return h.invoke(ctx, "setKey", key) }

// AcceptTokens sets the Entra tokens that the hub accepts.
func (h *Hub) AcceptTokens(ctx context.Context, tokens ...string) error {
	return h.invoke(ctx, "acceptTokens", tokens)
}

// TokensSeen returns every token from a put-token request, valid or not, oldest first.
func (h *Hub) TokensSeen(ctx context.Context) ([]string, error) {
	return callMethod[[]string](ctx, h.server, h.Addr, "tokensSeen")
}

func (h *Hub) invoke(ctx context.Context, method string, args ...any) error {
	_, err := callMethod[any](ctx, h.server, h.Addr, method, args...)
	return err
}
