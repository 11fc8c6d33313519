// Package tokenizer turns text into token ids and back, for BPE over bytes or over characters: as the Hugging Face
// tokenizers library does for a tokenizer.json, and as SentencePiece does for a tokenizer.model. Whatever it does not
// implement, it refuses by name when loading.
//
// Encoding cuts out the added tokens, normalises the rest, splits that into pieces, and merges each piece's characters.
package tokenizer

import (
	"cmp"
	"maps"
	"slices"
)

// A Tokenizer never changes once loaded, so goroutines may share it.
type Tokenizer struct {
	model       bpe
	spellings   []string // by id, added tokens included; empty where no token has the id
	special     []bool   // by id
	added       map[string]Added
	verbatim    addedTrie // added tokens that are cut out before normalising
	normalized  addedTrie // and after
	normalizers []normalizer
	stages      []stage
	prefix      []int // what the post-processor puts before the text
	suffix      []int // and after

	byteLevel  bool // tokens are spelled in the byte alphabet, not in characters
	byteTokens bool // a token such as <0x0A> decodes to one byte
	strip      stripRule

	bos          []int // one id, or none
	ends         []int
	named        map[string]string
	splitSpecial bool
	template     string
	chatControls []string
	generation   generationFile
}

// Size is one more than the highest id. A model's embedding table may be larger, or lack the last few added tokens.
func (t *Tokenizer) Size() int { return len(t.spellings) }

// BOS returns the token that opens every sequence: the first that the post-processor adds, or else bos_token if
// add_bos_token is set. A bos_token alone does not count, since many models name one that they never saw first.
func (t *Tokenizer) BOS() (id int, ok bool) {
	if len(t.bos) == 0 {
		return 0, false
	}
	return t.bos[0], true
}

// EndTokens returns, in ascending order, tokenizer_config.json's eos_token, generation_config.json's
// eos_token_id, and the special token for the end of a document.
func (t *Tokenizer) EndTokens() []int { return slices.Clone(t.ends) }

// AddedToken returns the id of the added token with the given text.
func (t *Tokenizer) AddedToken(text string) (id int, ok bool) {
	token, ok := t.added[text]
	return token.ID, ok
}

// AddedTokens returns every added token, in order of id.
func (t *Tokenizer) AddedTokens() []Added {
	return slices.SortedFunc(maps.Values(t.added), func(a, b Added) int { return cmp.Compare(a.ID, b.ID) })
}

// IsSpecial reports whether id is an added token that is marked special.
func (t *Tokenizer) IsSpecial(id int) bool { return id >= 0 && id < len(t.special) && t.special[id] }

// ChatControlTokens returns the tokens that the configuration lists as a chat's markup, or nil if it has no such list.
func (t *Tokenizer) ChatControlTokens() []string { return slices.Clone(t.chatControls) }

// NamedTokens maps "bos_token", "eos_token" and the like to their text in the configuration.
func (t *Tokenizer) NamedTokens() map[string]string { return maps.Clone(t.named) }

// ChatTemplate returns the Jinja source of the default chat template, or "" if there is none.
func (t *Tokenizer) ChatTemplate() string { return t.template }
