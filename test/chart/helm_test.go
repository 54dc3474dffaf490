package chart

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ehbilling/ehbilling/test/child"
)

const (
	root           = "../.."
	chartDir       = root + "/charts/ehbilling"
	minimalExample = "connection-strings"
)

func TestMain(m *testing.M) { child.Main(m) }

func findProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath(filepath.Join(root, ".cache/conda/bin", name))
	}
	require.NoError(t, err, "%s is neither on PATH nor in .cache/conda/bin; `make test` installs it", name)
	return path
}

// runHelm runs helm with an empty environment, so that it cannot connect to the developer's cluster.
func runHelm(t *testing.T, args ...string) ([]byte, error) {
	t.Helper()
	var stdout bytes.Buffer
	err := child.Run(t.Context(), child.Spec{
		Path: findProgram(t, "helm"), Args: args, Stdout: &stdout,
		Env: []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull},
	})
	return stdout.Bytes(), err
}

// listExamples returns the names of the values files in ci/.
func listExamples(t *testing.T) []string {
	t.Helper()
	names, err := filepath.Glob(chartDir + "/ci/*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for i, path := range names {
		names[i] = strings.TrimSuffix(filepath.Base(path), "-values.yaml")
	}
	return names
}

// buildValuesArgs returns helm's -f arguments for example, followed by the YAML in overlay.
func buildValuesArgs(t *testing.T, example, overlay string) []string {
	t.Helper()
	return []string{"-f", chartDir + "/ci/" + example + "-values.yaml", "-f", writeFile(t, t.TempDir(), "values.yaml", overlay)}
}

func runHelmTemplate(t *testing.T, example, overlay string) ([]byte, error) {
	t.Helper()
	return runHelm(t, append([]string{"template", "ehbilling", chartDir, "-n", "billing"}, buildValuesArgs(t, example, overlay)...)...)
}

func renderManifest(t *testing.T, example, overlay string) manifest {
	t.Helper()
	text, err := runHelmTemplate(t, example, overlay)
	require.NoError(t, err)
	return parseManifest(t, text)
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadYAML(t *testing.T, path string) node {
	t.Helper()
	text, err := os.ReadFile(filepath.Clean(path))
	require.NoError(t, err)
	return parseManifest(t, text)[0]
}

// A manifest is a list of YAML documents.
type manifest []node

func parseManifest(t *testing.T, text []byte) manifest {
	t.Helper()
	var documents manifest
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		require.NoError(t, err)
		documents = append(documents, node{document})
	}
}

func (m manifest) findAll(kind string) manifest {
	var found manifest
	for _, object := range m {
		if object.text("kind") == kind {
			found = append(found, object)
		}
	}
	return found
}

func (m manifest) findOne(t *testing.T, kind, name string) node {
	t.Helper()
	for _, object := range m.findAll(kind) {
		if object.text("metadata", "name") == name {
			return object
		}
	}
	require.FailNow(t, "not rendered", "%s %s", kind, name)
	return node{}
}

// A node is any part of a document. A missing path returns an empty node.
type node struct{ value any }

func (n node) at(path ...string) node {
	for _, key := range path {
		n = node{n.fields()[key]}
	}
	return n
}

func (n node) fields() map[string]any {
	fields, _ := n.value.(map[string]any)
	return fields
}

func (n node) text(path ...string) string {
	text, _ := n.at(path...).value.(string)
	return text
}

func (n node) list(path ...string) []node {
	items, _ := n.at(path...).value.([]any)
	nodes := make([]node, len(items))
	for i, item := range items {
		nodes[i] = node{item}
	}
	return nodes
}

func (n node) yaml(t *testing.T) string {
	t.Helper()
	text, err := yaml.Marshal(n.value)
	require.NoError(t, err)
	return string(text)
}

// pod and container return the pod spec and the first container of a Deployment or Job.
func (n node) pod() node       { return n.at("spec", "template", "spec") }
func (n node) container() node { return n.pod().list("containers")[0] }
