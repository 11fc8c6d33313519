package tokenizer

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// These bound the trie's depth, hence the time to scan a text, and its memory.
const (
	maxAddedLength = 1 << 10
	maxAddedBytes  = 1 << 20
)

// An Added token is one that is looked for in the text before merging.
type Added struct {
	ID         int    `json:"-"` // the library numbers added tokens itself, whatever a file states
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized *bool  `json:"normalized"` // it is looked for after normalising; if absent, unless it is special
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
}

// UnmarshalJSON reads an object, or a string that is the content.
func (a *Added) UnmarshalJSON(data []byte) error {
	type fields Added
	switch data[0] {
	case '"':
		return pyjson.Unmarshal(data, &a.Content)
	case '{':
		return pyjson.Unmarshal(data, (*fields)(a))
	}
	return pyjson.Mismatch(data, "a token's text or an object with content")
}

// addTokens registers tokens in order; a later entry for the same text replaces the flags.
func (t *Tokenizer) addTokens(tokens []Added) error {
	t.added = make(map[string]Added)
	next := len(t.model.ids)
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		var known bool
		if token.ID, known = t.id(token.Content); !known {
			token.ID = next
			next++
			if err := t.setSpelling(token.ID, token.Content); err != nil {
				return err
			}
		}
		t.added[token.Content] = token
	}
	t.special = make([]bool, t.Size())
	var normalized addedTrie // kept aside, because a normaliser may consult t.normalized
	for _, token := range t.AddedTokens() {
		t.special[token.ID] = token.Special
		trie, text := &t.verbatim, token.Content
		if *cmp.Or(token.Normalized, pointerTo(!token.Special)) && len(text) <= maxAddedLength {
			trie = &normalized
			text, _ = t.normalize(text, nil)
			t.spellings[token.ID] = text
		}
		if err := trie.insert(text, token); err != nil {
			return err
		}
	}
	t.normalized = normalized
	return nil
}

// id finds a token by its spelling in the file.
func (t *Tokenizer) id(spelling string) (int, bool) {
	if token, ok := t.added[spelling]; ok {
		return token.ID, true
	}
	id, ok := t.model.ids[spelling]
	return int(id), ok
}

// An addedTrie finds added tokens in text. Node 0 is the root.
type addedTrie struct {
	first  [256]bool
	edges  map[trieEdge]int32
	tokens map[int32]Added
	bytes  int
}

type trieEdge struct {
	node int32
	b    byte
}

func (a *addedTrie) insert(pattern string, token Added) error {
	if a.bytes += len(pattern); len(pattern) > maxAddedLength || a.bytes > maxAddedBytes {
		return overLimit("added token %d passes the limit of %d bytes each and %d in all", token.ID, maxAddedLength, maxAddedBytes)
	}
	if pattern == "" {
		return nil
	}
	if a.edges == nil {
		a.edges, a.tokens = make(map[trieEdge]int32), make(map[int32]Added)
	}
	a.first[pattern[0]] = true
	var node int32
	for i := range len(pattern) {
		edge := trieEdge{node, pattern[i]}
		if node = a.edges[edge]; node == 0 {
			node = int32(len(a.edges) + 1)
			a.edges[edge] = node
		}
	}
	a.tokens[node] = token
	return nil
}

// longest returns the longest token that text starts with; its length is 0 if there is none.
func (a *addedTrie) longest(text string) (token Added, length int) {
	var node int32
	for i := range len(text) {
		if node = a.edges[trieEdge{node, text[i]}]; node == 0 {
			break
		}
		if found, ok := a.tokens[node]; ok {
			token, length = found, i+1
		}
	}
	return token, length
}

// cut walks text from the left, passing each added token to emit and each non-empty stretch between them to gap,
// until one of them returns false. It reports whether it got to the end.
// As in the library, a match that is turned down still hides the matches that overlap it.
func (a *addedTrie) cut(text string, asText AsText, emit func(id int) bool, gap func(from, to int) bool) bool {
	done, spaceEnd := 0, 0
	for at := 0; at < len(text); at++ {
		if !a.first[text[at]] {
			continue
		}
		token, length := a.longest(text[at:])
		if length == 0 {
			continue
		}
		start, end := at, at+length
		at = end - 1
		// A space that normalising put in front of the token is no part of the question.
		own := start
		if strings.HasSuffix(text[start:end], token.Content) {
			own = end - len(token.Content)
		}
		if asText != nil && asText(token, own, end) || token.SingleWord && touchesWord(text, start, end) {
			continue
		}
		if token.LStrip && done < start {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.RStrip {
			// Resuming at spaceEnd keeps a run of white-space tokens linear.
			spaceEnd = max(spaceEnd, end)
			spaceEnd = len(text) - len(strings.TrimLeftFunc(text[spaceEnd:], unicode.IsSpace))
			end = spaceEnd
		}
		if done < start && !gap(done, start) || !emit(token.ID) {
			return false
		}
		done = end
	}
	return done >= len(text) || gap(done, len(text))
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	word := unicodeSet("word")
	return word.Has(before) || word.Has(after) // U+FFFD, from either end of the text, is no word character
}
