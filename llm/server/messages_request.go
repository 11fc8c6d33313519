package server

import (
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// This file reads a request to Anthropic's /v1/messages. Its clients add fields often, so unknown ones are ignored.

func (s *Server) readMessages(f fields) *chatRequest {
	c := s.newChatRequest(f, "messages")
	takeLimit(f, "max_tokens", &c.MaxTokens)
	takeStops(f, "stop_sequences", &c.Stop)
	output := f.takeObject("output_config")
	c.takeEffort(output, "effort")
	c.readFormat(f.takeObject("output_format"))
	c.readFormat(output.takeObject("format"))
	if f.has("thinking") {
		thinks := f.takeObject("thinking").takeOneOf("type", "enabled", "adaptive", "disabled") != "disabled"
		c.Thinking = &thinks
		if !thinks {
			c.Effort = ""
		}
	}

	for tool := range f.takeObjects("tools") {
		if kind := tool.takeString("type"); kind == "" || kind == "custom" { // only Anthropic knows the others' schemas
			c.addTool(tool, "input_schema")
		}
	}
	if f.has("tool_choice") {
		c.readAnthropicChoice(f.takeObject("tool_choice"))
	}

	if system := takeSystem(f); system != "" {
		c.addTurn(f.object("system", nil), llm.Turn{Role: "system", Content: system})
	}
	turnsBefore := len(c.Turns)
	for message := range f.takeObjects("messages") {
		c.readAnthropicMessage(message)
	}
	c.settle()
	if len(c.Turns) == turnsBefore {
		f.fail("messages", "at least one is required")
	}
	// In this protocol, a last message of the assistant's is the start of the answer.
	c.Continue = c.endsWithAssistant()
	c.origins["Continue"] = c.origins[c.lastTurn()]
	return c
}

func (c *chatRequest) readAnthropicChoice(choice fields) {
	choice.take("disable_parallel_tool_use", &c.OneCall)
	switch choice.takeOneOf("type", "auto", "any", "tool", "none") {
	case "any":
		c.ToolChoice = llm.ToolsRequired
	case "tool":
		c.takeToolName(choice)
	case "none":
		c.ToolChoice = llm.ToolsNone
	}
}

// takeSystem leaves out Claude Code's line for billing, which differs in each request and so would spoil the cache.
func takeSystem(f fields) string {
	texts := takeParts(f, "system", "text")
	for i, text := range texts {
		if strings.HasPrefix(text, "x-anthropic-billing-header:") {
			_, texts[i], _ = strings.Cut(text, "\n")
		}
	}
	return joinLines(texts...)
}

func (c *chatRequest) readAnthropicMessage(message fields) {
	role := message.takeOneOf("role", "user", "assistant", "system")
	message.require("content")
	if role == "assistant" {
		c.readAssistantBlocks(message)
		return
	}
	var texts []string
	if message.isString("content") {
		texts = append(texts, message.takeString("content"))
	}
	results := 0
	for b := range message.takeObjects("content") {
		if b.takeOneOf("type", "text", "tool_result") == "text" {
			texts = append(texts, takeText(b))
			continue
		}
		c.addResult(b, "tool_use_id", takeToolResult(b))
		results++
	}
	if content := joinLines(texts...); content != "" || results == 0 {
		c.addTurn(message, llm.Turn{Role: role, Content: content})
	}
}

// takeToolResult says in words that a tool failed, since no template has a place for that.
func takeToolResult(b fields) string {
	content := joinLines(takeParts(b, "content", "text")...)
	failed := false
	b.take("is_error", &failed)
	if failed {
		return "Error: " + content
	}
	return content
}

func (c *chatRequest) readAssistantBlocks(message fields) {
	c.assistantTurn(message)
	if message.isString("content") {
		c.addToAnswer(message, "", message.takeString("content"))
	}
	for b := range message.takeObjects("content") {
		switch b.takeOneOf("type", "text", "thinking", "redacted_thinking", "tool_use") {
		case "text":
			c.addToAnswer(message, "", takeText(b))
		case "thinking":
			c.addToAnswer(message, b.takeString("thinking"), "")
		case "tool_use":
			b.require("id")
			c.addCall(b, b.takeString("id"), "input")
		}
	}
}
