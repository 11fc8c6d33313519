package server

import (
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// thoughts parts a model's thinking from its answer, however the text is cut into pieces.
// Thinking comes first, between two marks, and the prompt may already hold the opening one.
// The marks are dropped, with the line breaks next to them.
type thoughts struct {
	start, end string
	stage      stage
	afterMark  bool
	held       string // what the next piece may turn into a mark, or into the line breaks before one
}

type stage int

const (
	undecided stage = iota
	thinking
	answering
)

func newThoughts(p llm.Prompt) *thoughts {
	t := &thoughts{start: p.ThinkingStart, end: p.ThinkingEnd}
	if t.end == "" {
		t.stage = answering
	} else if p.Thinking {
		t.stage, t.afterMark = thinking, true
	}
	return t
}

// split takes the next piece of text. With the last, nothing is held back.
func (t *thoughts) split(piece string, last bool) (thought, answer string) {
	t.held += piece
	if t.stage == undecided {
		switch bare := strings.TrimLeft(t.held, " \n"); {
		case strings.HasPrefix(bare, t.start):
			t.stage, t.afterMark, t.held = thinking, true, bare[len(t.start):]
		case strings.HasPrefix(t.start, bare) && !last:
			return "", ""
		default:
			t.stage = answering
		}
	}
	if t.dropBreaks(); t.stage == thinking {
		before, after, ended := strings.Cut(t.held, t.end)
		if !ended {
			if thought = t.held; !last {
				thought = strings.TrimRight(t.held[:len(t.held)-overlap(t.held, t.end)], "\n")
			}
			t.held = t.held[len(thought):]
			return thought, ""
		}
		thought = strings.TrimRight(before, "\n")
		t.stage, t.afterMark, t.held = answering, true, after
		t.dropBreaks()
	}
	answer, t.held = t.held, ""
	return thought, answer
}

func (t *thoughts) dropBreaks() {
	if t.afterMark {
		t.held = strings.TrimLeft(t.held, "\n")
		t.afterMark = t.held == ""
	}
}

// overlap returns the length of the longest end of text that starts mark.
func overlap(text, mark string) int {
	n := min(len(text), len(mark))
	for !strings.HasSuffix(text, mark[:n]) {
		n--
	}
	return n
}
