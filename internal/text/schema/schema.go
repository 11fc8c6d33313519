// Package schema constrains generated tokens to JSON that a JSON Schema accepts.
// docs/reference/schemas.md states the subset.
//
// With its nesting bounded, a schema is a regular expression over bytes: a term. A Matcher holds the term for the rest
// of the text, and finds the tokens that may come next by walking a trie of the vocabulary. The term need not match
// every valid value, but all that it matches must be valid, so it fixes the order of properties and bounds white space.
package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// MaxBytes is the size of the largest schema.
const MaxBytes = 256 << 10

const (
	maxNesting   = 32       // of arrays and objects in a value
	maxShortest  = 16 << 10 // bytes in the shortest value of any part
	maxNameBytes = 1 << 10
	maxRivals    = 128 // see compiler.rivals
	maxTerms     = 200_000
	maxCalls     = 2_000_000
)

// A Schema never changes once compiled, so goroutines may share it.
type Schema struct{ root *term }

// Compile reads a JSON Schema. An error names the keyword and its place.
func Compile(text []byte) (s *Schema, err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = f.error
		}
		if err != nil {
			err = fmt.Errorf("JSON schema: %w", err)
		}
	}()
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
	c := newCompiler()
	root := c.then(c.space, c.compile(task{readNode(value, nil, ""), allTypes, maxNesting}))
	if root == nil {
		return nil, fmt.Errorf("no value satisfies it within %d levels of nesting and %d digits", maxNesting, integerDigits)
	}
	return &Schema{root}, nil
}

type compiler struct {
	terms
	space, comma, character *term

	done   map[task]*term
	active map[task]bool

	// rivals are the branches of anyOf that a matcher may have to follow beside an earlier one, through a whole string.
	// Its work for each token grows with their number.
	rivals map[*node]bool
}

func newCompiler() *compiler {
	c := &compiler{terms: newTerms(), done: make(map[task]*term), active: make(map[task]bool), rivals: make(map[*node]bool)}
	c.setCommonTerms()
	return c
}

// A task is a schema, narrowed to some types, with the levels of nesting that its value may still use.
// Counting those down is what unrolls a recursive schema.
type task struct {
	schema *node
	types  typeSet
	levels int
}

var anything = &node{text: []byte("true")}

// child compiles the schema of an item or a property. An absent one allows anything.
func (c *compiler) child(t task, schema *node) *term {
	return c.compile(task{cmp.Or(schema, anything), allTypes, t.levels - 1})
}

func (c *compiler) compile(t task) *term {
	c.spend(t.schema, 1)
	if result, ok := c.done[t]; ok {
		return result
	}
	if c.active[t] {
		t.schema.fail("it refers to itself outside any array or object")
	}
	c.active[t] = true
	c.spend(t.schema, 10+len(t.schema.children))
	result := c.translate(t)
	if result != nil && result.shortest > maxShortest {
		t.schema.fail("its shortest value is over the limit of %d bytes", maxShortest)
	}
	delete(c.active, t)
	c.done[t] = result
	return result
}

func (c *compiler) spend(at *node, calls int) {
	if c.calls += calls; len(c.made) > maxTerms || c.calls > maxCalls {
		at.fail("the schema is too complex")
	}
}

// keywordTypes gives the type that each keyword constrains.
var keywordTypes = map[string]typeSet{
	"properties": objects, "required": objects, "additionalProperties": objects,
	"items": arrays, "prefixItems": arrays, "minItems": arrays, "maxItems": arrays,
	"minLength": texts, "maxLength": texts, "format": texts,
	"minimum": numbers, "maximum": numbers, "exclusiveMinimum": numbers, "exclusiveMaximum": numbers,
}

var (
	// Each of these stands for the whole schema, so only "type" may narrow it.
	wholeKeywords = []string{"$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
	annotations   = strings.Fields("$schema $comment $defs definitions title description default examples deprecated readOnly writeOnly discriminator")
)

func (c *compiler) translate(t task) *term {
	n := t.schema
	switch {
	case n.is("false"):
		return nil
	case !n.is("true") && n.text[0] != '{':
		n.fail("a schema must be an object, true or false")
	}
	t.types &= n.get("type").types()
	var constraints []string
	var whole *node
	var implied typeSet
	for _, member := range n.children {
		switch key := member.key; {
		case key == "type", slices.Contains(annotations, key), strings.HasPrefix(key, "x-"):
		case key == "$id" && n.parent == nil, key == "uniqueItems" && member.is("false"), key == "enum" && n.get("const") != nil:
		case slices.Contains(wholeKeywords, key):
			whole, constraints = member, slices.Insert(constraints, 0, key)
		case keywordTypes[key] != 0:
			implied, constraints = implied|keywordTypes[key], append(constraints, key)
		default:
			n.fail("the keyword %.80q is not supported", key)
		}
	}
	if whole != nil && len(constraints) > 1 {
		n.fail("%q beside %q is not supported", constraints[1], constraints[0])
	} else if whole != nil {
		return c.whole(t, whole)
	}
	// A schema with properties and no type also accepts a string, but nobody means that.
	if n.get("type") == nil && t.types&implied != 0 {
		t.types &= implied
	}
	return c.ofTypes(t)
}

func (c *compiler) ofTypes(t task) *term {
	var choices []*term
	if t.types&nulls != 0 {
		choices = append(choices, c.literal("null"))
	}
	if t.types&booleans != 0 {
		choices = append(choices, c.literal("true"), c.literal("false"))
	}
	if t.types&integers != 0 {
		choices = append(choices, c.number(t.schema, t.types&fractions != 0))
	}
	if t.types&texts != 0 {
		choices = append(choices, c.text(t.schema))
	}
	if t.types&arrays != 0 && t.levels > 0 {
		choices = append(choices, c.array(t))
	}
	if t.types&objects != 0 && t.levels > 0 {
		choices = append(choices, c.object(t))
	}
	return c.either(choices...)
}

func (c *compiler) whole(t task, keyword *node) *term {
	var choices []*term
	switch keyword.key {
	case "$ref":
		c.spend(keyword, len(keyword.text))
		return c.compile(task{keyword.resolve(), t.types, t.levels})
	case "const", "enum":
		for _, value := range c.constants(t.schema) {
			if c.spend(value, 1); value.typeOf()&t.types != 0 {
				choices = append(choices, c.literal(value.compact()))
			}
		}
		return c.either(choices...)
	case "allOf":
		if len(keyword.list()) != 1 {
			keyword.fail("allOf is supported only with one schema")
		}
	case "oneOf":
		if !c.areTagged(keyword.list()) {
			keyword.fail("oneOf is supported only for objects that a required property with const or enum tells apart; use anyOf")
		}
	}
	contested := false
	for _, branch := range keyword.list() {
		choice := c.compile(task{branch, t.types, t.levels})
		choices = append(choices, choice)
		mayHoldText := choice != nil && slices.ContainsFunc([]byte(`"[{`), choice.first.has) && len(c.constants(branch)) == 0
		if mayHoldText && contested {
			c.rivals[branch] = true
		}
		if contested = contested || mayHoldText; len(c.rivals) > maxRivals {
			keyword.fail("the alternatives between strings, arrays and objects are over the limit of %d", maxRivals)
		}
	}
	return c.either(choices...)
}

// constants returns the values that a schema's const and enum allow.
func (c *compiler) constants(schema *node) []*node {
	only, enum := schema.get("const"), schema.get("enum")
	if enum != nil {
		c.spend(enum, len(enum.text))
	}
	if only == nil {
		return enum.list()
	}
	c.spend(only, len(only.text))
	want := only.compact()
	if enum != nil && !slices.ContainsFunc(enum.list(), func(n *node) bool { return n.compact() == want }) {
		return nil
	}
	return []*node{only}
}

// areTagged reports whether no value can satisfy two of the schemas, because one property has different strings in each.
func (c *compiler) areTagged(branches []*node) bool {
	var schemas []*node
	for _, schema := range branches {
		if ref := schema.get("$ref"); ref != nil {
			schema = ref.resolve()
		}
		if schema.get("type").types() != objects || schema.get("properties") == nil {
			return false
		}
		schemas = append(schemas, schema)
	}
	tags := func(name *node) bool {
		seen := make(map[string]bool)
		for _, schema := range schemas {
			required, property := schema.get("required").list(), schema.get("properties").get(name.string())
			c.spend(name, len(required))
			if property == nil || len(c.constants(property)) == 0 || !slices.ContainsFunc(required, func(n *node) bool { return bytes.Equal(n.text, name.text) }) {
				return false
			}
			for _, value := range c.constants(property) {
				if value.typeOf() != texts || seen[value.string()] {
					return false
				}
				seen[value.string()] = true
			}
		}
		return true
	}
	return len(schemas) > 0 && slices.ContainsFunc(schemas[0].get("required").list(), tags)
}
