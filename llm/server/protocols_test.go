package server

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// This file has a client for each protocol of chats. They check the form of what comes back, and give it one shape.

const (
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
	countPath     = "/v1/messages/count_tokens"
)

// said is what a model answered.
type said struct {
	thinking, text string
	calls          string // each as its name and its arguments, one to a line
	cutShort       bool
}

type heard struct {
	said
	end            string // in the protocol's words
	ids            []string
	prompt, cached int
	sendBack       string // the turn, as items of a later request
}

func (h *heard) addCall(id, name, arguments string) {
	var value any
	if json.Unmarshal([]byte(arguments), &value) == nil {
		arguments = toJSON(value)
	}
	h.ids = append(h.ids, id)
	h.calls += name + arguments + "\n"
}

type protocol struct {
	path         string
	turns, limit string // the names of those fields
	tool         string // a format for a name and a schema
	result       string // a format for an id and a text
	required     string // the fields for each choice of tool
	none         string
	named        string
	oneCall      string
	schema       string    // a format for the field that asks for JSON
	effort       string    // and for the one that says how long to think
	ends         [2]string // for text and for calls
	hear         func(t *testing.T, s *running, body string, stream bool) heard
}

var protocols = []protocol{{
	path: chatPath, turns: "messages", limit: "max_tokens", hear: hearChat, ends: [2]string{"stop", "tool_calls"},
	tool:     `{"type": "function", "function": {"name": %q, "description": "Helps.", "parameters": %s, "strict": true}}`,
	result:   `{"role": "tool", "tool_call_id": %q, "content": %q}`,
	required: `"tool_choice": "required"`,
	none:     `"tool_choice": "none"`,
	named:    `"tool_choice": {"type": "function", "function": {"name": "lamp"}}`,
	oneCall:  `"parallel_tool_calls": false`,
	schema:   `"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": %s}}`,
	effort:   `"reasoning_effort": %q`,
}, {
	path: responsesPath, turns: "input", limit: "max_output_tokens", hear: hearResponse, ends: [2]string{"completed", "completed"},
	tool:     `{"type": "function", "name": %q, "description": "Helps.", "parameters": %s, "strict": false}`,
	result:   `{"type": "function_call_output", "call_id": %q, "output": %q}`,
	required: `"tool_choice": "required"`,
	none:     `"tool_choice": "none"`,
	named:    `"tool_choice": {"type": "function", "name": "lamp"}`,
	oneCall:  `"parallel_tool_calls": false`,
	schema:   `"text": {"format": {"type": "json_schema", "name": "x", "schema": %s}}`,
	effort:   `"reasoning": {"effort": %q}`,
}, {
	path: messagesPath, turns: "messages", limit: "max_tokens", hear: hearMessage, ends: [2]string{"end_turn", "tool_use"},
	tool:     `{"name": %q, "description": "Helps.", "input_schema": %s}`,
	result:   `{"role": "user", "content": [{"type": "tool_result", "tool_use_id": %q, "content": %q}]}`,
	required: `"tool_choice": {"type": "any"}`,
	none:     `"tool_choice": {"type": "none"}`,
	named:    `"tool_choice": {"type": "tool", "name": "lamp"}`,
	oneCall:  `"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}`,
	schema:   `"output_config": {"format": {"type": "json_schema", "schema": %s}}`,
	effort:   `"output_config": {"effort": %q}`,
}}

// body returns a request. Of two equal keys the last counts, so more may replace anything.
func (p protocol) body(turns string, more ...string) string {
	fields := append([]string{fmt.Sprintf(`"model": "any", %q: 400, %q: [%s]`, p.limit, p.turns, turns)}, more...)
	return "{" + strings.Join(fields, ", ") + "}"
}

func streaming(body string) string { return `{"stream": true, ` + body[1:] }

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func hearChat(t *testing.T, s *running, body string, stream bool) (h heard) {
	var a answer
	if stream {
		a = s.streamed(t, chatPath, body)
	} else {
		a = s.call(t, 200, chatPath, body)
	}
	m := a.Choices[0].Message
	h.thinking, h.text = m.Reasoning, m.Content
	h.end = a.Choices[0].Finish
	h.cutShort = h.end == "length"
	h.prompt, h.cached = a.Usage.Prompt, a.Usage.Details.Cached
	for _, call := range m.Calls {
		h.addCall(call.ID, call.Function.Name, call.Function.Arguments)
	}
	h.sendBack = toJSON(m)
	return h
}

// namedEvents returns the data of a stream's events, and their names with a space after each.
func namedEvents(t *testing.T, stream string) (data []string, names string) {
	for event := range strings.SplitSeq(strings.TrimSuffix(stream, "\n\n"), "\n\n") {
		parts := regexp.MustCompile(`^event: (\S+)\ndata: (.*)$`).FindStringSubmatch(event)
		if parts == nil || decode[struct{ Type string }](t, parts[2]).Type != parts[1] {
			t.Fatalf("%q is not an event that has its type as its name", event)
		}
		data = append(data, parts[2])
		names += parts[1] + " "
	}
	return data, names
}

func wantOrder(t *testing.T, names, pattern string) {
	if !regexp.MustCompile("^" + pattern + "$").MatchString(names) {
		t.Fatalf("the events are out of order: %s", names)
	}
}

type responseItem struct {
	ID, Type, Status, Name, Arguments string
	CallID                            string `json:"call_id"`
	Content                           []struct{ Text string }
}

func (item responseItem) filling() string {
	if len(item.Content) > 0 {
		return item.Content[0].Text
	}
	return item.Arguments
}

func hearResponse(t *testing.T, s *running, body string, stream bool) (h heard) {
	var text string
	if stream {
		text = joinResponse(t, s.text(t, 200, responsesPath, streaming(body)))
	} else {
		text = s.text(t, 200, responsesPath, body)
	}
	whole := decode[struct {
		Status     string
		Incomplete struct{ Reason string } `json:"incomplete_details"`
		Output     json.RawMessage
		Usage      struct {
			Input   int `json:"input_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"input_tokens_details"`
		}
	}](t, text)
	h.end = whole.Status
	h.cutShort = h.end == "incomplete" && whole.Incomplete.Reason == "max_output_tokens"
	h.prompt, h.cached = whole.Usage.Input, whole.Usage.Details.Cached
	h.sendBack = string(whole.Output[1 : len(whole.Output)-1])
	for _, item := range decode[[]responseItem](t, string(whole.Output)) {
		switch item.Type {
		case "reasoning":
			h.thinking += item.filling()
		case "message":
			h.text += item.filling()
		default:
			if json.Valid([]byte(item.Arguments)) != (item.Status == "completed") {
				t.Errorf("the status is wrong: %+v", item)
			}
			h.addCall(item.CallID, item.Name, item.Arguments)
		}
	}
	return h
}

// joinResponse returns the response that ends a stream, having checked that the events before it build the same.
func joinResponse(t *testing.T, stream string) (last string) {
	data, names := namedEvents(t, stream)
	const (
		text = `content_part.added (\w+_text.delta )+\w+_text.done content_part.done `
		call = `(function_call_arguments.delta )*(function_call_arguments.done )?`
	)
	names = strings.NewReplacer("response.in_progress ", "", "response.", "").Replace(names)
	wantOrder(t, names, `created (output_item.added (`+text+`|`+call+`)output_item.done )*(completed|incomplete) `)
	var done []responseItem
	var id, filling string
	for i, text := range data {
		e := decode[struct {
			Type, Delta string
			Sequence    int    `json:"sequence_number"`
			Index       int    `json:"output_index"`
			ItemID      string `json:"item_id"`
			Item        responseItem
			Response    json.RawMessage
		}](t, text)
		switch {
		case e.Sequence != i:
			t.Fatalf("event %d is %s", i, text)
		case e.Response != nil:
			last = string(e.Response)
		case e.Index != len(done):
			t.Fatalf("after %d items comes %s", len(done), text)
		case e.Type == "response.output_item.added":
			id, filling = e.Item.ID, e.Item.filling()
		case e.ItemID+e.Item.ID != id:
			t.Fatalf("in item %s comes %s", id, text)
		case e.Type != "response.output_item.done":
			filling += e.Delta
		case e.Item.filling() != filling:
			t.Fatalf("the deltas are %q, but then comes %s", filling, text)
		default:
			done = append(done, e.Item)
		}
	}
	if output := decode[struct{ Output []responseItem }](t, last).Output; len(output)+len(done) > 0 && !reflect.DeepEqual(output, done) {
		t.Fatalf("the items were %+v, but the output is %+v", done, output)
	}
	return last
}

type messageBlock struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Thinking  string          `json:"thinking,omitempty"`
	Signature string          `json:"signature,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
}

type wholeMessage struct {
	Content      []messageBlock
	StopReason   string `json:"stop_reason"`
	StopSequence string `json:"stop_sequence"`
	Usage        struct {
		Input  int `json:"input_tokens"`
		Cached int `json:"cache_read_input_tokens"`
	}
}

func hearMessage(t *testing.T, s *running, body string, stream bool) (h heard) {
	var whole wholeMessage
	if stream {
		whole = joinMessage(t, s.text(t, 200, messagesPath, streaming(body)))
	} else {
		whole = decode[wholeMessage](t, s.text(t, 200, messagesPath, body))
	}
	h.end = whole.StopReason + whole.StopSequence
	h.cutShort = h.end == "max_tokens"
	h.prompt, h.cached = whole.Usage.Input+whole.Usage.Cached, whole.Usage.Cached
	for _, b := range whole.Content {
		h.thinking += b.Thinking
		h.text += b.Text
		if b.Type == "tool_use" {
			h.addCall(b.ID, b.Name, string(b.Input))
		}
		if b.Type == "thinking" && b.Signature == "" {
			t.Error("a thought has no signature")
		}
	}
	if !h.cutShort {
		h.sendBack = toJSON(object{"role": "assistant", "content": whole.Content})
	}
	return h
}

func joinMessage(t *testing.T, stream string) (whole wholeMessage) {
	data, names := namedEvents(t, stream)
	names = strings.ReplaceAll(names, "ping ", "")
	wantOrder(t, names, `message_start (content_block_start (content_block_delta )*content_block_stop )*message_delta message_stop `)
	for _, text := range data {
		e := decode[struct {
			Type  string
			Index int
			Block messageBlock `json:"content_block"`
			Delta struct {
				messageBlock
				wholeMessage
				JSON string `json:"partial_json"`
			}
		}](t, text)
		switch e.Type {
		case "content_block_start":
			e.Block.Input = nil
			whole.Content = append(whole.Content, e.Block)
		case "content_block_delta":
			b := &whole.Content[e.Index]
			b.Text += e.Delta.Text
			b.Thinking += e.Delta.Thinking
			b.Signature += e.Delta.Signature
			b.Input = append(b.Input, e.Delta.JSON...)
		case "message_delta":
			whole.StopReason, whole.StopSequence = e.Delta.StopReason, e.Delta.StopSequence
			whole.Usage = decode[wholeMessage](t, text).Usage
		}
	}
	return whole
}
