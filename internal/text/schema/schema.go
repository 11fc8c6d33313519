// Package schema constrains generated tokens to JSON that a JSON Schema accepts, or to valid calls of some tools.
// docs/reference/schemas.md states the subset.
//
// With its nesting bounded, a schema is a regular expression over bytes: a term. A Matcher holds the term for the rest
// of the text, and finds the tokens that may come next by walking a trie of the vocabulary. The term need not match
// every valid value, but all that it matches must be valid, so it may fix the order of properties and bound white space.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// MaxBytes is the size of the largest schema.
const MaxBytes = 256 << 10

// A Schema never changes once compiled, so goroutines may share it.
type Schema struct{ root *term }

// Compile reads a JSON Schema, and refuses one that it cannot enforce whole. An error names the keyword and its place.
func Compile(text []byte) (*Schema, error) {
	root, err := compileValue(text)
	if err != nil {
		return nil, fmt.Errorf("JSON schema: %w", err)
	}
	return &Schema{root}, nil
}

func compileValue(text []byte) (*term, error) {
	value, err := checkJSON(text)
	if err != nil {
		return nil, err
	}
	c := newCompiler()
	var root *term
	err = catch(func() {
		schema := c.expand(readNode(value, nil, ""))
		root = c.then(c.space, c.compile(task{schema, maxNesting, asJSON}))
	})
	if err == nil && root == nil {
		return nil, fmt.Errorf("no value satisfies it within %d levels of nesting and %d digits", maxNesting, integerDigits)
	}
	return root, err
}

// checkJSON returns a schema's text without what surrounds its value.
func checkJSON(text []byte) ([]byte, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%d bytes is over the limit of %d", len(text), MaxBytes)
	}
	var value json.RawMessage
	if err := pyjson.Unmarshal(text, &value); err != nil {
		return nil, err
	}
	if !json.Valid(value) {
		return nil, errors.New("NaN and Infinity are not JSON")
	}
	return value, nil
}

// Start returns a Matcher at the start of a value.
func (s *Schema) Start(v *Vocabulary) *Matcher { return newMatcher(v, s.root) }
