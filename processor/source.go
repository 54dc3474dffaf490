package processor

import (
	"context"
	"errors"
	"fmt"

	"github.com/ehbilling/ehbilling/checkpoint"
)

// Source is a hub, topic or queue.
type Source interface {
	// Name returns the hub, topic or queue, as in Event.Source.
	Name() string
	// Run feeds p until ctx ends, then drains and returns nil. It retries during
	// outages, and returns early only with an error for which IsFatal is true.
	Run(ctx context.Context, p *Processor) error
	// Send returns once the broker has stored the messages.
	Send(ctx context.Context, messages []Message) error
	// Sample reads up to limit events without consuming them or moving a checkpoint.
	Sample(ctx context.Context, limit int) ([]Event, error)
	// ListPartitions reports owners and progress.
	ListPartitions(ctx context.Context) ([]PartitionStatus, error)
	// Check tests each connection and permission that Run needs.
	Check(ctx context.Context) []CheckResult
}

// CheckpointedSource is a Source that stores a position for each partition: a hub or topic, but not a queue.
type CheckpointedSource interface {
	Source
	// Verify compares every stored checkpoint with the ledger's copy, and records
	// a database rollback in the ledger. It returns nil once the comparison is made.
	Verify(ctx context.Context) error
	// Reset moves the checkpoints of the named partitions, or of all. It fails while one has a live owner.
	Reset(ctx context.Context, to checkpoint.Start, partitions []string, dryRun bool) ([]checkpoint.Change, error)
}

// Closer is implemented by a Source that keeps connections open between calls. Call Close after Run has returned.
type Closer interface {
	Close(ctx context.Context) error
}

// Message is an event to publish. Messages with one Key keep their order.
type Message struct {
	Key  string
	Body []byte
}

// PartitionStatus is one partition's owner and progress. Positions are the
// sequence number of an event, or -1 for none.
type PartitionStatus struct {
	Partition  string `json:"partition"`
	Owner      string `json:"owner"`      // empty without a live owner
	Checkpoint int64  `json:"checkpoint"` // the last event known to be done
	End        int64  `json:"end"`        // the last event in the partition
	Lag        int64  `json:"lag"`
}

// CheckResult is the result of one of Check's tests.
type CheckResult struct {
	Name string // the operation tested, such as "read the topic"
	Err  error
}

// SettingError is an error in one setting, which retrying cannot fix.
type SettingError struct {
	Setting string // the name without the program's prefix, such as "KAFKA_TOPIC"
	Err     error
}

func (e *SettingError) Error() string { return e.Setting + ": " + e.Err.Error() }
func (e *SettingError) Unwrap() error { return e.Err }

// NewSettingError returns a *SettingError whose cause is formatted as by fmt.Errorf.
func NewSettingError(setting, format string, args ...any) error {
	return &SettingError{Setting: setting, Err: fmt.Errorf(format, args...)}
}

// SettingErrors collects the problems that a source's Validate finds.
type SettingErrors []error

// Require adds a *SettingError with the text problem, unless valid is true.
func (e *SettingErrors) Require(valid bool, setting, problem string) {
	if !valid {
		*e = append(*e, &SettingError{Setting: setting, Err: errors.New(problem)})
	}
}

// IsFatal reports whether err needs an operator, so that retrying is pointless.
func IsFatal(err error) bool {
	_, isSettingError := errors.AsType[*SettingError](err)
	return isSettingError || errors.Is(err, checkpoint.ErrOperatorRequired)
}
