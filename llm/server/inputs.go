package server

import (
	"bytes"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
	"github.com/tritfmt/tritfmt/llm"
)

// An input is a text or its token ids: a prompt to complete, or something to embed.
type input struct {
	text string
	ids  []int
}

// takeInputs reads a field that is an input, or a list of them.
func takeInputs(f fields, name string) []input {
	f.require(name)
	if !f.has(name) {
		return nil
	}
	var values [][]byte
	if isListOfInputs(f.members[name]) {
		values = f.takeList(name)
	} else {
		values = [][]byte{f.takeRaw(name)}
	}
	inputs := make([]input, len(values))
	for i, value := range values {
		in := &inputs[i]
		if value[0] == '"' {
			f.decode(name, value, &in.text)
			continue
		}
		if value[0] == '[' {
			f.decode(name, value, &in.ids)
		}
		if len(in.ids) == 0 {
			f.fail(name, "%v", pyjson.Mismatch(value, "a string or a list of at least one token id"))
		}
	}
	return inputs
}

// isListOfInputs tells a list of strings or lists from one input's list of ids.
func isListOfInputs(value []byte) bool {
	if value[0] != '[' {
		return false
	}
	first := bytes.TrimSpace(value[1:])[0]
	return first == '"' || first == '['
}

// encode gives every input its ids, so that a bad one is refused before any work is done.
func (s *Server) encode(inputs []input) error {
	fits := s.model.Info().CacheTokens
	for i, in := range inputs {
		prompt, err := s.model.Prompt(llm.Request{Prompt: in.text, IDs: in.ids})
		if err != nil {
			return err
		}
		if len(prompt.IDs) > fits {
			return fmt.Errorf("%d tokens is %w, which holds %d", len(prompt.IDs), llm.ErrCacheFull, fits)
		}
		inputs[i].ids = prompt.IDs
	}
	return nil
}
