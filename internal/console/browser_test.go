package console_test

import (
	"encoding/json/v2"
	"flag"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/console"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/oidcsim"
)

var screenshots = flag.String("screenshots", "", "save each page in this directory: wide and narrow, light and dark")

func (f *fixture) startServer() string {
	server := httptest.NewServer(console.New(f.Config))
	f.t.Cleanup(server.Close)
	return server.URL
}

func TestInChromium(t *testing.T) {
	t.Parallel()
	provider, credentials := oidcsim.New(t), roleTokens
	provider.SetUser(oidcsim.Claims{"name": "Ada Lovelace", "preferred_username": "ada@example.com", "roles": []string{"admin"}})
	credentials.OIDC = access.OIDCConfig{Issuer: provider.URL, ClientID: oidcsim.ClientID}
	populated, unavailable := newPopulatedFixture(t), newEmptyFixture(t)
	populated.Guard, unavailable.Partitions = access.NewGuard(roleTokens), populated.Partitions
	large, withOIDC := newHeldCharge("large", billing.ReasonAwaitingApproval), *populated
	large.AmountMinor, large.Currency, withOIDC.Guard = 99_999_999_999, "idr", access.NewGuard(credentials)
	populated.insertCharges(large, newHeldCharge("small", billing.ReasonAwaitingApproval))
	populated.insertDifference("2")
	require.NoError(t, populated.Ledger.SetPaused(t.Context(), true, markup))
	require.NoError(t, unavailable.database.SetReachable(t.Context(), false))
	chromium, err := child.Program{Name: "chromium"}.Find(t.Context())
	require.NoError(t, err)

	config, err := json.Marshal(map[string]string{
		"chromium": chromium, "screenshots": *screenshots, "tokenSuffix": tokenSuffix, "markup": markup, "provider": provider.URL, "withOIDC": withOIDC.startServer(),
		"populated": populated.startServer(), "empty": newEmptyFixture(t).startServer(), "unavailable": unavailable.startServer(),
	})
	require.NoError(t, err)
	spec, err := child.NewNodeSpec(t.Context(), "browser/console.js", string(config))
	require.NoError(t, err)
	require.NoError(t, child.Run(t.Context(), spec))
}
