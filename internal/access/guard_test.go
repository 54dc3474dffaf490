package access

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/oidcsim"
)

const firstToken, secondToken = "first-0123456789abcdef", "second:0123456789abcdef"

var echoCaller = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	caller := GetCaller(r.Context())
	w.Header().Set("Content-Type", "text/plain")
	_, _ = fmt.Fprintf(w, "%s is %s at %s", caller.Name, caller.Role, r.URL.RequestURI())
})

func callAPI(guard *Guard, token string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost/", nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "bearer "+token)
	guard.WrapAPI(echoCaller, writeTextError).ServeHTTP(w, r)
	return w
}

func TestParseTokens(t *testing.T) {
	t.Parallel()
	tokens, err := ParseTokens(" web app : Viewer : " + firstToken + " ,\r\n\ndesk:admin:" + secondToken + ",")
	require.NoError(t, err)
	require.Len(t, tokens, 2)
	for list, expected := range map[string]string{
		",": "at least one entry", firstToken: "entry 1: expected name:role:token", ":viewer:" + firstToken: "a name",
		"a:none:" + firstToken: "the role", "a:" + firstToken + ":viewer": "the role", "a:viewer:short": "at least 16",
		"a:viewer:" + firstToken + " b:admin:" + secondToken: "without spaces",
		"a:viewer:" + firstToken + ",b:admin:" + firstToken:  "entry 2: an earlier entry has the same token",
	} {
		_, err := ParseTokens(list)
		require.ErrorContains(t, err, expected)
		require.NotContains(t, err.Error(), firstToken)
	}
}

func FuzzParseTokens(f *testing.F) {
	f.Add("a:viewer:" + firstToken + "\nb:admin:" + secondToken)
	f.Fuzz(func(t *testing.T, list string) {
		tokens, err := ParseTokens(list)
		require.Equal(t, err == nil, len(tokens) > 0)
		for _, caller := range tokens {
			require.NotEmpty(t, caller.Name)
			require.Contains(t, []Role{Viewer, Operator, Admin}, caller.Role)
		}
	})
}

func TestTokensRotateAndConsoleTokenStaysViewer(t *testing.T) {
	t.Parallel()
	list := "desk:operator:" + firstToken
	guard := NewGuard(Config{Tokens: func() string { return list }, ViewerToken: func() string { return secondToken }})
	require.Equal(t, "desk is operator at /", callAPI(guard, firstToken).Body.String())
	list = "desk:admin:" + secondToken
	require.Equal(t, http.StatusUnauthorized, callAPI(guard, firstToken).Code)
	require.Equal(t, "console is viewer at /", callAPI(guard, secondToken).Body.String())
}

func TestRateLimitIsPerCaller(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		guard := NewGuard(Config{Tokens: func() string { return "a:viewer:" + firstToken + ",b:viewer:" + secondToken }})
		for _, allowedCount := range []int{RequestBurst, RequestRate} {
			for range allowedCount {
				require.Equal(t, http.StatusOK, callAPI(guard, firstToken).Code)
			}
			rejected := callAPI(guard, firstToken)
			require.Equal(t, http.StatusTooManyRequests, rejected.Code)
			require.Equal(t, "1", rejected.Header().Get("Retry-After"))
			require.Equal(t, http.StatusOK, callAPI(guard, secondToken).Code)
			time.Sleep(time.Second)
		}
	})
}

func TestRequestsAboveConcurrencyLimitAreRejected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		guard := NewGuard(Config{})
		slow := guard.WrapPages(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
		var requests sync.WaitGroup
		for range MaxConcurrentRequests {
			requests.Go(func() {
				slow.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://localhost/", nil))
			})
		}
		synctest.Wait()
		require.Equal(t, http.StatusServiceUnavailable, callAPI(guard, "").Code)
		requests.Wait()
		require.Equal(t, http.StatusOK, callAPI(guard, "").Code)
	})
}

func newOIDCGuard(provider *oidcsim.Provider) *Guard {
	return NewGuard(Config{Tokens: func() string { return "desk:viewer:" + firstToken }, OIDC: OIDCConfig{Issuer: provider.URL, ClientID: oidcsim.ClientID}})
}

func TestBearerJWT(t *testing.T) {
	t.Parallel()
	provider, admin := oidcsim.New(t), []string{"admin"}
	guard := newOIDCGuard(provider)
	provider.SetUnavailable(true)
	require.Equal(t, http.StatusServiceUnavailable, callAPI(guard, provider.IssueToken(oidcsim.Claims{"roles": admin})).Code)
	require.Equal(t, http.StatusOK, callAPI(guard, firstToken).Code, "a token does not depend on the provider")
	provider.SetUnavailable(false)

	for expected, claims := range map[string]oidcsim.Claims{
		"Ada (ada@example.com) is operator": {"roles": []string{"Reader", "Operator", "viewer"}, "name": "Ada", "preferred_username": "ada@example.com"},
		"subject-1 is admin":                {"roles": "admin", "aud": "api://" + oidcsim.ClientID},
	} {
		require.Equal(t, expected+" at /", callAPI(guard, provider.IssueToken(claims)).Body.String())
	}
	require.Equal(t, http.StatusForbidden, callAPI(guard, provider.IssueToken(oidcsim.Claims{"roles": []string{"Reader"}})).Code)
	for name, token := range map[string]string{
		"expired":        provider.IssueToken(oidcsim.Claims{"roles": admin, "exp": time.Now().Add(-time.Minute).Unix()}),
		"not yet valid":  provider.IssueToken(oidcsim.Claims{"roles": admin, "nbf": time.Now().Add(time.Hour).Unix()}),
		"other audience": provider.IssueToken(oidcsim.Claims{"roles": admin, "aud": "other"}),
		"other issuer":   provider.IssueToken(oidcsim.Claims{"roles": admin, "iss": provider.URL + "/other"}),
		"other key":      oidcsim.New(t).IssueToken(oidcsim.Claims{"roles": admin, "iss": provider.URL}),
		"unsigned":       "eyJhbGciOiJub25lIn0." + strings.Split(provider.IssueToken(oidcsim.Claims{"roles": admin}), ".")[1] + ".",
		"empty":          "",
	} {
		require.Equal(t, http.StatusUnauthorized, callAPI(guard, token).Code, name)
	}
	provider.RotateKey()
	provider.SetUnavailable(true)
	require.Equal(t, http.StatusServiceUnavailable, callAPI(guard, provider.IssueToken(oidcsim.Claims{"roles": admin})).Code)
	provider.SetUnavailable(false)
	rotatedToken := provider.IssueToken(oidcsim.Claims{"roles": admin})
	require.Eventually(t, func() bool { return callAPI(guard, rotatedToken).Code == http.StatusOK }, time.Minute, 10*time.Millisecond)
}

func TestBrowserSignIn(t *testing.T) {
	t.Parallel()
	provider := oidcsim.New(t)
	server := httptest.NewServer(newOIDCGuard(provider).WrapPages(echoCaller))
	defer server.Close()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	requireResponse := func(method, path string, expectedStatus int, expectedText string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, nil)
		require.NoError(t, err)
		request.Header.Set("Accept", "text/html")
		response, err := (&http.Client{Jar: jar}).Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, expectedStatus, response.StatusCode, string(body))
		require.Contains(t, string(body), expectedText)
	}
	requireResponse(http.MethodGet, "/", http.StatusForbidden, "assign a role")
	requireResponse(http.MethodGet, "/?sign-in=token", http.StatusUnauthorized, "token as the password")
	requireResponse(http.MethodGet, callbackPath+"?state=UNKNOWN&code=x", http.StatusUnauthorized, "another browser")
	provider.SetUser(oidcsim.Claims{"roles": "admin", "nonce": "other"})
	requireResponse(http.MethodGet, "/", http.StatusUnauthorized, "another sign-in")

	provider.SetUser(oidcsim.Claims{"roles": "operator", "email": "ada@example.com", "groups": strings.Repeat("g", 2*maxCookieBytes)})
	requireResponse(http.MethodGet, "/charges?q=a%26b", http.StatusOK, "ada@example.com is operator at /charges?q=a%26b")
	provider.SetUnavailable(true)
	requireResponse(http.MethodPost, "/action", http.StatusOK, "is operator")
	requireResponse(http.MethodPost, "/auth/sign-out", http.StatusOK, "signed out")
	requireResponse(http.MethodPost, "/action", http.StatusUnauthorized, "nothing was changed")
}
