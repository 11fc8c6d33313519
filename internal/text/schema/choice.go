package schema

import (
	"slices"
	"strings"
)

const maxRivals = 128 // see compiler.rivals

// choice compiles the first of a task's choices, with the rest of the task applied to each branch.
func (c *compiler) choice(t task) *term {
	keyword := t.choices[0]
	t.choices = t.choices[1:]
	if keyword.key == "oneOf" && !c.lenient {
		t.conjunction = c.keepApart(t.conjunction, keyword)
	}
	var branches []*term
	contested := false
	for _, schema := range keyword.list() {
		chosen := t.and(c.expand(schema))
		branch := c.compile(task{chosen, t.levels, t.form})
		branches = append(branches, branch)

		mayHoldText := branch != nil && !chosen.hasConstants() && t.form.mayHoldText(branch)
		isRival := mayHoldText && contested
		if isRival && !c.enforce(func() { c.addRival(t, schema) }) {
			return c.compile(t)
		}
		contested = contested || mayHoldText
	}
	return c.either(branches...)
}

func (f form) mayHoldText(value *term) bool {
	return f == asBare || f == asParameters || slices.ContainsFunc([]byte(`"[{`), value.first.has)
}

func (c *compiler) addRival(t task, branch *node) {
	t.types = allTypes
	key := taskKey{identity: c.identity(t.with(branch))}
	if c.rivals[key] {
		return
	}
	weight := 1
	if t.form == asParameters { // each of its values may be ambiguous again, as a string or as JSON
		weight = 8
	}
	if c.rivalWeight+weight > maxRivals {
		branch.parent.fail("the alternatives between strings, arrays and objects are over the limit of %d", maxRivals)
	}
	c.rivals[key] = true
	c.rivalWeight += weight
}

// An enum is the values of an enum or a const.
type enum struct {
	values []constant
	texts  map[string]bool
}

type constant struct {
	node *node
	text string  // as compact JSON
	kind typeSet // a single type
}

func (j conjunction) hasConstants() bool {
	return j.has("const") || j.has("enum")
}

// enumsOf returns the lists that a value must be in, with any const first.
func (c *compiler) enumsOf(schema conjunction) (enums []*enum) {
	c.each(schema, "const", func(keyword *node) { enums = append(enums, c.enum(keyword, []*node{keyword})) })
	c.each(schema, "enum", func(keyword *node) { enums = append(enums, c.enum(keyword, keyword.list())) })
	return enums
}

func (c *compiler) enum(keyword *node, values []*node) *enum {
	if known := c.enums[keyword]; known != nil {
		return known
	}
	e := &enum{texts: make(map[string]bool)}
	for _, value := range values {
		text := value.compact()
		e.values = append(e.values, constant{value, text, value.typeOf()})
		e.texts[text] = true
	}
	c.enums[keyword] = e
	return e
}

// constants compiles those values of const and enum that the other keywords allow.
func (c *compiler) constants(t task) *term {
	enums := c.enumsOf(t.conjunction)
	if len(enums) == 0 { // a lenient compiler could read none
		return c.ofTypes(t)
	}
	var choices []*term
	for _, value := range enums[0].values {
		c.spend(value.node, len(enums)+len(value.text)/8)
		isMissing := slices.ContainsFunc(enums, func(e *enum) bool { return !e.texts[value.text] })
		if !isMissing && c.allowsConstant(t, value) {
			choices = append(choices, c.constant(value, t.form))
		}
	}
	return c.either(choices...)
}

func (c *compiler) allowsConstant(t task, value constant) bool {
	if t.types&value.kind == 0 {
		return false
	}
	if !t.constrains(value.kind) {
		return true
	}
	if value.kind&numbers != 0 {
		return allAdmit(c.keywordBounds(t.conjunction), value.node.number())
	}
	t.types = value.kind
	t.form = asJSON
	c.spend(value.node, len(value.text))
	return c.matches(c.ofTypes(t), value.text)
}

// constrains reports whether a keyword other than const and enum applies to values of a type.
func (j conjunction) constrains(kind typeSet) bool {
	for _, part := range j.parts {
		for key, types := range keywordTypes {
			if types != allTypes && types&kind != 0 && part.get(key) != nil {
				return true
			}
		}
		if part.within != nil {
			return true
		}
	}
	return false
}

func (c *compiler) constant(value constant, f form) *term {
	switch {
	case f == asParameters:
		return nil
	case f == asJSON || value.kind != texts:
		return c.word(value.text, f)
	case f == asBareNonText || strings.Contains("\n"+value.node.string(), "\n"+parameterEnd):
		return nil
	}
	return c.literal(value.node.string())
}
