package processor

// windowUsage is the part of the window that unfinished events use.
type windowUsage struct{ events, calls, bytes int }

func (l *windowUsage) add(e *pendingEvent, sign int) {
	l.events += sign
	l.calls += sign * len(e.tasks)
	l.bytes += sign * e.bytes
}

// Feed blocks at fullLevel and is woken at refillLevel, so that it adds several events each time.
const fullLevel, refillLevel = 1, 0.97

// isBelow reports whether the usage is under the given fraction of the window.
func (l *windowUsage) isBelow(c *Config, fraction float64) bool {
	return float64(l.calls) < fraction*float64(c.WindowCalls) && float64(l.bytes) < fraction*float64(c.WindowBytes)
}

// hasCapacity reports whether the stream may accept one more event. Half of the window is first come, first
// served, so a single busy partition can use every slot. The other half is reserved in equal shares, so a stalled
// partition cannot starve the others. An empty stream always has capacity, whatever the event's size: the window
// is exceeded by at most one event for each stream.
func (s *Stream) hasCapacity(level float64) bool {
	p := s.p
	return s.usage.events == 0 ||
		p.window.isBelow(&p.config, level/2) ||
		p.window.isBelow(&p.config, level) && s.usage.isBelow(&p.config, level/float64(2*len(p.streams)))
}

// wakeFeeders is called after anything that frees capacity. The caller holds mu.
func (p *Processor) wakeFeeders() {
	for _, s := range p.streams {
		if s.awaitsCapacity && s.hasCapacity(refillLevel) {
			s.awaitsCapacity = false
			s.capacityFreed.Signal()
		}
	}
}

// Prefetch returns how many events a pushing broker should send ahead: enough to keep every slot busy, but few,
// because no other instance can take them.
func (p *Processor) Prefetch() int {
	return max(1, min(p.config.WindowCalls/2, max(1024, 4*p.config.Concurrency)))
}
