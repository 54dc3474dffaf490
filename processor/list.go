package processor

// listNode is embedded in a list's elements, so that insertion does not allocate. The zero listNode is in no list.
type listNode[T any] struct {
	value      T
	prev, next *listNode[T]
	isListed   bool
}

// list is a FIFO queue that removes any element in constant time.
type list[T any] struct{ first, last *listNode[T] }

func (l *list[T]) pushBack(n *listNode[T], value T) {
	*n = listNode[T]{value: value, prev: l.last, isListed: true}
	if l.last == nil {
		l.first = n
	} else {
		l.last.next = n
	}
	l.last = n
}

func (l *list[T]) remove(n *listNode[T]) {
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = listNode[T]{}
}
