package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
	"github.com/tritfmt/tritfmt/llm"
)

const maxTopLogprobs = 20 // as at OpenAI

// A generation is what a request to either kind of completion asks for, but for its prompt.
type generation struct {
	llm.Request
	stream, streamUsage bool
	logprobs            bool
}

// ignoreLabels drops the fields that only say who asks, or how OpenAI is to bill and keep the request.
// There is one model, so its name is among them.
func ignoreLabels(f fields) {
	f.ignore("model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_prompt")
}

// readGeneration takes the fields that both kinds have.
func readGeneration(f fields, defaults llm.Request) generation {
	g := generation{Request: defaults}
	ignoreLabels(f)
	f.only("n", "1")
	f.only("presence_penalty", "0")
	f.only("frequency_penalty", "0")
	f.only("logit_bias", "{}")

	takeWithin(f, "max_tokens", &g.MaxTokens, 1, math.MaxInt32)
	takeWithin(f, "temperature", &g.Temperature, 0, math.MaxFloat32)
	takeWithin(f, "top_k", &g.TopK, -1, math.MaxInt32)
	g.TopK = max(g.TopK, 0) // vLLM's clients say -1 for off
	if takeWithin(f, "top_p", &g.TopP, 0, 1) {
		g.TopP = max(g.TopP, math.SmallestNonzeroFloat64) // here 0 keeps one token, but in llm it keeps all
	}
	takeWithin(f, "min_p", &g.MinP, 0, 1)
	takeWithin(f, "repeat_penalty", &g.RepeatPenalty, 1e-6, 1e6)
	takeWithin(f, "repetition_penalty", &g.RepeatPenalty, 1e-6, 1e6)
	f.take("ignore_eos", &g.IgnoreEnd)
	g.Seed = rand.Uint64()
	f.take("seed", (*seed)(&g.Seed))
	if f.take("stop", (*stops)(&g.Stop)); slices.Contains(g.Stop, "") {
		f.fail("stop", "a stop string cannot be empty")
	}
	g.Schema = readFormat(f.inner("response_format"))

	f.take("stream", &g.stream)
	options := f.inner("stream_options")
	options.take("include_usage", &g.streamUsage)
	options.ignore("include_obfuscation")
	options.finish()
	return g
}

// A seed is any 64 bits, with a sign or without.
type seed uint64

func (s *seed) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64)
	if *s = seed(n); err == nil {
		return nil
	}
	var signed int64
	err = pyjson.Unmarshal(text, &signed)
	*s = seed(signed)
	return err
}

// stops is one string or a list of them.
type stops []string

func (s *stops) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '"':
		*s = stops{string(pyjson.Unquote(text))}
		return nil
	case '[':
		*s = stops{} // an empty list turns off the model's own
		return pyjson.Unmarshal(text, (*[]string)(s))
	}
	return pyjson.Mismatch(text, "a string or a list of strings")
}

// readFormat returns the schema of a response_format, or nil for plain text.
func readFormat(f fields) (schema json.RawMessage) {
	kind := "text"
	if len(f.members) > 0 && !f.take("type", &kind) {
		f.fail("type", "this is required")
	}
	switch kind {
	case "text":
	case "json_object":
		schema = []byte(`{"type":"object"}`)
	case "json_schema":
		inner := f.inner("json_schema")
		if inner.ignore("name", "description", "strict"); !inner.take("schema", &schema) {
			inner.fail("schema", "this is required")
		}
		inner.finish()
	default:
		f.fail("type", "%.80q is not text, json_object or json_schema", kind)
	}
	f.finish()
	return schema
}

// An input is a text or its token ids.
type input struct {
	text string
	ids  []int
}

func (in *input) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '"':
		return pyjson.Unmarshal(text, &in.text)
	case '[':
		if err := pyjson.Unmarshal(text, &in.ids); err != nil || len(in.ids) > 0 {
			return err
		}
	}
	return pyjson.Mismatch(text, "a string or a list of at least one token id")
}

// takeInputs reads a field that is an input, or a list of them.
func takeInputs(f fields, name string) (inputs []input) {
	var value json.RawMessage
	if !f.take(name, &value) {
		f.fail(name, "this is required")
		return nil
	}
	if inside := bytes.TrimSpace(value[1:]); value[0] != '[' || inside[0] != '"' && inside[0] != '[' {
		inputs = make([]input, 1)
		f.decode(name, value, &inputs[0])
		return inputs
	}
	f.decodeList(name, value, &inputs)
	return inputs
}

func takeMessages(f fields) (messages []llm.Message) {
	var value json.RawMessage
	var list []json.RawMessage
	if f.take("messages", &value) {
		f.decodeList("messages", value, &list)
	}
	if len(list) == 0 {
		f.fail("messages", "at least one is required")
	}
	for i := 0; i < len(list) && f.firstError() == nil; i++ {
		messages = append(messages, readMessage(f.object(fmt.Sprintf("messages[%d]", i), list[i])))
	}
	return messages
}

func readMessage(f fields) (m llm.Message) {
	switch f.take("role", &m.Role); m.Role {
	case "system", "user", "assistant":
	case "developer":
		m.Role = "system"
	default:
		f.fail("role", "%.80q is not implemented; system, developer, user and assistant are", m.Role)
	}
	// A client may send back an answer as it came. Chat templates leave out earlier thinking, and names.
	f.ignore("name", "reasoning_content", "reasoning", "refusal", "annotations", "parsed")
	f.only("tool_calls", "[]")

	var content json.RawMessage
	switch present := f.take("content", &content); {
	case !present && m.Role != "assistant":
		f.fail("content", "this is required")
	case !present:
	case content[0] == '[':
		m.Content = joinParts(f, content)
	default:
		f.decode("content", content, &m.Content)
	}
	f.finish()
	return m
}

func joinParts(message fields, list json.RawMessage) string {
	var parts []json.RawMessage
	var joined strings.Builder
	message.decodeList("content", list, &parts)
	for i := 0; i < len(parts) && message.firstError() == nil; i++ {
		f := message.object(fmt.Sprintf("content[%d]", i), parts[i])
		var kind, text string
		if f.take("type", &kind); kind != "text" {
			f.fail("type", "%.80q is not implemented; text is", kind)
		} else if !f.take("text", &text) {
			f.fail("text", "this is required")
		}
		f.ignore("cache_control")
		f.finish()
		joined.WriteString(text)
	}
	return joined.String()
}

// takeThinking reads the switch for thinking, under either of its names. nil leaves it to the template.
func takeThinking(f fields) (thinking *bool) {
	if _, present := f.members["reasoning_effort"]; present {
		f.only("reasoning_effort", `"none"`)
		thinking = new(bool)
	}
	arguments := f.inner("chat_template_kwargs")
	arguments.take("enable_thinking", &thinking)
	arguments.finish()
	return thinking
}
