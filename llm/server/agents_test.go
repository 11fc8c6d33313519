package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	question = `{"role": "user", "content": "Will it rain?"}`

	weatherSchema = `{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`
	lampSchema    = `{"type": "object", "properties": {"on": {"const": true}}, "required": ["on"], "additionalProperties": false}`

	// What the models write, and what a client should make of it.
	jsonWeather = "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Zürich, by the lake\"}}\n</tool_call>"
	jsonLamp    = "<tool_call>\n{\"name\": \"lamp\", \"arguments\": {\"on\": true}}\n</tool_call>"
	xmlWeather  = "<tool_call>\n<function=weather>\n<parameter=city>\nZürich, by the lake\n</parameter>\n</function>\n</tool_call>"
	weatherCall = `weather{"city":"Zürich, by the lake"}` + "\n"
	lampCall    = `lamp{"on":true}` + "\n"
)

func scriptedModel(t testing.TB, script chattest.Script) *llm.Model {
	m := testkit.Must(llm.New(testkit.Must(tritfmt.Parse(chattest.Model(script))), nil, llm.Options{Workers: 1}))
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func scripted(t testing.TB, script chattest.Script) *running {
	return start(t, scriptedModel(t, script), Options{})
}

// agent thinks and calls a tool. Once a ~ is in its prompt, it answers.
var agent = chattest.Script{
	Template: chattest.XML,
	Text:     "A forecast would tell.\n</think>\n\nOne moment.\n\n" + xmlWeather,
	Cued:     map[byte]string{'~': "Good.\n</think>\n\nIt is mild, and dry."},
}

func (p protocol) tools() string {
	return `"tools": [` + fmt.Sprintf(p.tool, "weather", weatherSchema) + ", " + fmt.Sprintf(p.tool, "lamp", lampSchema) + "]"
}

// A client speaks one protocol, and asks for whole answers or for streams.
type client struct {
	protocol
	t      *testing.T
	server *running
	stream bool
}

func eachClient(t *testing.T, s *running, test func(c client)) {
	for _, p := range protocols {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,stream=%v", path.Base(p.path), stream), func(t *testing.T) { test(client{p, t, s, stream}) })
		}
	}
}

func (c client) ask(turns string, more ...string) heard {
	return c.hear(c.t, c.server, c.body(turns, more...), c.stream)
}

func (c client) want(want said, turns string, more ...string) heard {
	c.t.Helper()
	got := c.ask(turns, more...)
	end := c.ends[min(1, len(want.calls))]
	if got.said != want || got.end != end {
		c.t.Errorf("got %+v, ending in %s; want %+v, ending in %s", got.said, got.end, want, end)
	}
	return got
}

// Every protocol must give the model the prompt that the library gives it for the same conversation.
func TestToolLoop(t *testing.T) {
	m := scriptedModel(t, agent)
	conversation := llm.Conversation{
		Turns: []llm.Turn{
			{Role: "user", Content: "Will it rain?"},
			{Role: "assistant", Thinking: "A forecast would tell.", Content: "One moment.",
				Calls: []llm.Call{{ID: "1", Name: "weather", Arguments: []byte(`{"city": "Zürich, by the lake"}`)}}},
			{Role: "tool", CallID: "1", Content: "~18 degrees"},
		},
		Tools: []llm.Tool{
			{Name: "weather", Description: "Helps.", Parameters: []byte(weatherSchema)},
			{Name: "lamp", Description: "Helps.", Parameters: []byte(lampSchema)},
		},
	}
	wantPrompt := testkit.Must(m.CountTokens(conversation, llm.Request{}))
	var ids []string
	eachClient(t, start(t, m, Options{}), func(c client) {
		first := c.want(said{thinking: "A forecast would tell.", text: "One moment.", calls: weatherCall}, question, c.tools())
		if slices.Contains(ids, first.ids[0]) {
			c.t.Errorf("the id %q has been used", first.ids[0])
		}
		ids = append(ids, first.ids[0])
		turns := question + ", " + first.sendBack + ", " + fmt.Sprintf(c.result, first.ids[0], "~18 degrees")
		second := c.want(said{thinking: "Good.", text: "It is mild, and dry."}, turns, c.tools())
		if second.prompt != wantPrompt || second.cached < first.prompt/2 {
			c.t.Errorf("%d tokens of which %d were cached; want %d, after %d", second.prompt, second.cached, wantPrompt, first.prompt)
		}
	})
}

func TestChoiceOfTools(t *testing.T) {
	s := scripted(t, chattest.Script{Template: chattest.JSON, Text: jsonWeather + "\n" + jsonLamp, Cued: map[byte]string{'~': "No need."}})
	eachClient(t, s, func(c client) {
		both := c.want(said{calls: weatherCall + lampCall}, question, c.tools())
		if len(both.ids) != 2 || both.ids[0] == both.ids[1] {
			c.t.Errorf("the ids are %q", both.ids)
		}
		c.want(said{calls: weatherCall}, question, c.tools(), c.oneCall)
		c.want(said{calls: lampCall}, question, c.tools(), c.named)
		if got := c.ask(question, c.tools(), c.none); got.calls != "" {
			c.t.Errorf("with none: %+v", got.said)
		}
		const unwilling = `{"role": "user", "content": "~"}`
		onlyLamp := `"tools": [` + fmt.Sprintf(c.tool, "lamp", lampSchema) + "]"
		c.want(said{text: "No need."}, unwilling, onlyLamp)
		c.want(said{calls: lampCall}, unwilling, onlyLamp, c.required)
	})
}

// Wherever the limit falls, no client may get a call that the model did not finish as if it had.
func TestCutCall(t *testing.T) {
	eachClient(t, scripted(t, chattest.Script{Template: chattest.JSON, Text: jsonWeather}), func(c client) {
		for limit := 1; ; limit += 2 {
			got := c.ask(question, c.tools(), fmt.Sprintf("%q: %d", c.limit, limit))
			if !got.cutShort {
				if got.calls != weatherCall || limit < 9 {
					c.t.Errorf("within %d tokens: %+v", limit, got.said)
				}
				return
			}
			leftOpen := c.stream && !strings.HasSuffix(got.calls, "}\n")
			if got.calls != "" && got.calls != weatherCall && !leftOpen {
				c.t.Errorf("cut at %d tokens: %+v", limit, got.said)
			}
		}
	})
}

func TestSchemaAndEffort(t *testing.T) {
	s := scripted(t, chattest.Script{Template: chattest.XML, Text: "Hm, well.\n</think>\n\nSurely."})
	eachClient(t, s, func(c client) {
		const thinks = `"chat_template_kwargs": {"enable_thinking": true}`
		c.want(said{thinking: "Hm, well.", text: "7"}, question, thinks, fmt.Sprintf(c.schema, `{"const": 7}`))
		prompts := map[int]bool{}
		for _, effort := range []string{"low", "medium", "max"} {
			prompts[c.want(said{thinking: "Hm, well.", text: "Surely."}, question, fmt.Sprintf(c.effort, effort)).prompt] = true
		}
		if len(prompts) != 3 {
			c.t.Errorf("three efforts give the prompts %v", prompts)
		}
	})
}

// Each group of requests says one thing in several ways.
func TestFormsOfAConversation(t *testing.T) {
	s := scripted(t, agent)
	chat, responses, messages := protocols[0], protocols[1], protocols[2]
	type request struct {
		protocol
		turns, more string
	}
	const call = `{"id": "1", "type": "function", "function": {"name": "lamp", "arguments": "{\"on\": true}"}}`
	const thought = `{"role": "assistant", "content": null, "reasoning_content": "Hm, hm", "tool_calls": [` + call + `]}`
	const afterThought = `{"type": "function_call", "call_id": "1", "name": "lamp", "arguments": "{\"on\":true}"},
		{"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "Error: no bulb"}]}`
	seen := map[int]bool{}
	for _, group := range [][]request{{
		{chat, `{"role": "system", "content": "Be\nbrief."}, ` + question, `"n": 1`},
		{chat, `{"role": "developer", "content": [{"type": "text", "text": "Be\nbrief.", "prompt_cache_breakpoint": {"mode": "explicit"}}]}, ` + question,
			`"prompt_cache_options": {"ttl": "30m"}, "tools": [], "tool_choice": "auto"`},
		{responses, "", `"input": "Will it rain?", "instructions": "Be\nbrief."`},
		{responses, `{"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be"}, {"type": "input_text", "text": "brief."}]}, ` + question,
			`"tools": [{"type": "web_search"}], "store": false, "text": {"verbosity": "low"}, "client_metadata": {}`},
		{messages, question, `"system": "Be\nbrief.", "tools": [{"type": "web_search_20250305", "name": "web_search"}], "context_management": {}`},
		{messages, question, `"thinking": {"type": "adaptive"}, "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
			{"type": "text", "text": "Be", "cache_control": {"type": "ephemeral"}}, {"type": "text", "text": "brief."}]`},
	}, {
		{chat, question, `"reasoning_effort": "none"`},
		{messages, question, `"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}`},
	}, {
		{chat, question + `, {"role": "assistant", "content": "It may"}`, `"continue_final_message": true, "add_generation_prompt": false`},
		{messages, question + `, {"role": "assistant", "content": "It may"}`, `"metadata": {}`},
	}, {
		{chat, question + ", " + thought + `, {"role": "tool", "tool_call_id": "1", "content": "Error: no bulb"}`, `"n": 1`},
		{responses, question + `, {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm, hm"}], "encrypted_content": "gAAAA"}, ` + afterThought, `"store": false`},
		{responses, question + `, {"type": "reasoning", "summary": [], "encrypted_content": "` + seal("Hm, hm") + `"}, ` + afterThought, `"store": false`},
		{messages, question + `, {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm, hm", "signature": "x"}]},
			{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "lamp", "input": {"on": true}}]},
			{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "is_error": true, "content": [{"type": "text", "text": "no bulb"}]}]}`, `"metadata": {}`},
	}} {
		want := 0
		for _, r := range group {
			body := r.body(r.turns, r.more, fmt.Sprintf("%q: 1", r.limit))
			got := r.hear(t, s, body, false).prompt
			if want == 0 && !seen[got] {
				want = got
				seen[got] = true
			}
			if got != want {
				t.Errorf("%s gives %d tokens, want %d", body, got, want)
			}
			if r.path == messagesPath && s.text(t, 200, countPath+"?beta=true", body) != fmt.Sprintf(`{"input_tokens":%d}`+"\n", want) {
				t.Errorf("%s is not counted as %d tokens", body, want)
			}
		}
	}
}

func TestThinkingComesBackSealed(t *testing.T) {
	p := protocols[1]
	got := p.hear(t, scripted(t, agent), p.body(question), true)
	if !strings.Contains(got.sendBack, `"encrypted_content":"`+seal(got.thinking)+`"`) || got.thinking == "" {
		t.Error(got.sendBack)
	}
}

func TestStopSequence(t *testing.T) {
	s, p := scripted(t, agent), protocols[2]
	for _, stream := range []bool{false, true} {
		got := p.hear(t, s, p.body(`{"role": "user", "content": "~"}`, `"stop_sequences": ["Good", ", and"]`), stream)
		if got.said != (said{thinking: "Good.", text: "It is mild"}) || got.end != "stop_sequence, and" {
			t.Errorf("%+v", got)
		}
	}
}

// Clients take stop_sequence for one of their own.
func TestATurnThatEndsInTextIsNoStopSequence(t *testing.T) {
	const template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n\n{% endfor %}{{ 'assistant:\n' if add_generation_prompt }}"
	eachClient(t, scripted(t, chattest.Script{Template: template, Text: "It is mild.\n\nuser: And later?"}), func(c client) {
		c.want(said{text: "It is mild."}, question)
	})
}

func TestBadConversationsNameTheirField(t *testing.T) {
	s := scripted(t, agent)
	hugeSchema := `{"type": "object", "title": "` + strings.Repeat("a", 1<<20) + `"}`
	for i, cases := range []map[string]string{{
		`"tools": [{"type": "custom"}]`:                      "tools[0].type",
		`"tools": [{"type": "function", "function": {}}]`:    "tools[0].function.name",
		`"tool_choice": {"type": "function", "function": 5}`: "tool_choice.function",
		`"continue_final_message": true`:                     "continue_final_message",
		`"add_generation_prompt": false`:                     "add_generation_prompt",

		`"messages": [{"role": "tool", "content": "x"}]`: "messages[0].tool_call_id",
		`"messages": [` + question + `, {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{"}}]}]`: "messages[1].tool_calls[0].function.arguments",
	}, {
		`"previous_response_id": "resp_1"`:                                  "previous_response_id: this server keeps no responses; set store: false",
		`"background": true`:                                                "background",
		`"input": [{"type": "item_reference", "id": "msg_1"}]`:              "input[0]: this server keeps no responses; set store: false",
		`"input": [{"type": "computer_call"}]`:                              "input[0].type",
		`"input": [{"role": "user", "content": [{"type": "input_image"}]}]`: "input[0].content[0].type",
	}, {
		`"max_tokens": null`:            "max_tokens",
		`"thinking": {"type": "maybe"}`: "thinking.type",
		`"stop_sequences": [""]`:        "stop_sequences",
		`"messages": [{"role": "user", "content": [{"type": "image"}]}]`:                             "messages[0].content[0].type",
		`"messages": [{"role": "user", "content": "` + strings.Repeat("a", chattest.Context) + `"}]`: "prompt is too long: 82",
	}} {
		p := protocols[i]
		tool := [...]string{"tools[1].function", "tools[1]", "tools[1]"}[i]
		twoTools := func(name, schema string) string {
			return `"tools": [` + fmt.Sprintf(p.tool, "lamp", lampSchema) + ", " + fmt.Sprintf(p.tool, name, schema) + "]"
		}
		cases[twoTools("lamp", lampSchema)] = tool + ".name"
		cases[twoTools("big", hugeSchema)] = tool + [...]string{".parameters", ".parameters", ".input_schema"}[i]
		cases[`"chat_template_kwargs": {"x": [`+strings.Repeat("1,", maxValues)+`1]}`] = "chat_template_kwargs.x"
		cases[p.named] = "tool_choice"
		cases[p.required] = "tool_choice"
		cases[fmt.Sprintf(`%q: []`, p.turns)] = p.turns
		cases[fmt.Sprintf(p.effort, "vast")] = [...]string{"reasoning_effort", "reasoning.effort", "output_config.effort"}[i]
		cases[fmt.Sprintf(p.schema, `{"not": {}}`)] = [...]string{"response_format.json_schema.schema", "text.format.schema", "output_config.format.schema"}[i]
		cases[fmt.Sprintf(`%q: [%s, `+p.result+`]`, p.turns, question, "unknown", "x")] =
			[...]string{"messages[1].tool_call_id", "input[1].call_id", "messages[1].content[0].tool_use_id"}[i]
		for fields, want := range cases {
			if !strings.Contains(want, ":") {
				want += ": "
			}
			if e := s.call(t, 400, p.path, streaming(p.body(question, fields))).Error; !strings.HasPrefix(e.Message, want) || e.Type != "invalid_request_error" {
				t.Errorf("%s %.150s: %+v, want %q", p.path, fields, e, want)
			}
		}
	}
}

// Punctuation in a string is no value, so a call may hold a large file.
func TestValuesInArguments(t *testing.T) {
	s := scripted(t, agent)
	commas := strings.Repeat("1,", maxValues)
	withInput := func(input string) string {
		return protocols[2].body(question + `, {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": ` + input + `}]}, ` + question)
	}
	s.text(t, 200, countPath, withInput(`{"a": "\"`+commas+`"}`))
	testkit.WantError(t, errors.New(s.call(t, 400, countPath, withInput(`{"a": [`+commas+`1]}`)).Error.Message), "messages[1].content[0].input", "limit")
}

func TestAnthropicErrors(t *testing.T) {
	s := start(t, scriptedModel(t, agent), Options{APIKey: "secret", MaxBody: 200})
	body := protocols[2].body(question)
	s.text(t, 200, messagesPath, body, "x-api-key", "secret")
	for _, test := range []struct {
		status                int
		kind, path, body, key string
	}{
		{401, "authentication_error", messagesPath, body, "wrong"},
		{404, "not_found_error", messagesPath + "/batches", body, "secret"},
		{413, "request_too_large", countPath, body + strings.Repeat(" ", 200), "secret"},
	} {
		got := s.call(t, test.status, test.path, test.body, "x-api-key", test.key)
		if got.Type != "error" || got.Error.Type != test.kind || got.Error.Message == "" {
			t.Errorf("%d: %+v", test.status, got)
		}
	}
}

// FuzzRequest takes bodies as far as the scheduler, where a client that has gone ends them.
func FuzzRequest(f *testing.F) {
	for _, p := range protocols {
		f.Add([]byte(p.body(question, p.tools(), p.named, fmt.Sprintf(p.effort, "low"), `"stop": ["a"], "seed": -1, "logit_bias": {"5": 1}`)))
		f.Add([]byte(p.body(question+", "+fmt.Sprintf(p.result, "1", "x"), fmt.Sprintf(p.schema, lampSchema), `"stream": true`)))
	}
	f.Add([]byte(`{"messages": [{"role": "assistant", "content": [{"type": "text", "text": "a"}], "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}]}`))
	f.Add([]byte(`{"max_tokens": 1, "system": [], "messages": [{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]}]}`))
	f.Add([]byte(`{"input": [{"type": "reasoning", "encrypted_content": "base64:YQ=="}, {"type": "function_call", "call_id": "1", "name": "f", "arguments": ""}]}`))
	f.Add([]byte(`{"prompt": [[1], "a"], "echo": true, "logprobs": 1, "max_tokens": 0, "n": 2}`))
	f.Add([]byte(`{"input": [1], "dimensions": 2}`))
	f.Add([]byte(`{"content": "é", "with_pieces": true}`))
	f.Add([]byte(`{"tokens": [1, 200]}`))
	s := testkit.Must(New(scriptedModel(f, agent), Options{Guarded: true}))
	gone, leave := context.WithCancel(f.Context())
	leave()
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, route := range routes {
			if route.post == nil {
				continue
			}
			x := newExchange(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodPost, route.path, nil), route, 0)
			err := route.post(s, x, parseBody(body))
			if err != nil && !errors.Is(err, context.Canceled) && explain(err).status != http.StatusBadRequest {
				t.Errorf("%s: %v is not a 400", route.path, err)
			}
		}
	})
}

// A client that was streamed half a call answers it with an error, and sends both with all that follows.
func TestACutCallMayBeSentBack(t *testing.T) {
	s := scripted(t, agent)
	const (
		call   = `"name": "weather", "arguments": "{\"city\": \"Zü"`
		output = `{"type": "function_call_output", "call_id": "1", "output": "It is not JSON."}`
		retry  = `{"role": "user", "content": "~Try again."}`
	)
	for _, c := range []struct{ path, turns string }{
		{chatPath, `"messages": [` + question + `, {"role": "assistant", "tool_calls": [{"id": "1", "function": {` + call + `}}]},
			{"role": "tool", "tool_call_id": "1", "content": "It is not JSON."}`},
		{responsesPath, `"input": [` + question + `, {"type": "function_call", "call_id": "1", ` + call + `}, ` + output},
		{responsesPath, `"input": [` + question + `, {"type": "function_call", "call_id": "1", "status": "incomplete", ` + call + `}, ` + output},
	} {
		if got := s.text(t, 200, c.path, "{"+c.turns+", "+retry+"]}"); !strings.Contains(got, "It is mild, and dry.") {
			t.Errorf("%s gives %s", c.turns, got)
		}
	}
}

func TestAChunkHasTheLogprobsOfItsText(t *testing.T) {
	s := scripted(t, chattest.Script{Template: chattest.JSON, Text: "<think>Rain, perhaps.</think>It is mild, and dry."})
	var tokens string
	stream := s.text(t, 200, chatPath, `{"stream": true, "logprobs": true, "messages": [`+question+`]}`)
	testkit.Check(t, readEvents(strings.NewReader(stream), func(chunk answer) {
		c := chunk.Choices[0]
		var own string
		for _, entry := range c.Logprobs.Content {
			own += entry.Token
		}
		if text := c.Delta.Reasoning + c.Delta.Content; text != "" && text != own {
			t.Errorf("the chunk with %q has the logprobs of %q", text, own)
		}
		tokens += own
	}))
	if tokens != "<think>Rain, perhaps.</think>It is mild, and dry." {
		t.Errorf("the logprobs are those of %q", tokens)
	}
}
