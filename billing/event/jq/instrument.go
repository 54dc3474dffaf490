package jq

import (
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

const (
	propertiesVariable = "$properties"
	budgetVariable     = "$_budget"
)

// selectingFunctions return a scalar or an existing value, so their results need no accounting.
var selectingFunctions = strings.Fields(`select empty error not type length has in any all test startswith endswith contains
	first last limit nth until while repeat recurse range getpath values objects arrays strings numbers IN`)

// instrumentQuery rewrites query so that it reports each value that it builds to the Budget, since gojq has no
// memory limit of its own. It returns the names of the functions and variables that query refers to.
func instrumentQuery(query *gojq.Query) map[string]bool {
	definitions, err := gojq.Parse(prelude)
	if err != nil {
		panic(err) // prelude does not depend on query, so this fails every test
	}
	names := map[string]bool{}
	visitNodes(reflect.ValueOf(query), func(node any) {
		switch node := node.(type) {
		case *gojq.Func:
			names[node.Name] = true
		case *gojq.ObjectKeyVal:
			if strings.HasPrefix(node.Key, "$") {
				names[node.Key] = true
			}
		case *gojq.Term:
			instrumentTerm(node)
		case *gojq.Query:
			instrumentOperator(node)
		}
	})
	query.FuncDefs = append(definitions.FuncDefs, query.FuncDefs...)
	return names
}

func instrumentTerm(term *gojq.Term) {
	switch {
	case term.Type == gojq.TermTypeObject, term.Type == gojq.TermTypeArray, term.Type == gojq.TermTypeFormat,
		term.Type == gojq.TermTypeString && term.Str.Queries != nil,
		term.Type == gojq.TermTypeFunc && term.Func.Name[0] != '$' && !slices.Contains(selectingFunctions, term.Func.Name):
		inner := *term
		inner.SuffixList = nil
		suffixes := term.SuffixList
		*term = *newCall("_built", &gojq.Query{Term: &inner}).Term
		term.SuffixList = suffixes
	}
}

// checkedOperators has the function of the prelude that replaces each operator.
var checkedOperators = map[gojq.Operator]string{
	gojq.OpMul: "_checked_multiply", gojq.OpUpdateMul: "_checked_multiply_update",
	gojq.OpSub: "_checked_subtract", gojq.OpUpdateSub: "_checked_subtract_update",
	gojq.OpDiv: "_checked_divide", gojq.OpUpdateDiv: "_checked_divide_update",
}

func instrumentOperator(query *gojq.Query) {
	operation := &gojq.Query{Left: query.Left, Op: query.Op, Right: query.Right}
	switch query.Op {
	case gojq.OpAdd:
	case gojq.OpMul, gojq.OpSub, gojq.OpDiv:
		operation = newCall(checkedOperators[query.Op], query.Left, query.Right)
	case gojq.OpUpdateMul, gojq.OpUpdateSub, gojq.OpUpdateDiv:
		operation = newCall(checkedOperators[query.Op], newCall("_checked_target", query.Left), query.Right)
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		operation.Left = newCall("_checked_target", query.Left)
	default: // the other operators return a boolean, a number or an operand
		return
	}
	*query = gojq.Query{FuncDefs: query.FuncDefs, Term: newCall("_built", operation).Term}
}

func newCall(name string, arguments ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: arguments}}}
}

// visitNodes calls visit with each pointer in a syntax tree, children first, so that visit may replace the node.
func visitNodes(node reflect.Value, visit func(node any)) {
	switch kind := node.Kind(); {
	case kind == reflect.Pointer && !node.IsNil():
		visitNodes(node.Elem(), visit)
		visit(node.Interface())
	case kind == reflect.Slice:
		for i := range node.Len() {
			visitNodes(node.Index(i), visit)
		}
	case kind == reflect.Struct:
		for _, field := range node.Fields() {
			visitNodes(field, visit)
		}
	}
}
