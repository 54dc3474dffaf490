package eventhubs

import "sync"

const (
	// totalCredit is how many events all links together may request; a link with no credit still reads one at a
	// time. AMQP credit counts events and cannot be revoked, and any event may be 1 MB, so this bounds the memory
	// used outside the window.
	totalCredit = 320
	// idleCredit is the part shared by links with no known backlog. Their credit may stay unused for days.
	idleCredit = 64
	// maxLinkBytes limits the bytes that one link requests, estimated from its latest events.
	maxLinkBytes = 2 << 20
)

// creditPool shares read-ahead between links, so that one busy partition among many idle ones gets most of it.
type creditPool struct {
	mu                   sync.Mutex
	granted, links, busy int
}

// grant is one link's share of the pool.
type grant struct {
	size int
	busy bool
}

func (c *creditPool) addLink() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links++
}

func (c *creditPool) removeLink(g *grant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links--
	c.setGrant(g, grant{})
}

// resizeGrant returns how much credit a link may have outstanding, which is never less than it already has.
func (c *creditPool) resizeGrant(g *grant, outstanding int, backlog int64, eventBytes int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	requested := idleCredit / c.links
	c.setGrant(g, grant{busy: backlog > int64(requested)})
	if g.busy {
		idle := (c.links - c.busy) * requested
		requested = int(min(backlog, int64((totalCredit-idle)/c.busy)))
	}
	size := max(outstanding, min(requested, maxLinkBytes/max(1, eventBytes), totalCredit-c.granted))
	c.setGrant(g, grant{size, g.busy})
	return size
}

func (c *creditPool) setGrant(g *grant, to grant) {
	c.granted += to.size - g.size
	if g.busy {
		c.busy--
	}
	if to.busy {
		c.busy++
	}
	*g = to
}
