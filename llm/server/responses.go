package server

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/tritfmt/tritfmt/llm"
)

// This file answers OpenAI's /v1/responses.

func (s *Server) respond(x *exchange, f fields) error {
	asked := s.readResponses(f)
	if err := f.firstError(); err != nil {
		return err
	}
	r := &response{exchange: x, asked: asked, id: rand.Text(), model: s.options.Name}
	answer := new(blockAnswer)
	if asked.stream {
		answer.events = r
	}
	if err := s.converse(x, asked.chatRequest, answer); err != nil {
		return err
	}
	whole := r.finished(answer)
	if !asked.stream {
		return x.reply(whole)
	}
	return r.sendEvent(fmt.Sprint(whole["status"]), object{"response": whole})
}

// A response is an answer in the making. It is a blockStream, whose blocks the protocol calls items.
type response struct {
	*exchange
	asked    responsesRequest
	id       string
	model    string
	sequence int // of the next event
}

// describe returns the response without its output.
func (r *response) describe(status string) object {
	tools := []object{}
	for _, t := range r.asked.Tools {
		tools = append(tools, object{"type": "function", "name": t.Name, "description": t.Description, "parameters": t.Parameters, "strict": true})
	}
	var choice any = cmp.Or(r.asked.ToolChoice, llm.ToolsAuto)
	if r.asked.ToolName != "" {
		choice = object{"type": "function", "name": r.asked.ToolName}
	}
	return object{
		"id":                  "resp_" + r.id,
		"object":              "response",
		"created_at":          r.began.Unix(),
		"model":               r.model,
		"status":              status,
		"output":              []object{},
		"error":               nil,
		"incomplete_details":  nil,
		"instructions":        orNull(r.asked.instructions),
		"tools":               tools,
		"tool_choice":         choice,
		"parallel_tool_calls": !r.asked.OneCall,
		"store":               false,
	}
}

func (r *response) finished(answer *blockAnswer) object {
	whole := r.describe("completed")
	if hitLimit(answer.reply) {
		whole["status"] = "incomplete"
		whole["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	output := []object{}
	for _, b := range answer.blocks {
		output = append(output, r.finishedItem(b))
	}
	whole["output"] = output
	whole["usage"] = object{
		"input_tokens":          r.usage.prompt,
		"input_tokens_details":  object{"cached_tokens": r.usage.cached, "cache_write_tokens": 0},
		"output_tokens":         r.usage.generated,
		"output_tokens_details": object{"reasoning_tokens": answer.reply.ThinkingTokens},
		"total_tokens":          r.usage.prompt + r.usage.generated,
	}
	return whole
}

// itemKinds has the protocol's words for each kind of block.
var itemKinds = [...]struct{ idPrefix, item, filling string }{
	thinkingBlock: {"rs", "reasoning", "reasoning_text"},
	textBlock:     {"msg", "message", "output_text"},
	callBlock:     {"fc", "function_call", "function_call_arguments"},
}

func (r *response) itemID(b *block) string {
	return fmt.Sprintf("%s_%s%d", itemKinds[b.kind].idPrefix, r.id, b.index)
}

func (r *response) emptyItem(b *block) object {
	item := object{"id": r.itemID(b), "type": itemKinds[b.kind].item, "status": "in_progress"}
	switch b.kind {
	case thinkingBlock:
		item["summary"] = []object{}
		item["content"] = []object{}
	case textBlock:
		item["role"] = "assistant"
		item["content"] = []object{}
	case callBlock:
		item["call_id"] = b.callID
		item["name"] = b.callName
		item["arguments"] = ""
	}
	return item
}

func (r *response) finishedItem(b *block) object {
	item := r.emptyItem(b)
	item["status"] = "completed"
	if b.cut {
		item["status"] = "incomplete"
	}
	if b.kind == callBlock {
		item["arguments"] = b.text.String()
	} else {
		item["content"] = []object{contentPart(b)}
	}
	if b.kind == thinkingBlock {
		item["encrypted_content"] = seal(b.text.String())
	}
	return item
}

// contentPart returns the one part of a message or of reasoning, as far as it has come.
func contentPart(b *block) object {
	part := object{"type": itemKinds[b.kind].filling, "text": b.text.String()}
	if b.kind == textBlock {
		part["annotations"] = []object{}
		part["logprobs"] = []object{}
	}
	return part
}

func (r *response) sendEvent(name string, event object) error {
	name = "response." + name
	event["type"] = name
	event["sequence_number"] = r.sequence
	r.sequence++
	return r.event(name, event)
}

// sendInside sends an event about the inside of an item.
func (r *response) sendInside(b *block, name string, event object) error {
	event["item_id"] = r.itemID(b)
	event["output_index"] = b.index
	if b.kind != callBlock {
		event["content_index"] = 0
	}
	return r.sendEvent(name, event)
}

// sendFilling sends the delta of an item's text or arguments, or the whole of them.
func (r *response) sendFilling(b *block, stage string, event object) error {
	if b.kind == textBlock {
		event["logprobs"] = []object{}
	}
	return r.sendInside(b, itemKinds[b.kind].filling+"."+stage, event)
}

func (r *response) begin(int) error {
	r.openStream(func(f *failure) error {
		failed := r.describe("failed")
		failed["error"] = object{"code": cmp.Or(f.code, "server_error"), "message": f.message}
		return r.sendEvent("failed", object{"response": failed})
	})
	if err := r.sendEvent("created", object{"response": r.describe("in_progress")}); err != nil {
		return err
	}
	return r.keepAlive()
}

// keepAlive sends an event, since a client may time the silence between those and never see a comment.
func (r *response) keepAlive() error {
	return r.sendEvent("in_progress", object{"response": r.describe("in_progress")})
}

func (r *response) openBlock(b *block) error {
	err := r.sendEvent("output_item.added", object{"output_index": b.index, "item": r.emptyItem(b)})
	if err != nil || b.kind == callBlock {
		return err
	}
	return r.sendInside(b, "content_part.added", object{"part": contentPart(b)})
}

func (r *response) growBlock(b *block, piece string) error {
	return r.sendFilling(b, "delta", object{"delta": piece})
}

func (r *response) closeBlock(b *block) error {
	if err := r.closeFilling(b); err != nil {
		return err
	}
	return r.sendEvent("output_item.done", object{"output_index": b.index, "item": r.finishedItem(b)})
}

func (r *response) closeFilling(b *block) error {
	switch {
	case b.kind == callBlock && b.cut:
		return nil
	case b.kind == callBlock:
		return r.sendFilling(b, "done", object{"name": b.callName, "arguments": b.text.String()})
	}
	if err := r.sendFilling(b, "done", object{"text": b.text.String()}); err != nil {
		return err
	}
	return r.sendInside(b, "content_part.done", object{"part": contentPart(b)})
}
