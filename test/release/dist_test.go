package release_test

import (
	"crypto/x509"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json/v2"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleaseForHostPlatform(t *testing.T) {
	t.Parallel()
	const name = "ehbilling_1.2.3-rc.4_" + runtime.GOOS + "_" + runtime.GOARCH
	dist, source := newTempShell(t), newCheckoutShell(t)
	source.withEnv("VERSION=v1.2.3-rc.4").run(source.path("scripts", "dist.sh"), dist.dir, runtime.GOOS+"/"+runtime.GOARCH)

	files, err := filepath.Glob(dist.path("ehbilling*"))
	require.NoError(t, err)
	require.Equal(t, len(files), strings.Count(dist.run("shasum", "-c", "SHA256SUMS"), ": OK\n"))

	dist.run("tar", "-xf", "ehbilling-1.2.3-rc.4.tgz")
	require.Contains(t, string(dist.read("ehbilling", "Chart.yaml")), "appVersion: 1.2.3-rc.4\n")

	dist.run("tar", "-xf", name+".tar.gz")
	binary := dist.path(name, "ehbilling")
	require.Equal(t, "ehbilling v1.2.3-rc.4\n", dist.run(binary, "version"))
	require.Contains(t, dist.run("bash", "-c", "source "+name+"/completions/ehbilling.bash && complete -p ehbilling"), "-F")
	require.Contains(t, string(dist.read(name, "completions", "_ehbilling")), "#compdef ehbilling")
	require.Contains(t, string(dist.read(name, "completions", "ehbilling.fish")), "complete -c ehbilling")
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	require.Contains(t, info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})

	if runtime.GOOS == "linux" {
		t.Run("image", func(t *testing.T) { checkImage(t, dist.path("ehbilling_1.2.3-rc.4_oci.tar")) })
	}
	t.Run("demo", func(t *testing.T) { requireDemoPasses(t, binary) })
}

type digest struct {
	Digest string `json:"digest"`
}

func (d digest) blobPath() string {
	return filepath.Join("blobs", strings.Replace(d.Digest, ":", "/", 1))
}

// ociFile has the fields that the test reads from an OCI index, manifest or configuration.
type ociFile struct {
	Manifests []digest `json:"manifests"`
	Layers    []digest `json:"layers"`
	Config    struct {
		digest

		User       string
		Entrypoint []string
	} `json:"config"`
}

func checkImage(t *testing.T, archive string) {
	image := newTempShell(t)
	image.run("tar", "-xf", archive)
	read := func(name string) (file ociFile) {
		require.NoError(t, json.Unmarshal(image.read(name), &file))
		return file
	}
	platforms := read(read("index.json").Manifests[0].blobPath())
	manifest := read(platforms.Manifests[0].blobPath())
	config := read(manifest.Config.blobPath()).Config
	require.Equal(t, "65532:65532", config.User)

	layer := manifest.Layers[0].blobPath()
	for entry := range strings.Lines(image.run("tar", "-tvf", layer)) {
		require.Regexp(t, `^(d.{6}r-x|-.{6}r-.) `, entry, "every entry must be readable by all users and not writable by other users")
	}
	// Extract only files, so that tar creates writable directories that the test can delete.
	const certificates = "etc/ssl/certs/ca-certificates.crt"
	entrypoint := strings.TrimPrefix(config.Entrypoint[0], "/")
	image.run("tar", "-xf", layer, certificates, entrypoint)
	require.True(t, x509.NewCertPool().AppendCertsFromPEM(image.read(certificates)))
	require.Equal(t, "ehbilling v1.2.3-rc.4\n", image.run(image.path(entrypoint), "version"))

	program, err := elf.Open(image.path(entrypoint))
	require.NoError(t, err)
	defer program.Close()
	require.Nil(t, program.Section(".interp"), "the image has no dynamic loader")
}
