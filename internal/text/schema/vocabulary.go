package schema

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// maxTokenBytes leaves out tokens that are too long for a trieNode's depth.
const maxTokenBytes = math.MaxUint8

// A Vocabulary is the tokens that may be part of a value. It never changes, so goroutines may share it.
type Vocabulary struct {
	texts     [][]byte   // by id; nil for a token that is never allowed
	trie      []trieNode // each node is followed by its descendants
	longest   int64
	everyByte bool // each byte that a value may need is a token, so no text takes more tokens than bytes

	plain   [longestPlain + 1]tokenSet // the plain tokens of up to so many characters
	unplain []trieNode                 // a trie of the others
	long    []int32                    // the tokens of over minSlack bytes, longest first
}

type trieNode struct {
	id    int32 // the token that ends here, or -1
	end   int32 // the index after the last descendant
	depth uint8 // the count of bytes before b
	b     byte
}

// NewVocabulary prepares the tokens of a model that has size logits. Special tokens are never allowed, and nor are end
// tokens or added tokens such as <think>, which would mean something to the caller.
func NewVocabulary(t *tokenizer.Tokenizer, size int) *Vocabulary {
	texts := make([][]byte, size)
	for id := range texts {
		texts[id] = t.AppendBytes(nil, id)
	}
	excluded := t.EndTokens()
	for _, token := range t.AddedTokens() {
		if token.Special || len(token.Content) > 1 && strings.ContainsAny(token.Content[:1], "<[") {
			excluded = append(excluded, token.ID)
		}
	}
	for _, id := range excluded {
		if id < size {
			texts[id] = nil
		}
	}
	return vocabularyOf(texts)
}

func vocabularyOf(texts [][]byte) *Vocabulary {
	v := &Vocabulary{texts: texts, longest: 1}
	var ids []int32
	var single [256]bool
	for id, text := range texts {
		if len(text) == 0 || len(text) > maxTokenBytes {
			texts[id] = nil
			continue
		}
		ids = append(ids, int32(id))
		v.longest = max(v.longest, int64(len(text)))
		if len(text) == 1 {
			single[text[0]] = true
		}
	}
	v.everyByte = !slices.Contains(single[' ':0xC0], false) && !slices.Contains(single[0xC2:0xF5], false)
	slices.SortFunc(ids, func(a, b int32) int { return bytes.Compare(texts[a], texts[b]) })
	v.trie = trieOf(texts, ids)

	for length := range v.plain {
		v.plain[length] = newTokenSet(len(texts))
	}
	var unplain []int32
	for _, id := range ids {
		if length, isPlain := plainLength(texts[id]); isPlain {
			v.plain[length].put(id)
		} else {
			unplain = append(unplain, id)
		}
		if len(texts[id]) > minSlack {
			v.long = append(v.long, id)
		}
	}
	slices.SortFunc(v.long, func(a, b int32) int { return len(texts[b]) - len(texts[a]) })
	for length := range longestPlain {
		v.plain[length+1].add(v.plain[length])
	}
	v.unplain = trieOf(texts, unplain)
	return v
}

// trieOf takes ids in the order of their texts.
func trieOf(texts [][]byte, ids []int32) []trieNode {
	var trie []trieNode
	var path []int // the nodes from the root to the last token
	closeFrom := func(depth int) {
		for _, at := range path[depth:] {
			trie[at].end = int32(len(trie))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		// Each token gets a last node of its own, so two with the same text are siblings.
		text := texts[id]
		shared := 0
		for shared < min(len(path), len(text)-1) && trie[path[shared]].b == text[shared] {
			shared++
		}
		closeFrom(shared)
		for depth := shared; depth < len(text); depth++ {
			path = append(path, len(trie))
			trie = append(trie, trieNode{id: -1, depth: uint8(depth), b: text[depth]})
		}
		trie[len(trie)-1].id = id
	}
	closeFrom(0)
	return slices.Clone(trie)
}

// A tokenSet has a bit for each id.
type tokenSet []uint64

func newTokenSet(size int) tokenSet { return make(tokenSet, (size+63)/64) }

func (set tokenSet) put(id int32) { set[id>>6] |= 1 << (id & 63) }

func (set tokenSet) has(id int32) bool { return set[id>>6]>>(id&63)&1 == 1 }

func (set tokenSet) remove(id int32) { set[id>>6] &^= 1 << (id & 63) }

func (set tokenSet) add(other tokenSet) {
	for i, word := range other {
		set[i] |= word
	}
}

var (
	never    = float32(math.Inf(-1))
	allNever = slices.Repeat([]float32{never}, 64)
)

// apply rules out the tokens that are not in the set.
func (set tokenSet) apply(logits []float32) {
	for word := 0; 64*word < len(logits); word++ {
		group := logits[64*word : min(64*word+64, len(logits))]
		if word >= len(set) || set[word] == 0 {
			copy(group, allNever)
			continue
		}
		ruledOut := ^set[word] & (math.MaxUint64 >> (64 - len(group)))
		for ; ruledOut != 0; ruledOut &= ruledOut - 1 {
			group[bits.TrailingZeros64(ruledOut)] = never
		}
	}
}

// An ending is the shortest text that completes a value, as a list of its bytes that ends in nil.
type ending struct {
	b      byte
	rest   *ending
	tokens int // the fewest that spell it, or impossible
}

const impossible = math.MaxInt32

// prepend returns the ending that is b and then rest.
func (v *Vocabulary) prepend(b byte, rest *ending) *ending {
	whole := &ending{b, rest, impossible}
	end := len(v.trie)
	e := whole
	for at := 0; at < end && e != nil; {
		n := v.trie[at]
		if n.b == e.b && n.id >= 0 && e.rest.cost() < whole.tokens {
			whole.tokens = e.rest.cost() + 1
		}
		if n.b == e.b && int(n.end) > at+1 {
			at++
			end = int(n.end)
			e = e.rest
		} else {
			at = int(n.end)
		}
	}
	return whole
}

func (e *ending) cost() int {
	if e == nil {
		return 0
	}
	return e.tokens
}
