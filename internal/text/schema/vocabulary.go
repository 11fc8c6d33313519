package schema

import (
	"bytes"
	"math"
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
	for id, text := range texts {
		if len(text) == 0 || len(text) > maxTokenBytes {
			texts[id] = nil
			continue
		}
		ids, v.longest = append(ids, int32(id)), max(v.longest, int64(len(text)))
	}
	slices.SortFunc(ids, func(a, b int32) int { return bytes.Compare(texts[a], texts[b]) })

	var path []int // the nodes from the root to the last token
	closeFrom := func(depth int) {
		for _, at := range path[depth:] {
			v.trie[at].end = int32(len(v.trie))
		}
		path = path[:depth]
	}
	var single [256]bool
	for _, id := range ids {
		// Each token gets a last node of its own, so two with the same text are siblings.
		text, shared := texts[id], 0
		for shared < min(len(path), len(text)-1) && v.trie[path[shared]].b == text[shared] {
			shared++
		}
		closeFrom(shared)
		for depth := shared; depth < len(text); depth++ {
			path, v.trie = append(path, len(v.trie)), append(v.trie, trieNode{id: -1, depth: uint8(depth), b: text[depth]})
		}
		v.trie[len(v.trie)-1].id = id
		single[text[0]] = single[text[0]] || len(text) == 1
	}
	closeFrom(0)
	v.trie = slices.Clone(v.trie)
	v.everyByte = !slices.Contains(single[' ':0xC0], false) && !slices.Contains(single[0xC2:0xF5], false)
	return v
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
	for at, end, e := 0, len(v.trie), whole; at < end && e != nil; {
		n := v.trie[at]
		if n.b == e.b && n.id >= 0 && e.rest.cost() < whole.tokens {
			whole.tokens = e.rest.cost() + 1
		}
		if n.b == e.b && int(n.end) > at+1 {
			at, end, e = at+1, int(n.end), e.rest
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
