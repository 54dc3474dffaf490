package mutation

import (
	"encoding/json/v2"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// mutationVariable is the environment variable that names the active mutation.
const mutationVariable = "SIMULATION_MUTATION"

// writeOverlay returns the path of a file for `go build -overlay` that adds all mutations to the module in root.
// Each mutation is inactive unless mutationVariable names it.
func writeOverlay(t *testing.T, root string, mutations []mutation) string {
	t.Helper()
	sources := map[string][]byte{} // by absolute path
	for _, m := range mutations {
		addMutation(t, root, sources, m)
	}
	directory, replacements := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replacements[path] = filepath.Join(directory, fmt.Sprint(len(replacements), ".go"))
		require.NoError(t, os.WriteFile(replacements[path], source, 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replacements})
	require.NoError(t, err)
	overlayPath := filepath.Join(directory, "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))
	return overlayPath
}

// addMutation inserts m.code into m.method, on the line of its opening brace so that line numbers do not change.
// It reads the file from sources if an earlier mutation changed it, and stores the result there.
func addMutation(t *testing.T, root string, sources map[string][]byte, m mutation) {
	t.Helper()
	directory := filepath.Join(root, m.directory)
	pkg, err := build.ImportDir(directory, 0)
	require.NoError(t, err, "mutation %q: load package %s", m.name, m.directory)
	sources[filepath.Join(directory, "active_mutation.go")] = fmt.Appendf(nil,
		"package %s\nimport \"os\"\nvar activeMutation = os.Getenv(%q)\n", pkg.Name, mutationVariable)

	for _, name := range pkg.GoFiles {
		path := filepath.Join(directory, name)
		source, found := sources[path]
		if !found {
			source, err = os.ReadFile(path)
			require.NoError(t, err)
		}
		fileSet := token.NewFileSet()
		file, err := parser.ParseFile(fileSet, path, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		if method := findMethod(file, m.method); method != nil {
			statement := fmt.Sprintf("if activeMutation == %q { %s };", m.name, expandParameters(m.code, method))
			sources[path] = slices.Insert(source, fileSet.Position(method.Body.Lbrace).Offset+1, []byte(statement)...)
			return
		}
	}
	t.Fatalf("mutation %q: package %s has no method %s; if it was renamed or moved, update the mutations table", m.name, m.directory, m.method)
}

// findMethod returns the declaration of the method named "Type.Method", or nil.
func findMethod(file *ast.File, name string) *ast.FuncDecl {
	for _, declaration := range file.Decls {
		method, ok := declaration.(*ast.FuncDecl)
		if ok && method.Recv != nil && strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*")+"."+method.Name.Name == name {
			return method
		}
	}
	return nil
}

// expandParameters replaces $0 in code with the name of method's receiver, and $1, $2 and so on with those of its parameters.
func expandParameters(code string, method *ast.FuncDecl) string {
	var pairs []string
	for _, field := range slices.Concat(method.Recv.List, method.Type.Params.List) {
		for _, name := range field.Names {
			pairs = append(pairs, fmt.Sprint("$", len(pairs)/2), name.Name)
		}
	}
	return strings.NewReplacer(pairs...).Replace(code)
}
