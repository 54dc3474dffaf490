package chart

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const podName = "ehbilling-default-6d4cf56db6-x7k2p"

// resolveEnvironment returns a container's environment as the kubelet would.
func resolveEnvironment(t *testing.T, workload node) map[string]string {
	t.Helper()
	env := map[string]string{}
	for _, variable := range workload.container().list("env") {
		name := variable.text("name")
		require.NotContains(t, env, name)
		env[name] = strings.ReplaceAll(variable.text("value"), "$$", "$")
		if variable.text("valueFrom", "fieldRef", "fieldPath") == "metadata.name" {
			env[name] = podName
		}
	}
	return env
}

// mountSecrets writes the workload's secret files from contents, which is keyed by file name, and returns its
// environment with the paths rewritten to those files.
func mountSecrets(t *testing.T, workload node, contents map[string]string) map[string]string {
	t.Helper()
	dir := t.TempDir()
	for _, source := range workload.pod().list("volumes")[0].list("projected", "sources") {
		for _, item := range source.list("secret", "items") {
			require.Contains(t, contents, item.text("path"))
			writeFile(t, dir, item.text("path"), contents[item.text("path")])
		}
	}
	env := resolveEnvironment(t, workload)
	for name, value := range env {
		if file, ok := strings.CutPrefix(value, workload.container().list("volumeMounts")[0].text("mountPath")); ok {
			env[name] = filepath.Join(dir, file)
		}
	}
	return env
}

func formatEnviron(env map[string]string) []string {
	var pairs []string
	for name, value := range env {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}
