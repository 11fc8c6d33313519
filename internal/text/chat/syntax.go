package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// What the sample call is made of, and how each syntax spells it without white space.
const sampleTool, samplePurpose, sampleResult = "zq5qz", "zq6qz", "zq7qz"

var sampleCalls = []struct {
	syntax   schema.CallSyntax
	spelling string
}{
	{schema.TaggedJSON, `<tool_call>{"name":"zq5qz","arguments":{"k":"v"}}</tool_call>`},
	{schema.TaggedXML, `<tool_call><function=zq5qz><parameter=k>v</parameter></function></tool_call>`},
	{schema.BareJSON, `{"name":"zq5qz","parameters":{"k":"v"}}`},
	{schema.TaggedArray, `<tool_call>[{"name":"zq5qz","arguments":{"k":"v"}}]</tool_call>`},
}

// findSyntax has the template write a tool, a call and its result, and returns that text if it knows the spelling.
func (f *Format) findSyntax(opening []turn) string {
	parameters := `{"type": "object", "properties": {"k": {"type": "string", "description": "d"}}, "required": ["k"]}`
	tools, _ := readTools([]Tool{{sampleTool, samplePurpose, []byte(parameters)}})
	made := &call{id: "123456789", name: sampleTool, arguments: new(jinja.Dict).With("k", jinja.Literal("v"))}
	turns := slices.Concat(opening, []turn{
		{role: Assistant, calls: []*call{made}},
		{role: Result, content: jinja.Literal(sampleResult), answers: made},
	})
	for _, sample := range sampleCalls {
		f.syntax = sample.syntax
		showsCall := func(text string) bool {
			return strings.Contains(strings.Join(strings.Fields(text), ""), sample.spelling) && strings.Contains(text, sampleResult)
		}
		text, _ := f.sample(turns, variables{"tools": tools}, true)
		if showsCall(text) && strings.Contains(text, samplePurpose) {
			withoutTools, _ := f.sample(turns, nil, true)
			f.takesTools = true
			f.needsTools = !showsCall(withoutTools)
			return text
		}
	}
	f.syntax = schema.TaggedJSON
	return ""
}

// toolTags are the markup of calls and results.
const toolTags = "<tool_call></tool_call><tool_response></tool_response>"

var markup = regexp.MustCompile(`</?tool_(call|response)>|<\|\w+\|>`)

// findPlainTags lists the markup that has no token of its own. Typed, it would be the very tokens that
// the template writes, so its first character is escaped as in HTML.
func (f *Format) findPlainTags(written string) {
	const enough = 64
	if f.syntax != schema.BareJSON || f.needsTools { // otherwise these tags mean nothing to the model
		written = toolTags + written
	}
	var pairs []string
	for _, tag := range markup.FindAllString(written, -1) {
		_, isToken := f.tokenizer.AddedToken(tag)
		if !isToken && !slices.Contains(pairs, tag) && len(pairs) < 2*enough {
			pairs = append(pairs, tag, "&lt;"+tag[1:])
		}
	}
	f.plainTags = strings.NewReplacer(pairs...)
}
