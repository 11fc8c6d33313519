package server

import (
	"encoding/base64"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// This file reads a request to OpenAI's /v1/responses. Its clients add fields often, so unknown ones are ignored.

const keepsNothing = "this server keeps no responses; set store: false, and send the whole conversation in input"

// A responsesRequest also has what its answer repeats.
type responsesRequest struct {
	*chatRequest
	instructions string
	cutCalls     map[string]bool // by id; a limit ended them, so they are left out, with any result
}

func (s *Server) readResponses(f fields) responsesRequest {
	c := responsesRequest{chatRequest: s.newChatRequest(f, "input"), cutCalls: map[string]bool{}}
	for _, name := range []string{"previous_response_id", "conversation", "prompt"} {
		if f.has(name) {
			f.fail(name, keepsNothing)
		}
	}
	if string(f.takeRaw("background")) == "true" {
		f.fail("background", keepsNothing)
	}
	f.only("top_logprobs", "0")
	takeLimit(f, "max_output_tokens", &c.MaxTokens)
	c.takeEffort(f.takeObject("reasoning"), "effort")
	c.readFormat(f.takeObject("text").takeObject("format"))

	c.takeToolChoice(f)
	for tool := range f.takeObjects("tools") {
		tool.require("type")
		if tool.takeString("type") == "function" { // the others are run by OpenAI, or are not called with JSON
			c.addTool(tool, "parameters")
		}
	}

	c.instructions = f.takeString("instructions")
	if c.instructions != "" {
		c.addTurn(f.object("instructions", nil), llm.Turn{Role: "system", Content: c.instructions})
	}
	turnsBefore := len(c.Turns)
	if f.isString("input") {
		c.addTurn(f.object("input", nil), llm.Turn{Role: "user", Content: f.takeString("input")})
	}
	for item := range f.takeObjects("input") {
		c.readItem(item)
	}
	c.settle()
	if len(c.Turns) == turnsBefore {
		f.fail("input", "a string or at least one item is required")
	}
	return c
}

func (c responsesRequest) readItem(item fields) {
	kind := item.takeString("type")
	switch {
	case kind == "item_reference", kind == "" && item.has("id") && !item.has("role"):
		item.fail("", keepsNothing)
	case kind == "message", kind == "":
		role := item.takeOneOf("role", "system", "developer", "user", "assistant")
		item.require("content")
		content := joinLines(takeParts(item, "content", "input_text", "output_text")...)
		if role == "assistant" {
			c.addToAnswer(item, "", content)
		} else {
			c.addTurn(item, llm.Turn{Role: role, Content: content})
		}
	case kind == "reasoning":
		c.addToAnswer(item, takeThinking(item), "")
	case kind == "function_call":
		item.require("call_id")
		id := item.takeString("call_id")
		c.cutCalls[id] = item.takeString("status") == "incomplete"
		if !c.cutCalls[id] {
			c.addCall(item, id, "arguments")
		}
	case kind == "function_call_output" && c.cutCalls[item.peekString("call_id")]:
	case kind == "function_call_output":
		item.require("output")
		c.addResult(item, "call_id", joinLines(takeParts(item, "output", "input_text", "output_text")...))
	default:
		item.fail("type", "%.80q is not implemented; message, reasoning, function_call and function_call_output are", kind)
	}
}

// takeThinking returns the text of a reasoning item, from wherever the client has kept it.
func takeThinking(item fields) string {
	if text := joinLines(takeParts(item, "content", "reasoning_text", "text")...); text != "" {
		return text
	}
	if text, ours := unseal(item.takeString("encrypted_content")); ours {
		return text
	}
	return joinLines(takeParts(item, "summary", "summary_text")...)
}

// sealPrefix marks an encrypted_content as this server's. It hides nothing, but some clients send back no other thinking.
const sealPrefix = "base64:"

func seal(thinking string) string {
	return sealPrefix + base64.StdEncoding.EncodeToString([]byte(thinking))
}

func unseal(sealed string) (thinking string, ours bool) {
	encoded, ours := strings.CutPrefix(sealed, sealPrefix)
	text, err := base64.StdEncoding.DecodeString(encoded)
	return string(text), ours && err == nil
}
