package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// installTimeout allows for a slow download.
const installTimeout = 15 * time.Minute

// FindProjectRoot returns the nearest ancestor of the working directory, or the directory itself, that contains
// test/child.
func FindProjectRoot() (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		if _, err := os.Stat(filepath.Join(dir, "test", "child")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("run this from inside the ehbilling source tree")
		}
		dir = filepath.Dir(dir)
	}
	return "", err
}

// WithFileLock runs operation under a lock that all processes in this source tree share, because go test runs packages
// in parallel and each may install or build.
func WithFileLock(ctx context.Context, name string, operation func(ctx context.Context, root string) error) error {
	root, err := FindProjectRoot()
	if err != nil {
		return err
	}
	// flock needs only read access, so a lock file that another user created is usable.
	if err := os.MkdirAll(filepath.Join(root, ".cache"), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(root, ".cache", name+".lock"), os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	err = Poll(ctx, func(context.Context) error { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) })
	if err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	return operation(ctx, root)
}

// Program is a server program that scripts/install.sh can install.
type Program struct {
	Name  string
	Globs []string // directories outside PATH where packages install it
}

// Find returns the program's path with symlinks resolved. A missing program is installed with apt (as root) or with
// micromamba into .cache/conda. If neither is available, the error contains the command to run.
func (p Program) Find(ctx context.Context) (path string, err error) {
	root, err := FindProjectRoot()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(root, ".cache", "conda")
	if path, err := p.lookPath(prefix); err == nil {
		return path, nil
	}
	err = WithFileLock(ctx, "install", func(ctx context.Context, _ string) error {
		if path, err = p.lookPath(prefix); err == nil {
			return nil
		}
		fmt.Fprintf(os.Stderr, "Installing %s.\n", p.Name)
		if err := Run(ctx, Spec{Path: filepath.Join(root, "scripts", "install.sh"), Args: []string{p.Name}}); err != nil {
			return fmt.Errorf("install %s: %w", p.Name, err)
		}
		path, err = p.lookPath(prefix)
		return err
	})
	return path, err
}

func (p Program) lookPath(prefix string) (string, error) {
	candidates := []string{p.Name}
	for _, glob := range append(slices.Clone(p.Globs), filepath.Join(prefix, "bin")) {
		matches, _ := filepath.Glob(filepath.Join(glob, p.Name))
		slices.Reverse(matches) // The newest version first.
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", fmt.Errorf("%s: %w", p.Name, exec.ErrNotFound)
}
