// Package netfault provides TCP and HTTP proxies that inject network faults between a client and a local server.
package netfault

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/ehbilling/ehbilling/test/child"
)

// Proxy forwards TCP connections, and can delay, block or close them.
type Proxy struct {
	listener net.Listener
	relays   sync.WaitGroup

	mu                sync.Mutex // guards the fields below, which tests change while connections are open
	target            string
	delay             time.Duration
	down              bool
	forwarding        chan struct{} // closed unless SetBlackHole is on
	dropRule          *dropRule
	requestHook       func([]byte)
	connectionsCtx    context.Context // canceled and replaced by each Cut
	cancelConnections context.CancelFunc
}

type dropRule struct {
	request   []byte
	triggered chan struct{}
}

// Start starts a proxy to a host and port.
func Start(ctx context.Context, target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", child.FormatLoopbackAddr("0"))
	if err != nil {
		return nil, err
	}
	p := newProxy(context.Background(), target)
	p.listener = listener
	p.relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.relays.Go(func() { p.relay(client) })
		}
	})
	return p, nil
}

// New starts a proxy for one test.
func New(t testing.TB, target string) *Proxy {
	t.Helper()
	return child.StartForTest(t, func(ctx context.Context) (*Proxy, error) { return Start(ctx, target) })
}

// Relay forwards client to target without faults, until either side closes or ctx is canceled.
func Relay(ctx context.Context, client net.Conn, target string) { newProxy(ctx, target).relay(client) }

func newProxy(ctx context.Context, target string) *Proxy {
	p := &Proxy{target: target, forwarding: make(chan struct{})}
	close(p.forwarding)
	p.connectionsCtx, p.cancelConnections = context.WithCancel(ctx)
	return p
}

// Addr is the host and port for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close stops the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.SetDown(true)
	p.relays.Wait()
}

// Cut closes every connection. New connections are accepted.
func (p *Proxy) Cut() {
	p.withLock(func() {
		p.cancelConnections()
		p.connectionsCtx, p.cancelConnections = context.WithCancel(context.Background())
	})
}

// SetDown closes every connection and each new one, until it is called with false.
func (p *Proxy) SetDown(down bool) {
	p.withLock(func() { p.down = down })
	if down {
		p.Cut()
	}
}

// SetTarget changes the target of new connections. As after a DNS change, open connections keep the old target until
// Cut.
func (p *Proxy) SetTarget(target string) { p.withLock(func() { p.target = target }) }

// SetDelay adds latency each way, so a round trip gains twice the delay. Throughput is not limited.
func (p *Proxy) SetDelay(delay time.Duration) { p.withLock(func() { p.delay = delay }) }

// SetBlackHole buffers all data and keeps connections open while on is true. When on is false it delivers the buffered
// data, like TCP retransmission.
func (p *Proxy) SetBlackHole(on bool) {
	p.withLock(func() {
		select {
		case <-p.forwarding:
			if on {
				p.forwarding = make(chan struct{})
			}
		default:
			if !on {
				close(p.forwarding)
			}
		}
	})
}

// DropReply forwards the next write that contains request, then closes that connection instead of forwarding the
// reply. The returned channel is closed when that happens.
func (p *Proxy) DropReply(request string) <-chan struct{} {
	t := &dropRule{request: []byte(request), triggered: make(chan struct{})}
	p.withLock(func() { p.dropRule = t })
	return t.triggered
}

// SetRequestHook has hook called with each write of a client before it is forwarded. hook may modify the bytes.
func (p *Proxy) SetRequestHook(hook func(data []byte)) { p.withLock(func() { p.requestHook = hook }) }

func (p *Proxy) withLock(operation func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	operation()
}

func (p *Proxy) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	p.mu.Lock()
	connectionsCtx, target, down := p.connectionsCtx, p.target, p.down
	p.mu.Unlock()
	if down {
		return
	}
	ctx, cancel := context.WithCancel(connectionsCtx)
	defer cancel()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	matchedRule := make(chan *dropRule, 1)
	var directions sync.WaitGroup
	directions.Go(func() {
		defer cancel()
		p.forward(ctx, server, client, func(data []byte) bool {
			p.withLock(func() {
				if p.requestHook != nil {
					p.requestHook(data)
				}
				if p.dropRule != nil && len(matchedRule) == 0 && bytes.Contains(data, p.dropRule.request) {
					matchedRule <- p.dropRule
					p.dropRule = nil
				}
			})
			return true
		})
	})
	directions.Go(func() {
		defer cancel()
		p.forward(ctx, client, server, func([]byte) bool {
			select {
			case t := <-matchedRule:
				close(t.triggered)
				return false
			default:
				return true
			}
		})
	})
	<-ctx.Done()
	_ = client.Close()
	_ = server.Close()
	directions.Wait()
}

// forward copies one direction while allow returns true. It reads ahead of writing, so that the delays of consecutive
// packets overlap as on a real network.
func (p *Proxy) forward(ctx context.Context, to, from net.Conn, allow func([]byte) bool) {
	type packet struct {
		data   []byte // nil for the end of the stream
		sentAt time.Time
	}
	packets := make(chan packet, 256)
	go func() {
		buffer := make([]byte, 64<<10)
		for more := true; more; {
			next := packet{}
			n, _ := from.Read(buffer)
			if more = n > 0; more {
				next.data = bytes.Clone(buffer[:n])
			}
			next.sentAt = time.Now()
			select {
			case packets <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		next, ok := receive(ctx, packets)
		if !ok || !p.waitForDelivery(ctx, next.sentAt) || next.data == nil || !allow(next.data) {
			return
		}
		if _, err := to.Write(next.data); err != nil {
			return
		}
	}
}

// waitForDelivery waits until the delay has elapsed and the black hole is off, and reports whether the connection is
// still open.
func (p *Proxy) waitForDelivery(ctx context.Context, sentAt time.Time) bool {
	p.mu.Lock()
	delay, forwarding := p.delay, p.forwarding
	p.mu.Unlock()
	if delay > 0 {
		receive(ctx, time.After(time.Until(sentAt.Add(delay))))
	}
	receive(ctx, forwarding)
	return ctx.Err() == nil
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}
