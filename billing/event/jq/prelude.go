package jq

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// prelude defines the checked forms of the operations that can take far more memory or time than the size of their
// operands. gojq runs each as one instruction, so its cost is estimated before it starts.
var prelude = `
def _built(f): f | _add_value($_budget);
def _require_size(size): _check_size($_budget; size);
def _check_path: _require_size([0, (.[]? | numbers)] | max * 16);
def _checked_target(target): (path(target) | _check_path) as $path | getpath($path);
def _unchecked_setpath(p; v): setpath(p; v);
def setpath($path; $value): _unchecked_setpath($path | _check_path; $value);
def _unchecked_pick(f): pick(f);
def pick(f): _unchecked_pick(_checked_target(f));
def _unchecked_fromstream(f): fromstream(f);
def fromstream(f): _unchecked_fromstream(f | (.[0] | _check_path) as $path | .);
def _unchecked_sub(r; s; f): sub(r; s; f);
def sub($pattern; text; $flags): _check_regexp($_budget; $pattern; $flags) | _unchecked_sub($pattern; _built(text); $flags);
def sub($pattern; text): sub($pattern; text; null);
def gsub($pattern; text; $flags): sub($pattern; text; $flags + "g");
def gsub($pattern; text): sub($pattern; text; "g");
` + defineCheckedOperator("multiply", "*") + defineCheckedOperator("subtract", "-") + defineCheckedOperator("divide", "/") +
	defineCheckedFunctions("join", "($a)", "_require_size(length * ($a | length))") +
	defineCheckedFunctions("transpose", "", "_require_size(length * ([0, (.[] | length)] | max) * 16)") +
	defineCheckedFunctions("explode", "", "_require_size(length * 16)") +
	defineCheckedFunctions("fromjson", "", "_check_json($_budget)") +
	defineCheckedFunctions("split", "($a)", "_check_divide($_budget; .; $a)") +
	defineCheckedFunctions("indices", "($a)", "_check_divide($_budget; .; $a) | _check_search($_budget; .; $a)") +
	defineCheckedFunctions("contains inside index rindex", "($a)", "_check_search($_budget; .; $a)") +
	defineCheckedFunctions("jn yn", "($a; $b)", "_check_operations($_budget; $a)") +
	defineCheckedFunctions("test match capture", "($a)", "_check_regexp($_budget; $a; null)") +
	defineCheckedFunctions("test match capture", "($a; $b)", "_check_regexp($_budget; $a; $b)") +
	defineCheckedFunctions("scan splits", "($a)", `_check_regexp($_budget; $a; "g")`) +
	defineCheckedFunctions("scan splits split", "($a; $b)", `_check_regexp($_budget; $a; $b + "g")`) + "."

func defineCheckedOperator(name, symbol string) string {
	return fmt.Sprintf(`
def _checked_%[1]s(left; right): right as $right | left as $left | _check_%[1]s($_budget; $left; $right) | $left %[2]s $right;
def _checked_%[1]s_update(target; right): right as $right | target |= _checked_%[1]s(.; $right);
`, name, symbol)
}

// defineCheckedFunctions redefines each of the space-separated built-in functions in names so that it first runs check.
func defineCheckedFunctions(names, parameters, check string) string {
	var definitions strings.Builder
	for name := range strings.FieldsSeq(names) {
		fmt.Fprintf(&definitions, "def _unchecked_%[1]s: %[1]s; def %[1]s: %[2]s | _unchecked_%[1]s;\n", name+parameters, check)
	}
	return definitions.String()
}

var compilerOptions = []gojq.CompilerOption{
	gojq.WithVariables([]string{propertiesVariable, budgetVariable}),
	withBudgetFunction("_add_value", 0, func(budget *Budget, input any, _ []any) { budget.addValue(input) }),
	withBudgetFunction("_check_size", 1, func(budget *Budget, _ any, arguments []any) {
		size, _ := gojq.ToFloat64(arguments[0])
		budget.checkSize(size)
	}),
	withBudgetFunction("_check_operations", 1, func(budget *Budget, _ any, arguments []any) {
		count, _ := gojq.ToFloat64(arguments[0])
		budget.checkOperations(max(count, -count))
	}),
	withBudgetFunction("_check_multiply", 2, func(budget *Budget, _ any, operands []any) {
		for i, operand := range operands {
			if text, ok := operand.(string); ok {
				count, _ := gojq.ToFloat64(operands[1-i])
				budget.checkSize(float64(len(text)) * count)
			}
		}
	}),
	withBudgetFunction("_check_divide", 2, func(budget *Budget, _ any, operands []any) {
		text, _ := operands[0].(string)
		separator, _ := operands[1].(string)
		budget.checkSize(float64(strings.Count(text, separator) * elementBytes))
	}),
	withBudgetFunction("_check_subtract", 2, func(budget *Budget, _ any, operands []any) {
		left, _ := operands[0].([]any)
		right, _ := operands[1].([]any)
		budget.checkOperations(float64(len(left)) * float64(len(right)))
	}),
	withBudgetFunction("_check_search", 2, func(budget *Budget, _ any, operands []any) {
		budget.checkOperations(float64(countLeaves(operands[0])) * float64(countLeaves(operands[1])))
	}),
	withBudgetFunction("_check_json", 0, func(budget *Budget, input any, _ []any) {
		text, _ := input.(string)
		budget.checkSize(float64((strings.Count(text, ",") + strings.Count(text, "[") + 2*strings.Count(text, "{")) * elementBytes))
	}),
	withBudgetFunction("_check_regexp", 2, checkRegexp),
}

// withBudgetFunction defines a function that takes the budget and argumentCount other arguments, and returns its input.
// If check exceeds the budget, gojq stops before its next instruction.
func withBudgetFunction(name string, argumentCount int, check func(budget *Budget, input any, arguments []any)) gojq.CompilerOption {
	return gojq.WithFunction(name, argumentCount+1, argumentCount+1, func(input any, arguments []any) any {
		if budget, ok := arguments[0].(*Budget); ok {
			check(budget, input, arguments[1:])
		}
		return input
	})
}

func countLeaves(value any) int {
	count := 0
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			count += countLeaves(element)
		}
	case map[string]any:
		for _, element := range value {
			count += countLeaves(element)
		}
	}
	return max(count, 1)
}

// Approximate sizes in gojq: a compiled pattern for each byte of its text, and the object of one match or group.
const (
	compiledPatternBytes = 500
	matchBytes           = 500
)

// checkRegexp takes a pattern and its flags as arguments. gojq builds all matches before it yields the first.
func checkRegexp(budget *Budget, input any, arguments []any) {
	if pair, ok := arguments[0].([]any); ok {
		arguments = slices.Concat(pair, []any{nil, nil})
	}
	text, _ := input.(string)
	pattern, _ := arguments[0].(string)
	flags, _ := arguments[1].(string)
	if len(pattern)*compiledPatternBytes > budget.limits.allocatedBytes {
		budget.err = errMemory
		return
	}
	budget.code.addPattern(pattern)
	maxMatchCount := budget.limits.allocatedBytes / (matchBytes * (1 + strings.Count(pattern, "(")))
	if len(text) < maxMatchCount || !strings.Contains(flags, "g") {
		return
	}
	if strings.Contains(flags, "i") {
		pattern = "(?i)" + pattern
	}
	if strings.Contains(flags, "m") {
		pattern = "(?s)" + pattern
	}
	if compiled, err := regexp.Compile(pattern); err == nil && len(compiled.FindAllStringIndex(text, maxMatchCount+1)) > maxMatchCount {
		budget.err = errMemory
	}
}
