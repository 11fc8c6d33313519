package server

import (
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// Responses and Messages both give an answer as a list of blocks, which a stream opens, fills and closes in turn.

type blockKind int

const (
	thinkingBlock blockKind = iota
	textBlock
	callBlock
)

type block struct {
	index int
	kind  blockKind
	text  strings.Builder // for a call, its arguments

	callID   string
	callName string
	cut      bool // the answer reached a limit inside it
}

// A blockStream writes one protocol's events.
type blockStream interface {
	begin(promptTokens int) error
	openBlock(b *block) error
	growBlock(b *block, piece string) error
	closeBlock(b *block) error
	keepAlive() error
}

// A blockAnswer is a listener that gathers blocks.
type blockAnswer struct {
	events blockStream // nil unless the answer is streamed
	blocks []*block
	calls  int // that have begun
	reply  *llm.Reply
}

func (a *blockAnswer) begin(promptTokens int) error {
	if a.events == nil {
		return nil
	}
	return a.events.begin(promptTokens)
}

func (a *blockAnswer) keepAlive() error { return a.events.keepAlive() }

func (a *blockAnswer) add(u update) error {
	switch d := u.delta; {
	case u.reply != nil:
		return a.end(u.reply)
	case d.Thinking != "":
		return a.grow(thinkingBlock, d.Thinking)
	case d.Content != "":
		return a.grow(textBlock, d.Content)
	case d.CallID != "":
		a.calls++
		return a.open(&block{kind: callBlock, callID: d.CallID, callName: d.CallName})
	case d.Arguments != "":
		return a.grow(callBlock, d.Arguments)
	}
	return nil
}

// last returns the block that is open, or nil.
func (a *blockAnswer) last() *block {
	if len(a.blocks) == 0 {
		return nil
	}
	return a.blocks[len(a.blocks)-1]
}

func (a *blockAnswer) open(b *block) error {
	if err := a.closeLast(); err != nil {
		return err
	}
	b.index = len(a.blocks)
	a.blocks = append(a.blocks, b)
	if a.events == nil {
		return nil
	}
	return a.events.openBlock(b)
}

func (a *blockAnswer) grow(kind blockKind, piece string) error {
	if a.last() == nil || a.last().kind != kind {
		if err := a.open(&block{kind: kind}); err != nil {
			return err
		}
	}
	a.last().text.WriteString(piece)
	if a.events == nil {
		return nil
	}
	return a.events.growBlock(a.last(), piece)
}

func (a *blockAnswer) closeLast() error {
	if a.events == nil || a.last() == nil {
		return nil
	}
	return a.events.closeBlock(a.last())
}

func (a *blockAnswer) end(reply *llm.Reply) error {
	a.reply = reply
	switch last := a.last(); {
	case last == nil:
	case last.kind != callBlock:
		last.cut = hitLimit(reply)
	case a.calls > len(reply.Turn.Calls):
		last.cut = true
		if a.events == nil { // nobody has seen it begin, so nobody need see it at all
			a.blocks = slices.Delete(a.blocks, last.index, last.index+1)
		}
	}
	return a.closeLast()
}
