package model

import (
	"fmt"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A Span is the next tokens of one sequence, which must have reserved room for them.
// A prompt, a decoded token, a draft and a text to score are all spans.
type Span struct {
	Sequence *kv.Sequence
	Tokens   []int
	Outputs  int // how many of the last tokens have their outputs wanted
}

// A token is one row of a batch.
type token struct {
	row      int
	id       int
	sequence *kv.Sequence
	position int // in the sequence
}

// A batch is the tokens that go through a layer together. Those of one sequence are neighbours, in order.
type batch struct {
	tokens []token
	needed []token // those of the tokens whose results anything will read
	angles angles  // RoPE's, for each of the tokens
}

// appendTokens prepares the spans' sequences. It adds their tokens to all,
// and those whose outputs are wanted to wanted too.
func appendTokens(all, wanted []token, spans []Span) (_, _ []token) {
	for _, span := range spans {
		if span.Outputs < 0 || span.Outputs > len(span.Tokens) {
			panic(fmt.Sprintf("model: %d outputs from %d tokens", span.Outputs, len(span.Tokens)))
		}
		span.Sequence.Prepare(len(span.Tokens))
		for i, id := range span.Tokens {
			all = append(all, token{row: len(all), id: id, sequence: span.Sequence, position: span.Sequence.Len() + i})
		}
		wanted = append(wanted, all[len(all)-span.Outputs:]...)
	}
	return all, wanted
}
