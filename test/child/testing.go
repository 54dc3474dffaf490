package child

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var shared struct {
	sync.Mutex
	closers []func()
	inMain  bool
}

// GetShared returns a function that gives all tests of a process the same server.
// The first call starts it, and Main closes it.
func GetShared[S interface{ Close() }](start func(context.Context) (S, error)) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start(context.Background())
		if err == nil {
			shared.Lock()
			defer shared.Unlock()
			shared.closers = append(shared.closers, server.Close)
		}
		return server, err
	})
	return func(t testing.TB) S {
		t.Helper()
		if !shared.inMain {
			t.Fatal("a shared server needs: func TestMain(m *testing.M) { child.Main(m) }")
		}
		server, err := once()
		if err != nil {
			t.Fatal(err)
		}
		return server
	}
}

// StartForTest starts a server that only this test uses, and closes it at cleanup.
func StartForTest[S interface{ Close() }](t testing.TB, start func(context.Context) (S, error)) S {
	t.Helper()
	server, err := start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// Main is the TestMain of a package that uses shared servers. The checks, such
// as a search for leaked goroutines, run once those are closed.
func Main(m *testing.M, checks ...func() error) {
	shared.inMain = true
	code := m.Run()
	shared.Lock()
	for _, closeServer := range shared.closers {
		closeServer()
	}
	for _, check := range checks {
		if err := check(); err != nil && code == 0 {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// DependOn invalidates go test's cached result when a file under dir changes. The cache tracks the directories that a
// test lists, but not the files that a child process reads.
func DependOn(dir string) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		return err
	})
}
