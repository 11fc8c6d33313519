// Package tokenizer turns text into token ids and back, as the Hugging Face tokenizers library does for a
// byte-level BPE tokenizer.json. Whatever it does not implement, it refuses by name when loading.
package tokenizer

import (
	"errors"
	"maps"
	"slices"
	"unicode/utf8"
)

// ErrNotUTF8 is returned for text that is not valid UTF-8, which no tokenizer.json gives a meaning.
var ErrNotUTF8 = errors.New("the text is not valid UTF-8")

// ErrTooLong is returned for text that has more tokens than the caller allows.
var ErrTooLong = errors.New("the text has too many tokens")

// A Tokenizer never changes once loaded, so goroutines may share it.
type Tokenizer struct {
	model      bpe
	spellings  []string // by id, added tokens included; empty where no token has the id
	added      map[string]addedToken
	verbatim   addedTrie // added tokens that are cut out before normalising
	normalized addedTrie // and after
	nfc        bool
	stages     []stage
	prefix     []int // what the post-processor puts before the text
	suffix     []int // and after

	bos        []int // one id, or none
	ends       []int
	named      map[string]string
	template   string
	generation Generation
}

// Encode returns the ids of a prompt: special tokens in it are recognised, and the post-processor adds its own,
// even if the text starts with BOS already.
func (t *Tokenizer) Encode(text string) ([]int, error) {
	ids, err := t.EncodeBare(text, nil)
	if err != nil {
		return nil, err
	}
	return slices.Concat(t.prefix, ids, t.suffix), nil
}

// EncodeAtMost is Encode, but fails with ErrTooLong as soon as it knows that there are more than limit ids.
func (t *Tokenizer) EncodeAtMost(text string, limit int) ([]int, error) {
	ids, err := t.Encode(text)
	if len(ids) > limit {
		return nil, ErrTooLong
	}
	return ids, err
}

// AsText reports whether the special token spelled by text[start:end] is to be encoded as ordinary text.
type AsText func(start, end int) bool

// AllText is the AsText that recognises no special token.
func AllText(_, _ int) bool { return true }

// EncodeBare is Encode without the post-processor. A nil asText recognises every special token.
// Added tokens that are not marked special are always recognised.
func (t *Tokenizer) EncodeBare(text string, asText AsText) ([]int, error) {
	if !utf8.ValidString(text) {
		return nil, ErrNotUTF8
	}
	if asText == nil {
		asText = func(_, _ int) bool { return false }
	}
	m := merger{model: &t.model}
	split := t.splitter(m.encode)
	emit := func(id int) { m.ids = append(m.ids, id) }

	t.verbatim.cut(text, asText, emit, func(from, to int) {
		gap := text[from:to]
		inGap := func(start, end int) bool { return asText(from+start, from+end) }
		if t.nfc {
			if composed := nfc(gap); composed != gap {
				gap, inGap = composed, beforeNFC(gap, inGap)
			}
		}
		t.normalized.cut(gap, inGap, emit, func(from, to int) { split(gap[from:to]) })
	})
	return m.ids, nil
}

// splitter chains the stages into a function that passes each final piece of a non-empty text to emit.
func (t *Tokenizer) splitter(emit func(piece string)) func(text string) {
	for _, s := range slices.Backward(t.stages) {
		next := emit
		emit = func(text string) { s(text, next) }
	}
	return emit
}

// Size is one more than the highest id. A model's embedding table may be larger.
func (t *Tokenizer) Size() int { return len(t.spellings) }

// BOS returns the token that opens every sequence: the first that the post-processor adds, or else bos_token if
// add_bos_token is set. A bos_token alone does not count, since many models name one that they never saw first.
func (t *Tokenizer) BOS() (id int, ok bool) {
	if len(t.bos) == 0 {
		return 0, false
	}
	return t.bos[0], true
}

// EndTokens returns, in ascending order, tokenizer_config.json's eos_token and generation_config.json's eos_token_id.
func (t *Tokenizer) EndTokens() []int { return slices.Clone(t.ends) }

// AddedToken returns the id of the added token with the given text.
func (t *Tokenizer) AddedToken(text string) (id int, ok bool) {
	token, ok := t.added[text]
	return token.ID, ok
}

// NamedTokens maps "bos_token", "eos_token" and the like to their text in tokenizer_config.json.
func (t *Tokenizer) NamedTokens() map[string]string { return maps.Clone(t.named) }

// Generation is what generation_config.json asks of a sampler, besides its end tokens.
type Generation struct {
	StopStrings       []string
	RepetitionPenalty float64 // 0 if the file sets none
}

// Generation returns the model's own settings for generating text.
func (t *Tokenizer) Generation() Generation {
	return Generation{slices.Clone(t.generation.StopStrings), t.generation.RepetitionPenalty}
}

// ChatTemplate returns the Jinja source of the default chat template, or "" if there is none.
func (t *Tokenizer) ChatTemplate() string { return t.template }
