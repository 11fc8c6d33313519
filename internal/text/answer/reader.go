package answer

import (
	"errors"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/schema"
)

type stage int

const (
	undecided stage = iota // at the start, or just after the thinking
	thinking
	content
	inValue
	calling
)

// A Reader follows one continuation. It is for one goroutine.
type Reader struct {
	Plan
	stage   stage
	pending string // the end of the text, which is in no Part yet
	unsent  string // the end of the text, which is in no Step yet
	step    Step

	mayOpen   bool // the thinking's opening mark would count as one
	afterMark bool // line breaks here belong to the mark before them

	// Each follows the text for as long as that can be what it stands for, and is otherwise nil.
	opening, value, calls *schema.Matcher

	// Where the opening tag of calls has a token, the same letters in other tokens are a quotation.
	tagIsToken bool
	atTag      bool // the last token was that one

	parser   callParser
	tags     []int // see tagTokens
	dictated []int // see Overrule
}

// NewReader returns a Reader at the start of a continuation. It fails if Written cannot begin a Value.
func NewReader(p Plan) (*Reader, error) {
	r := &Reader{Plan: p}
	if p.Calls != nil {
		r.tags = tagTokens(p.Tokenizer)
		_, r.tagIsToken = p.Tokenizer.AddedToken(CallOpen)
	}
	switch {
	case p.InThinking:
		r.stage = thinking
		r.afterMark = !p.Continues
	case p.Written != "" && p.Value != nil && !p.Required:
		r.stage = inValue
		r.value = p.Value.Start(p.Vocabulary)
		if !r.value.AcceptText([]byte(p.Written)) {
			return nil, errors.New("the text so far cannot begin a value of the schema")
		}
	default:
		r.startAnswer(false)
		r.mayOpen = p.ThinkOpen != "" && p.Written == "" && (p.MayThink || !r.forced())
		if r.mayOpen && r.forced() {
			r.opening = schema.StartingWith(p.Vocabulary, p.ThinkOpen)
		}
	}
	return r, nil
}

// forced reports whether the answer, once any thinking is over, has no free text.
func (r *Reader) forced() bool { return r.Required || r.Value != nil }

// startAnswer expects whatever may follow the thinking.
func (r *Reader) startAnswer(afterThinking bool) {
	r.stage = undecided
	r.afterMark = afterThinking
	r.calls = nil
	r.value = nil
	if r.Calls != nil && (r.forced() || !r.tagged()) { // free content looks for the tag itself
		r.calls = r.Calls.Start(r.Vocabulary)
	}
	if r.Value != nil && !r.Required {
		r.value = r.Value.Start(r.Vocabulary)
	}
	for _, m := range r.matchers() {
		if afterThinking {
			m.AllowBreaks()
		}
	}
}

// Add takes the next token, or a negative id for none. With the last, nothing is held back.
func (r *Reader) Add(id int, last bool) Step {
	r.step = Step{Thought: r.stage == thinking && id >= 0}
	text := string(r.Decoder.Append(nil, id))
	r.unsent += text
	r.atTag = r.tagIsToken && strings.HasSuffix(text, CallOpen)
	if !r.announcesCall(text) {
		r.pending += text
		r.feed(r.Tokenizer.AppendBytes(nil, id))
		r.advance(false)
	}
	if last && !r.step.Done {
		rest := string(r.Decoder.Flush(nil))
		r.unsent += rest
		r.pending += rest
		if id < 0 && r.endsWithCalls() {
			r.stage = calling
		}
		r.advance(true)
	}

	ready := len(r.unsent)
	if !last && !r.step.Done {
		ready -= min(ready, r.mayStartStop())
	}
	r.step.Text = r.unsent[:ready]
	r.unsent = r.unsent[ready:]
	r.step.Holding = !last && !r.step.Done && (r.unsent != "" || len(r.Decoder.Held()) > 0)
	return r.step
}

func (r *Reader) announcesCall(text string) bool {
	return text == pythonTag && r.Syntax == schema.BareJSON && r.stage == undecided && r.pending == "" && r.calls != nil
}

// endsWithCalls reports whether the thinking, which is still open, ends with whole calls. Qwen3.5 means those.
func (r *Reader) endsWithCalls() bool {
	return r.stage == thinking && r.calls != nil && r.calls.Complete()
}

// advance moves the pending text into parts, through as many stages as it spans.
func (r *Reader) advance(last bool) {
	for {
		if r.afterMark {
			r.pending = strings.TrimLeft(r.pending, "\n")
			r.afterMark = r.pending == ""
		}
		before := r.stage
		switch r.stage {
		case undecided:
			r.decide(last)
		case thinking:
			r.readThinking(last)
		case content:
			r.readContent(last)
		case inValue:
			r.release(Content, len(r.pending))
			r.step.Done = r.value != nil && r.value.Done()
		case calling:
			r.readCalls()
		}
		if r.stage == before {
			return
		}
	}
}

// release makes a part of the first n pending bytes.
func (r *Reader) release(kind Kind, n int) {
	if n > 0 {
		r.step.Parts = append(r.step.Parts, Part{kind, r.pending[:n]})
		r.pending = r.pending[n:]
	}
}
