package kafka

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/retry"
	"github.com/ehbilling/ehbilling/internal/wait"
	"github.com/ehbilling/ehbilling/processor"
)

// The tasks that report health. Each partition is also a task, and has two more: its name plus a suffix.
const (
	taskGroup, taskTopic            = "group", "topic"
	taskSuffixCommit, taskSuffixEnd = " commit", " end"
)

// consumer is the state that one call of Run shares between its group memberships.
type consumer struct {
	*Source
	processor *processor.Processor
	fail      context.CancelCauseFunc // starts a drain, after which Run returns the cause
	hasJoined atomic.Bool             // the group has accepted a heartbeat, so the settings are valid
}

// Run reads the partitions that the group assigns until ctx ends. Then it
// drains them and leaves the group.
func (s *Source) Run(ctx context.Context, p *processor.Processor) error {
	if s.config.InstanceID == "" {
		return processor.NewSettingError("INSTANCE_ID", "is required")
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := &consumer{Source: s, processor: p, fail: fail}
	s.config.Report("kafka", taskGroup, errors.New("joining the consumer group"))
	for ctx.Err() == nil {
		var layout checkpoint.Layout
		err := c.retryTask(ctx, taskTopic, func(ctx context.Context) (err error) {
			if layout, err = s.log.Layout(ctx); err != nil {
				return err
			}
			return s.tracker.Begin(ctx)
		})
		if err == nil {
			c.runMembership(ctx, layout.ID)
		}
	}
	if err := context.Cause(ctx); processor.IsFatal(err) {
		return err
	}
	return nil
}

// watchTopic returns when ctx ends or the topic's id is no longer topicID.
func (c *consumer) watchTopic(ctx context.Context, topicID string) {
	for wait.Sleep(ctx, c.refreshInterval) {
		recreated := false
		c.reportResult(ctx, taskTopic, runWithTimeout(ctx, func(ctx context.Context) error {
			layout, err := c.log.Layout(ctx)
			if err != nil {
				return err
			}
			recreated = layout.ID != topicID
			return c.tracker.Refresh(ctx)
		}))
		if recreated {
			return
		}
	}
}

// retryTask retries operation until it succeeds or ctx ends. A fatal error ends ctx.
func (c *consumer) retryTask(ctx context.Context, task string, operation func(context.Context) error) error {
	return retry.Policy{}.Do(ctx, func() error {
		err := runWithTimeout(ctx, operation)
		c.reportResult(ctx, task, err)
		return err
	})
}

// reportResult reports a task's latest result, and starts a drain if the error is fatal.
func (c *consumer) reportResult(ctx context.Context, task string, err error) {
	if ctx.Err() != nil || isRebalancing(err) || errors.Is(err, checkpoint.ErrStale) {
		return
	}
	// Once the settings have worked, a rejection is an outage: the topic may be about to be recreated, or a
	// password may be in the middle of a rotation.
	if errors.Is(err, checkpoint.ErrOperatorRequired) || processor.IsFatal(err) && !c.hasJoined.Load() {
		c.fail(err)
	}
	if errors.Is(err, kerr.FencedInstanceID) {
		c.metrics.SetDuplicate(true)
	}
	c.reportHealth(task, err)
}

// reportHealth passes err to Config.Report for the dependency that caused it, and clears the task on the other.
func (c *consumer) reportHealth(task string, err error) {
	failing, other := "kafka", "ledger"
	if _, fromKafka := errors.AsType[brokerError](err); !fromKafka {
		failing, other = other, failing
	}
	c.config.Report(failing, task, err)
	c.config.Report(other, task, nil)
}
