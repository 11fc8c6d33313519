package schema

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	maxTools     = 1024
	maxToolBytes = 2 << 20 // of all their schemas
	maxGap       = 4       // spaces and line breaks around a tag
)

// A Tool is a function that a model may call.
type Tool struct {
	Name       string
	Parameters []byte // a JSON Schema; empty if the tool takes no arguments
}

// A CallSyntax is the way in which a family of models writes calls.
type CallSyntax int

// The syntaxes, without their white space.
const (
	TaggedJSON  CallSyntax = iota // <tool_call>{"name": "f", "arguments": {"k": 1}}</tool_call>, once or more
	TaggedXML                     // <tool_call><function=f><parameter=k>1</parameter></function></tool_call>, once or more
	BareJSON                      // {"name": "f", "parameters": {"k": 1}}
	TaggedArray                   // <tool_call>[{"name": "f", "arguments": {"k": 1}}, ...]</tool_call>
)

// A ToolError is a fault in one of the tools given to CompileCalls.
type ToolError struct {
	Index int
	Err   error
}

func (e *ToolError) Error() string { return fmt.Sprintf("tool %d: %v", e.Index, e.Err) }

func (e *ToolError) Unwrap() error { return e.Err }

// Calls is the grammar of an answer from its first call to its end. It never changes, so goroutines may share it.
type Calls struct {
	root       *term
	parameters map[string][]parameter // by tool, for TaggedXML
}

// CompileCalls holds calls to some tools. What it cannot enforce in a schema it leaves out, so it fails only for a
// schema that is not a JSON object or is too large, with a *ToolError.
func CompileCalls(syntax CallSyntax, tools []Tool) (*Calls, error) {
	schemas, err := checkTools(tools)
	if err != nil {
		return nil, err
	}
	c := newCompiler()
	c.lenient = true
	f := asJSON
	if syntax == TaggedXML {
		f = asParameters
	}
	unchecked := c.arguments([]byte("{}"), f, maxNesting)

	calls := &Calls{parameters: make(map[string][]parameter)}
	var choices []*term
	for i, tool := range tools {
		// A schema that is too complex whole may do if only its outer levels are enforced.
		var a arguments
		for _, depth := range []int{maxNesting, 3, 1} {
			if a.term == nil {
				a = c.arguments(schemas[i], f, depth)
			}
		}
		if a.term == nil {
			a = unchecked
		}
		calls.parameters[tool.Name] = a.parameters
		choices = append(choices, c.namedCall(syntax, tool.Name, a.term))
	}
	calls.root = c.answer(syntax, c.either(choices...))
	return calls, nil
}

func checkTools(tools []Tool) (schemas [][]byte, err error) {
	if len(tools) > maxTools {
		return nil, &ToolError{maxTools, fmt.Errorf("%d tools is over the limit of %d", len(tools), maxTools)}
	}
	total := 0
	for i, tool := range tools {
		text := bytes.TrimSpace(tool.Parameters)
		if len(text) == 0 || string(text) == "null" {
			text = []byte(`{"properties": {}}`)
		}
		total += len(text)
		schema, err := checkJSON(text)
		switch {
		case err != nil:
			return nil, &ToolError{i, err}
		case schema[0] != '{':
			return nil, &ToolError{i, errors.New("a tool's schema must be an object")}
		case total > maxToolBytes:
			return nil, &ToolError{i, fmt.Errorf("the schemas so far are over the limit of %d bytes in all", maxToolBytes)}
		}
		schemas = append(schemas, schema)
	}
	return schemas, nil
}

type arguments struct {
	term       *term // nil if the schema is too complex, or if no object satisfies it
	parameters []parameter
}

// arguments compiles a tool's schema, enforcing so many levels of it.
func (c *compiler) arguments(schema []byte, f form, depth int) arguments {
	// It may use half of what is left, so that one tool cannot starve those after it.
	c.termLimit = (len(c.made) + 2*maxTerms) / 2
	c.workLimit = (c.work + 2*maxWork) / 2
	c.freeLevels = maxNesting - depth
	c.parameters = nil
	clear(c.rivals)
	c.rivalWeight = 0

	var t *term
	err := catch(func() {
		c.spend(anything.place, len(schema)/16)
		object := c.expand(readNode(schema, nil, "")).only(objects)
		t = c.compile(task{object, maxNesting, f})
	})
	if err != nil {
		return arguments{}
	}
	return arguments{t, c.parameters}
}

// namedCall matches a call from its name to the end of its arguments.
func (c *compiler) namedCall(syntax CallSyntax, name string, arguments *term) *term {
	switch syntax {
	case TaggedXML:
		return c.then(c.literal(name+">\n"), arguments)
	case BareJSON:
		return c.then(c.literal(quote(name)), c.comma, c.key("parameters"), arguments)
	}
	return c.then(c.literal(quote(name)), c.comma, c.key("arguments"), arguments)
}

func (c *compiler) key(name string) *term { return c.then(c.literal(quote(name)+":"), c.space) }

// answer puts around a named call the rest of its syntax.
func (c *compiler) answer(syntax CallSyntax, named *term) *term {
	gap := c.repeat(c.oneOf("  \n\n"), 0, maxGap)
	tagged := func(inside *term) *term {
		return c.then(c.literal("<tool_call>"), inside, c.literal("</tool_call>"), gap)
	}
	members := c.then(c.key("name"), named)
	object := c.enclose("{", members, false, "}")
	switch syntax {
	case TaggedXML:
		call := tagged(c.then(c.literal("\n<function="), named, c.literal("</function>\n")))
		return c.then(gap, c.repeat(call, 1, unbounded))
	case BareJSON:
		kind := c.optional(c.key("type"), c.literal(`"function"`), c.comma)
		return c.then(gap, c.enclose("{", c.then(kind, members), false, "}"))
	case TaggedArray:
		list := c.enclose("[", c.then(object, c.repeat(c.then(c.comma, object), 0, unbounded)), false, "]")
		return c.then(gap, tagged(c.then(gap, list, gap)))
	}
	return c.then(gap, c.repeat(tagged(c.then(gap, object, gap)), 1, unbounded))
}

// Start returns a Matcher before the first call.
func (c *Calls) Start(v *Vocabulary) *Matcher { return newMatcher(v, c.root) }
