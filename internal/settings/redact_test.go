package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRedactSecretsReplacesValuesAndTheirCredentials(t *testing.T) {
	s, err := Load([]string{
		"EHBILLING_STRIPE_API_KEY=sk_test_123",
		"EHBILLING_DATABASE_URL=postgres://billing:p%40ss@db:5432/ledger",
		"EHBILLING_BLOB_CONNECTION_STRING=AccountName=store;AccountKey=a2V5+/==;SharedAccessSignature=sv=1&sig=c2ln%3D",
	}, 0)
	require.NoError(t, err)
	require.Equal(t, "[secret], [secret], [secret] of billing at db, [secret] of store, GET /c?sv=1&sig=[secret]",
		s.RedactSecrets("sk_test_123, postgres://billing:p%40ss@db:5432/ledger, p@ss of billing at db, a2V5+/== of store, GET /c?sv=1&sig=c2ln%3D"))
}
