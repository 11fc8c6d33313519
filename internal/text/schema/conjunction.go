package schema

import (
	"encoding/binary"
	"slices"
	"strings"
)

const maxParts = 64

// A conjunction is all that one value must satisfy, with $ref and allOf followed.
type conjunction struct {
	types   typeSet
	parts   []*node // schemas, of which only the keywords in keywordTypes count
	choices []*node // the lists of anyOf and oneOf from which a branch is yet to be chosen
	place   *node   // for errors
}

var anything = conjunction{types: allTypes, place: &node{text: []byte("true")}}

// keywordTypes gives the type that each keyword constrains.
var keywordTypes = map[string]typeSet{
	"enum": allTypes, "const": allTypes,
	"properties": objects, "required": objects, "additionalProperties": objects,
	"patternProperties": objects, "propertyNames": objects, "minProperties": objects, "maxProperties": objects,
	"items": arrays, "prefixItems": arrays, "additionalItems": arrays, "minItems": arrays, "maxItems": arrays,
	"minLength": texts, "maxLength": texts, "format": texts, "pattern": texts,
	"minimum": numbers, "maximum": numbers, "exclusiveMinimum": numbers, "exclusiveMaximum": numbers,
}

var annotations = strings.Fields(`$schema $comment $defs definitions title description default examples deprecated
	readOnly writeOnly discriminator contentEncoding contentMediaType contentSchema`)

func isIgnored(keyword *node) bool {
	switch keyword.key {
	case "$id":
		return keyword.parent.parent == nil // elsewhere it would change what references mean
	case "uniqueItems":
		return keyword.is("false")
	}
	return slices.Contains(annotations, keyword.key) || strings.HasPrefix(keyword.key, "x-")
}

// expand returns what a schema asks of a value. An absent one allows anything.
func (c *compiler) expand(schema *node) conjunction {
	if schema == nil {
		return anything
	}
	if known, ok := c.expanded[schema]; ok {
		return known
	}
	if c.expanding[schema] {
		schema.fail("it refers to itself outside any array or object")
	}
	c.expanding[schema] = true
	defer delete(c.expanding, schema)
	c.spend(schema, 1+len(schema.children))

	all := conjunction{types: allTypes, place: schema}
	switch {
	case schema.is("false"):
		all.types = 0
	case schema.isObject():
		for _, keyword := range schema.children {
			c.enforce(func() { all = c.withKeyword(all, keyword) })
		}
	case !schema.is("true") && !c.lenient:
		schema.fail("a schema must be an object, true or false")
	}
	c.expanded[schema] = all
	return all
}

func (c *compiler) withKeyword(all conjunction, keyword *node) conjunction {
	schema := keyword.parent
	switch key := keyword.key; {
	case key == "type":
		types := keyword.types()
		if schema.get("nullable").is("true") { // OpenAPI's keyword, which only a tool's schema gets away with
			types |= nulls
		}
		all.types &= types
	case key == "$ref":
		all = all.and(c.expand(keyword.resolve()))
	case key == "allOf":
		for _, branch := range keyword.list() {
			all = all.and(c.expand(branch))
		}
	case key == "anyOf", key == "oneOf":
		for _, branch := range keyword.list() {
			c.expand(branch) // to find a cycle
		}
		all.choices = union(all.choices, []*node{keyword})
	case key == "not" && (keyword.is("true") || keyword.compact() == "{}"):
		all.types = 0
	case keywordTypes[key] != 0:
		all = all.with(schema)
	case !isIgnored(keyword):
		schema.fail("the keyword %.80q is not supported", key)
	}
	return all
}

func (j conjunction) and(other conjunction) conjunction {
	j.types &= other.types
	j.parts = union(j.parts, other.parts)
	j.choices = union(j.choices, other.choices)
	if other.place != anything.place {
		j.place = other.place
	}
	return j
}

func (j conjunction) with(part *node) conjunction {
	j.parts = union(j.parts, []*node{part})
	return j
}

func (j conjunction) only(types typeSet) conjunction {
	j.types &= types
	return j
}

// union changes neither list, since conjunctions share them.
func union(a, b []*node) []*node {
	if len(a) == 0 {
		return b
	}
	for _, n := range b {
		if !slices.Contains(a, n) {
			a = append(slices.Clip(a), n)
		}
		if len(a) > maxParts {
			n.fail("%w: over %d schemas apply to one value", errTooComplex, maxParts)
		}
	}
	return a
}

func (j conjunction) has(key string) bool {
	return slices.ContainsFunc(j.parts, func(part *node) bool { return part.get(key) != nil })
}

// likelyTypes returns the types to write. A schema with properties and no type also accepts a string, but nobody means that.
func (c *compiler) likelyTypes(j conjunction) typeSet {
	if j.has("type") {
		return j.types
	}
	var implied typeSet
	for _, part := range j.parts {
		c.spend(j.place, len(part.children))
		for _, keyword := range part.children {
			implied |= keywordTypes[keyword.key]
		}
	}
	if j.types&implied == 0 {
		return j.types
	}
	return j.types & implied
}

// identity returns a text that is the same for equal conjunctions.
func (c *compiler) identity(j conjunction) string {
	identity := []byte{byte(j.types)}
	for _, n := range slices.Concat(j.parts, j.choices) {
		serial, ok := c.serials[n]
		if !ok {
			serial = uint32(len(c.serials))
			c.serials[n] = serial
		}
		identity = binary.LittleEndian.AppendUint32(identity, serial)
	}
	return string(identity)
}
