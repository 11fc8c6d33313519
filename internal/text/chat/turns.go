package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A Role says who wrote a message.
type Role string

// The roles that a message may have.
const (
	System    Role = "system"
	Developer Role = "developer" // OpenAI's newer word for System
	User      Role = "user"
	Assistant Role = "assistant"
	Result    Role = "tool"
)

// A Message is one turn. An assistant's Content leaves out the end token.
type Message struct {
	Role     Role
	Content  string
	Thinking string // an assistant's
	Calls    []Call // an assistant's
	CallID   string // of the call that a Result answers; "" is the latest turn's next
}

// A Call is one use of a tool.
type Call struct {
	ID, Name  string
	Arguments json.RawMessage
}

// A turn is a Message that has been checked, with text that knows who wrote it.
type turn struct {
	role              Role
	content, thinking jinja.Text
	calls             []*call
	answers           *call // for a Result
}

type call struct {
	id, name  string
	arguments jinja.Value
	place     int // among all of the conversation's calls

	// cut is the fault in arguments that break off. It stands unless the call has a result: a client that was streamed
	// such a call answers it with an error, and sends both in every later request.
	cut error
}

func said(role Role, content string) turn { return turn{role: role, content: jinja.Typed(content)} }

// readTurns checks the messages, and puts each run of results in the order of their calls, which is all that
// tells a model which is which.
func (f *Format) readTurns(messages []Message, withTools bool) ([]turn, error) {
	if len(messages) == 0 {
		return nil, inField("Turns", "the conversation is empty")
	}
	r := turnReader{Format: f, withTools: withTools, byID: make(map[string]*call)}
	turns := make([]turn, len(messages))
	for i, m := range messages {
		t, fault := r.read(m, i == 0)
		if fault != nil {
			return nil, &FieldError{fmt.Sprintf("Turns[%d].%s", i, fault.Field), fault.Err}
		}
		turns[i] = t
	}
	if err := firstCutCall(turns); err != nil {
		return nil, err
	}
	for start := 0; start < len(turns); start++ {
		results := leadingResults(turns[start:])
		slices.SortStableFunc(results, func(a, b turn) int { return cmp.Compare(a.answers.place, b.answers.place) })
		start += len(results)
	}
	return turns, nil
}

func firstCutCall(turns []turn) error {
	for i, t := range turns {
		for j, c := range t.calls {
			if c.cut != nil {
				return &FieldError{fmt.Sprintf("Turns[%d].Calls[%d].Arguments", i, j), c.cut}
			}
		}
	}
	return nil
}

func leadingResults(turns []turn) []turn {
	n := 0
	for n < len(turns) && turns[n].role == Result {
		n++
	}
	return turns[:n]
}

// A turnReader remembers the calls of the messages that it has read.
type turnReader struct {
	*Format
	withTools bool
	byID      map[string]*call
	count     int
	waiting   []*call // the latest turn's, less one for each result without an id
}

func (r *turnReader) read(m Message, first bool) (turn, *FieldError) {
	switch {
	case !utf8.ValidString(m.Content):
		return turn{}, &FieldError{"Content", tokenizer.ErrNotUTF8}
	case !utf8.ValidString(m.Thinking):
		return turn{}, &FieldError{"Thinking", tokenizer.ErrNotUTF8}
	case len(m.Calls) > 0 && m.Role != Assistant:
		return turn{}, inField("Calls", "only the assistant makes calls")
	}
	switch m.Role {
	case System, Developer:
		if first && r.dropsSystem {
			return turn{}, inField("Role", "this chat template has no place for a system message")
		}
		return said(System, m.Content), nil
	case User:
		if r.withTools {
			m.Content = r.plainTags.Replace(m.Content)
		}
		return said(User, m.Content), nil
	case Assistant:
		return r.readAnswer(m)
	case Result:
		return r.readResult(m)
	}
	return turn{}, inField("Role", "unknown role %.40q", m.Role)
}

func (r *turnReader) readAnswer(m Message) (turn, *FieldError) {
	if m.Thinking == "" && r.takesThinking {
		m.Thinking, m.Content = r.splitThinking(m.Content)
	}
	t := turn{
		role:     Assistant,
		content:  jinja.Typed(m.Content, r.thinkOpen, r.thinkClose),
		thinking: jinja.Typed(m.Thinking),
	}
	for i, c := range m.Calls {
		if c.Name == "" || !utf8.ValidString(c.Name+c.ID) {
			return t, inField(fmt.Sprintf("Calls[%d].Name", i), "a call needs a name, in UTF-8")
		}
		made := &call{id: c.ID, name: c.Name, place: r.count}
		arguments, err := readObject(c.Arguments, "{}")
		switch {
		case err == nil:
			made.arguments = arguments
		case isCutObject(c.Arguments):
			made.arguments = new(jinja.Dict)
			made.cut = err
		default:
			return t, &FieldError{fmt.Sprintf("Calls[%d].Arguments", i), err}
		}
		r.count++
		r.byID[c.ID] = made
		t.calls = append(t.calls, made)
	}
	r.waiting = t.calls
	return t, nil
}

// splitThinking parts an answer that was sent back as the model wrote it. Left whole, it would
// follow the empty block of thinking that the template writes.
func (f *Format) splitThinking(written string) (thinking, content string) {
	thinking, content, closed := strings.Cut(written, f.thinkClose)
	thinking = strings.TrimPrefix(strings.TrimLeft(thinking, " \n"), f.thinkOpen)
	if !closed || strings.Contains(thinking, f.thinkOpen) {
		return "", written
	}
	return strings.Trim(thinking, "\n"), strings.TrimLeft(content, "\n")
}

func (r *turnReader) readResult(m Message) (turn, *FieldError) {
	t := said(Result, r.plainTags.Replace(m.Content))
	switch {
	case m.CallID != "":
		t.answers = r.byID[m.CallID]
	case len(r.waiting) > 0:
		t.answers = r.waiting[0]
		r.waiting = r.waiting[1:]
	}
	if t.answers == nil {
		return t, inField("CallID", "no earlier call has the id %.80q", m.CallID)
	}
	t.answers.cut = nil
	return t, nil
}

// value returns the turn as templates expect it. Some take the mere presence of a key for its use.
func (t turn) value(syntax schema.CallSyntax) *jinja.Dict {
	d := new(jinja.Dict).With("role", jinja.Literal(string(t.role))).With("content", t.content)
	if t.thinking.String() != "" {
		for _, key := range []string{"reasoning_content", "reasoning", "thinking"} {
			d.With(key, t.thinking)
		}
	}
	if len(t.calls) > 0 {
		d.With("tool_calls", callValues(t.calls, syntax))
	}
	if t.answers != nil {
		d.With("tool_call_id", jinja.Typed(t.answers.id)).With("name", jinja.Typed(t.answers.name))
	}
	return d
}

// withoutLaterSystem joins the system messages at the start, and turns the others into a user's text.
// They keep their place, since moving one to the top would spoil the cache of all that follows.
func withoutLaterSystem(turns []turn) []turn {
	var kept [][]turn // each group becomes one turn
	for i, t := range turns {
		opening := len(kept) == 0 || len(kept) == 1 && kept[0][0].role == System
		besideSystem := t.role == System || i > 0 && turns[i-1].role == System
		if t.role == System && !opening {
			t.role = User
		}
		if last := len(kept) - 1; last >= 0 && besideSystem && kept[last][0].role == t.role {
			kept[last] = append(kept[last], t) // some templates insist that roles alternate
		} else {
			kept = append(kept, []turn{t})
		}
	}
	joined := make([]turn, len(kept))
	for i, group := range kept {
		joined[i] = join(group, "\n\n")
	}
	return joined
}

// join returns the first turn, with the content of all.
func join(turns []turn, separator string) turn {
	first := turns[0]
	if len(turns) == 1 {
		return first
	}
	var parts []jinja.Text
	for _, t := range turns {
		parts = append(parts, jinja.Literal(separator), t.content)
	}
	first.content = jinja.Concat(parts[1:]...)
	return first
}
