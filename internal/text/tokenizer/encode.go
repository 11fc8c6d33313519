package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// ErrNotUTF8 is returned for text that is not valid UTF-8, which no tokenizer gives a meaning.
var ErrNotUTF8 = errors.New("the text is not valid UTF-8")

// ErrTooLong is matched by the error for text that has more tokens than the caller allows.
var ErrTooLong = errors.New("the text is too long")

// Encode returns the ids of a prompt: special tokens in it are recognised, and the post-processor adds its own,
// even if the text starts with BOS already.
func (t *Tokenizer) Encode(text string) ([]int, error) { return t.EncodeAtMost(text, math.MaxInt) }

// EncodeAtMost is Encode, but fails with ErrTooLong as soon as it knows that there are more than limit ids.
func (t *Tokenizer) EncodeAtMost(text string, limit int) ([]int, error) {
	ids, err := t.AppendIDs(slices.Clone(t.prefix), text, t.configured(), limit)
	if err == nil && len(ids)+len(t.suffix) > limit {
		return nil, tooLong(limit)
	}
	if err != nil {
		return nil, err
	}
	return append(ids, t.suffix...), nil
}

// EncodePiece is Encode without the post-processor.
func (t *Tokenizer) EncodePiece(text string) ([]int, error) {
	return t.EncodeBare(text, t.configured())
}

// configured returns the AsText that split_special_tokens asks for.
func (t *Tokenizer) configured() AsText {
	if t.splitSpecial {
		return AllText
	}
	return nil
}

func tooLong(limit int) error { return fmt.Errorf("%w: it has more than %d tokens", ErrTooLong, limit) }

// AsText reports whether the added token found at text[start:end] is to be encoded as ordinary text.
type AsText func(token Added, start, end int) bool

// AllText is the AsText that recognises no special token.
func AllText(token Added, _, _ int) bool { return token.Special }

// EncodeBare is EncodePiece with a choice of which added tokens stay text. A nil asText recognises every added token.
func (t *Tokenizer) EncodeBare(text string, asText AsText) ([]int, error) {
	return t.AppendIDs(nil, text, asText, math.MaxInt)
}

// AppendIDs appends EncodeBare's result to ids, and fails with ErrTooLong as soon as it knows that they will number
// more than limit.
func (t *Tokenizer) AppendIDs(ids []int, text string, asText AsText, limit int) ([]int, error) {
	if !utf8.ValidString(text) {
		return nil, ErrNotUTF8
	}
	m := merger{model: &t.model, ids: ids, limit: limit}
	var ask AsText
	if asText != nil {
		// A token that stays text must not come back through merges, and nor may a special one that normalising spells.
		declined := make(map[int]bool)
		m.forbidden = func(id int32) bool { return t.IsSpecial(int(id)) || len(declined) > 0 && declined[int(id)] }
		ask = func(token Added, start, end int) bool {
			plain := asText(token, start, end)
			declined[token.ID] = declined[token.ID] || plain
			return plain
		}
	}
	first := true
	split := t.splitter(&first, m.encode)
	emit := func(id int) bool {
		first, m.ids = false, append(m.ids, id)
		return len(m.ids) <= limit
	}
	fits := t.verbatim.cut(text, ask, emit, func(from, to int) bool {
		gap, askInGap := t.normalize(text[from:to], ask.from(from))
		return t.normalized.cut(gap, askInGap, emit, func(from, to int) bool { return split(gap[from:to]) })
	})
	if !fits || len(m.ids) > limit {
		return nil, tooLong(limit)
	}
	return m.ids, nil
}

// from returns the question about the text from an offset on.
func (ask AsText) from(offset int) AsText {
	if ask == nil {
		return nil
	}
	return func(token Added, start, end int) bool { return ask(token, offset+start, offset+end) }
}

// splitter chains the stages into a function that passes each final piece of a non-empty text to emit.
// It clears *first once it has passed one.
func (t *Tokenizer) splitter(first *bool, emit func(piece string) bool) func(text string) bool {
	chain := func(piece string) bool {
		*first = false
		return emit(piece)
	}
	for _, s := range slices.Backward(t.stages) {
		next := chain
		chain = func(text string) bool { return s(text, *first, next) }
	}
	return chain
}
