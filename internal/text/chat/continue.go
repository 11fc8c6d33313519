package chat

import (
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
)

// progress is how far a turn that is to be continued has got.
type progress struct {
	inThinking bool
	apart      bool   // that thinking is in the turn's own field, and no part of its content
	written    string // the content after any thinking
}

// reopen checks that the last message can be continued, and moves unfinished thinking to where the template takes it.
func (f *Format) reopen(messages []Message) ([]Message, progress, error) {
	last := len(messages) - 1
	if last < 0 || messages[last].Role != Assistant || len(messages[last].Calls) > 0 {
		return nil, progress{}, inField("Continue", "the last turn must be the assistant's, without calls")
	}
	m := messages[last]
	thinking, opens := strings.CutPrefix(strings.TrimLeft(m.Content, " \n"), f.thinkOpen)
	switch {
	case f.thinkOpen == "":
		return messages, progress{written: m.Content}, nil
	case m.Content == "" && m.Thinking != "":
		return messages, progress{inThinking: true, apart: true}, nil
	case !opens || strings.Contains(thinking, f.thinkClose):
		_, written := f.splitThinking(m.Content)
		return messages, progress{written: written}, nil
	case !f.takesThinking:
		return messages, progress{inThinking: true}, nil
	}
	moved := Message{Role: Assistant, Thinking: strings.TrimLeft(thinking, "\n")}
	return append(slices.Clone(messages[:last]), moved), progress{inThinking: true, apart: true}, nil
}

// renderOpen leaves the last turn open. A template closes every turn, so it marks where the text ends, and cuts there.
func (f *Format) renderOpen(turns []turn, given variables, at progress, now time.Time) (jinja.Text, error) {
	const mark = "zq9qz"
	last := &turns[len(turns)-1]
	open := &last.content
	if at.apart {
		open = &last.thinking
	}
	*open = jinja.Concat(*open, jinja.Literal(mark))
	text, err := f.render(turns, given, false, now)
	if err != nil {
		return text, err
	}
	text, found := text.Before(mark)
	if !found {
		return text, inField("Continue", "the chat template leaves out what is to be continued")
	}
	return text, nil
}
