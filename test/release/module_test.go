package release_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const module = "github.com/ehbilling/ehbilling"

func TestModuleFromGitURL(t *testing.T) {
	t.Parallel()
	version, env := publishModule(t)

	t.Run("as a library", func(t *testing.T) {
		user := newTempShell(t).withEnv(env...)
		require.NoError(t, os.CopyFS(user.dir, os.DirFS("example")))
		user.run("go", "mod", "init", "example.com/greeter")
		user.run("go", "get", module+"@"+version)
		require.Equal(t, "hello, Ada\nhello, Grace\ncheckpoint at 1\nhello, Edsger\ncheckpoint at 2\n", user.run("go", "run", "-mod=mod", "."))
	})

	t.Run("with go install", func(t *testing.T) {
		user := newTempShell(t).withEnv(env...)
		user.withEnv("GOBIN="+user.dir).run("go", "install", module+"/cmd/ehbilling@"+version)
		require.Equal(t, "ehbilling "+version+"\n", user.run(user.path("ehbilling"), "version"))
		t.Run("demo", func(t *testing.T) { requireDemoPasses(t, user.path("ehbilling")) })
	})
}

// publishModule tags the work tree in a new repository. With env, the go command
// fetches the module from there and makes no network request.
func publishModule(t *testing.T) (version string, env []string) {
	t.Helper()
	// The module cache is shared, because the build cache is keyed by its paths. So each run has its own version.
	version = fmt.Sprintf("v0.0.1-test.%d", time.Now().UnixNano())
	source := newCheckoutShell(t)
	source.run("go", "mod", "download")

	const noGitSettings = "GIT_CONFIG_GLOBAL=" + os.DevNull
	repository := newTempShell(t).withEnv(noGitSettings)
	repository.run("git", "init", "--bare", "--initial-branch=main")
	git := source.withEnv(noGitSettings, "GIT_DIR="+repository.dir, "GIT_WORK_TREE="+source.dir, "GIT_INDEX_FILE="+repository.path("index"))
	git.run("git", "add", "--all")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	git.run("git", "tag", version)

	cache := strings.TrimSpace(source.run("go", "env", "GOMODCACHE"))
	t.Cleanup(func() {
		require.NoError(t, os.RemoveAll(filepath.Join(cache, module+"@"+version)))
		require.NoError(t, os.RemoveAll(filepath.Join(cache, "cache", "download", module)))
	})
	return version, []string{
		noGitSettings, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOFLAGS=-modcacherw",
		// The libraries are in the cache, and were checked against go.sum when downloaded.
		"GOPROXY=file://" + filepath.Join(cache, "cache", "download"), "GOSUMDB=off",
	}
}
