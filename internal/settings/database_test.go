package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDatabaseURLThatCouldLeakItsPasswordIsRejected(t *testing.T) {
	for value, expected := range map[string]string{
		"Server=db;Database=billing;User Id=u;Password=hunter2;": "ADO.NET",
		"host=db;password=hunter2":                               "ADO.NET",
		"postgres://u:p@hunter2@db/billing":                      "%40",
		"postgres://u:p@hunter2?x@db/billing":                    "%40",
		"postgres://u:p@hunter2/x@db/billing":                    "percent-encoded",
		"host=db password=p hunter2 dbname=billing":              "single quotes",
		"host= password=hunter2":                                 "single quotes",
		"host=db,password=hunter2":                               "separated by spaces",
	} {
		err := validateDatabaseURL(value)
		require.ErrorContains(t, err, expected, value)
		require.NotContains(t, err.Error(), "hunter2")
	}
	for _, value := range []string{
		"postgres://u:p%40ss@db/billing?sslmode=require&application_name=a@b", "postgresql:///billing?host=/run/postgresql",
		`host = db user=u@example.com password='a;user=b \' c' TimeZone=UTC`, "host=a,b password=x;y=z",
	} {
		require.NoError(t, validateDatabaseURL(value), value)
	}
}
