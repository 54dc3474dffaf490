package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	fileSuffix = "_FILE"
	// reloadInterval is the minimum time between two reads of a secret's file.
	reloadInterval = time.Second
	maxSecretBytes = 64 << 10
)

// A Secret is a value that is never printed. The zero value is unset. Copies
// share one state, and any goroutine may use them.
type Secret struct{ state *secretState }

type secretState struct {
	value atomic.Pointer[string]
	path  string // "" for a value from the environment

	// mu is held while the file is read. Callers use TryLock, so a slow volume delays one caller while the others
	// use the cached value.
	mu       sync.Mutex
	readAt   time.Time
	validate func(string) error
	onRead   func(error)
	failing  bool
}

// UnmarshalText sets a constant value.
func (s *Secret) UnmarshalText(text []byte) error {
	s.state = new(secretState)
	s.state.value.Store(new(string(text)))
	return nil
}

// IsSet reports whether the secret has a value.
func (s Secret) IsSet() bool { return s.state != nil }

// String redacts the value.
func (Secret) String() string { return "[secret]" }

// Value returns the current value. It is cheap enough to call for each request.
func (s Secret) Value() string {
	if s.state == nil {
		return ""
	}
	if s.state.path != "" && s.state.mu.TryLock() {
		defer s.state.mu.Unlock()
		if time.Since(s.state.readAt) >= reloadInterval {
			s.state.reload()
		}
	}
	return *s.state.value.Load()
}

// Getter returns Value as a function, or nil if the secret is unset.
func (s Secret) Getter() func() string {
	if s.state == nil {
		return nil
	}
	return s.Value
}

// reload keeps the previous value if the file is missing, empty or invalid, as it briefly is when rewritten in
// place.
func (s *secretState) reload() {
	s.readAt = time.Now()
	value, err := readSecret(s.path)
	if err == nil && s.validate != nil {
		err = s.validate(value)
	}
	changed := err == nil && value != *s.value.Load()
	if changed {
		s.value.Store(&value)
	}
	if s.onRead != nil && (changed || err != nil && !s.failing) {
		s.onRead(err)
	}
	s.failing = err != nil
}

// OnRotation registers notify, which is called with nil when a secret's file has a new value, and with an error
// when the file becomes invalid. Call it before s is used concurrently.
func (s *Settings) OnRotation(notify func(variable string, err error)) {
	for _, g := range s.listGroups() {
		for v := range iterateBindings(g.fields) {
			if v.Secret && v.secret.IsSet() {
				v.secret.state.onRead = func(err error) { notify(Prefix+v.Name+fileSuffix, err) }
			}
		}
	}
}

func (l *loader) loadSecretFile(name string, secret *Secret) {
	path := l.values[Prefix+name+fileSuffix]
	if path == "" {
		return
	}
	if secret.IsSet() {
		l.addProblem(name, "is set both as a value and as %s%s%s; set only one", Prefix, name, fileSuffix)
		return
	}
	value, err := readSecret(path)
	if err != nil {
		l.addProblem(name+fileSuffix, "%v", err)
		l.invalid[name] = true
		return
	}
	secret.state = &secretState{path: path, readAt: time.Now()}
	secret.state.value.Store(&value)
	// A pipe, as from `<(vault read ...)`, can be read only once.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		secret.state.path = ""
	}
}

// validateSecret validates a secret now and at each rotation.
func (l *loader) validateSecret(name string, secret Secret, validate func(string) error) {
	if !secret.IsSet() {
		return
	}
	if err := validate(secret.Value()); err != nil {
		l.addProblem(name, "%v", err)
	}
	secret.setValidator(validate)
}

// setValidator sets the check that a rotated value must pass.
func (s Secret) setValidator(validate func(string) error) {
	if s.IsSet() {
		s.state.validate = validate
	}
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", wrapReadError(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return "", wrapReadError(err)
	}
	value := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	switch {
	case len(content) > maxSecretBytes:
		return "", fmt.Errorf("the file is over %d KiB, too long for a secret", maxSecretBytes>>10)
	case value == "":
		return "", errors.New("the file is empty")
	case strings.ContainsRune(value, 0):
		return "", errors.New("the file is not UTF-8 text; was it saved as UTF-16?")
	}
	return value, nil
}

// wrapReadError omits the path, which may be the secret itself, set in the wrong variable.
func wrapReadError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read the file: %w", err)
}
