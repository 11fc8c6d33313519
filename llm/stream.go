package llm

import (
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/answer"
)

// A stream is the half of a generation that runs on the caller's goroutine: it passes choices to the callbacks.
//
// While text is held back, so is the token that it came with. If the continuation
// ends there, the text then still has a token to go out with.
type stream struct {
	*generation
	waiting choice // the token that has not been emitted, or none

	// What has been emitted.
	reply *Reply
	text  strings.Builder
}

func (s *stream) add(c choice) error {
	if c.id == none {
		s.waiting.step.Text += c.step.Text
		s.waiting.step.Parts = append(s.waiting.step.Parts, c.step.Parts...)
		if err := s.flush(); err != nil {
			return err
		}
		s.emitScores(c)
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.waiting = c
	if c.step.Holding {
		return nil
	}
	return s.flush()
}

// flush emits what is waiting.
func (s *stream) flush() error {
	c := s.waiting
	s.waiting = choice{id: none}
	if c.id != none {
		if err := s.emitToken(c); err != nil {
			return err
		}
	}
	return s.emitParts(c.step.Parts)
}

func (s *stream) emitToken(c choice) error {
	s.reply.IDs = append(s.reply.IDs, c.id)
	s.text.WriteString(c.step.Text)
	if c.step.Thought {
		s.reply.ThinkingTokens = len(s.reply.IDs) // the opening mark may have taken several
	}
	s.emitScores(c)
	if s.token == nil {
		return nil
	}
	return s.token(Token{c.id, c.step.Text})
}

func (s *stream) emitScores(c choice) {
	for _, scored := range c.scores {
		s.Logprobs(scored.chosen, scored.top)
	}
}

func (s *stream) emitParts(parts []answer.Part) error {
	if s.part == nil {
		return nil
	}
	for _, p := range parts {
		if err := s.part(p); err != nil {
			return err
		}
	}
	return nil
}
