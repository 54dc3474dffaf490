package chart

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

func TestRenderedEnvironmentChargesAndExportsEveryQueriedMetric(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{})
	secrets := env.Settings.With(stack.Settings{"STRIPE_WEBHOOK_SECRET": "whsec_example", "CONSOLE_TOKEN": "example-example-example"})
	m := renderManifest(t, minimalExample, fmt.Sprintf(`
settings: {STRIPE_API_BASE: %q, BLOB_CONTAINER: %q, START_POSITION: earliest, SWEEP_INTERVAL: 1s}
secrets: {STRIPE_WEBHOOK_SECRET: {name: stripe}, CONSOLE_TOKEN: {name: console}}
webhook: {enabled: true}
console: {enabled: true}
migration: {enabled: true}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}`, env.Settings["STRIPE_API_BASE"], env.Settings["BLOB_CONTAINER"]))
	job, deployment := m.findAll("Job")[0], m.findAll("Deployment")[0]
	podURL := createRestrictedRole(t, env)

	applyWorkloadEnvironment(t, env, job, secrets)
	env.RunCommand(job.container().list("args")[0].text())

	applyWorkloadEnvironment(t, env, deployment, secrets.With(stack.Settings{"DATABASE_URL": podURL}))
	pod := env.StartInstance(podName)
	env.Publish(stack.NewUsages("chart", 3)...)
	env.Send(stack.Message{Body: []byte("not an event")})
	env.RequireChargedOnce()

	queries := listPanelQueries(t, m)
	for _, alert := range listAlerts(m) {
		queries = append(queries, alert.text("expr"))
	}
	env.WaitFor(func(ctx context.Context) error {
		_, scrape, err := pod.Get(ctx, m.findAll("ServiceMonitor")[0].list("spec", "endpoints")[0].text("path"))
		if missing := findMissingSeries(scrape, queries); err == nil && missing != nil {
			return fmt.Errorf("the binary does not export %q", missing)
		}
		return err
	})

	getProbeStatus := func(name string) int {
		status, _, err := pod.Get(t.Context(), deployment.container().text(name, "httpGet", "path"))
		require.NoError(t, err)
		return status
	}
	require.Equal(t, http.StatusOK, getProbeStatus("readinessProbe"))
	env.RequireNoError(env.Database.SetReachable(t.Context(), false))
	env.RequireNoError(pod.WaitUntilUnready(t.Context(), "ledger"))
	require.Equal(t, http.StatusServiceUnavailable, getProbeStatus("readinessProbe"))
	require.Equal(t, http.StatusOK, getProbeStatus("livenessProbe"))
	require.Equal(t, http.StatusBadRequest, postEmptyJSON(t, "http://"+env.Settings["WEBHOOK_ADDR"]+"/webhooks/stripe"), "the webhook listener must reject an unsigned request")

	env.RequireNoError(env.Database.SetReachable(t.Context(), true))
	env.StopInstance(pod)
}

// applyWorkloadEnvironment replaces env's settings and variables with those of workload. Listener addresses are
// replaced with free loopback ports.
func applyWorkloadEnvironment(t *testing.T, env *stack.Environment, workload node, secrets stack.Settings) {
	t.Helper()
	env.Settings, env.Env = stack.Settings{}, nil
	for variable, value := range mountSecrets(t, workload, secrets) {
		switch name, isSetting := strings.CutPrefix(variable, settings.Prefix); {
		case !isSetting:
			env.Env = append(env.Env, variable+"="+value)
		case strings.HasSuffix(name, "_ADDR"):
			require.True(t, slices.ContainsFunc(workload.container().list("ports"), func(port node) bool {
				return value == fmt.Sprint(":", port.at("containerPort").value)
			}), "%s is not a port of the container", variable)
			env.Settings[name] = child.FormatLoopbackAddr(findFreePort(t))
		default:
			env.Settings[name] = value
		}
	}
}

// createRestrictedRole creates the pods' database role as the chart's README describes, and returns its URL.
func createRestrictedRole(t *testing.T, env *stack.Environment) string {
	t.Helper()
	role := env.Database.Name + "_pods"
	env.RequireNoError(env.Database.Exec(t.Context(),
		"CREATE ROLE "+role+" LOGIN PASSWORD 'example'",
		"ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO "+role,
		"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO "+role))
	address, err := url.Parse(env.Database.URL())
	require.NoError(t, err)
	address.User = url.UserPassword(role, "example")
	return address.String()
}

func postEmptyJSON(t *testing.T, address string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader("{}"))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

var (
	selectorPattern = regexp.MustCompile(`(ehbilling_\w+)(\{[^}]*\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)="[^"]*"`)
	groupingPattern = regexp.MustCompile(`by \(([^)]*)\)`)
	// Prometheus adds these as it scrapes.
	targetLabels = []string{"namespace", "job", "pod", "consumer_group"}
)

// findMissingSeries lists each metric, label and label value that is used in queries but absent from scrape.
func findMissingSeries(scrape string, queries []string) (missing []string) {
	for _, query := range queries {
		for _, selector := range selectorPattern.FindAllStringSubmatch(query, -1) {
			expectedLabels := map[string]string{"": ""} // the metric itself
			for _, matcher := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
				expectedLabels[matcher[1]] = matcher[0]
			}
			for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
				for label := range strings.SplitSeq(grouping[1], ", ") {
					expectedLabels[label] = label + `="`
				}
			}
			for label, text := range expectedLabels {
				series := regexp.MustCompile(`(?m)^` + selector[1] + `\b.*` + regexp.QuoteMeta(text))
				if !slices.Contains(targetLabels, label) && !series.MatchString(scrape) {
					missing = append(missing, selector[1]+" "+text)
				}
			}
		}
	}
	return missing
}
