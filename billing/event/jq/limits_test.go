package jq

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOneCallOfABuiltInFunctionIsLimited(t *testing.T) {
	const twoArrays = `[range(2e4)] as $a | [range(2e4; 4e4)] as $b | `
	for source, expected := range map[string]error{
		twoArrays + `$a - $b`:                       errOperations,
		twoArrays + `{$a} | .a -= $b`:               errOperations,
		twoArrays + `{a: $a} | contains({a: $a})`:   errOperations,
		twoArrays + `$a | inside($a)`:               errOperations,
		twoArrays + `$a + $a | indices($a)`:         errOperations,
		`jn(1e9; 1e10)`:                             errOperations,
		`"x" * 1.6e7 | explode`:                     errMemory,
		`"x" * 1.6e7 | split("")`:                   errMemory,
		`("," * 1.6e7) / ","`:                       errMemory,
		`"," * 1.6e7 | . /= ","`:                    errMemory,
		`"x" * 1.6e7 | indices("x")`:                errMemory,
		`"[" + "{}," * 5e6 + "1]" | fromjson`:       errMemory,
		`"x" * 1e6 | first(scan("."))`:              errMemory,
		`"x" * 1e6 | first(match(["(X)", "gi"]))`:   errMemory,
		`"x" * 1e6 | first(capture("(?<a>.)";"g"))`: errMemory,
		`"x" * 1e6 | gsub("x"; "")`:                 errMemory,
		`"x" * 1e6 | split("x"; null)`:              errMemory,
		`"x" | test("(a|b)" * 1e5)`:                 errMemory,
		`pick(.[3e7])`:                              errMemory,
		`fromstream([[3e7], 1], [[3e7]])`:           errMemory,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := runProgram(t, source, nil)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, expected, source)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(400<<20), source)
	}
}

func TestLargeValuesWithinTheLimitsAreMapped(t *testing.T) {
	for source, expected := range map[string]string{
		`1, ([range(2e4)] - [1, 2] | length)`:                               "1 19998",
		`"line\n" * 1e3 + "x" * 5e5 | gsub("\n"; "") | length`:              "504000",
		`"x" * 1e6 | test("x"), match("x").offset, (sub("x"; "") | length)`: "true 0 999999",
		`"x" * 1e6 | split(",") | length`:                                   "1",
		`[range(2e4) | {id: .}] | tojson | fromjson | contains([{id: 5}])`:  "true",
	} {
		actual, err := runProgram(t, source, nil)
		require.NoError(t, err, source)
		require.Equal(t, expected, actual, source)
	}
}

func TestRunReturnsAtTheDeadlineDuringASlowCall(t *testing.T) {
	program, err := Compile(`.[:length / 2] as $half | .[$half]`)
	require.NoError(t, err)
	input := make([]any, 30_000) // several seconds of comparisons in one instruction
	budget, start := &Budget{deadline: time.Now().Add(50 * time.Millisecond)}, time.Now()
	_, err = program.Run(budget, input, nil)
	require.ErrorIs(t, err, errTimeout)
	require.ErrorIs(t, budget.EventError(), errTimeout)
	require.Less(t, time.Since(start), 2*time.Second)
}

func measureLiveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestPatternsFromEventsAreNotKeptForever(t *testing.T) {
	program, err := Compile(`. as $tenant | "t7/usage" | test("^t\($tenant)/[a-z]+$")`)
	require.NoError(t, err)
	before := measureLiveHeap()
	for i := range 10_000 {
		outputs, err := program.Run(new(Budget), i, nil)
		require.NoError(t, err)
		require.Equal(t, strconv.FormatBool(i == 7), string(outputs[0]))
	}
	require.Less(t, measureLiveHeap()-before, int64(10<<20))
	runtime.KeepAlive(program)
}

func TestOnlyLargeRunsWaitForEachOther(t *testing.T) {
	program, err := Compile(`last(range(.))`)
	require.NoError(t, err)
	const wait = timeout + 100*time.Millisecond
	largeRunMutex.Lock()
	done := make(chan error, 1)
	go func() {
		_, err := program.Run(new(Budget), smallLimits.steps, nil)
		done <- err
	}()
	_, err = program.Run(new(Budget), 10, nil)
	time.Sleep(wait)
	finishedCount := len(done)
	largeRunMutex.Unlock()
	require.NoError(t, err)
	require.Zero(t, finishedCount)
	require.NoError(t, <-done, "the wait must not count towards the timeout")
}
