package schema

import (
	"maps"
	"slices"
	"unicode/utf8"
)

// enclose puts brackets around contents that are never empty, or around nothing if mayBeEmpty.
func (c *compiler) enclose(opener string, contents *term, mayBeEmpty bool, closer string) *term {
	contents = c.then(contents, c.space)
	if mayBeEmpty {
		contents = c.optional(contents)
	}
	return c.then(c.literal(opener), c.space, contents, c.literal(closer))
}

func (c *compiler) array(t task) *term {
	n := t.schema
	least, most := n.get("minItems").count(0), n.get("maxItems").count(unbounded)
	if items := n.get("items"); items != nil && items.text[0] == '[' {
		items.fail("a list as items is not supported; use prefixItems")
	}
	if least > maxShortest {
		n.fail("its shortest value is over the limit of %d bytes", maxShortest)
	}
	other := c.child(t, n.get("items"))
	var leading []*term
	for _, schema := range n.get("prefixItems").list() {
		leading = append(leading, c.child(t, schema))
	}
	if len(leading) == 0 {
		leading = []*term{other}
	}
	count := min(int32(len(leading)), most)
	if least > most {
		return nil
	} else if count == 0 {
		return c.enclose("[", nil, true, "]")
	}
	rest := c.repeat(c.then(c.comma, other), fewer(least, count), fewer(most, count))
	for i := count - 1; i > 0; i-- {
		if rest = c.then(c.comma, leading[i], rest); i >= least {
			rest = c.optional(rest)
		}
	}
	return c.enclose("[", c.then(leading[0], rest), least == 0, "]")
}

// object writes the properties in the schema's order, then required names that it does not describe, then any others.
func (c *compiler) object(t task) *term {
	n := t.schema
	additional := n.get("additionalProperties")
	var names []string
	values, required := make(map[string]*term), make(map[string]bool)
	for _, property := range n.get("properties").members() {
		names, values[property.key] = append(names, property.key), c.child(t, property)
	}
	described := len(names) > 0
	for _, entry := range n.get("required").list() {
		name := entry.string()
		if _, ok := values[name]; !ok {
			names, values[name] = append(names, name), c.child(t, additional)
		}
		required[name] = true
	}
	for _, name := range names {
		if c.spend(n, len(name)); len(name) > maxNameBytes {
			n.fail("the name %.40q is over the limit of %d bytes", name, maxNameBytes)
		}
	}
	member := func(key, value *term) *term { return c.then(key, c.literal(":"), c.space, value) }

	var other *term
	if additional != nil || !described { // a schema that lists its properties rarely wants more
		other = member(c.then(c.literal(`"`), c.nameOtherThan(n, names)), c.child(t, additional))
	}
	// Going backwards, following is one or more of the members from here on, and rest is what comes after the one before.
	rest := c.repeat(c.then(c.comma, other), 0, unbounded)
	following := c.then(other, rest)
	for _, name := range slices.Backward(names) {
		c.spend(n, 1)
		here := c.then(member(c.literal(quote(name)), values[name]), rest)
		if required[name] {
			following = nil
		}
		following = c.either(here, following)
		mayEnd := rest != nil && rest.shortest == 0 && !required[name]
		if rest = c.then(c.comma, following); mayEnd {
			rest = c.optional(rest)
		}
	}
	return c.enclose("{", following, len(required) == 0, "}")
}

// nameOtherThan matches the rest of a key, with its closing quote, that is none of the names. It has to part from them
// at a character that has no other spelling.
func (c *compiler) nameOtherThan(at *node, names []string) *term {
	const plain = " !#[]~" // the ranges of ASCII that need no escape
	anyRest := c.then(c.repeat(c.character, 0, unbounded), c.literal(`"`))
	if len(names) == 0 {
		return anyRest
	}
	c.spend(at, len(names))
	var choices []*term
	if !slices.Contains(names, "") {
		choices = append(choices, c.literal(`"`))
	}
	byStart := make(map[byte][]string)
	for _, name := range names {
		if name != "" {
			byStart[name[0]] = append(byStart[name[0]], name[1:])
		}
	}
	starts := slices.Sorted(maps.Keys(byStart))
	var parting *term
	for i := 0; i < len(plain); i += 2 {
		from, to := plain[i], plain[i+1]
		for _, b := range starts {
			if b >= from && b <= to {
				choices = append(choices, c.then(c.between(b, b), c.nameOtherThan(at, byStart[b])))
				parting, from = c.either(parting, c.between(from, b-1)), b+1
			}
		}
		parting = c.either(parting, c.between(from, to))
	}
	if len(starts) == 0 || starts[len(starts)-1] < utf8.RuneSelf {
		parting = c.either(parting, c.beyondASCII())
	}
	return c.either(append(choices, c.then(parting, anyRest))...)
}
