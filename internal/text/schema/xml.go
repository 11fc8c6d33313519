package schema

const parameterStart = "<parameter="

// parameterEnd starts the line after a value of an XML call. Nothing is escaped there, so no line of a value may start with it.
const parameterEnd = "</parameter>"

// Templates print the scalars of an XML call as Python does.
var pythonWords = map[string]string{"null": "None", "true": "True", "false": "False"}

// A parameter tells which values of an XML call are not strings.
type parameter struct {
	name    *term
	nonText *term
}

// parameter compiles what follows parameterStart.
func (c *compiler) parameter(t task, name *term, value conjunction) *term {
	c.parameters = append(c.parameters, parameter{name, c.child(t, value, asBareNonText)})
	bare := c.child(t, value, asBare)
	lines := c.then(bare, c.literal("\n"))
	if bare != nil && bare.shortest == 0 { // a model may give an empty string no line at all
		lines = c.optional(lines)
	}
	return c.then(name, c.literal(">\n"), lines, c.literal(parameterEnd+"\n"))
}

func (c *compiler) parameterNames() automaton { return c.search(anything.place, `^[^<>\n]+$`) }

func (c *compiler) bareTexts() automaton {
	return c.search(anything.place, `(?:^|\n)`+parameterEnd).complement()
}

// word matches the JSON of a value that is not a bare string.
func (c *compiler) word(text string, f form) *term {
	if python, ok := pythonWords[text]; ok && f != asJSON {
		return c.either(c.literal(text), c.literal(python))
	}
	return c.literal(text)
}

// nonText matches the values of a parameter that are not strings.
func (c *Calls) nonText(g *terms, tool, key string) (values *term) {
	for _, p := range c.parameters[tool] {
		if g.matches(p.name, key) {
			values = g.either(values, p.nonText)
		}
	}
	return values
}

// IsText reports whether a parameter of an XML call can only be a string.
func (c *Calls) IsText(tool, key string) bool {
	g := newTerms()
	return c.nonText(&g, tool, key) == nil
}

// JSON returns the JSON for a value of an XML call. It is a string unless the schema allows it as something else.
func (c *Calls) JSON(tool, key, value string) string {
	g := newTerms()
	if !g.matches(c.nonText(&g, tool, key), value) {
		return quote(value)
	}
	for text, python := range pythonWords {
		if value == python {
			return text
		}
	}
	return value
}
