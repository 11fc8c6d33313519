package schema

import "slices"

// overlapDepth is how far into arrays and objects the search for a difference goes.
const overlapDepth = 4

// keepApart makes sure that no value that is written satisfies two branches of a oneOf, so that it can be compiled as anyOf. It returns
// the context, to which it may have added the demand that a discriminator be written.
func (c *compiler) keepApart(context conjunction, oneOf *node) conjunction {
	key := taskKey{identity: c.identity(context.with(oneOf))}
	if known, ok := c.exclusive[key]; ok {
		return known
	}
	first, second := c.findOverlap(context, oneOf)
	if tag := oneOf.parent.get("discriminator").get("propertyName"); first != nil && tag != nil {
		// pydantic does not require a tag that has a default.
		context = context.with(readNode([]byte(`{"required":[`+quote(tag.string())+`]}`), oneOf, "discriminator"))
		first, second = c.findOverlap(context, oneOf)
	}
	if first != nil {
		oneOf.fail("oneOf is supported only if no value can satisfy two branches, and %s and %s may overlap; use anyOf", first.key, second.key)
	}
	c.exclusive[key] = context
	return context
}

func (c *compiler) findOverlap(context conjunction, oneOf *node) (first, second *node) {
	var branches []conjunction
	for i, schema := range oneOf.list() {
		branch := context.and(c.expand(schema))
		for j, earlier := range branches {
			isApart := c.areDisjoint(earlier, branch, overlapDepth) || c.omitsRequired(earlier, branch) && c.omitsRequired(branch, earlier)
			if !isApart {
				return oneOf.children[j], oneOf.children[i]
			}
		}
		branches = append(branches, branch)
	}
	return nil, nil
}

// omitsRequired reports whether every value written for a schema lacks a property that another requires. Both may
// accept an object that has the properties of both, but none is written.
func (c *compiler) omitsRequired(written, other conjunction) bool {
	mayWriteMore := slices.ContainsFunc([]string{"patternProperties", "propertyNames", "const", "enum"}, written.has)
	c.each(written, "additionalProperties", func(keyword *node) { mayWriteMore = mayWriteMore || !keyword.is("false") })
	isListed := len(written.choices) == 0 && c.likelyTypes(written) == objects && c.describesProperties(task{conjunction: written})
	if mayWriteMore || !isListed {
		return false
	}
	names, _ := c.listedNames(written)
	_, required := c.listedNames(other)
	for _, name := range names {
		delete(required, name)
	}
	return len(required) > 0
}

// areDisjoint reports true only if no value satisfies both. It judges by what the schemas accept, which is more than
// what is written for them.
func (c *compiler) areDisjoint(a, b conjunction, depth int) bool {
	c.spend(a.place, len(a.parts)+len(b.parts)+1)
	a = a.only(b.types)
	b = b.only(a.types)
	switch {
	case a.types == 0:
		return true
	case len(a.choices) > 0:
		branches := a.choices[0].list()
		a.choices = a.choices[1:]
		overlaps := func(branch *node) bool { return !c.areDisjoint(a.and(c.expand(branch)), b, depth) }
		return !slices.ContainsFunc(branches, overlaps)
	case len(b.choices) > 0, b.hasConstants() && !a.hasConstants():
		return c.areDisjoint(b, a, depth)
	}
	both := a.and(b)
	if a.hasConstants() {
		mayFit := func(value constant) bool { return c.mayAccept(both, value) }
		return !slices.ContainsFunc(c.enumsOf(a)[0].values, mayFit)
	}
	switch {
	case both.types&(nulls|booleans) != 0:
		return false
	case both.types&numbers != 0 && c.mayHoldNumber(both):
		return false
	case both.types&texts != 0 && c.mayHoldText(both):
		return false
	case both.types&arrays != 0 && !c.areDisjointArrays(a, b, depth):
		return false
	}
	return both.types&objects == 0 || c.areDisjointObjects(a, b, depth)
}

// mayAccept reports false only if a schema refuses a value.
func (c *compiler) mayAccept(schema conjunction, value constant) bool {
	c.spend(value.node, 1+len(value.text)/8)
	if schema.types&value.kind == 0 {
		return false
	}
	for _, e := range c.enumsOf(schema) {
		if !c.mayContain(e, value) {
			return false
		}
	}
	switch value.kind {
	case integers, fractions:
		return allAdmit(c.keywordBounds(schema), value.node.number())
	case texts:
		return c.mayAcceptText(schema, value.node.string())
	}
	return true
}

// mayContain allows for the many ways to spell one number, array or object.
func (c *compiler) mayContain(e *enum, value constant) bool {
	if value.kind&(numbers|arrays|objects) == 0 {
		return e.texts[value.text]
	}
	return slices.ContainsFunc(e.values, func(other constant) bool {
		c.spend(value.node, 1+(len(value.text)+len(other.text))/8)
		if value.kind&numbers != 0 && other.kind&numbers != 0 {
			return other.node.float() == value.node.float()
		}
		return other.kind == value.kind
	})
}

func (c *compiler) mayAcceptText(schema conjunction, text string) bool {
	c.spend(schema.place, len(text))
	length := c.size(schema, "Length")
	count := int32(len([]rune(text)))
	accepted := count >= length.least && count <= length.most
	c.each(schema, "pattern", func(keyword *node) {
		accepted = accepted && c.pattern(keyword, keyword.string(), widest).accepts(text)
	})
	return accepted
}

// mayHoldText leaves formats aside, as a validator may.
func (c *compiler) mayHoldText(schema conjunction) bool {
	length := c.size(schema, "Length")
	common := anyText
	c.each(schema, "pattern", func(keyword *node) {
		common = c.intersect(keyword, common, c.pattern(keyword, keyword.string(), widest))
	})
	return length.least <= length.most && !common.isEmpty()
}

// areDisjointArrays looks for lengths that differ, or for an item that must be there and cannot suit both.
func (c *compiler) areDisjointArrays(a, b conjunction, depth int) bool {
	length := c.size(a.and(b), "Items")
	if length.least > length.most {
		return true
	}
	if depth == 0 {
		return false
	}
	for i := range min(int(length.least), c.tupleLength(a.and(b))+1) {
		if c.areDisjoint(c.item(a, i), c.item(b, i), depth-1) {
			return true
		}
	}
	return false
}

// areDisjointObjects looks for a property that must be there and cannot suit both.
func (c *compiler) areDisjointObjects(a, b conjunction, depth int) bool {
	if depth == 0 {
		return false
	}
	for _, part := range a.and(b).parts {
		for _, entry := range part.get("required").list() {
			c.spend(entry, len(entry.text)/8)
			name := entry.string()
			if c.areDisjoint(c.property(a, name, narrowest), c.property(b, name, narrowest), depth-1) {
				return true
			}
		}
	}
	return false
}
