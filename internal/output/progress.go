package output

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	redrawInterval = 250 * time.Millisecond
	clearLine      = "\r\x1b[K"
)

// Progress shows a counter on one line of a terminal. It prints nothing to other
// writers, or if Done is called before the first redraw.
type Progress struct {
	count atomic.Int64
	stop  func()
	// terminalMutex prevents a redraw from interleaving with a write to the writer that WrapWriter returns.
	terminalMutex sync.Mutex
}

// NewProgress starts a line such as "checking: 12,000 events, 3s". Call Done
// before printing anything else to the same terminal.
func NewProgress(w io.Writer, label, noun string) *Progress {
	p := &Progress{stop: func() {}}
	if IsTerminal(w) {
		p.startRedrawLoop(w, label, noun)
	}
	return p
}

func (p *Progress) startRedrawLoop(w io.Writer, label, noun string) {
	done := make(chan struct{})
	var redrawLoop sync.WaitGroup
	redrawLoop.Go(func() {
		startedAt, ticks, erase := time.Now(), time.Tick(redrawInterval), ""
		for {
			select {
			case <-ticks:
				erase = clearLine
				p.terminalMutex.Lock()
				_, _ = fmt.Fprintf(w, "%s%s: %s, %s", clearLine, label, FormatCount(p.count.Load(), noun), time.Since(startedAt).Round(time.Second))
				p.terminalMutex.Unlock()
			case <-done:
				_, _ = io.WriteString(w, erase)
				return
			}
		}
	})
	p.stop = sync.OnceFunc(func() {
		close(done)
		redrawLoop.Wait()
	})
}

// Add increases the counter by n. It is safe for concurrent use.
func (p *Progress) Add(n int) { p.count.Add(int64(n)) }

// Done erases the line. It may be called more than once.
func (p *Progress) Done() { p.stop() }

// WrapWriter returns a writer to w that prints above the progress line. On a terminal it buffers each line until its newline.
func (p *Progress) WrapWriter(w io.Writer) io.Writer {
	if !IsTerminal(w) {
		return w
	}
	return &lineWriter{w: w, terminalMutex: &p.terminalMutex}
}

type lineWriter struct {
	w             io.Writer
	terminalMutex *sync.Mutex
	pending       bytes.Buffer
}

func (l *lineWriter) Write(text []byte) (int, error) {
	l.pending.Write(text)
	lines := l.pending.Next(bytes.LastIndexByte(l.pending.Bytes(), '\n') + 1)
	l.terminalMutex.Lock()
	defer l.terminalMutex.Unlock()
	_, err := fmt.Fprintf(l.w, "%s%s", clearLine, lines)
	return len(text), err
}
