package answer

import (
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// decide leaves the undecided stage, as soon as the text shows for which.
func (r *Reader) decide(last bool) {
	bare := strings.TrimLeft(r.pending, " \n")
	if r.mayOpen && strings.HasPrefix(bare, r.ThinkOpen) {
		r.stage = thinking
		r.step.Thought = true
		r.pending = bare[len(r.ThinkOpen):]
		r.afterMark = true
		r.mayOpen = false
		r.opening, r.value, r.calls = nil, nil, nil
		return
	}
	r.mayOpen = r.mayOpen && strings.HasPrefix(r.ThinkOpen, bare)
	switch {
	case r.calls != nil && r.callHasBegun():
		r.stage = calling
		r.value = nil
	case (r.mayOpen || r.calls != nil) && !last:
		return
	case r.Required:
		r.stage = calling
	case r.Value != nil:
		r.stage = inValue
	default:
		r.stage = content
		r.calls = nil
	}
	r.mayOpen = false
	r.opening = nil
}

// callHasBegun is asked of text that can be the start of calls. Bare JSON is content until it names a tool.
func (r *Reader) callHasBegun() bool {
	if r.Syntax != schema.BareJSON {
		return strings.Contains(r.pending, CallOpen)
	}
	return len(new(jsonParser).parse(r.pending)) > 0
}

// followsAsCalls starts to match calls at a place in the pending text, and reports whether they can be there.
func (r *Reader) followsAsCalls(at int) bool {
	r.calls = r.Calls.Start(r.Vocabulary)
	if !r.calls.AcceptText(append([]byte(r.pending[at:]), r.Decoder.Held()...)) {
		r.calls = nil
	}
	return r.calls != nil
}

// findCalls returns where calls begin in the pending text, or -1. The token that completes
// the opening tag was chosen freely, so if it goes on with something else, the tag is text.
func (r *Reader) findCalls() int {
	if r.tagIsToken {
		at := len(r.pending) - len(CallOpen)
		if r.tagged() && r.atTag && at >= 0 && r.followsAsCalls(at) {
			return at
		}
		return -1
	}
	for at := 0; r.tagged(); at++ {
		next := strings.Index(r.pending[at:], CallOpen)
		if next < 0 {
			break
		}
		at += next
		if r.followsAsCalls(at) {
			return at
		}
	}
	return -1
}

// tagged reports whether a call may begin in the middle of free text.
func (r *Reader) tagged() bool { return r.Calls != nil && r.Syntax != schema.BareJSON }

func (r *Reader) readThinking(last bool) {
	if thought, rest, closed := strings.Cut(r.pending, r.ThinkClose); closed {
		r.release(Thinking, len(strings.TrimRight(thought, "\n")))
		r.pending = rest
		r.startAnswer(true)
		r.feed(append([]byte(rest), r.Decoder.Held()...))
		if r.forced() && len(r.matchers()) == 0 { // the mark's last token went on with what cannot be
			r.pending = ""
			r.Decoder.Flush(nil)
			r.startAnswer(true)
		}
		return
	}
	if last {
		r.release(Thinking, len(r.pending))
		return
	}
	if r.calls != nil {
		return // held, until it is clear whether these calls are mused on or meant
	}
	sure := r.findCalls()
	if sure < 0 {
		sure = len(r.pending) - max(overlap(r.pending, r.ThinkClose), r.mayStartTag())
	}
	r.release(Thinking, len(strings.TrimRight(r.pending[:sure], "\n")))
}

func (r *Reader) readContent(last bool) {
	stopAt, stop := r.findStop()
	callsAt := r.findCalls()
	switch {
	case callsAt >= 0 && (stop == "" || callsAt < stopAt):
		r.release(Content, len(trimSpace(r.pending[:callsAt])))
		r.stage = calling
	case stop != "":
		r.unsent = r.unsent[:len(r.unsent)-min(len(r.unsent), len(r.pending)-stopAt)]
		r.release(Content, stopAt)
		r.step.Done = true
		r.step.Stop = stop
	case last:
		r.release(Content, len(r.pending))
	case r.tagged():
		beforeTag := trimSpace(r.pending[:len(r.pending)-r.mayStartTag()])
		r.release(Content, min(len(beforeTag), len(r.pending)-r.mayStartStop()))
	default:
		r.release(Content, len(r.pending)-r.mayStartStop())
	}
}

func (r *Reader) readCalls() {
	if r.parser == nil {
		r.parser = newParser(r.Syntax, r.Calls)
	}
	for _, part := range r.parser.parse(r.pending) {
		r.step.Parts = append(r.step.Parts, part)
		if part.Kind == CallEnd && r.OneCall {
			r.step.Done = true
			break
		}
	}
	r.pending = ""
	r.step.Done = r.step.Done || r.calls != nil && r.calls.Done()
}

// findStop returns the stop string that starts first in the pending text, or "".
func (r *Reader) findStop() (at int, stop string) {
	for _, candidate := range r.Stops {
		if i := strings.Index(r.pending, candidate); i >= 0 && (stop == "" || i < at) {
			at, stop = i, candidate
		}
	}
	return at, stop
}

// mayStartStop returns how many of the last bytes may turn out to be in a stop string.
func (r *Reader) mayStartStop() (n int) {
	if r.forced() || r.stage != content && r.stage != undecided {
		return 0
	}
	if at, stop := r.findStop(); stop != "" { // it counts if the text turns out to be content
		n = len(r.pending) - at
	}
	for _, stop := range r.Stops {
		n = max(n, overlap(r.pending, stop))
	}
	return n
}

func (r *Reader) mayStartTag() int {
	if !r.tagged() || r.tagIsToken {
		return 0
	}
	return overlap(r.pending, CallOpen)
}

// overlap returns the length of the longest end of text that starts mark.
func overlap(text, mark string) int {
	n := min(len(text), len(mark))
	for !strings.HasSuffix(text, mark[:n]) {
		n--
	}
	return n
}

func trimSpace(text string) string { return strings.TrimRight(text, " \t\r\n") }
