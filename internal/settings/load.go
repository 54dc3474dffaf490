package settings

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"
)

// Error lists every problem, each starting with a variable's name.
type Error struct{ Problems []string }

func (e *Error) Error() string { return strings.Join(e.Problems, "\n") }

// Load parses and validates environ, which has the format of os.Environ. A non-nil error is an *Error.
func Load(environ []string, need Need) (*Settings, error) {
	s := &Settings{isSet: map[string]bool{}}
	l := &loader{values: map[string]string{}, need: need, invalid: map[string]bool{}}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		l.values[name] = unquote(strings.TrimSpace(value))
	}
	maps.DeleteFunc(l.values, func(_, value string) bool { return value == "" })
	for _, v := range ListVariables() {
		s.isSet[v.Name] = l.isSet(v.Name)
	}
	l.findTypos()
	for _, g := range s.listGroups() {
		l.ignoreProblems = !l.isRequested(g.need)
		l.parseGroup(g.fields)
		g.validate(l)
	}
	if len(l.problems) > 0 {
		slices.Sort(l.problems)
		return nil, &Error{l.problems}
	}
	return s, nil
}

type group struct {
	need     Need
	fields   any           // a pointer to the group's struct
	validate func(*loader) // may read the groups listed before it
}

func (s *Settings) listGroups() []group {
	return []group{
		{0, &s.Log, func(*loader) {}},
		{NeedEvents, &s.Events, s.validateEvents},
		{NeedSource, &s.Source, s.validateSource},
		{NeedCheckpoints, &s.Checkpoints, s.validateCheckpoints},
		{NeedDatabase, &s.Database, s.validateDatabase},
		{NeedStripe, &s.Stripe, s.validateStripe},
		{NeedCharging, &s.Charging, s.validateCharging},
		{NeedConsole, &s.Console, s.validateConsole},
		{NeedLinks, &s.Links, s.validateLinks},
		{NeedService, &s.Service, s.validateService},
	}
}

type loader struct {
	values         map[string]string // trimmed, and without the empty ones
	need           Need
	ignoreProblems bool // true while reading a group that was not requested
	problems       []string
	invalid        map[string]bool
}

func (l *loader) isRequested(need Need) bool { return l.need&need == need }

func (l *loader) isSet(name string) bool {
	return l.values[Prefix+name] != "" || l.values[Prefix+name+fileSuffix] != ""
}

// addProblem records a problem with a setting. Only the first problem of each setting is kept, because later ones
// are usually its consequences.
func (l *loader) addProblem(name, format string, args ...any) {
	if !l.invalid[name] && !l.ignoreProblems {
		l.problems = append(l.problems, Prefix+name+": "+fmt.Sprintf(format, args...))
	}
	l.invalid[name] = true
}

func (l *loader) parseGroup(fields any) {
	byField := map[string]string{}
	for v := range iterateBindings(fields) {
		byField[v.field] = v.Name
	}
	err := env.ParseWithOptions(fields, env.Options{Environment: l.values, Prefix: Prefix, FuncMap: parsers})
	all, _ := errors.AsType[env.AggregateError](err)
	for _, err := range all.Errors {
		if parseErr, ok := errors.AsType[env.ParseError](err); ok {
			l.addProblem(byField[parseErr.Name], "%s", describeParseError(parseErr))
		} else if missing, ok := errors.AsType[env.VarIsNotSetError](err); ok {
			name := strings.TrimPrefix(missing.Key, Prefix)
			l.addProblem(name, "is required%s", requiredHints[name])
		} else {
			panic(err) // an invalid struct tag, which fails every test
		}
	}
	for v := range iterateBindings(fields) {
		if v.secret != nil {
			l.loadSecretFile(v.Name, v.secret)
		}
	}
}

// unquote removes the surrounding quotes that `docker run --env-file` and hand-written ConfigMaps preserve.
func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.IndexByte(`"'`, value[0]) >= 0 &&
		strings.IndexByte(value[1:last], value[0]) < 0 {
		return strings.TrimSpace(value[1:last])
	}
	return value
}

// A Variable describes one setting.
type Variable struct {
	Name    string // without Prefix
	Default string
	Secret  bool // it may also be given as Name + "_FILE"
}

// A binding is a Variable and its field in a group's struct.
type binding struct {
	Variable
	field  string
	secret *Secret
}

// ListVariables lists every setting.
func ListVariables() []Variable {
	var all []Variable
	for _, g := range new(Settings).listGroups() {
		for b := range iterateBindings(g.fields) {
			all = append(all, b.Variable)
		}
	}
	return all
}

func iterateBindings(fields any) iter.Seq[binding] {
	return func(yield func(binding) bool) {
		for field, value := range reflect.ValueOf(fields).Elem().Fields() {
			if !field.IsExported() {
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("env"), ",")
			secret, isSecret := reflect.TypeAssert[*Secret](value.Addr())
			if !yield(binding{Variable{name, field.Tag.Get("envDefault"), isSecret}, field.Name, secret}) {
				return
			}
		}
	}
}
