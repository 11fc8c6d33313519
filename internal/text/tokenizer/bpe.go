package tokenizer

import (
	"math"
	"slices"
	"unicode/utf8"
)

// none stands for a missing id or neighbour.
const none = -1

type bpe struct {
	ids          map[string]int32
	letters      [alphabetEnd]int32 // the id of each of the first characters, the byte alphabet among them, or none
	merges       map[pair]merge
	ignoreMerges bool // a piece found whole in ids is one token
	longest      int  // the bytes in the longest token

	// A character without a token becomes its bytes' tokens, or else the unknown token, or else nothing.
	bytes       [256]int32 // or none
	unknown     int32      // or none
	fuseUnknown bool       // one unknown token stands for a run of characters
}

type pair struct{ left, right int32 }

type merge struct{ rank, id int32 }

// A merger collects the ids of one text. It keeps a piece as a linked list of symbols and the possible merges in a
// heap, so a piece of n bytes takes O(n log n).
type merger struct {
	model     *bpe
	ids       []int
	limit     int                 // on the length of ids
	forbidden func(id int32) bool // tokens that no merge may make; may be nil
	symbols   []symbol
	queue     mergeQueue
}

type symbol struct{ id, prev, next int32 }

// encode appends the ids of piece, and reports whether they are within the limit.
func (m *merger) encode(piece string) bool {
	if m.model.ignoreMerges {
		if id, ok := m.model.ids[piece]; ok && m.allows(id) {
			m.ids = append(m.ids, int(id))
			return len(m.ids) <= m.limit
		}
	}
	if !m.startSymbols(piece) {
		return false
	}
	if len(m.symbols) == 0 {
		return true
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
	return len(m.ids) <= m.limit
}

func (m *merger) allows(id int32) bool { return m.forbidden == nil || !m.forbidden(id) }

// startSymbols makes a symbol of each character. It gives up once there are too many for any merges to fit the limit.
func (m *merger) startSymbols(piece string) bool {
	most := min(int64(m.limit-len(m.ids)), math.MaxInt32) * int64(m.model.longest)
	m.symbols = slices.Grow(m.symbols[:0], int(max(0, min(int64(len(piece)), most))))
	push := func(id int32) {
		at := int32(len(m.symbols))
		m.symbols = append(m.symbols, symbol{id: id, prev: at - 1, next: at + 1})
	}
	unknownEnd := none // where the last unknown character ends
	for at, r := range piece {
		character := piece[at : at+utf8.RuneLen(r)]
		switch id := m.model.letter(r, character); {
		case id != none:
			push(id)
		case m.model.hasBytes(character):
			for i := range len(character) {
				push(m.model.bytes[character[i]])
			}
		case m.model.unknown != none:
			if !m.model.fuseUnknown || at != unknownEnd {
				push(m.model.unknown)
			}
			unknownEnd = at + len(character)
		}
		if int64(len(m.symbols)) > most {
			return false
		}
	}
	return true
}

func (m *bpe) letter(r rune, character string) int32 {
	if r < alphabetEnd {
		return m.letters[r]
	}
	return m.find(character)
}

func (m *bpe) find(spelling string) int32 {
	if id, ok := m.ids[spelling]; ok {
		return id
	}
	return none
}

func (m *bpe) hasBytes(character string) bool {
	return !slices.ContainsFunc([]byte(character), func(b byte) bool { return m.bytes[b] == none })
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
	if found, ok := m.mergeAt(at); ok && m.allows(found.id) {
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
