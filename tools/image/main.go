// Command image writes ehbilling's image as an OCI layout directory, without Docker or a base image. The image
// contains the binary and Mozilla's CA certificates, and runs as an unprivileged user that owns no files.
//
// Usage: image OUTPUT_DIRECTORY TAG ARCH=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("image: ", err)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("usage: image OUTPUT_DIRECTORY TAG ARCH=BINARY [ARCH=BINARY]")
	}
	outputDirectory, tag := args[0], args[1]
	var index v1.ImageIndex = empty.Index
	for _, arg := range args[2:] {
		arch, binary, _ := strings.Cut(arg, "=")
		image, err := buildImage(arch, binary, tag)
		if err != nil {
			return fmt.Errorf("build for %s: %w", arch, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:      image,
			Platform: &v1.Platform{OS: "linux", Architecture: arch},
		})
	}
	imageLayout, err := layout.Write(outputDirectory, empty.Index)
	if err != nil {
		return err
	}
	return imageLayout.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": tag,
		"io.containerd.image.name":          "localhost/ehbilling:" + tag,
	}))
}

func buildImage(arch, binary, version string) (v1.Image, error) {
	layer, err := buildLayer(binary)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/usr/local/bin/ehbilling"},
			Cmd:        []string{"run"},
			Env:        []string{"PATH=/usr/local/bin"},
			User:       "65532:65532",
			Labels:     map[string]string{"org.opencontainers.image.title": "ehbilling", "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func buildLayer(binary string) (v1.Layer, error) {
	program, err := os.ReadFile(binary) //nolint:gosec // The path is a command-line argument of the release script.
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	err = archive.AddFS(fstest.MapFS{
		"usr/local/bin/ehbilling":           {Data: program, Mode: 0o555},
		"etc/ssl/certs/ca-certificates.crt": {Data: encodeRootCertificates(), Mode: 0o444},
		"etc/passwd":                        {Data: []byte("ehbilling:x:65532:65532::/:/sbin/nologin\n"), Mode: 0o444},
	})
	if err := errors.Join(err, archive.Close()); err != nil {
		return nil, err
	}
	openLayer := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(openLayer, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// encodeRootCertificates reads the roots from a pinned module, because the build machine may trust private
// authorities.
func encodeRootCertificates() (file []byte) {
	for root := range bundle.Roots() {
		// A PEM file cannot express trust constraints, so constrained roots are omitted.
		if root.Constraint == nil {
			file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return file
}
