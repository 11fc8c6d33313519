package tokenizer

import "slices"

// none stands for a missing id or neighbour.
const none = -1

type bpe struct {
	ids          map[string]int32
	letters      [alphabetEnd]int32 // the id of each character of the byte alphabet, or none
	merges       map[pair]merge
	ignoreMerges bool // a piece found whole in ids is one token
}

type pair struct{ left, right int32 }

type merge struct{ rank, id int32 }

// A merger collects the ids of one text. It keeps a piece as a linked list of symbols and the possible merges in a
// heap, so a piece of n bytes takes O(n log n).
type merger struct {
	model   *bpe
	ids     []int
	symbols []symbol
	queue   mergeQueue
}

type symbol struct{ id, prev, next int32 }

// encode appends the ids of piece, which is spelled in the byte alphabet.
func (m *merger) encode(piece string) {
	if m.model.ignoreMerges {
		if id, ok := m.model.ids[piece]; ok {
			m.ids = append(m.ids, int(id))
			return
		}
	}
	m.symbols = slices.Grow(m.symbols[:0], len(piece))
	for _, r := range piece {
		// The library drops a byte that has no token.
		if id := m.model.letters[r]; id != none {
			at := int32(len(m.symbols))
			m.symbols = append(m.symbols, symbol{id: id, prev: at - 1, next: at + 1})
		}
	}
	if len(m.symbols) == 0 {
		return
	}
	m.symbols[len(m.symbols)-1].next = none
	m.queue = slices.Grow(m.queue, len(m.symbols))
	for at := range m.symbols {
		m.offer(int32(at))
	}
	for len(m.queue) > 0 {
		m.apply(m.queue.pop())
	}
	for at := int32(0); at != none; at = m.symbols[at].next {
		m.ids = append(m.ids, int(m.symbols[at].id))
	}
}

// mergeAt returns the merge of a symbol with the next.
func (m *merger) mergeAt(at int32) (merge, bool) {
	if at == none || m.symbols[at].next == none {
		return merge{}, false
	}
	left := m.symbols[at]
	found, ok := m.model.merges[pair{left.id, m.symbols[left.next].id}]
	return found, ok
}

func (m *merger) offer(at int32) {
	if found, ok := m.mergeAt(at); ok {
		m.queue.push(candidate{found, at})
	}
}

func (m *merger) apply(c candidate) {
	if current, ok := m.mergeAt(c.at); !ok || current.id != c.id {
		return // an earlier merge took one of the two symbols
	}
	left := &m.symbols[c.at]
	right := &m.symbols[left.next]
	left.id, left.next, right.next = c.id, right.next, none
	if left.next != none {
		m.symbols[left.next].prev = c.at
	}
	m.offer(left.prev)
	m.offer(c.at)
}

type candidate struct {
	merge
	at int32
}

func (c candidate) before(d candidate) bool {
	return c.rank < d.rank || c.rank == d.rank && c.at < d.at
}

// A mergeQueue is a binary heap, lowest rank then leftmost first. container/heap would allocate on every push.
type mergeQueue []candidate

func (q *mergeQueue) push(c candidate) {
	heap := append(*q, c)
	for i := len(heap) - 1; i > 0 && c.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], c
	}
	*q = heap
}

func (q *mergeQueue) pop() candidate {
	heap, n := *q, len(*q)-1
	top, last := heap[0], heap[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(last) {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = last
	*q = heap[:n]
	return top
}
