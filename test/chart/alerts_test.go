package chart

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

func listAlerts(m manifest) []node {
	return m.findAll("PrometheusRule")[0].list("spec", "groups")[0].list("rules")
}

// Each case of testdata/alerts.yaml becomes a promtool test that lists all firing alerts, so an unexpected alert also
// fails it.
func TestAlertsFireOnlyInExpectedCases(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "two-sources", "")
	untested := map[string]bool{}
	for _, alert := range listAlerts(m) {
		untested[alert.text("alert")] = true
	}

	cases := loadYAML(t, "testdata/alerts.yaml")
	var tests []any
	for _, c := range cases.list("cases") {
		series := maps.Clone(cases.at("healthy").fields())
		maps.Copy(series, c.at("series").fields())
		var input, checks []any
		for name, values := range series {
			input = append(input, map[string]any{"series": strings.Replace(name, "PODS", `namespace="billing",job="ehbilling-metrics"`, 1), "values": values})
		}
		for at := range c.at("firing").fields() {
			var samples []any
			for _, labels := range c.list("firing", at) {
				samples = append(samples, map[string]any{"labels": fmt.Sprintf("{%s}", labels.text()), "value": 1})
				delete(untested, strings.Split(labels.text(), `"`)[1])
			}
			checks = append(checks, map[string]any{
				"expr":      `sum without (alertstate, severity, namespace, service) (ALERTS{alertstate="firing"})`,
				"eval_time": at, "exp_samples": samples,
			})
		}
		tests = append(tests, map[string]any{"name": c.text("name"), "interval": "1m", "input_series": input, "promql_expr_test": checks})
	}
	require.Empty(t, slices.Collect(maps.Keys(untested)), "no test case fires these alerts")

	dir := t.TempDir()
	rules := writeFile(t, dir, "rules.yaml", m.findAll("PrometheusRule")[0].at("spec").yaml(t))
	runPromtool(t, "check", "rules", "--lint-fatal", rules)
	runPromtool(t, "test", "rules", writeFile(t, dir, "tests.yaml", node{map[string]any{"rule_files": []string{rules}, "tests": tests}}.yaml(t)))
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	var rules []any
	for i, query := range listPanelQueries(t, renderManifest(t, "azure", "")) {
		rules = append(rules, map[string]any{"record": fmt.Sprint("panel", i), "expr": strings.ReplaceAll(query, "$__rate_interval", "2m")})
	}
	file := node{map[string]any{"groups": []any{map[string]any{"name": "panels", "rules": rules}}}}
	runPromtool(t, "check", "rules", writeFile(t, t.TempDir(), "rules.yaml", file.yaml(t)))
}

func listPanelQueries(t *testing.T, m manifest) []string {
	t.Helper()
	var queries []string
	for _, panel := range parseManifest(t, []byte(m.findOne(t, "ConfigMap", "ehbilling-dashboard").text("data", "ehbilling.json")))[0].list("panels") {
		for _, target := range panel.list("targets") {
			queries = append(queries, target.text("expr"))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func runPromtool(t *testing.T, args ...string) {
	t.Helper()
	require.NoError(t, child.Run(t.Context(), child.Spec{Path: findProgram(t, "promtool"), Args: args}))
}

func TestEveryAlertLinksToARunbook(t *testing.T) {
	t.Parallel()
	for _, alert := range listAlerts(renderManifest(t, "azure", `prometheusRule: {runbookBaseUrl: "https://git.example/main/"}`)) {
		path, underBase := strings.CutPrefix(alert.text("annotations", "runbook_url"), "https://git.example/main/")
		require.True(t, underBase)
		require.Regexp(t, `^docs/runbooks/(month-end|wrong-amounts|charged-twice|declined-cards|takeover|restore|outage|lost-events)\.md$`, path)
		require.FileExists(t, filepath.Join(root, path), alert.text("alert"))
	}
}

func TestAlertsSelectWhatTheServiceMonitorScrapes(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, "azure", "prometheusRule: {disabled: [EhbillingPaused]}")
	monitor := m.findAll("ServiceMonitor")[0].at("spec")
	for _, service := range m.findAll("Service") {
		if service.text("metadata", "name") == "ehbilling-metrics" {
			require.Subset(t, service.at("metadata", "labels").fields(), monitor.at("selector", "matchLabels").fields())
		} else {
			require.NotSubset(t, service.at("metadata", "labels").fields(), monitor.at("selector", "matchLabels").fields())
		}
	}
	group := m.findAll("Deployment")[0].text("spec", "template", "metadata", "labels", monitor.list("podTargetLabels")[0].text())
	require.Contains(t, listAlerts(m)[0].text("expr"), `{namespace="billing",job="ehbilling-metrics",consumer_group="`+group+`"}`)
	require.NotContains(t, m.findAll("PrometheusRule")[0].yaml(t), "EhbillingPaused")
}
