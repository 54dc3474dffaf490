// Package child runs the programs of the local stack.
//
// On Linux a child process is signaled when its parent exits, even after SIGKILL. On other systems the parent must
// stop it.
package child

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Spec describes a program to start.
type Spec struct {
	Path  string
	Args  []string
	Env   []string // nil inherits the parent's
	Dir   string
	Stdin io.Reader
	// Stdout receives standard output. If it is nil, Output contains both standard output and standard error.
	Stdout io.Writer
	// User runs the program as another user, which requires root.
	User *syscall.Credential
	// KillSignal is the signal that Kill sends. The default is SIGKILL; for a server with worker processes, use the
	// signal that also terminates the workers.
	KillSignal syscall.Signal
}

// Process is a started program.
type Process struct {
	cmd        *exec.Cmd
	killSignal syscall.Signal
	output     lockedBuffer
	done       chan struct{}
}

// Start starts a program in a process group of its own, so that Ctrl-C reaches
// only the parent, which then stops its children in order.
func Start(spec Spec) (*Process, error) {
	p := &Process{killSignal: spec.KillSignal, done: make(chan struct{})}
	if p.killSignal == 0 {
		p.killSignal = syscall.SIGKILL
	}
	p.cmd = exec.Command(spec.Path, spec.Args...)
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdin = spec.Env, spec.Dir, spec.Stdin
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if spec.Stdout != nil {
		p.cmd.Stdout = spec.Stdout
	}
	p.cmd.WaitDelay = 5 * time.Second // A grandchild may hold the output pipe open.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: spec.User}
	signalOnParentDeath(p.cmd.SysProcAttr, p.killSignal)

	started := make(chan error)
	go func() {
		// Linux sends Pdeathsig when the forking thread exits, so this goroutine stays locked to that thread until the child
		// exits.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // The exit status is read from ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Path, err)
	}
	return p, nil
}

// Run runs a program to completion. A nonzero exit code is returned as an error that includes the output.
func Run(ctx context.Context, spec Spec) error {
	p, err := Start(spec)
	if err != nil {
		return err
	}
	defer p.Kill()
	code, err := p.Wait(ctx)
	if err == nil && code != 0 {
		return p.ExitError()
	}
	return err
}

// PID is the operating system's id for the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns everything that the program has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Done is closed when the program has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the program has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the program has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit code, or -1 if a signal terminated the program.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for %s to exit: %w", p.name(), context.Cause(ctx))
	}
}

// Kill sends KillSignal to the program's process group and waits for the program to exit.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), p.killSignal) // It fails only if the group has just exited.
	}
	<-p.done
}

// WaitUntil polls ready until it returns nil. It fails as soon as the program exits.
func (p *Process) WaitUntil(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return Poll(ctx, func(ctx context.Context) error {
		exited := p.Exited() // Read first: a program may become ready and then exit.
		err := ready(ctx)
		if err != nil && exited {
			cancel(p.ExitError())
		}
		return err
	})
}

// WaitForOutput waits until the program prints a match of pattern, and returns the match's first group.
func (p *Process) WaitForOutput(ctx context.Context, pattern *regexp.Regexp) (group string, err error) {
	err = p.WaitUntil(ctx, func(context.Context) error {
		match := pattern.FindStringSubmatch(p.Output())
		if match == nil {
			return fmt.Errorf("%s has not printed %q", p.name(), pattern)
		}
		group = match[1]
		return nil
	})
	return group, err
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// ExitError returns an error with the exit status and the end of the output. Call it only after the program has
// exited.
func (p *Process) ExitError() error {
	const maxOutputBytes = 4000
	output := p.Output()
	return fmt.Errorf("%s exited (%s):\n%s", p.name(), p.cmd.ProcessState, output[max(0, len(output)-maxOutputBytes):])
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
