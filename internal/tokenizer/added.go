package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These bound the trie's depth, hence the time to scan a text, and its memory.
const (
	maxAddedLength = 1 << 10
	maxAddedBytes  = 1 << 20
)

type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized bool   `json:"normalized"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
}

// addTokens registers tokens in order; a later entry for the same text replaces the flags.
// The library ignores stated ids and numbers the tokens itself, so a file where the two differ is ambiguous.
func (t *Tokenizer) addTokens(tokens []addedToken) error {
	t.added = make(map[string]addedToken)
	next, total := len(t.model.ids), 0
	for _, token := range tokens {
		id, known := t.id(token.Content)
		if !known {
			id = next
			next++
		}
		total += len(token.Content)
		switch {
		case token.Content == "":
			return fmt.Errorf("added token %d is empty", token.ID)
		case len(token.Content) > maxAddedLength || total > maxAddedBytes:
			return fmt.Errorf("added token %d passes the limit of %d bytes each and %d in all", token.ID, maxAddedLength, maxAddedBytes)
		case token.ID != id:
			return fmt.Errorf("added token %.80q states id %d, but its place gives it id %d", token.Content, token.ID, id)
		}
		if !known {
			if err := t.setSpelling(id, token.Content); err != nil {
				return err
			}
		}
		t.added[token.Content] = token
	}
	for _, token := range tokens {
		switch token = t.added[token.Content]; {
		case !token.Normalized:
			t.verbatim.insert(token.Content, token)
		case t.nfc:
			t.spellings[token.ID] = nfc(token.Content)
			t.normalized.insert(t.spellings[token.ID], token)
		default:
			t.normalized.insert(token.Content, token)
		}
	}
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
	tokens map[int32]addedToken
}

type trieEdge struct {
	node int32
	b    byte
}

func (a *addedTrie) insert(pattern string, token addedToken) {
	if a.edges == nil {
		a.edges, a.tokens = make(map[trieEdge]int32), make(map[int32]addedToken)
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
}

// longest returns the longest token that text starts with; its length is 0 if there is none.
func (a *addedTrie) longest(text string) (token addedToken, length int) {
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

// cut walks text from the left, passing each added token to emit and each non-empty stretch between them to gap.
// As in the library, a match that is turned down still hides the matches that overlap it.
func (a *addedTrie) cut(text string, asText AsText, emit func(id int), gap func(from, to int)) {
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
		if token.Special && asText(start, end) || token.SingleWord && touchesWord(text, start, end) {
			continue
		}
		if token.LStrip && done < start {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.RStrip {
			// Resuming at spaceEnd keeps a run of white-space tokens linear.
			spaceEnd = max(spaceEnd, end)
			spaceEnd += span(text[spaceEnd:], unicode.IsSpace)
			end = spaceEnd
		}
		if done < start {
			gap(done, start)
		}
		emit(token.ID)
		done = end
	}
	if done < len(text) {
		gap(done, len(text))
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	word := &characters().word
	return word.has(before) || word.has(after) // U+FFFD, from either end of the text, is no word character
}
