package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// NewNodeSpec describes running a script, given by its path under test/, with the
// packages of test/package-lock.json. It installs those when they are missing or stale.
func NewNodeSpec(ctx context.Context, script string, args ...string) (spec Spec, err error) {
	err = WithFileLock(ctx, "npm", func(ctx context.Context, root string) error {
		dir := filepath.Join(root, "test")
		spec = Spec{Path: "node", Args: append([]string{filepath.Join(dir, script)}, args...)}
		DependOn(filepath.Dir(spec.Args[0]))
		return installPackages(ctx, dir)
	})
	return spec, err
}

func installPackages(ctx context.Context, dir string) error {
	lock, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if err != nil {
		return err
	}
	// The marker file is written last, so that an interrupted installation is repeated.
	markerFile := filepath.Join(dir, "node_modules", ".installed-package-lock.json")
	if installed, _ := os.ReadFile(markerFile); bytes.Equal(installed, lock) {
		return nil
	}
	fmt.Fprintln(os.Stderr, "Installing Azurite and the local hub's packages: npm ci")
	if err := Run(ctx, Spec{Path: "npm", Args: []string{"ci"}, Dir: dir}); err != nil {
		return fmt.Errorf("the local stack needs Node.js 26 and npm: %w", err)
	}
	return os.WriteFile(markerFile, lock, 0o644)
}
