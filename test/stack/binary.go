package stack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ehbilling/ehbilling/test/child"
)

// Binary is a private copy of ehbilling, which no later build replaces.
type Binary struct{ Path string }

// Build builds ehbilling without cgo, like a release, or with the race detector if STACK_RACE is set. The output is
// cached in .cache, so that it is linked once for all test packages.
func Build(ctx context.Context) (*Binary, error) {
	dir, err := os.MkdirTemp("", "ehbilling-binary-")
	if err != nil {
		return nil, err
	}
	binary := &Binary{filepath.Join(dir, "ehbilling")}
	name, cgo, race := "ehbilling", "CGO_ENABLED=0", "-race=false"
	if os.Getenv("STACK_RACE") != "" {
		name, cgo, race = "ehbilling-race", "CGO_ENABLED=1", "-race"
	}
	err = child.WithFileLock(ctx, "build", func(ctx context.Context, root string) error {
		child.DependOn(root)
		cachedPath := filepath.Join(root, ".cache", name)
		args := []string{"build", race, "-buildvcs=false", "-o", cachedPath, "./cmd/ehbilling"}
		if err := child.Run(ctx, child.Spec{Path: "go", Args: args, Dir: root, Env: append(os.Environ(), cgo)}); err != nil {
			return err
		}
		// Copy with cp: if this process wrote the file, a concurrent fork could inherit the descriptor, and exec would fail
		// with ETXTBSY.
		return child.Run(ctx, child.Spec{Path: "cp", Args: []string{cachedPath, binary.Path}})
	})
	if err != nil {
		binary.Close()
		return nil, fmt.Errorf("build ehbilling: %w", err)
	}
	return binary, nil
}

// Close deletes the copy.
func (b *Binary) Close() { _ = os.RemoveAll(filepath.Dir(b.Path)) }
