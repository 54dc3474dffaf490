package event

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

var errDeleteRecord = errors.New("the event is a delete record of change data capture, so it is not charged")

// isDeleteMarker recognizes the members __deleted and __op that Debezium's ExtractNewRecordState adds to a deleted row.
func isDeleteMarker(normalizedName, value []byte) bool {
	switch string(normalizedName) + "=" + NormalizeName(string(value)) {
	case `deleted=true`, `deleted="true"`, `deleted=1`, `op="d"`, `op="t"`:
		return true
	}
	return false
}

// A nestedFieldsError is the error of a record whose fields are inside an envelope that is not a CloudEvent.
type nestedFieldsError struct {
	cause error
	path  string // in jq syntax
}

func (e *nestedFieldsError) Error() string {
	return fmt.Sprintf("%s; the fields are in %s: set EHBILLING_EVENT_MAPPING='%[2]s' to read them", e.cause, e.path)
}

func (e *nestedFieldsError) Unwrap() error { return e.cause }

// explainEnvelope adds the location of the fields to the error of a segment that has none at its top level.
func explainEnvelope(segment []byte, cause error) error {
	value, _ := new(valueBuilder).parseValue(segment)
	switch path, isDeleted := findNestedFields(value, maxEnvelopeDepth); {
	case isDeleted:
		return errDeleteRecord
	case path != "":
		return &nestedFieldsError{cause, path}
	}
	return cause
}

const maxEnvelopeDepth = 3

var (
	identifierPattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// Other names are not suggested, because the suggestion is pasted into a shell.
	suggestableNamePattern = regexp.MustCompile(`^[\w .:@-]{1,64}$`)
	// These members have an earlier version of the record, which must not be charged.
	earlierVersionPattern = regexp.MustCompile(`(?i)^(?:before|old|prev)`)
)

// findNestedFields returns the path of the first member of value that contains a record, or "".
// isDeleted is true for the envelope of a row that Debezium reports as deleted.
func findNestedFields(value any, depth int) (path string, isDeleted bool) {
	object, _ := value.(map[string]any)
	if object["op"] == "d" && containsRecord(object["before"]) {
		return "", true
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if depth == 0 || !suggestableNamePattern.MatchString(name) || earlierVersionPattern.MatchString(name) {
			continue
		}
		step := "." + name
		if !identifierPattern.MatchString(name) {
			step = "." + strconv.Quote(name)
		}
		if containsRecord(object[name]) {
			return step, false
		}
		if rest, isDeleted := findNestedFields(object[name], depth-1); rest != "" || isDeleted {
			return step + rest, isDeleted
		}
	}
	return "", false
}

// containsRecord reports whether value has an amount and a customer, or is an array or a JSON string that starts with such an object.
func containsRecord(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) > 0 && containsRecord(value[0])
	case string:
		if startsRecord([]byte(value)) && value[0] != '"' {
			decoded, _ := new(valueBuilder).parseValue([]byte(value))
			return containsRecord(decoded)
		}
	case map[string]any:
		var found [FieldCount]bool
		for name := range value {
			if f, known := LookupField(NormalizeName(name)); known {
				found[f] = true
			}
		}
		return found[FieldCustomer] && (found[FieldAmount] || found[FieldAmountMajor])
	}
	return false
}
