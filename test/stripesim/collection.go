package stripesim

import (
	"math"
	"net/http"
	"slices"
	"sort"
)

// object holds the fields common to all listable objects.
type object struct {
	ID       string `json:"id"`
	Object   string `json:"object"`
	Created  int64  `json:"created"`
	Live     bool   `json:"livemode"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	serial   int64  // orders objects created in the same second
}

func (a *Account) newObject(prefix, kind string, created, amount int64, currency string) object {
	id := a.sim.newID(prefix)
	return object{id, kind, created, a.live, amount, currency, a.sim.serial}
}

func (o *object) base() *object { return o }

func (o *object) isBefore(other *object) bool {
	return o.Created < other.Created || o.Created == other.Created && o.serial < other.serial
}

// collection stores objects in creation order, with an index by owner, so that finding a page costs O(log n).
type collection[T interface{ base() *object }] struct {
	byID    map[string]T
	all     []T
	byOwner map[string][]T
}

func (c *collection[T]) add(item T, owner string) {
	if c.byID == nil {
		c.byID, c.byOwner = map[string]T{}, map[string][]T{}
	}
	insert := func(items []T) []T {
		return slices.Insert(items, sort.Search(len(items), func(i int) bool { return item.base().isBefore(items[i].base()) }), item)
	}
	c.byID[item.base().ID] = item
	c.all = insert(c.all)
	c.byOwner[owner] = insert(c.byOwner[owner])
}

// listPage returns the reply to a list request, newest object first. It omits the objects for which toResponse returns nil.
func (c *collection[T]) listPage(request *call, ownerParam string, toResponse func(T) any) *reply {
	items := c.all
	if owner := request.form.Get(ownerParam); owner != "" {
		items = c.byOwner[owner]
	}
	first := max(request.getIntParam("created", 0), request.getIntParam("created[gte]", 0), request.getIntParam("created[gt]", -1)+1)
	last := min(request.getIntParam("created", math.MaxInt64), request.getIntParam("created[lte]", math.MaxInt64), request.getIntParam("created[lt]", math.MaxInt64)-1)
	items = items[sort.Search(len(items), func(i int) bool { return items[i].base().Created >= first }):]
	items = items[:sort.Search(len(items), func(i int) bool { return items[i].base().Created > last })]
	if id := request.form.Get("starting_after"); id != "" {
		cursor, found := c.byID[id]
		if !found {
			return newMissingReply(http.StatusBadRequest, "starting_after", id)
		}
		items = items[:sort.Search(len(items), func(i int) bool { return !items[i].base().isBefore(cursor.base()) })]
	}

	data, older := []any{}, len(items)
	for limit := int(request.getIntParam("limit", 10)); older > 0 && len(data) < limit; older-- {
		if response := toResponse(items[older-1]); response != nil {
			data = append(data, response)
		}
	}
	return newOKReply(struct {
		Object  string `json:"object"`
		URL     string `json:"url"`
		HasMore bool   `json:"has_more"`
		Data    []any  `json:"data"`
	}{"list", request.path, older > 0, data})
}
