package selector

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/billing/ledger"
)

// A Value parses and stores one parameter. It has the methods of a command-line flag.
type Value interface {
	Set(text string) error
	String() string
	Type() string
}

// Text is a Value that is set at most once. It rejects blank text, which an unset shell
// variable produces, and a second value: either would select something unintended.
type Text string

// Set implements Value.
func (t *Text) Set(text string) error {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return errors.New("the value is empty")
	case !ledger.IsText(text):
		return errors.New("the value is not UTF-8 text")
	case *t != "":
		return errors.New("give it only once")
	}
	*t = Text(text)
	return nil
}

func (t *Text) String() string { return string(*t) }

// Type implements Value.
func (*Text) Type() string { return "text" }

// A listValue appends comma-separated members of choices to a slice.
type listValue[T ~string] struct {
	values  *[]T
	choices []T
}

func newListParameter[T ~string](name, description string, values *[]T, choices []T) Parameter {
	return Parameter{name, description + ", separated by commas", listValue[T]{values, choices}, billing.ToStrings(choices)}
}

func (l listValue[T]) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		value, err := parseChoice(word, l.choices)
		if err != nil {
			return err
		}
		*l.values = append(*l.values, value)
	}
	return nil
}

func (l listValue[T]) String() string { return strings.Join(billing.ToStrings(*l.values), ",") }
func (listValue[T]) Type() string     { return "list" }

var spellingNormalizer = strings.NewReplacer("-", "_", " ", "_", "cancelled", "canceled")

func parseChoice[T ~string](text string, choices []T) (T, error) {
	value := T(spellingNormalizer.Replace(strings.ToLower(strings.TrimSpace(text))))
	if !slices.Contains(choices, value) {
		return "", fmt.Errorf("expected one of %s", strings.Join(billing.ToStrings(choices), ", "))
	}
	return value, nil
}
