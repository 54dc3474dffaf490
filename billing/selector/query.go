package selector

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SetParameters sets parameters from a URL's query. A name may be in camel case, as in reasonCode. An unknown name is an Error.
func SetParameters(parameters []Parameter, query map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		index := slices.IndexFunc(parameters, func(p Parameter) bool {
			return name == p.Name || strings.EqualFold(name, strings.ReplaceAll(p.Name, "-", ""))
		})
		if index < 0 {
			var names []string
			for _, parameter := range parameters {
				names = append(names, parameter.Name)
			}
			return Error{fmt.Errorf("unknown parameter %.40q: expected one of %s", name, strings.Join(names, ", "))}
		}
		for _, text := range query[name] {
			if err := parameters[index].Value.Set(text); err != nil {
				return Error{fmt.Errorf("invalid %s %.80q: %w", name, text, err)}
			}
		}
	}
	return nil
}
