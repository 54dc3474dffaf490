package chart

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

// The longest release name that Helm allows, and the values that no example sets.
const (
	longRelease = "a-release-whose-name-is-as-long-as-helm-allows-it-2be"
	placement   = `
consumerGroups: [{name: A consumer group with a long name.v2}, {name: "42"}]
image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: registry}]
nodeSelector: {pool: billing}
tolerations: [{key: billing, operator: Exists}]
affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: rack, labelSelector: {}}}]}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]
priorityClassName: system-cluster-critical
podLabels: {team: billing}
podAnnotations: {note: "1"}
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy.example"}]
workloadIdentity: {tenantId: 00000000-0000-0000-0000-000000000003}
webhook: {ingress: {className: public, annotations: {note: "1"}}}
networkPolicy: {consoleFrom: [{podSelector: {}}]}`
)

func TestAPIServerAcceptsEveryExampleAsRestricted(t *testing.T) {
	t.Parallel()
	s := startAPIServer(t)
	for group, kinds := range map[string][]string{
		"keda.sh/v1alpha1":         {"ScaledObject", "TriggerAuthentication"},
		"monitoring.coreos.com/v1": {"ServiceMonitor", "PrometheusRule"},
	} {
		for _, kind := range kinds {
			s.defineCustomResource(t, group, kind)
		}
	}

	for _, example := range listExamples(t) {
		t.Run(example, func(t *testing.T) { s.install(t, example, "ehbilling", buildValuesArgs(t, example, "")) })
	}
	t.Run("placement", func(t *testing.T) { s.install(t, "placement", longRelease, buildValuesArgs(t, "azure", placement)) })

	t.Run("the level is enforced", func(t *testing.T) {
		unconfined := renderManifest(t, minimalExample, "podSecurityContext: {runAsNonRoot: false}").findAll("Deployment")[0]
		require.ErrorContains(t, s.createPod(t, minimalExample, unconfined), `violates PodSecurity \"restricted`)
	})
}

// defineCustomResource registers an operator's kind, without a schema for its spec.
func (s *apiServer) defineCustomResource(t *testing.T, groupVersion, kind string) {
	t.Helper()
	group, version, _ := strings.Cut(groupVersion, "/")
	plural := strings.ToLower(kind) + "s"
	require.NoError(t, s.create(t.Context(), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - {name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, plural, group, kind, version)))
	require.NoError(t, child.Poll(t.Context(), func(ctx context.Context) error {
		return s.request(ctx, http.MethodGet, "/apis/"+groupVersion+"/"+plural, "")
	}))
}

// install does what Helm and the controllers would, up to the creation of each pod.
func (s *apiServer) install(t *testing.T, namespace, release string, values []string) {
	t.Helper()
	require.NoError(t, s.create(t.Context(), "/api/v1/namespaces", `
metadata: {name: `+namespace+`, labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}}`))
	run := func(args ...string) []byte {
		out, err := runHelm(t, append(append(args, "-n", namespace), s.helmFlags...)...)
		require.NoError(t, err)
		return out
	}
	// --no-hooks: no controller runs the hook's Job, so Helm would block on it. Server-side apply rejects unknown fields,
	// so client-side OpenAPI validation is unnecessary.
	run(append([]string{"install", release, chartDir, "--no-hooks", "--server-side", "--disable-openapi-validation"}, values...)...)
	m := parseManifest(t, run(append([]string{"template", release, chartDir}, values...)...))

	for _, job := range m.findAll("Job") {
		account := m.findOne(t, "ServiceAccount", job.pod().text("serviceAccountName"))
		require.NoError(t, s.create(t.Context(), "/api/v1/namespaces/"+namespace+"/serviceaccounts", account.yaml(t)))
		require.NoError(t, s.create(t.Context(), "/apis/batch/v1/namespaces/"+namespace+"/jobs", job.yaml(t)))
	}
	for _, workload := range append(m.findAll("Deployment"), m.findAll("Job")...) {
		require.NoError(t, s.createPod(t, namespace, workload))
	}
	for _, scaled := range m.findAll("ScaledObject") {
		require.LessOrEqual(t, len("keda-hpa-"+scaled.text("metadata", "name")), 63, "KEDA's limit")
	}
}

func (s *apiServer) createPod(t *testing.T, namespace string, workload node) error {
	t.Helper()
	metadata := maps.Clone(workload.at("spec", "template", "metadata").fields())
	metadata["generateName"] = workload.text("metadata", "name") + "-"
	pod := node{map[string]any{"metadata": metadata, "spec": workload.pod().value}}
	return s.create(t.Context(), "/api/v1/namespaces/"+namespace+"/pods", pod.yaml(t))
}
