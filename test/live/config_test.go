package live

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

// variablePrefix differs from the service's, so that a shell that is set up for production cannot select its hub.
const variablePrefix = "LIVE_"

// sandboxConfig names the real services. Its zero value selects the local stack.
type sandboxConfig struct {
	stripeKey string
	// otherAccountKey is for another sandbox, and restrictedKey lacks the permission to read customers. Both are optional.
	otherAccountKey, restrictedKey string
	// source holds the EVENTHUB_ and BLOB_ settings, and is empty for the local hub.
	source stack.Settings
	// idleTime is how long the instance waits for an event in the check of link and token renewal.
	idleTime time.Duration
}

var testKeyPattern = regexp.MustCompile(`^(sk|rk|rkcs)_test_\w+$`)

// parseSandboxConfig never quotes a key in its errors.
func parseSandboxConfig(environ []string) (config sandboxConfig, err error) {
	config.source = stack.Settings{}
	keys := map[string]*string{
		"STRIPE_API_KEY": &config.stripeKey, "STRIPE_OTHER_ACCOUNT_KEY": &config.otherAccountKey, "STRIPE_RESTRICTED_KEY": &config.restrictedKey,
	}
	var hasHub, hasBlob bool
	for _, variable := range environ {
		fullName, value, _ := strings.Cut(variable, "=")
		switch name, found := strings.CutPrefix(fullName, variablePrefix); {
		case !found || value == "":
		case keys[name] != nil:
			if !testKeyPattern.MatchString(value) {
				return config, fmt.Errorf("%s must start with sk_test_, rk_test_ or rkcs_test_; the checks make payments, so a live key is rejected", fullName)
			}
			*keys[name] = value
		case strings.HasPrefix(name, "EVENTHUB_"):
			config.source[name], hasHub = value, true
		case strings.HasPrefix(name, "BLOB_"):
			config.source[name], hasBlob = value, true
		case name == "IDLE_TIME":
			if config.idleTime, err = time.ParseDuration(value); err != nil {
				return config, fmt.Errorf("%s: %w", fullName, err)
			}
		default:
			return config, fmt.Errorf("%s is not a variable of make test-live; see docs/test-doubles.md", fullName)
		}
	}
	switch {
	case config.stripeKey == "":
		return config, errors.New("set LIVE_STRIPE_API_KEY to the secret key of a Stripe sandbox")
	case hasHub != hasBlob:
		return config, errors.New("set both the LIVE_EVENTHUB_ and the LIVE_BLOB_ variables, or neither")
	}
	return config, nil
}

func TestConfigRejectsLiveKeysAndIncompleteSources(t *testing.T) {
	for variables, expected := range map[string]string{
		"EHBILLING_STRIPE_API_KEY=sk_test_1":                                       "set LIVE_STRIPE_API_KEY",
		"LIVE_STRIPE_API_KEY=sk_live_hunter2":                                      "a live key is rejected",
		"LIVE_STRIPE_API_KEY=rk_live_hunter2_test_1":                               "a live key is rejected",
		"LIVE_STRIPE_API_KEY=sk_test_1 LIVE_STRIPE_RESTRICTED_KEY=rk_live_hunter2": "a live key is rejected",
		"LIVE_STRIPE_API_KEY=sk_test_1 LIVE_EVENTHUB_NAME=hub":                     "or neither",
		"LIVE_STRIPE_API_KEY=sk_test_1 LIVE_HUB=hub":                               "LIVE_HUB is not a variable",
	} {
		_, err := parseSandboxConfig(strings.Fields(variables))
		require.ErrorContains(t, err, expected, variables)
		require.NotContains(t, err.Error(), "hunter2")
	}
	config, err := parseSandboxConfig(strings.Fields(
		"LIVE_STRIPE_API_KEY=rkcs_test_1 LIVE_EVENTHUB_NAME=hub LIVE_BLOB_CONTAINER=c LIVE_IDLE_TIME=2h EHBILLING_EVENTHUB_NAMESPACE=production"))
	require.NoError(t, err)
	require.Equal(t, sandboxConfig{stripeKey: "rkcs_test_1", source: stack.Settings{"EVENTHUB_NAME": "hub", "BLOB_CONTAINER": "c"}, idleTime: 2 * time.Hour}, config)
}
