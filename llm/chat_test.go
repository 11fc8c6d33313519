package llm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

func scripted(t testing.TB, s chattest.Script) *llm.Model {
	return loaded(t, chattest.Model(s), nil, llm.Options{Workers: 1})
}

// eachSpelling runs a test with tags that are tokens, and with tags that are cut in several ways.
func eachSpelling(t *testing.T, s chattest.Script, test func(t *testing.T, m *llm.Model)) {
	for seed := range uint64(4) {
		if testing.Short() && seed > 1 {
			break
		}
		s.Seed = seed
		s.PlainTags = seed > 0
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, scripted(t, s)) })
	}
}

func asking(question string, tools ...llm.Tool) llm.Conversation {
	return llm.Conversation{Turns: []llm.Turn{{Role: "user", Content: question}}, Tools: tools}
}

// chat also checks that the deltas add up to the reply. It returns the calls that began, the cut one too.
func chat(t testing.TB, m *llm.Model, c llm.Conversation, r llm.Request) (llm.Reply, []llm.Call) {
	t.Helper()
	if r.MaxTokens == 0 {
		r.MaxTokens = 300
	}
	var deltas []llm.Delta
	reply, err := m.Chat(t.Context(), c, r, func(d llm.Delta) error {
		deltas = append(deltas, d)
		return nil
	})
	testkit.Check(t, err)
	if count := testkit.Must(m.CountTokens(c, r)); deltas[0] != (llm.Delta{PromptTokens: count}) || len(reply.PromptIDs) != count {
		t.Errorf("the count is %d, the prompt has %d tokens, and the first delta is %+v", count, len(reply.PromptIDs), deltas[0])
	}
	var text string
	turn := llm.Turn{Role: "assistant"}
	var begun []llm.Call
	for _, d := range deltas[1:] {
		if d.Thinking != "" && turn.Content != "" || d.Thinking+d.Content != "" && len(begun) > 0 {
			t.Errorf("%+v is out of order", d)
		}
		text += d.Text
		turn.Thinking += d.Thinking
		turn.Content += d.Content
		if d.CallID != "" {
			begun = append(begun, llm.Call{ID: d.CallID, Name: d.CallName})
		}
		if d.Arguments != "" {
			last := &begun[len(begun)-1]
			last.Arguments = append(last.Arguments, d.Arguments...)
		}
	}
	turn.Calls = append(turn.Calls, begun[:len(reply.Turn.Calls)]...)
	if text != reply.Text || !reflect.DeepEqual(turn, reply.Turn) {
		t.Errorf("emitted %q, %+v; the reply is %q, %+v", text, turn, reply.Text, reply.Turn)
	}
	return reply, begun
}

// wantReply compares calls as their name, a space and their arguments.
func wantReply(t testing.TB, got llm.Reply, stop llm.StopReason, thinking, content string, calls ...string) {
	t.Helper()
	var gotCalls []string
	for _, c := range got.Turn.Calls {
		gotCalls = append(gotCalls, c.Name+" "+string(c.Arguments))
	}
	if got.Stop != stop || got.Turn.Thinking != thinking || got.Turn.Content != content || !slices.Equal(gotCalls, calls) {
		t.Errorf("%q gave\n     %s, %q, %q, %q\nwant %s, %q, %q, %q",
			got.Text, got.Stop, got.Turn.Thinking, got.Turn.Content, gotCalls, stop, thinking, content, calls)
	}
}

func TestChatSplitsThinking(t *testing.T) {
	for template, start := range map[string]string{chattest.JSON: "<think>\n", chattest.XML: ""} {
		s := chattest.Script{Template: template, Text: start + "Été,\nI guess.\n</think>\n\nIt is 18 °C.\nI guess.\n"}
		eachSpelling(t, s, func(t *testing.T, m *llm.Model) {
			reply, _ := chat(t, m, asking("Hi"), llm.Request{Temperature: 1})
			wantReply(t, reply, llm.StopEnd, "Été,\nI guess.", "It is 18 °C.\nI guess.\n")
			thought := m.Decode(reply.IDs[:reply.ThinkingTokens])
			if less := m.Decode(reply.IDs[:reply.ThinkingTokens-1]); !strings.Contains(thought, "</think>") || strings.Contains(less, "</think>") {
				t.Errorf("the thinking tokens are %q", thought)
			}

			reply, _ = chat(t, m, asking("Hi"), llm.Request{Stop: []string{"never", "\nI g"}})
			wantReply(t, reply, llm.StopString, "Été,\nI guess.", "It is 18 °C.")
			if reply.StopString != "\nI g" || !strings.HasSuffix(reply.Text, "°C.") {
				t.Errorf("stopped at %q with %q", reply.StopString, reply.Text)
			}
		})
	}
}

const ageSchema = `{"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"], "additionalProperties": false}`

func TestSchemaAfterThinking(t *testing.T) {
	yes := true
	r := llm.Request{Schema: []byte(ageSchema), Thinking: &yes, Stop: []string{"age", "\n"}, MaxTokens: 99}
	for template, start := range map[string]string{chattest.JSON: "<think>\n", chattest.XML: ""} {
		s := chattest.Script{Template: template, Text: start + "No JSON here.\n</think>\n\n" + `{"age": 42}`}
		eachSpelling(t, s, func(t *testing.T, m *llm.Model) {
			reply, _ := chat(t, m, asking("Hi"), r)
			wantReply(t, reply, llm.StopEnd, "No JSON here.", `{"age": 42}`)
			messages := r
			messages.Messages = []llm.Message{{Role: "user", Content: "Hi"}}
			if got := generate(t, m, messages); got.Text != s.Text {
				t.Errorf("Generate wrote %q", got.Text)
			}
		})
	}

	for name, text := range map[string]string{"prose": "Hm.\n</think>\n\nSurely not.", "an end in the thinking": "Hm."} {
		eachSpelling(t, chattest.Script{Template: chattest.XML, Text: text}, func(t *testing.T, m *llm.Model) {
			one := r
			one.Schema = []byte(`{"const": "river"}`)
			reply, _ := chat(t, m, asking(name), one)
			if reply.Turn.Thinking != "Hm." || strings.TrimSpace(reply.Turn.Content) != `"river"` {
				t.Errorf("%s gave %+v", name, reply.Turn)
			}
		})
	}

	m := scripted(t, chattest.Script{Template: chattest.JSON, Text: "<think>\nHm.\n</think>\n\n7"})
	if reply, _ := chat(t, m, asking("Hi"), llm.Request{Schema: []byte(`{"const": 7}`)}); strings.TrimSpace(reply.Text) != "7" {
		t.Errorf("without being asked to think, the model wrote %q", reply.Text)
	}
}

func TestLimitThatChangesAValueIsReported(t *testing.T) {
	const value = `{"age": 1234567890}`
	m := scripted(t, chattest.Script{Template: chattest.Plain, Text: value})
	changed := 0
	for limit := 1; limit < 20; limit++ {
		reply, _ := chat(t, m, asking("Hi"), llm.Request{Schema: []byte(ageSchema), MaxTokens: limit})
		if (reply.Stop == llm.StopEnd) != (reply.Text == value) {
			t.Errorf("with %d tokens, %q ends with %s", limit, reply.Text, reply.Stop)
		}
		if reply.Text != value && json.Valid([]byte(reply.Text)) {
			changed++
		}
	}
	if changed == 0 {
		t.Error("no limit closed the value early")
	}
}

func TestContinue(t *testing.T) {
	prefilled := func(turn llm.Turn) llm.Conversation {
		turn.Role = "assistant"
		return llm.Conversation{Turns: append(asking("Hi").Turns, turn), Continue: true}
	}
	wantEnding := func(m *llm.Model, reply llm.Reply, ending string) {
		t.Helper()
		if prompt := m.Decode(reply.PromptIDs); !strings.HasSuffix(prompt, ending) {
			t.Errorf("the prompt is %q", prompt)
		}
	}
	m := scripted(t, chattest.Script{Template: chattest.XML, Text: "\nso.\n</think>\n\nYes."})
	reply, _ := chat(t, m, prefilled(llm.Turn{Thinking: "I think zq9qz"}), llm.Request{})
	wantReply(t, reply, llm.StopEnd, "\nso.", "Yes.")
	wantEnding(m, reply, "assistant\n<think>\nI think zq9qz")

	reply, _ = chat(t, m, prefilled(llm.Turn{Content: "<think>\nI think"}), llm.Request{})
	wantReply(t, reply, llm.StopEnd, "\nso.", "Yes.")
	wantEnding(m, reply, "assistant\n<think>\nI think")

	m = scripted(t, chattest.Script{Template: chattest.XML, Text: " 42}"})
	c := prefilled(llm.Turn{Content: "<think>Hm.</think>" + `{"age":`})
	for _, schema := range [][]byte{nil, []byte(ageSchema)} {
		reply, _ = chat(t, m, c, llm.Request{Schema: schema})
		wantReply(t, reply, llm.StopEnd, "", " 42}")
		wantEnding(m, reply, "</think>\n\n"+`{"age":`)
	}
	_, err := m.Chat(t.Context(), c, llm.Request{Schema: []byte(`{"type": "array"}`)}, nil)
	testkit.WantError(t, err, "Continue", "schema")
}

func TestChatErrorsNameTheField(t *testing.T) {
	m := scripted(t, chattest.Script{Template: chattest.XML, Text: "Fine."})
	then := func(turns ...llm.Turn) func(*llm.Conversation) {
		return func(c *llm.Conversation) { c.Turns = append(c.Turns, turns...) }
	}
	calling := func(name, arguments string) llm.Turn {
		return llm.Turn{Role: "assistant", Calls: []llm.Call{{ID: "a", Name: name, Arguments: []byte(arguments)}}}
	}
	withTool := func(name, parameters string) func(*llm.Conversation) {
		return func(c *llm.Conversation) {
			c.Tools = append(c.Tools, llm.Tool{Name: name, Parameters: []byte(parameters)})
		}
	}
	variable := func(name, value string) func(*llm.Conversation) {
		return func(c *llm.Conversation) { c.Variables = map[string]json.RawMessage{name: []byte(value)} }
	}
	for _, c := range []struct {
		field  string
		change func(*llm.Conversation)
	}{
		{"Turns", func(c *llm.Conversation) { c.Turns = nil }},
		{"Turns[1].Role", then(llm.Turn{Role: "robot"})},
		{"Turns[1].Content", then(llm.Turn{Role: "user", Content: "\xff"})},
		{"Turns[1].Calls", then(llm.Turn{Role: "user", Calls: []llm.Call{{Name: "f"}}})},
		{"Turns[1].Calls[0].Name", then(calling("", "{}"))},
		{"Turns[1].Calls[0].Arguments", then(calling("f", `"{}"`))},
		{"Turns[1].Calls[0].Arguments", then(calling("f", `{"a":`))},
		{"Turns[1].Calls[0].Arguments", then(calling("f", `{a}`), llm.Turn{Role: "tool"})},
		{"Turns[1].CallID", then(llm.Turn{Role: "tool"})},
		{"Turns[2].CallID", then(calling("f", ""), llm.Turn{Role: "tool", CallID: "b"})},
		{"Tools[1].Name", withTool("", "")},
		{"Tools[1].Name", withTool(`a">`, "")},
		{"Tools[1].Name", withTool(weather.Name, "")},
		{"Tools[1].Parameters", withTool("f", "[]")},
		{"Tools[1].Parameters", withTool("f", `{"type": "string"}`)},
		{"Tools[1].Parameters", withTool("f", `{"title": "`+strings.Repeat("a", 1<<20)+`"}`)},
		{"Tools[1].Parameters", withTool("f", `{"a": `+strings.Repeat("[", 900)+strings.Repeat("]", 900)+"}")},
		{"ToolChoice", func(c *llm.Conversation) { c.ToolChoice = "any" }},
		{"ToolChoice", func(c *llm.Conversation) { c.Tools, c.ToolChoice = nil, llm.ToolsRequired }},
		{"ToolName", func(c *llm.Conversation) { c.ToolName = "f" }},
		{"Effort", func(c *llm.Conversation) { c.Effort = "huge" }},
		{"Variables", variable("messages", "[]")},
		{"Variables", variable("a", "{")},
		{"Variables", variable("enable_thinking", `"false"`)},
		{"Continue", func(c *llm.Conversation) { c.Continue = true }},
	} {
		conversation := asking("Hi", weather)
		c.change(&conversation)
		_, err := m.Chat(t.Context(), conversation, llm.Request{}, func(llm.Delta) error { return errors.New("it was accepted") })
		if bad := new(llm.FieldError); !errors.As(err, &bad) || bad.Field != c.field || !errors.Is(err, llm.ErrRequest) {
			t.Errorf("got %.200v, want an error in %s", err, c.field)
		}
	}

	long := asking(strings.Repeat("a", chattest.Context))
	_, err := m.Chat(t.Context(), long, llm.Request{}, nil)
	wantIs(t, err, llm.ErrContextFull)
	if count := testkit.Must(m.CountTokens(long, llm.Request{})); count <= chattest.Context {
		t.Errorf("counted %d tokens", count)
	}
	_, err = m.Chat(t.Context(), asking("Hi"), llm.Request{Prompt: "Hi"}, nil)
	wantIs(t, err, llm.ErrRequest)
}

func TestInterruptedChatKeepsItsTurn(t *testing.T) {
	m := scripted(t, chattest.Script{Template: chattest.XML, Text: "Hm.\n</think>\n\nA rather long answer, in many pieces."})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var content string
	reply, err := m.Chat(ctx, asking("Hi"), llm.Request{}, func(d llm.Delta) error {
		content += d.Content
		if content != "" {
			cancel()
		}
		return nil
	})
	wantIs(t, err, context.Canceled)
	wantReply(t, reply, "", "Hm.", content)
}

func TestChatThatOutgrowsTheCache(t *testing.T) {
	m := loaded(t, bundled(t, packed), nil, llm.Options{CacheBytes: 200_000})
	reply, err := m.Chat(t.Context(), asking("Hi"), llm.Request{IgnoreEnd: true}, nil)
	if total := len(reply.PromptIDs) + len(reply.IDs); err != nil || reply.Stop != llm.StopContext || total != m.Info().CacheTokens || total >= m.Info().Context {
		t.Errorf("%d tokens, then %s, %v", total, reply.Stop, err)
	}
	_, err = m.Chat(t.Context(), asking(strings.Repeat("\x01", m.Info().CacheTokens)), llm.Request{}, nil)
	wantIs(t, err, llm.ErrCacheFull)
}
