package answer

import (
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// tagTokens returns the tags that a schema.Vocabulary bars, but that a call may hold: those of its own markup, and
// those that are not special, since an argument may speak of <think> as of anything else.
func tagTokens(t *tokenizer.Tokenizer) (ids []int) {
	const markup = CallOpen + " " + callClose + " <function= </function> <parameter= </parameter>"
	for _, token := range t.AddedTokens() {
		isTag := strings.HasPrefix(token.Content, "<") || strings.HasPrefix(token.Content, "[")
		if isTag && (!token.Special || strings.Contains(markup, token.Content)) {
			ids = append(ids, token.ID)
		}
	}
	return ids
}

// matchers returns those that still follow the text.
func (r *Reader) matchers() []*schema.Matcher {
	return slices.DeleteFunc([]*schema.Matcher{r.opening, r.value, r.calls}, func(m *schema.Matcher) bool { return m == nil })
}

// feed moves the matchers past some bytes, and drops those that they rule out.
func (r *Reader) feed(text []byte) {
	for _, m := range []**schema.Matcher{&r.opening, &r.value, &r.calls} {
		if *m != nil && !(*m).AcceptText(text) {
			*m = nil
		}
	}
}

// Constrained reports whether the next token needs Mask. Thinking and content run free.
func (r *Reader) Constrained() bool {
	return r.stage == calling || r.stage == inValue || r.stage == undecided && r.forced()
}

// MayEnd reports whether the continuation is whole as it stands.
func (r *Reader) MayEnd() bool {
	complete := func(m *schema.Matcher) bool { return m != nil && m.Complete() }
	switch {
	case r.Constrained():
		return complete(r.value) || complete(r.calls)
	case r.stage == thinking:
		return !r.forced() || r.endsWithCalls()
	}
	return true
}

// Pressed reports whether Mask would rule out tokens only to close a value in time.
func (r *Reader) Pressed(tokensLeft int) bool { return r.value != nil && r.value.Pressed(tokensLeft) }

// Mask sets to -Inf the logit of every token that cannot come next. A value is closed within tokensLeft
// if it can be. A call never is, since its tool would then do what the model did not ask for.
func (r *Reader) Mask(logits []float32, tokensLeft int) {
	decided := r.outsideVocabulary(logits)
	matchers := r.matchers()
	var others [][]float32
	for i, m := range matchers {
		own := logits
		if i < len(matchers)-1 {
			own = slices.Clone(logits)
			others = append(others, own)
		}
		if m == r.value {
			m.Mask(own, tokensLeft)
		} else {
			m.Mask(own, math.MaxInt)
		}
	}
	for _, other := range others {
		for id, logit := range other {
			logits[id] = max(logits[id], logit)
		}
	}
	for id, logit := range decided {
		logits[id] = logit
	}
}

// outsideVocabulary returns the logits that marks and end tokens are to have, since matchers do not know those.
func (r *Reader) outsideVocabulary(logits []float32) map[int]float32 {
	decided := make(map[int]float32)
	admit := func(id int, m *schema.Matcher) {
		if m != nil && id < len(logits) && m.Admits(r.Tokenizer.AppendBytes(nil, id)) {
			decided[id] = logits[id]
		}
	}
	for _, id := range r.tags {
		admit(id, r.calls)
	}
	if id, ok := r.Tokenizer.AddedToken(r.ThinkOpen); ok {
		admit(id, r.opening)
	}
	for _, id := range r.Ends {
		switch {
		case id < 0 || id >= len(logits):
		case r.MayEnd():
			decided[id] = logits[id]
		default:
			decided[id] = float32(math.Inf(-1))
		}
	}
	return decided
}

// Overrule returns the token to take in place of the one that was chosen. A model that tries to end within its
// thinking, when a value or a call is still due, closes the thinking instead. That way thinking needs no mask.
func (r *Reader) Overrule(id int) int {
	if len(r.dictated) == 0 && r.stage == thinking && !r.MayEnd() && slices.Contains(r.Ends, id) {
		r.dictated, _ = r.Tokenizer.EncodeBare(r.ThinkClose, nil) // the mark is valid UTF-8
	}
	if len(r.dictated) > 0 {
		id = r.dictated[0]
		r.dictated = r.dictated[1:]
	}
	return id
}
