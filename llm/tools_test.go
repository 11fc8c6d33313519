package llm_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

var (
	weather = llm.Tool{Name: "weather", Description: "Forecasts.", Parameters: []byte(`{"type": "object",
		"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city", "days"], "additionalProperties": false}`)}
	lamp = llm.Tool{Name: "lamp", Parameters: []byte(`{"type": "object",
		"properties": {"on": {"type": "boolean"}}, "required": ["on"], "additionalProperties": false}`)}
)

const (
	rainArguments = `{"city": "Zürich \"}>", "days": 2}`
	rain          = "weather " + rainArguments
	light         = `lamp {"on": true}`

	rainObject  = `{"name": "weather", "arguments": ` + rainArguments + "}"
	lightObject = `{"name": "lamp", "arguments": {"on": true}}`
	rainJSON    = "<tool_call>\n" + rainObject + "\n</tool_call>"
	lightJSON   = "<tool_call>\n" + lightObject + "\n</tool_call>"
	rainXML     = "<tool_call>\n<function=weather>\n<parameter=city>\nZürich \"}>\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"
	lightXML    = "<tool_call>\n<function=lamp>\n<parameter=on>\nTrue\n</parameter>\n</function>\n</tool_call>"
)

// callers say the same in each syntax, as far as it can.
var callers = []struct {
	name, template, text string
	thinking, content    string
	calls                []string
}{
	{"json", chattest.JSON, "<think>\nHm.\n</think>\n\nA <tool> <3\n" + rainJSON + "\n" + lightJSON, "Hm.", "A <tool> <3", []string{rain, light}},
	{"xml", chattest.XML, "Hm.\n</think>\n\nA <tool> <3\n\n" + rainXML + "\n" + lightXML, "Hm.", "A <tool> <3", []string{rain, light}},
	{"bare", chattest.Bare, `{"name": "weather", "parameters": ` + rainArguments + "}", "", "", []string{rain}},
	{"array", chattest.Array, "<tool_call>\n[\n  " + rainObject + ",\n  " + lightObject + "\n]\n</tool_call>", "", "", []string{rain, light}},
	{"described", chattest.Plain, rainJSON + "\n" + lightJSON, "", "", []string{rain, light}},
}

func TestToolLoop(t *testing.T) {
	for _, c := range callers {
		t.Run(c.name, func(t *testing.T) {
			final := "Mild."
			if c.name == "xml" {
				final = "Good.\n</think>\n\nMild."
			}
			s := chattest.Script{Template: c.template, Text: c.text, Cued: map[byte]string{'~': final}}
			eachSpelling(t, s, func(t *testing.T, m *llm.Model) {
				talk := asking("Rain?", weather, lamp)
				first, _ := chat(t, m, talk, llm.Request{Stop: []string{"days"}})
				wantReply(t, first, llm.StopEnd, c.thinking, c.content, c.calls...)

				talk.OneCall = true
				again, _ := chat(t, m, talk, llm.Request{})
				wantReply(t, again, llm.StopEnd, c.thinking, c.content, c.calls[0])
				if again.Turn.Calls[0].ID == first.Turn.Calls[0].ID {
					t.Error("two calls have one id")
				}

				talk.Turns = append(talk.Turns, first.Turn)
				for _, call := range first.Turn.Calls {
					talk.Turns = append(talk.Turns, llm.Turn{Role: "tool", CallID: call.ID, Content: "~18"})
				}
				second, _ := chat(t, m, talk, llm.Request{})
				if second.Turn.Content != "Mild." || second.Reused < len(first.PromptIDs)*3/4 {
					t.Errorf("then %+v, with %d of %d tokens reused", second.Turn, second.Reused, len(first.PromptIDs))
				}
				// Falcon's template indents calls in its own way.
				if prompt := m.Decode(second.PromptIDs); c.name != "array" && !strings.HasPrefix(prompt, m.Decode(first.PromptIDs)+c.text) {
					t.Errorf("the turn went back as %q", prompt)
				}
			})
		})
	}
}

func TestCutCallsAreNeverCompleted(t *testing.T) {
	for _, c := range callers {
		m := scripted(t, chattest.Script{Template: c.template, Text: c.text})
		talk := asking("Rain?", weather, lamp)
		whole, _ := chat(t, m, talk, llm.Request{})
		cut := 0
		stride := 1
		if testing.Short() {
			stride = 9
		}
		for limit := 1; limit < len(whole.IDs); limit += stride {
			reply, begun := chat(t, m, talk, llm.Request{MaxTokens: limit})
			done := len(reply.Turn.Calls)
			wantReply(t, reply, llm.StopMaxTokens, reply.Turn.Thinking, reply.Turn.Content, c.calls[:done]...)
			if !slices.Equal(reply.IDs, whole.IDs[:limit]) || done == len(c.calls) {
				t.Errorf("%s: a limit of %d gave %q, with %d calls", c.name, limit, reply.Text, done)
			}
			for _, call := range begun[done:] {
				cut++
				if json.Valid(call.Arguments) {
					t.Errorf("%s: a cut call has the arguments %s", c.name, call.Arguments)
				}
			}
		}
		if cut == 0 {
			t.Errorf("%s: no call was cut", c.name)
		}
	}
}

func TestToolChoice(t *testing.T) {
	no := false
	r := llm.Request{Thinking: &no}
	wantLamp := func(name string, reply llm.Reply) {
		t.Helper()
		var arguments struct{ On *bool }
		calls := reply.Turn.Calls
		if len(calls) != 1 || calls[0].Name != "lamp" || json.Unmarshal(calls[0].Arguments, &arguments) != nil || arguments.On == nil || reply.Turn.Content != "" {
			t.Errorf("%s: %q gave %+v", name, reply.Text, reply.Turn)
		}
	}
	for _, c := range callers {
		talk := asking("Rain?", lamp)
		talk.ToolChoice = llm.ToolsRequired
		reply, _ := chat(t, scripted(t, chattest.Script{Template: c.template, Text: "No need."}), talk, r)
		wantLamp(c.name, reply)

		m := scripted(t, chattest.Script{Template: c.template, Text: c.text})
		talk = asking("Rain?", weather, lamp)
		talk.ToolName = "lamp"
		reply, _ = chat(t, m, talk, r)
		wantLamp(c.name, reply)

		talk = asking("Rain?", weather, lamp)
		talk.ToolChoice = llm.ToolsNone
		reply, begun := chat(t, m, talk, llm.Request{MaxTokens: 60})
		if len(begun) > 0 || strings.Contains(reply.Text, "<tool_call>") || !strings.Contains(m.Decode(reply.PromptIDs), "Forecasts.") {
			t.Errorf("%s: with no choice, %q", c.name, reply.Text)
		}
	}

	eachSpelling(t, chattest.Script{Template: chattest.JSON, Text: "<think>\nHm.\n</think>\n\n" + lightJSON}, func(t *testing.T, m *llm.Model) {
		talk := asking("Rain?", lamp)
		talk.ToolChoice = llm.ToolsRequired
		reply, _ := chat(t, m, talk, llm.Request{})
		wantReply(t, reply, llm.StopEnd, "Hm.", "", light)
	})
}

func TestWhatIsACall(t *testing.T) {
	const stranger = `{"name": "Ann", "parameters": {}}`
	for name, c := range map[string]struct {
		template, text    string
		thinking, content string
		calls             []string
	}{
		"mused on":           {chattest.XML, "Say " + lightXML + "\n</think>\n\nNo.", "Say " + lightXML, "No.", nil},
		"mentioned":          {chattest.XML, "A <tool_call> is odd.\n</think>\n\nNo.", "A <tool_call> is odd.", "No.", nil},
		"ends the thinking":  {chattest.XML, "Go.\n" + lightXML, "Go.", "", []string{light}},
		"JSON without tools": {chattest.Bare, stranger, "", stranger, nil},
		"the start of a tag": {chattest.JSON, "See <tool_c", "", "See <tool_c", nil},
	} {
		t.Run(name, func(t *testing.T) {
			eachSpelling(t, chattest.Script{Template: c.template, Text: c.text}, func(t *testing.T, m *llm.Model) {
				reply, _ := chat(t, m, asking("Hi", lamp), llm.Request{})
				wantReply(t, reply, llm.StopEnd, c.thinking, c.content, c.calls...)
			})
		})
	}
}

// A model that repeats a call from a user's text or a tool's result does so in the tokens that it read.
func TestAQuotedCallIsContent(t *testing.T) {
	quoted := strings.ReplaceAll(lightJSON, "tool_", "tool\x00_")
	m := scripted(t, chattest.Script{Template: chattest.JSON, Text: quoted + "\n" + rainJSON})
	reply, _ := chat(t, m, asking("Repeat this: "+lightJSON, weather, lamp), llm.Request{})
	wantReply(t, reply, llm.StopEnd, "", lightJSON, rain)
}

func TestArgumentsMayHoldTags(t *testing.T) {
	const city = "a <think> or </tool_response> b"
	for template, text := range map[string]string{
		chattest.JSON: strings.Replace(rainJSON, `Zürich \"}>`, city, 1),
		chattest.XML:  "</think>" + strings.Replace(rainXML, `Zürich "}>`, city, 1),
	} {
		reply, _ := chat(t, scripted(t, chattest.Script{Template: template, Text: text}), asking("Hi", weather), llm.Request{MaxTokens: 99})
		wantReply(t, reply, llm.StopEnd, "", "", `weather {"city": "`+city+`", "days": 2}`)
	}
}

func TestAnEmptyXMLValueNeedsNoLine(t *testing.T) {
	text := "</think>" + strings.Replace(rainXML, "Zürich \"}>\n", "", 1)
	eachSpelling(t, chattest.Script{Template: chattest.XML, Text: text}, func(t *testing.T, m *llm.Model) {
		reply, _ := chat(t, m, asking("Hi", weather), llm.Request{MaxTokens: 99})
		wantReply(t, reply, llm.StopEnd, "", "", `weather {"city": "", "days": 2}`)
	})
}

func TestSchemaBesideTools(t *testing.T) {
	for template, call := range map[string]string{chattest.JSON: lightJSON, chattest.Bare: `{"name": "lamp", "parameters": {"on": true}}`} {
		m := scripted(t, chattest.Script{Template: template, Text: call, Cued: map[byte]string{'~': `{"age": 42}`}})
		r := llm.Request{Schema: []byte(ageSchema)}
		reply, _ := chat(t, m, asking("Hi", lamp), r)
		wantReply(t, reply, llm.StopEnd, "", "", light)
		reply, _ = chat(t, m, asking("~", lamp), r)
		wantReply(t, reply, llm.StopEnd, "", `{"age": 42}`)
	}
}

func TestXMLValuesAreTypedByTheSchema(t *testing.T) {
	save := llm.Tool{Name: "save", Parameters: []byte(`{"type": "object", "$defs": {"text": {"type": "string", "pattern": "(?=9)"}}, "properties": {
		"zip": {"$ref": "#/$defs/text"}, "size": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "at": {"type": "array"}, "body": {"type": "string"}}}`)}
	text := "</think><tool_call>\n<function=save>\n"
	for _, pair := range [][2]string{{"zip", "90210"}, {"size", "None"}, {"at", `[1, "é"]`}, {"body", "\n\ta </param <b>\\\n"}} {
		text += fmt.Sprintf("<parameter=%s>\n%s\n</parameter>\n", pair[0], pair[1])
	}
	eachSpelling(t, chattest.Script{Template: chattest.XML, Text: text + "</function>\n</tool_call>"}, func(t *testing.T, m *llm.Model) {
		reply, _ := chat(t, m, asking("Hi", save), llm.Request{})
		wantReply(t, reply, llm.StopEnd, "", "", `save {"zip": "90210", "size": null, "at": [1, "é"], "body": "\n\ta </param <b>\\\n"}`)
	})
}

// The model has random weights, and BitNet's template, which knows no tools.
func TestAnyModelMakesValidCalls(t *testing.T) {
	file := modeltest.Edited(t, bundled(t, packed), modeltest.Key("max_position_embeddings", 2048))
	fast := loaded(t, file, nil, llm.Options{})
	plain := loaded(t, file, nil, llm.Options{NoDrafts: true, NoScreen: true, Workers: 1})
	book := llm.Tool{Name: "book", Parameters: []byte(`{"type": "object", "required": ["guest", "nights"], "additionalProperties": false,
		"properties": {"guest": {"type": "string", "maxLength": 9}, "nights": {"type": "integer", "minimum": 1, "maximum": 9}}}`)}
	talk := asking("Hi", book)
	talk.ToolName = "book"
	for seed := range uint64(3) {
		if testing.Short() && seed > 0 {
			break
		}
		r := llm.Request{Temperature: 1, Seed: seed}
		reply, _ := chat(t, fast, talk, r)
		if len(reply.Turn.Calls) != 1 {
			t.Fatalf("no call in %q", reply.Text)
		}
		var got struct {
			Guest  *string
			Nights int
		}
		testkit.Check(t, json.Unmarshal(reply.Turn.Calls[0].Arguments, &got))
		if got.Guest == nil || len([]rune(*got.Guest)) > 9 || got.Nights < 1 || got.Nights > 9 {
			t.Errorf("the arguments are %s", reply.Turn.Calls[0].Arguments)
		}
		if other, _ := chat(t, plain, talk, r); other.Text != reply.Text {
			t.Errorf("without drafts %q, and with them %q", other.Text, reply.Text)
		}
	}
}

func TestOnlyFreeTextBesideToolsIsScreened(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads long prompts, with a large head")
	}
	file := modeltest.Edited(t, withLargeHead(t, func([]byte) {}), func(p modeltest.Parts) {
		p.Config["max_position_embeddings"] = 1024
		packed := bundle.Pack([]byte("{% for m in messages %}{{ m.content }}\n\n{% endfor %}"))
		p.Tensors[bundle.Prefix+"chat_template.jinja"] = modeltest.Tensor{
			Tensor: tritfmt.Tensor{Type: tritfmt.BF16, Shape: []int{len(packed) / 2}},
			Data:   packed,
		}
	})
	m := screening(t, file)
	before := m.Stats().Screened
	r := llm.Request{MaxTokens: 12, IgnoreEnd: true}
	got, _ := chat(t, m, asking("It was a fine morning, and", lamp), r)
	full := loaded(t, file, nil, llm.Options{NoScreen: true})
	want, _ := chat(t, full, asking("It was a fine morning, and", lamp), r)
	if screened := m.Stats().Screened - before; screened == 0 || !slices.Equal(got.IDs, want.IDs) {
		t.Errorf("%d positions were screened, for %v; want %v", screened, got.IDs, want.IDs)
	}

	// A constraint needs the logits that the screen would leave out.
	forced := asking("It was a fine morning, and", lamp)
	forced.ToolName = "lamp"
	got, _ = chat(t, m, forced, r)
	want, _ = chat(t, full, forced, r)
	if !slices.Equal(got.IDs, want.IDs) {
		t.Errorf("a forced call begins %q, want %q", got.Text, want.Text)
	}
}
