package output

// GetFields returns the JSON fields that WriteList prints for row, to embed in a larger object.
func GetFields[T any](columns []Column[T], row T) map[string]any {
	fields := make(map[string]any, len(columns))
	for _, column := range columns {
		if column.Name != "" {
			fields[column.Name] = normalizeValue(column.Value(&row))
		}
	}
	return fields
}
