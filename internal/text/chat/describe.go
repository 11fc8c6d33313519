package chat

import (
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// These stand in for a template that knows nothing of tools. The syntax is the one that most models have seen.
var (
	describeTools = mustParse(`You can call these functions:
<tools>
{% for tool in items %}{{ tool | tojson }}
{% endfor %}</tools>

To call one, write this, and then stop:
<tool_call>
{"name": "the function's name", "arguments": {"a parameter": "its value"}}
</tool_call>
Its result will come in a <tool_response>. If you need no function, just answer.`)

	writeCalls = mustParse(`{% for call in items %}{{ '\n' if not loop.first }}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}`)
)

func mustParse(source string) *jinja.Template {
	template, err := jinja.Parse(source)
	if err != nil {
		panic(err)
	}
	return template
}

// spellOut writes the tools, calls and results into the text of plain turns.
func (f *Format) spellOut(turns []turn, tools jinja.List) ([]turn, error) {
	var plain []turn
	for i := 0; i < len(turns); i++ {
		t := turns[i]
		if results := leadingResults(turns[i:]); len(results) > 0 {
			t = resultsAsText(results)
			i += len(results) - 1
			if i+1 < len(turns) && turns[i+1].role == User { // some templates insist that roles alternate
				t.content = joinText(t.content, "\n\n", turns[i+1].content)
				i++
			}
		}
		if len(t.calls) > 0 {
			calls, err := writeCalls.Render(variables{"items": callValues(t.calls, schema.TaggedJSON)}, time.Time{})
			if err != nil {
				return nil, inField("Turns", "writing the calls: %w", err)
			}
			t.content = joinText(t.content, "\n", calls)
			t.calls = nil
		}
		plain = append(plain, t)
	}
	if len(tools) == 0 {
		return plain, nil
	}
	description, err := describeTools.Render(variables{"items": tools}, time.Time{})
	if err != nil {
		return nil, inField("Tools", "describing them: %w", err)
	}
	switch first := &plain[0]; {
	case first.role == System:
		first.content = joinText(first.content, "\n\n", description)
	case f.takesSystem:
		plain = slices.Insert(plain, 0, turn{role: System, content: description})
	default:
		first.content = joinText(description, "\n\n", first.content)
	}
	return plain, nil
}

func resultsAsText(results []turn) turn {
	tagged := make([]turn, len(results))
	for i, result := range results {
		content := jinja.Concat(jinja.Literal("<tool_response>\n"), result.content, jinja.Literal("\n</tool_response>"))
		tagged[i] = turn{role: User, content: content}
	}
	return join(tagged, "\n")
}

func joinText(first jinja.Text, separator string, second jinja.Text) jinja.Text {
	if first.String() == "" {
		return second
	}
	return jinja.Concat(first, jinja.Literal(separator), second)
}
