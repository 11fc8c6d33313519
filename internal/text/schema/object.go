package schema

import "slices"

const maxNameBytes = 1 << 10

// object compiles the properties that have names, and then any others.
func (c *compiler) object(t task) *term {
	names, required := c.listedNames(t.conjunction)
	keys := anything.only(texts)
	c.each(t.conjunction, "propertyNames", func(keyword *node) { keys = keys.and(c.expand(keyword)) })
	enumerated := c.enumsOf(keys)
	if len(enumerated) > 0 {
		names = withNamesOf(enumerated[0], names)
	}

	list := &memberList{separator: c.comma}
	if t.form == asParameters {
		list.separator = c.literal(parameterStart)
	}
	for _, name := range names {
		c.spend(t.place, 1+len(name))
		if len(name) > maxNameBytes {
			t.place.fail("the name %.40q is over the limit of %d bytes", name, maxNameBytes)
		}
		key := c.listedKey(t, keys, name)
		written := c.member(t, key, c.property(t.conjunction, name, widest))
		if written == nil && required[name] {
			return nil
		}
		list.members = append(list.members, member{written, required[name]})
	}
	if len(enumerated) == 0 {
		list.other = c.otherMember(t, keys, names)
	}
	count := c.countProperties(t.conjunction, len(names), len(required))
	list.mostOthers = fewer(count.most, int32(len(names)))

	var contents *term
	if (c.lenient || len(enumerated) > 0) && len(names) <= maxUnordered {
		contents = list.inAnyOrder(&c.terms)
	} else {
		contents = list.inOrder(&c.terms)
	}
	mayBeEmpty := len(required) == 0 && count.least == 0
	switch {
	case t.form != asParameters:
		return c.enclose("{", contents, mayBeEmpty, "}")
	case mayBeEmpty:
		return c.optional(list.separator, contents)
	}
	return c.then(list.separator, contents)
}

// listedNames returns the names in properties, and then the required ones that it does not describe.
func (c *compiler) listedNames(object conjunction) (names []string, required map[string]bool) {
	listed := make(map[string]bool)
	list := func(name string) {
		if !listed[name] {
			listed[name] = true
			names = append(names, name)
		}
	}
	c.each(object, "properties", func(keyword *node) {
		for _, property := range keyword.members() {
			c.spend(property, 1+len(property.key)/8)
			list(property.key)
		}
	})
	required = make(map[string]bool)
	c.each(object, "required", func(keyword *node) {
		c.spend(keyword, len(keyword.text)/8)
		for _, entry := range keyword.list() {
			list(entry.string())
			required[entry.string()] = true
		}
	})
	return names, required
}

// withNamesOf adds an enum's strings to a list of names, so that none of them is written twice.
func withNamesOf(e *enum, names []string) []string {
	listed := make(map[string]bool)
	for _, name := range names {
		listed[name] = true
	}
	for _, value := range e.values {
		if value.kind == texts && !listed[value.node.string()] {
			listed[value.node.string()] = true
			names = append(names, value.node.string())
		}
	}
	return names
}

// countProperties reads the bounds on an object's size. Names that are not listed may repeat, so they cannot be counted on.
func (c *compiler) countProperties(object conjunction, listed, required int) size {
	count := size{0, unbounded}
	c.each(object, "minProperties", func(keyword *node) {
		if int(keyword.count()) > max(required, 1) {
			keyword.fail("it is supported only up to 1, or the number of required properties")
		}
		count.least = max(count.least, keyword.count())
	})
	c.each(object, "maxProperties", func(keyword *node) {
		if int(keyword.count()) < listed {
			keyword.fail("it is supported only from the number of listed properties up")
		}
		count.most = min(count.most, keyword.count())
	})
	return count
}

// listedKey returns the term for a name, or nil if it may not be written.
func (c *compiler) listedKey(t task, keys conjunction, name string) *term {
	if t.has("propertyNames") && !c.matches(c.compile(task{keys, 0, asJSON}), quote(name)) {
		return nil
	}
	if t.form != asParameters {
		return c.literal(quote(name))
	}
	if !c.parameterNames().accepts(name) {
		return nil
	}
	return c.literal(name)
}

func (c *compiler) member(t task, key *term, value conjunction) *term {
	if t.form == asParameters {
		return c.parameter(t, key, value)
	}
	return c.then(key, c.literal(":"), c.space, c.child(t, value, asJSON))
}

// property returns what an object asks of the property with a name. Where dialects differ on whether a pattern matches
// the name, the widest reading applies every schema that any of them would, and the narrowest those that all would.
func (c *compiler) property(object conjunction, name string, r reading) conjunction {
	all := anything
	for _, part := range object.parts {
		described := part.get("properties").get(name)
		all = all.and(c.expand(described))
		isAdditional := described == nil
		rules, complete := c.nameRules(part)
		for _, rule := range rules {
			c.spend(part, 1+len(name))
			if rule.names[r].accepts(name) {
				all = all.and(c.expand(rule.schema))
			}
			isAdditional = isAdditional && !rule.names[r.opposite()].accepts(name)
		}
		if isAdditional && complete {
			all = all.and(c.expand(part.get("additionalProperties")))
		}
	}
	return all
}

// A nameRule is an entry of patternProperties.
type nameRule struct {
	names  [2]automaton // by reading
	schema *node
}

// nameRules reads patternProperties. If a lenient compiler cannot, it does not know which properties are additional.
func (c *compiler) nameRules(part *node) (rules []nameRule, complete bool) {
	keyword := part.get("patternProperties")
	if keyword == nil {
		return nil, true
	}
	complete = c.enforce(func() {
		for _, entry := range keyword.members() {
			c.spend(entry, len(entry.key))
			rule := nameRule{schema: entry}
			rule.names[narrowest] = c.pattern(entry, entry.key, narrowest)
			rule.names[widest] = c.pattern(entry, entry.key, widest)
			rules = append(rules, rule)
		}
	})
	if !complete {
		return nil, false
	}
	return rules, true
}

// otherMember compiles a property whose name is not listed. It matches one pattern of patternProperties, or none.
func (c *compiler) otherMember(t task, keys conjunction, listed []string) *term {
	var rules []nameRule
	wantsAdditional := t.has("additionalProperties") || !c.describesProperties(t)
	additional := anything
	for _, part := range t.parts {
		own, complete := c.nameRules(part)
		rules = append(rules, own...)
		if complete {
			additional = additional.and(c.expand(part.get("additionalProperties")))
		} else {
			wantsAdditional = true
		}
	}
	// otherKey compiles the names among some that are not listed, and that no rule but one could claim.
	otherKey := func(names automaton, owner *node) *term {
		for _, rule := range rules {
			c.spend(rule.schema, len(rule.names[widest]))
			if rule.schema != owner {
				c.enforce(func() { names = c.intersect(rule.schema, names, rule.names[widest].complement()) })
			}
		}
		return c.unlistedKey(t, keys, names, listed)
	}

	var choices []*term
	for _, rule := range rules {
		value := c.expand(rule.schema)
		for _, part := range t.parts {
			if part.get("patternProperties") != rule.schema.parent {
				value = value.and(c.expand(part.get("additionalProperties")))
			}
		}
		choices = append(choices, c.member(t, otherKey(rule.names[narrowest], rule.schema), value))
	}
	if wantsAdditional && additional.types != 0 {
		isAnyJSONString := len(rules) == 0 && t.form != asParameters && !t.has("propertyNames")
		if isAnyJSONString {
			return c.member(t, c.then(c.literal(`"`), c.nameOtherThan(t.place, listed)), additional)
		}
		choices = append(choices, c.member(t, otherKey(anyText, nil), additional))
	}
	return c.either(choices...)
}

// describesProperties reports whether a schema says which properties it wants, and so rarely wants more.
// A tool says with an empty list that it takes no arguments.
func (c *compiler) describesProperties(t task) bool {
	isArguments := c.lenient && t.levels == maxNesting
	return slices.ContainsFunc(t.parts, func(part *node) bool {
		properties := part.get("properties")
		isListed := properties.isObject() && (len(properties.children) > 0 || isArguments)
		return isListed || part.get("patternProperties").isObject()
	})
}

// unlistedKey compiles the keys that are among names, but not in a list.
func (c *compiler) unlistedKey(t task, keys conjunction, names automaton, listed []string) *term {
	keyForm := asJSON
	if t.form == asParameters {
		keyForm = asBare
		keys = keys.with(&node{within: c.parameterNames()})
	}
	if len(listed) > 0 {
		c.enforce(func() { names = c.intersect(t.place, names, c.oneOfWords(t.place, listed).complement()) })
	}
	return c.compile(task{keys.with(&node{within: names}), 0, keyForm})
}
