package stack

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// Instance is one process of "ehbilling run". Output is its log.
type Instance struct {
	*child.Process
	Name string
	// Addr serves the probes and metrics.
	Addr string
}

// Start starts an instance and does not wait for it to be ready. The name is its
// INSTANCE_ID, and the Caller of its requests in the simulated Stripe's request log.
func (s *Stack) Start(name string, changes ...Settings) (*Instance, error) {
	port, err := child.FindFreePort()
	if err != nil {
		return nil, err
	}
	settings := s.Settings.With(Settings{"INSTANCE_ID": name, "HTTP_ADDR": child.FormatLoopbackAddr(port)}).With(changes...)
	if settings["STRIPE_API_BASE"] == s.stripeURL {
		settings["STRIPE_API_BASE"] = stripesim.As(s.stripeURL, name)
	}
	process, err := child.Start(s.newSpec(settings, "run"))
	if err != nil {
		return nil, err
	}
	instance := &Instance{Process: process, Name: name, Addr: settings["HTTP_ADDR"]}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instances = append(s.instances, instance)
	return instance, nil
}

// Instances returns every instance that was started, running or exited, oldest first.
func (s *Stack) Instances() []*Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.instances)
}

// Terminate sends SIGTERM, as Kubernetes does, and does not wait.
func (p *Instance) Terminate() { p.Signal(syscall.SIGTERM) }

// Freeze stops the instance with its connections open, as a stalled node would.
func (p *Instance) Freeze() { p.Signal(syscall.SIGSTOP) }

// Unfreeze resumes a frozen instance.
func (p *Instance) Unfreeze() { p.Signal(syscall.SIGCONT) }

var probeClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns the status and body of a path such as /readyz.
func (p *Instance) Get(ctx context.Context, path string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Addr+path, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// WaitUntilReady waits until /readyz returns 200.
func (p *Instance) WaitUntilReady(ctx context.Context) error {
	return p.waitForReadinessStatus(ctx, http.StatusOK, "")
}

// WaitUntilUnready waits until /readyz returns 503 with a reason that contains text.
func (p *Instance) WaitUntilUnready(ctx context.Context, text string) error {
	return p.waitForReadinessStatus(ctx, http.StatusServiceUnavailable, text)
}

func (p *Instance) waitForReadinessStatus(ctx context.Context, expected int, text string) error {
	return p.WaitUntil(ctx, func(ctx context.Context) error {
		status, body, err := p.Get(ctx, "/readyz")
		if err == nil && (status != expected || !strings.Contains(body, text)) {
			return fmt.Errorf("/readyz of %s returned status %d: %s", p.Name, status, body)
		}
		return err
	})
}

// Metric returns the sum of a metric's series that have all the given labels,
// each written like `state="succeeded"`. A metric with no such series is an error.
func (p *Instance) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	_, body, err := p.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	found := false
	for line := range strings.Lines(body) {
		lacksLabel := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacksLabel) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("%s has no metric %s%v", p.Name, name, labels)
	}
	return sum, nil
}
