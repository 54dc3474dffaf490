package api

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ehbilling/ehbilling/internal/output"
)

// newColumnSchema describes output.GetFields(columns, row). A field has the type that its column returns for the
// zero row or, if that is nil, for example. It is nullable if it is null for the zero row.
func newColumnSchema[T any](registry huma.Registry, columns []output.Column[T], example T) *huma.Schema {
	var zeroRow T
	schema := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}}
	zeroFields := output.GetFields(columns, zeroRow)
	for _, column := range columns {
		if column.Name == "" {
			continue
		}
		value, field := column.Value(&zeroRow), &huma.Schema{}
		if value == nil {
			value = column.Value(&example)
		}
		if value != nil {
			field = huma.SchemaFromType(registry, reflect.TypeOf(value))
			_, isTime := value.(time.Time)
			field.Nullable = isTime || zeroFields[column.Name] == nil || isNullableColumn[column.Name]
		}
		schema.Properties[column.Name], schema.Required = field, append(schema.Required, column.Name)
	}
	return schema
}

// isNullableColumn lists the columns that are null for some rows, but not for the zero row.
var isNullableColumn = map[string]bool{"toRefundCents": true, "toCollectCents": true}

// addSchema adds schema to the document's components, and returns a reference to it.
func (s *server) addSchema(name string, schema *huma.Schema) *huma.Schema {
	s.api.OpenAPI().Components.Schemas.Map()[name] = schema
	return &huma.Schema{Ref: "#/components/schemas/" + name}
}

// mergeSchemas returns an object that has the properties of both, except omittedName.
func mergeSchemas(first, second *huma.Schema, omittedName string) *huma.Schema {
	merged := &huma.Schema{Type: huma.TypeObject, Properties: maps.Clone(first.Properties), Required: slices.Concat(first.Required, second.Required)}
	maps.Copy(merged.Properties, second.Properties)
	delete(merged.Properties, omittedName)
	merged.Required = slices.DeleteFunc(merged.Required, func(name string) bool { return name == omittedName })
	return merged
}

func newPageSchema(item *huma.Schema) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, Required: []string{"items", "nextCursor"}, Properties: map[string]*huma.Schema{
		"items":      {Type: huma.TypeArray, Items: item},
		"nextCursor": {Type: huma.TypeString, Nullable: true, Description: "The cursor of the next page, or null on the last page."},
	}}
}
