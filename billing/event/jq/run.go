package jq

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itchyny/gojq"
)

// largeRunMutex allows one run beyond smallLimits at a time, so that peak memory does not grow with the number of partitions.
var largeRunMutex sync.Mutex

// Run returns each output as JSON text. input and properties contain only the types that gojq accepts.
// The caller must not change them afterwards, because a call that timed out may still read them.
func (p *Program) Run(budget *Budget, input any, properties map[string]any) ([][]byte, error) {
	if budget.deadline.IsZero() {
		budget.deadline = time.Now().Add(timeout)
	}
	code := p.code.Load()
	defer p.replaceIfCacheIsFull(code)
	if subtractSize(smallLimits.valueBytes, input, 0) >= 0 {
		initial := *budget
		budget.startAttempt(code, smallLimits)
		if outputs, err := collectOutputs(budget, input, properties); budget.err == nil || budget.eventErr != nil {
			return outputs, err
		}
		*budget = initial
	}
	budget.startAttempt(code, fullLimits)
	return collectOutputsExclusively(budget, input, properties)
}

// collectOutputsExclusively returns at the deadline even during a call of a built-in function, which cannot be
// interrupted. The abandoned goroutine ends soon after that call.
func collectOutputsExclusively(budget *Budget, input any, properties map[string]any) ([][]byte, error) {
	remaining := time.Until(budget.deadline)
	largeRunMutex.Lock()
	defer largeRunMutex.Unlock()
	budget.deadline = time.Now().Add(remaining) // the wait for another event does not count

	var outputs [][]byte
	budgetCopy, done := *budget, make(chan error, 1)
	go func() {
		var err error
		outputs, err = collectOutputs(&budgetCopy, input, properties)
		done <- err
	}()
	select {
	case err := <-done:
		*budget = budgetCopy
		return outputs, err
	case <-time.After(remaining):
		budget.eventErr = errTimeout
		return nil, errTimeout
	}
}

func collectOutputs(budget *Budget, input any, properties map[string]any) (outputs [][]byte, err error) {
	values := budget.code.RunWithContext(budget, input, properties, budget)
	for {
		value, ok := values.Next()
		if !ok {
			return outputs, nil
		}
		if err, failed := value.(error); failed {
			return nil, err
		}
		output := Marshal(value)
		if budget.addOutput(len(output)); budget.err != nil {
			return nil, budget.err
		}
		outputs = append(outputs, output)
	}
}

const maxPatternCacheBytes = 8 << 20

// compiledCode tracks the regular expressions that gojq caches for the lifetime of a Code. A program that builds
// patterns from its input has an unbounded number of them.
type compiledCode struct {
	*gojq.Code

	patterns          sync.Map
	patternCacheBytes atomic.Int64
}

func (c *compiledCode) addPattern(pattern string) {
	if _, known := c.patterns.Load(pattern); !known {
		c.patterns.Store(strings.Clone(pattern), nil)
		c.patternCacheBytes.Add(int64(len(pattern)+4) * compiledPatternBytes)
	}
}

// replaceIfCacheIsFull compiles the program again, which is the only way to empty gojq's cache.
func (p *Program) replaceIfCacheIsFull(code *compiledCode) {
	if code.patternCacheBytes.Load() <= maxPatternCacheBytes || p.code.Load() != code {
		return
	}
	if recompiled, err := Compile(p.source); err == nil {
		p.code.CompareAndSwap(code, recompiled.code.Load())
	}
}
