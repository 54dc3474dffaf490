package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExtraVolumesReachThePodsAndTheMigrationHook(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, minimalExample, `{migration: {enabled: true}, extraVolumes: [{name: roots, configMap: {name: roots}}],
		extraVolumeMounts: [{name: roots, mountPath: /etc/roots}]}`)
	for _, workload := range []node{m.findAll("Deployment")[0], m.findAll("Job")[0]} {
		require.Equal(t, "roots", workload.pod().list("volumes")[1].text("configMap", "name"))
		require.Equal(t, "/etc/roots", workload.container().list("volumeMounts")[1].text("mountPath"))
	}
}

func TestConsoleIngressRoutesToTheConsole(t *testing.T) {
	t.Parallel()
	m := renderManifest(t, minimalExample, `{console: {enabled: true, ingress: {host: billing.example}}, secrets: {CONSOLE_TOKEN: {name: s}}}`)
	require.Len(t, m.findAll("Ingress"), 1)
	spec := m.findAll("Ingress")[0].at("spec")
	require.Len(t, spec.list("tls"), 1)
	path := spec.list("rules")[0].list("http", "paths")[0]
	require.Equal(t, []string{"/", "Prefix"}, []string{path.text("path"), path.text("pathType")})
	require.Regexp(t, "-console$", path.text("backend", "service", "name"))

	_, err := runHelmTemplate(t, minimalExample, `console: {ingress: {host: billing.example}}`)
	require.ErrorContains(t, err, "requires console.enabled")
}

func TestSchemaAcceptsDaysAndRejectsAmbiguousNumbers(t *testing.T) {
	t.Parallel()
	renderManifest(t, minimalExample, `{settings: {BILLING_SCOPE: "0123", SWEEP_INTERVAL: 7d, MAX_ADVANCE: 7d12h, OWNERSHIP_EXPIRY: 1d,
		CAP_PER_CHARGE: "usd:100, eur:90"}, serviceMonitor: {enabled: true}, prometheusRule: {enabled: true, retention: 7d}}`)
	_, err := runHelmTemplate(t, minimalExample, `settings: {BILLING_SCOPE: 0123, CAP_PER_CHARGE: "usd:100.00", CAP_PER_CUSTOMER_PERIOD: ["usd:1.5"], MAX_ADVANCE: "35"}`)
	for _, name := range []string{"BILLING_SCOPE", "CAP_PER_CHARGE", "CAP_PER_CUSTOMER_PERIOD", "MAX_ADVANCE"} {
		require.ErrorContains(t, err, name)
	}
}
