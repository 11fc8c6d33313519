package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage
}

const maxTools = 1024

// toolName matches a name that every syntax can spell as it is.
var toolName = regexp.MustCompile(`^[^\pC\pZ"\\<>\x{FFFD}]{1,128}$`)

// readTools checks the tools, and returns them as OpenAI nests them, which is how templates take them.
func readTools(tools []Tool) (jinja.List, error) {
	if len(tools) > maxTools {
		return nil, inField("Tools", "%d tools are over the limit of %d", len(tools), maxTools)
	}
	var list jinja.List
	named := make(map[string]bool)
	for i, tool := range tools {
		field := func(name string) string { return fmt.Sprintf("Tools[%d].%s", i, name) }
		switch {
		case !toolName.MatchString(tool.Name) || len(tool.Name) > 128:
			return nil, inField(field("Name"), "%.80q must be 1 to 128 bytes, without spaces, quotes, backslashes or angle brackets", tool.Name)
		case named[tool.Name]:
			return nil, inField(field("Name"), "another tool is called %q", tool.Name)
		case !utf8.ValidString(tool.Description):
			return nil, &FieldError{field("Description"), tokenizer.ErrNotUTF8}
		case len(tool.Parameters) > schema.MaxBytes:
			return nil, inField(field("Parameters"), "%d bytes is over the limit of %d", len(tool.Parameters), schema.MaxBytes)
		}
		named[tool.Name] = true
		parameters, err := readObject(tool.Parameters, `{"type": "object", "properties": {}}`)
		if err != nil {
			return nil, &FieldError{field("Parameters"), err}
		}
		if kind := typeOf(tool.Parameters); slices.Contains(otherTypes, kind) {
			return nil, inField(field("Parameters"), "its type must be object, not %s", kind)
		}
		function := new(jinja.Dict).
			With("name", jinja.Typed(tool.Name)).
			With("description", jinja.Typed(tool.Description)).
			With("parameters", parameters)
		list = append(list, asFunction(function))
	}
	return list, nil
}

// otherTypes are those of JSON Schema that no arguments can have.
var otherTypes = []string{"array", "boolean", "integer", "null", "number", "string"}

// typeOf returns a schema's type if that is one word, or "".
func typeOf(schema []byte) (kind string) {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(schema, &keywords) != nil || json.Unmarshal(keywords["type"], &kind) != nil {
		return ""
	}
	return kind
}

func asFunction(function *jinja.Dict) *jinja.Dict {
	return new(jinja.Dict).With("type", jinja.Literal("function")).With("function", function)
}

// readObject reads a JSON object, or whenAbsent in place of nothing or null.
func readObject(text []byte, whenAbsent string) (jinja.Value, error) {
	text = bytes.TrimSpace(text)
	if len(text) == 0 || string(text) == "null" {
		text = []byte(whenAbsent)
	}
	value, err := jinja.FromJSON(text)
	if err == nil && text[0] != '{' {
		return nil, errors.New("it must be a JSON object")
	}
	return value, err
}

// isCutObject reports whether text is the start of a JSON object, and lacks only the rest.
func isCutObject(text []byte) bool {
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
}

// callValues returns calls in OpenAI's shape, or bare for a template that prints them just as they are given.
func callValues(calls []*call, syntax schema.CallSyntax) jinja.List {
	var list jinja.List
	for _, c := range calls {
		value := new(jinja.Dict).With("name", jinja.Typed(c.name)).With("arguments", c.arguments)
		if syntax != schema.TaggedArray {
			value = asFunction(value).With("id", jinja.Typed(c.id))
		}
		list = append(list, value)
	}
	return list
}

// oneCallEach gives each call a turn of its own, followed by its result, for a template that takes no more.
func oneCallEach(turns []turn) []turn {
	var split []turn
	for i := 0; i < len(turns); i++ {
		t := turns[i]
		if len(t.calls) < 2 {
			split = append(split, t)
			continue
		}
		results := leadingResults(turns[i+1:])
		i += len(results)
		for _, c := range t.calls {
			t.calls = []*call{c}
			split = append(split, t)
			t = turn{role: Assistant}
			for len(results) > 0 && results[0].answers.place <= c.place {
				split = append(split, results[0])
				results = results[1:]
			}
		}
	}
	return split
}
