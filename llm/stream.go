package llm

import (
	"bytes"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A stream is the half of Generate that runs on the caller's goroutine: it turns choices into text.
//
// Text that may be the start of a character or of a stop string is held back. So is the token
// that it came with, so that if the continuation ends there, the text still has a token to go out with.
type stream struct {
	decoder  *tokenizer.Decoder // nil without a tokenizer
	stops    [][]byte
	emit     func(Token) error
	logprobs func(chosen Candidate, top []Candidate)

	held     []byte
	waiting  choice // the token that has not been emitted, or none
	released string // its text so far

	// What has been emitted.
	ids  []int
	text strings.Builder
}

func (m *Model) newStream(r *Request, prompt []int, emit func(Token) error) *stream {
	s := &stream{emit: emit, logprobs: r.Logprobs, waiting: choice{id: none}}
	switch t := m.text.tokenizer; {
	case t == nil:
	case len(r.Messages) > 0: // an answer is a text of its own
		s.decoder = t.NewDecoder()
	default:
		s.decoder = t.NewDecoderAfter(prompt)
	}
	for _, stop := range r.Stop {
		s.stops = append(s.stops, []byte(stop))
	}
	return s
}

// add takes the next choice, and returns why the continuation is over, if it is.
func (s *stream) add(c choice) (StopReason, error) {
	if c.id != none {
		if err := s.flush(); err != nil {
			return "", err
		}
		s.waiting = c
	}
	incomplete := false
	if s.decoder != nil {
		s.held = s.decoder.Append(s.held, c.id)
		if c.stop != "" {
			s.held = s.decoder.Flush(s.held)
		}
		probe := *s.decoder
		incomplete = len(probe.Flush(nil)) > 0
	}

	safe, found := s.beforeStop()
	if c.stop != "" && !found {
		safe = len(s.held)
	}
	s.released += string(s.held[:safe])
	s.held = append(s.held[:0], s.held[safe:]...)
	switch {
	case found:
		return StopString, s.flush()
	case c.stop == "" && (incomplete || len(s.held) > 0):
		return "", nil
	}
	return c.stop, s.flush()
}

// beforeStop returns how much of the held text lies before the first stop string in it, and
// true. If there is none, it returns how much lies before anything that could start one.
func (s *stream) beforeStop() (n int, found bool) {
	n = len(s.held)
	for _, stop := range s.stops {
		if at := bytes.Index(s.held, stop); at >= 0 {
			n = min(n, at)
			found = true
		}
	}
	for at := 0; at < n && !found; at++ {
		for _, stop := range s.stops {
			if bytes.HasPrefix(stop, s.held[at:]) {
				return at, false
			}
		}
	}
	return n, found
}

// flush emits the waiting token, if there is one.
func (s *stream) flush() error {
	c := s.waiting
	text := s.released
	if c.id == none {
		return nil
	}
	s.waiting = choice{id: none}
	s.released = ""
	s.ids = append(s.ids, c.id)
	s.text.WriteString(text)
	if s.logprobs != nil {
		s.logprobs(c.chosen, c.top)
	}
	if s.emit == nil {
		return nil
	}
	return s.emit(Token{c.id, text})
}
