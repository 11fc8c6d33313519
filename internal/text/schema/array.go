package schema

// enclose puts brackets around contents that are never empty, or around nothing if mayBeEmpty.
func (c *compiler) enclose(opener string, contents *term, mayBeEmpty bool, closer string) *term {
	contents = c.then(contents, c.space)
	if mayBeEmpty {
		contents = c.optional(contents)
	}
	return c.then(c.literal(opener), c.space, contents, c.literal(closer))
}

func (c *compiler) array(t task) *term {
	length := c.size(t.conjunction, "Items")
	tuple := c.tupleLength(t.conjunction)
	other := c.child(t, c.item(t.conjunction, tuple), asJSON)
	var leading []*term
	for i := range max(tuple, 1) {
		leading = append(leading, c.child(t, c.item(t.conjunction, i), asJSON))
	}
	count := min(int32(len(leading)), length.most)
	if length.least > length.most {
		return nil
	}
	if count == 0 {
		return c.enclose("[", nil, true, "]")
	}
	rest := c.repeat(c.then(c.comma, other), fewer(length.least, count), fewer(length.most, count))
	for i := count - 1; i > 0; i-- {
		c.spend(t.place, 1)
		rest = c.then(c.comma, leading[i], rest)
		if i >= length.least {
			rest = c.optional(rest)
		}
	}
	return c.enclose("[", c.then(leading[0], rest), length.least == 0, "]")
}

// itemSchemas returns the schemas of an array's first items, and the one for the others.
func (c *compiler) itemSchemas(part *node) (tuple []*node, others *node) {
	items := part.get("items")
	if items.isList() { // as in draft 7
		return items.list(), part.get("additionalItems")
	}
	c.enforce(func() { tuple = part.get("prefixItems").list() })
	return tuple, items
}

// tupleLength counts the first items that have schemas of their own.
func (c *compiler) tupleLength(array conjunction) int {
	longest := 0
	for _, part := range array.parts {
		tuple, _ := c.itemSchemas(part)
		longest = max(longest, len(tuple))
	}
	return longest
}

// item returns what an array asks of the item at an index.
func (c *compiler) item(array conjunction, index int) conjunction {
	c.spend(array.place, len(array.parts))
	all := anything
	for _, part := range array.parts {
		tuple, schema := c.itemSchemas(part)
		if index < len(tuple) {
			schema = tuple[index]
		}
		all = all.and(c.expand(schema))
	}
	return all
}
