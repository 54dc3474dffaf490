package jq

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"
	"github.com/stretchr/testify/require"
)

func runProgram(t *testing.T, source string, input any) (string, error) {
	t.Helper()
	program, err := Compile(source)
	require.NoError(t, err, source)
	outputs, err := program.Run(&Budget{deadline: time.Now().Add(time.Hour)}, input, map[string]any{"type": "bill"})
	var texts []string
	for _, output := range outputs {
		texts = append(texts, string(output))
	}
	return strings.Join(texts, " "), err
}

func TestCompileErrorsHaveLineAndColumn(t *testing.T) {
	for source, expected := range map[string]string{
		".a |\n  {b: }":               `line 2, column 7: unexpected token "}"`,
		"select(.a":                   "line 1, column 10: unexpected EOF",
		"{slect: .slect}\n| slect(1)": "line 2, column 3: function not defined",
		"# $props\n$props.a":          "line 2, column 1: variable not defined",
		"{now: .now, b: now}":         "line 1, column 16: now is not available",
		`"a\(env.HOME)"`:              "line 1, column 5: env is not available",
		"{$ENV}":                      "line 1, column 2: $ENV is not available",
		"0 | localtime":               "line 1, column 5: localtime is not available",
		`0 | strflocaltime("%H")`:     "strflocaltime is not available",
		". | input":                   "line 1, column 5: input and inputs are not",
		"[inputs]":                    "line 1, column 2: input and inputs are not",
		`include "a"; .`:              "line 1, column 1: a mapping cannot read modules",
		"$_budget":                    "variable not defined",
		"\xff":                        "not UTF-8",

		strings.Repeat(" ", MaxSourceBytes+1): "over the limit",
	} {
		_, err := Compile(source)
		require.ErrorContains(t, err, expected, source)
	}
	_, err := Compile("pasted_secret")
	require.EqualError(t, err, "line 1, column 1: function not defined")
}

func TestInstrumentationDoesNotChangeResults(t *testing.T) {
	newInput := func() any {
		return map[string]any{"a": json.Number("3"), "s": "x-y-z", "l": []any{map[string]any{"n": 2}, map[string]any{"n": 1}}, "o": map[string]any{"k": nil}}
	}
	for _, source := range []string{
		`.a * 2 + 1 - 4 / 2`, `(1,2) * (3,4)`, `(1,2) + (10,20)`, `.s * 2`, `.o * {j: 1}`, `-.a`, `-(.a * 2)`,
		`.a *= (2,3)`, `.l[].n += 1`, `.l[1:] = [0]`, `.l[0:1][0].n |= 9`, `.o.k //= 5`, `.l[5] = 1`, `.l[] |= empty`, `(.a, .s) = 0`,
		`(.l[] | select(.n == 1) | .n) |= 7`, `.x.y.z = 1`, `.s[0:1] = "q"`, `del(.l[0], .o)`, `[paths]`, `pick(.o.k)`, `path(.l | first)`,
		`setpath(["b", 1]; 2)`, `.s | split("-") | join("+")`, `[1, null, "a"] | join(",")`, `[[1, 2], [3]] | transpose`, `[] | transpose`,
		`.s | gsub("(?<c>[a-z])"; "\(.c)\(.c)")`, `.s | sub("-"; "_")`, `.s | gsub("X"; "_"; "i")`, `@base64 "v\(.a)"`, `.s | @uri`,
		`{a, "b\(.a)": 1}.b3`, `[.l[].n][1]`, `keys[0]`, `tonumber? // 0`, `try error({a: 1}) catch .a`, `.s | ltrimstr("x")?`,
		`reduce .l[] as {$n} (0; . + $n)`, `foreach .l[] as $x ([]; . + [$x.n])`, `.l | sort_by(.n) | map(.n)`, `with_entries(.key |= ascii_upcase)`,
		`def f(x): x * 2; def g: .l; f(.a), (g[0].n = 5)`, `def join(x): 1; join(2)`, `label $out | 1, break $out, 2`, `. as {a: $v} | $v + 1`,
		`(1,2) - (3,4)`, `(8,4) / (2,1)`, `.a -= (1,2)`, `.a /= 2`, `.s / "-"`, `[1, 2] - [2]`, `.l | contains([{n: 1}])`, `"y" | inside("xyz")`,
		`.s | index("-"), rindex("-"), indices("-")`, `[1, 2, 1] | indices(1)`, `null | indices("a")`, `.s | explode`, `.a | explode`, `"[1]" | fromjson`,
		`.s | test("X"; "i"), test(["X", "i"]), test(["y"])`, `.s | match("-"; "g").offset`, `.s | capture("(?<a>.)-")`, `.s | scan("[a-z]")`,
		`.s | splits("-"), split("-"; null), scan("X"; "i")`, `.s | test("(")`, `.a | test("a")`, `jn(1; 2)`, `fromstream(tostream)`, `pick(.l[1].n)`,
		`path(.l[1 - 1])`, `path(.l[] | select(.n | contains(1)))`, `.l[length - 3].n = 0`, `del(.l[] | select(.n / 2 == 1))`,
		`path(.s | select(test("x")))`, `(.l[] | select(.n - 1 == 0)).n += 1`,
		`walk(if type == "number" then . + 1 end)`, `"2026-10-31T00:00:00Z" | fromdate + 86400 | todate`, `.s as $s | def f: $s + "!"; f`,
	} {
		query, err := gojq.Parse(source)
		require.NoError(t, err, source)
		var expected []string
		var expectedErr error
		values := query.Run(newInput())
		for value, ok := values.Next(); ok && expectedErr == nil; value, ok = values.Next() {
			if expectedErr, _ = value.(error); expectedErr == nil {
				expected = append(expected, string(Marshal(value)))
			}
		}
		actual, err := runProgram(t, source, newInput())
		require.Equal(t, expectedErr != nil, err != nil, "%s: %v, %v", source, expectedErr, err)
		require.Equal(t, strings.Join(expected, " "), actual, source)
	}
}

func TestRunStopsAtEachLimitWithoutOutput(t *testing.T) {
	for source, expected := range map[string]error{
		`def f: f; f`:                              errSteps,
		`1, until(false; .)`:                       errSteps,
		`try last(repeat(1)) catch 0`:              errSteps,
		`[range(1e12)]`:                            errSteps,
		`repeat(1)`:                                errOutputLimit,
		`("x" * 1e6) as $s | repeat($s)`:           errOutputLimit,
		`("x" * 2e9)? // 1`:                        errMemory,
		`"x" | . *= 2e9`:                           errMemory,
		`"x" | until(false; . + .)`:                errMemory,
		`"x" | until(false; "\(.)\(.)")`:           errMemory,
		`"x" | until(false; tojson)`:               errMemory,
		`2 | until(false; . * .)`:                  errMemory,
		`until(false; [., .])`:                     errMemory,
		`until(false; {a: .})`:                     errMemory,
		`[range(1e4) | "x" * 1e6]`:                 errMemory,
		`.[500000000] = 1`:                         errMemory,
		`setpath([500000000]; 1)`:                  errMemory,
		`[range(1e4)] | join("x" * 1e6)`:           errMemory,
		`"x" * 1e4 | gsub("x"; "y" * 1e6)`:         errMemory,
		`[range(1e4)] | [.] + map([]) | transpose`: errMemory,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		outputs, err := runProgram(t, source, nil)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, expected, source)
		require.Empty(t, outputs, source)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(400<<20), source)
	}
}

func TestRunStopsAtTheDeadlineOfTheEvent(t *testing.T) {
	program, err := Compile(`[range(1000)] | length`)
	require.NoError(t, err)
	budget := &Budget{deadline: time.Now().Add(-time.Second)}
	_, err = program.Run(budget, nil, nil)
	require.ErrorIs(t, err, errTimeout)
	require.ErrorIs(t, budget.EventError(), errTimeout)
}

func TestUsesProperties(t *testing.T) {
	for source, expected := range map[string]bool{`.properties`: false, `$properties.type`: true, `{$properties}`: true, `"\($properties)"`: true} {
		program, err := Compile(source)
		require.NoError(t, err)
		require.Equal(t, expected, program.UsesProperties(), source)
	}
}
