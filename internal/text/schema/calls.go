package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A Tool is a function that a model may call. Its name needs no escape in any syntax.
type Tool struct {
	Name       string
	Parameters []byte // a JSON Schema, or nothing if there are none
}

// A CallSyntax is how a family of models writes calls.
type CallSyntax int

// The syntaxes.
const (
	TaggedJSON  CallSyntax = iota // Qwen3: <tool_call>{"name": "f", "arguments": {...}}</tool_call>
	TaggedXML                     // Qwen3.5: <tool_call><function=f><parameter=k>1</parameter></function></tool_call>
	BareJSON                      // Llama 3: {"name": "f", "parameters": {...}}
	TaggedArray                   // Falcon 3: <tool_call>[{"name": "f", "arguments": {...}}, ...]</tool_call>
)

// Calls is the grammar of an answer from its first call to its end. It never changes, so goroutines may share it.
type Calls struct {
	Schema
	arguments map[argument]argumentTerms // for TaggedXML
}

type argument struct{ tool, key string }

// argumentTerms are the two readings of a value in XML, which has no quotes. Either may be nil.
type argumentTerms struct{ text, other *term }

// A ToolError is a fault in the parameters of one tool.
type ToolError struct {
	Index int
	Err   error
}

func (e *ToolError) Error() string { return fmt.Sprintf("tool %d: %v", e.Index, e.Err) }

// CompileCalls returns the grammar of one or more calls of some tools. A schema that Compile would refuse allows any value.
func CompileCalls(syntax CallSyntax, tools []Tool) (*Calls, error) {
	calls := &Calls{arguments: make(map[argument]argumentTerms)}
	var choices []*term
	for i, tool := range tools {
		text := strings.TrimSpace(string(tool.Parameters))
		if text == "" || text == "null" {
			text = `{"additionalProperties": false}`
		}
		if len(text) > MaxBytes || text[0] != '{' || !json.Valid([]byte(text)) {
			return nil, &ToolError{i, errors.New("it must be a JSON object within the limit of size")}
		}
		c := newCompiler()
		parameters := readNode([]byte(text), nil, "")
		if syntax == TaggedXML {
			choices = append(choices, c.xmlCall(calls, tool.Name, parameters))
		} else {
			choices = append(choices, c.jsonCall(syntax, tool.Name, parameters))
		}
	}

	c := newCompiler()
	call := c.either(choices...)
	gap := c.repeat(c.oneOf("  \n\n"), 0, 8)
	tagged := func(inside *term) *term {
		return c.then(c.literal("<tool_call>"), gap, inside, gap, c.literal("</tool_call>"), gap)
	}
	switch syntax {
	case BareJSON:
		calls.root = c.then(gap, call)
	case TaggedArray:
		calls.root = c.then(gap, tagged(c.enclose("[", c.then(call, c.repeat(c.then(c.comma, call), 0, unbounded)), false, "]")))
	default:
		calls.root = c.then(gap, c.repeat(tagged(call), 1, unbounded))
	}
	return calls, nil
}

// attempt returns what compile does, or false if that fails.
func (c *compiler) attempt(compile func() *term) (t *term, ok bool) {
	defer func() {
		r := recover()
		if _, failed := r.(failure); r != nil && !failed {
			panic(r)
		}
		if !ok {
			*c = *newCompiler()
		}
	}()
	return compile(), true
}

// lenient compiles a schema, or any value of those types if that fails.
func (c *compiler) lenient(schema *node, types typeSet) *term {
	if t, ok := c.attempt(func() *term { return c.compile(task{schema, types, maxNesting}) }); ok {
		return t
	}
	return c.compile(task{anything, types, maxNesting})
}

func (c *compiler) jsonCall(syntax CallSyntax, name string, parameters *node) *term {
	key := `"arguments":`
	if syntax == BareJSON {
		key = `"parameters":`
	}
	arguments := c.lenient(parameters, objects)
	if arguments == nil {
		arguments = c.lenient(anything, objects)
	}
	return c.enclose("{", c.then(c.literal(`"name":`), c.space, c.literal(`"`+name+`"`), c.comma, c.literal(key), c.space, arguments), false, "}")
}

func (c *compiler) xmlCall(calls *Calls, name string, parameters *node) *term {
	required := make(map[string]bool)
	if list := parameters.get("required"); list != nil {
		for _, key := range list.children {
			required[string(key.text)] = true
		}
	}
	parts := []*term{c.literal("<function=" + name + ">\n")}
	if properties := parameters.get("properties"); properties != nil {
		for _, property := range properties.children {
			readings := argumentTerms{c.lenient(property, texts), c.lenient(property, allTypes&^texts)}
			calls.arguments[argument{name, property.key}] = readings
			block := c.then(c.literal("<parameter="+property.key+">\n"), c.xmlValue(readings), c.literal("\n</parameter>\n"))
			if !required[quote(property.key)] || block == nil {
				block = c.optional(block)
			}
			parts = append(parts, block)
		}
	}
	return c.then(append(parts, c.literal("</function>"))...)
}

var pythonWords = [][2]string{{"True", "true"}, {"False", "false"}, {"None", "null"}}

func (c *compiler) xmlValue(readings argumentTerms) *term {
	choices := []*term{readings.other}
	for _, word := range pythonWords {
		if c.matches(readings.other, word[1]) {
			choices = append(choices, c.literal(word[0]))
		}
	}
	if readings.text != nil {
		// Any lines, of which none but the first starts with "</p".
		other := func(ranges string) *term { return c.either(c.oneOf(ranges), c.beyondASCII()) }
		rest := c.repeat(other("\x00\t\v\x7f"), 0, unbounded)
		afterSlash := c.then(c.literal("/"), c.optional(other("\x00\t\voq\x7f"), rest))
		afterBracket := c.either(empty, afterSlash, c.then(other("\x00\t\v.0\x7f"), rest))
		line := c.either(empty, c.then(other("\x00\t\v;=\x7f"), rest), c.then(c.literal("<"), afterBracket))
		choices = append(choices, c.then(rest, c.repeat(c.then(c.literal("\n"), line), 0, unbounded)))
	}
	return c.either(choices...)
}

func (g *terms) matches(t *term, text string) bool {
	t = g.afterText(t, []byte(text))
	return t != nil && t.shortest == 0
}

// IsText reports whether an argument in XML can only be a string.
func (c *Calls) IsText(tool, key string) bool { return c.arguments[argument{tool, key}].other == nil }

// JSON returns an argument's value in XML as JSON. It is a string only if it can be nothing else.
func (c *Calls) JSON(tool, key, value string) string {
	asJSON := value
	for _, word := range pythonWords {
		if value == word[0] {
			asJSON = word[1]
		}
	}
	if g := newTerms(); g.matches(c.arguments[argument{tool, key}].other, asJSON) {
		return asJSON
	}
	return quote(value)
}
