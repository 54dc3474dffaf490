package jq

import (
	"encoding/json"
	"fmt"
	"math/big"
	"time"
)

const (
	// The limits of one run. Steps are gojq instructions, so a loop fails in the same way on every machine.
	maxRunSteps       = 2_000_000
	maxAllocatedBytes = 64 << 20
	maxValueBytes     = 16 << 20
	maxValueDepth     = 256
	maxCallOperations = 50_000_000

	// The limits of all runs on one event. The timeout covers slow built-in functions, which count as one step.
	maxOutputBytes = 16 << 20
	maxOutputCount = 50_000
	timeout        = 5 * time.Second

	clockIntervalSteps = 64
	elementBytes       = 16
)

// runLimits are the limits of one attempt at a run.
type runLimits struct{ steps, allocatedBytes, valueBytes, callOperations int }

var (
	fullLimits = runLimits{maxRunSteps, maxAllocatedBytes, maxValueBytes, maxCallOperations}
	// Within smallLimits a run takes so little memory and time that any number may be concurrent, without a timer.
	smallLimits = runLimits{steps: 20_000, allocatedBytes: 1 << 20, valueBytes: 64 << 10, callOperations: 100_000}
)

var (
	errOperations  = fmt.Errorf("timeout: one call of a built-in function would exceed the limit of %d operations", maxCallOperations)
	errSteps       = fmt.Errorf("timeout: exceeded the limit of %d steps", maxRunSteps)
	errTimeout     = fmt.Errorf("timeout: exceeded the limit of %s for one event", timeout)
	errMemory      = fmt.Errorf("exceeded the memory limit of %d MiB in total, or %d MiB and %d levels for one value", maxAllocatedBytes>>20, maxValueBytes>>20, maxValueDepth)
	errOutputLimit = fmt.Errorf("exceeded the limit of %d outputs or %d MiB of output for one event", maxOutputCount, maxOutputBytes>>20)

	closedChannel = func() chan struct{} {
		channel := make(chan struct{})
		close(channel)
		return channel
	}()
)

// A Budget accounts for the runs on the values of one event. The zero value is ready for use by one goroutine.
//
// It implements context.Context because gojq calls Done before every instruction, which is how steps are counted.
type Budget struct {
	deadline                 time.Time
	outputCount, outputBytes int
	eventErr                 error

	// These fields are reset for each attempt.
	limits                    runLimits
	code                      *compiledCode
	stepCount, allocatedBytes int
	err                       error
}

// EventError returns the limit of the whole event that was exceeded, if any. Every further run fails with it.
func (b *Budget) EventError() error { return b.eventErr }

func (b *Budget) startAttempt(code *compiledCode, limits runLimits) {
	b.code, b.limits, b.stepCount, b.allocatedBytes, b.err = code, limits, 0, 0, b.eventErr
}

// Done implements context.Context.
func (b *Budget) Done() <-chan struct{} {
	switch b.stepCount++; {
	case b.err != nil:
	case b.stepCount > b.limits.steps:
		b.err = errSteps
	case b.stepCount%clockIntervalSteps == 0 && time.Until(b.deadline) < 0:
		b.err, b.eventErr = errTimeout, errTimeout
	default:
		return nil
	}
	return closedChannel
}

// Err implements context.Context.
func (b *Budget) Err() error { return b.err }

// Deadline implements context.Context.
func (b *Budget) Deadline() (time.Time, bool) { return b.deadline, true }

// Value implements context.Context.
func (b *Budget) Value(any) any { return nil }

func (b *Budget) addOutput(size int) {
	b.outputCount++
	if b.outputBytes += size; b.outputCount > maxOutputCount || b.outputBytes > maxOutputBytes {
		b.err, b.eventErr = errOutputLimit, errOutputLimit
	}
}

// addValue accounts for a value that the program has built. Its elements may be shared, so only its top level counts as
// allocated. Its full size is limited too, because encoding or comparing it visits a shared element once per reference.
func (b *Budget) addValue(value any) {
	b.allocatedBytes += measureTopLevel(value)
	if b.allocatedBytes > b.limits.allocatedBytes || subtractSize(b.limits.valueBytes, value, 0) < 0 {
		b.err = errMemory
	}
}

// checkSize is called before an operation that would allocate size bytes at once.
func (b *Budget) checkSize(size float64) {
	if size > float64(b.limits.valueBytes) {
		b.err = errMemory
	}
}

// checkOperations is called before a built-in function that would make up to count comparisons or iterations.
func (b *Budget) checkOperations(count float64) {
	if count > float64(b.limits.callOperations) {
		b.err = errOperations
	}
}

func measureTopLevel(value any) int {
	switch value := value.(type) {
	case string:
		return len(value)
	case json.Number:
		return len(value)
	case *big.Int:
		return value.BitLen() * elementBytes // overestimated, because arithmetic on it is superlinear
	case []any:
		return len(value) * elementBytes
	case map[string]any:
		return len(value) * 2 * elementBytes
	}
	return 0
}

// subtractSize returns remaining less the full size of value. It stops as soon as the result is negative.
func subtractSize(remaining int, value any, depth int) int {
	if remaining -= measureTopLevel(value); remaining < 0 || depth > maxValueDepth {
		return -1
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			remaining = subtractSize(remaining, element, depth+1)
		}
	case map[string]any:
		for key, element := range value {
			remaining = subtractSize(remaining-len(key), element, depth+1)
		}
	}
	return remaining
}
