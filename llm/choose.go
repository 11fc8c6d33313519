package llm

import (
	"math"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// runAhead is how many tokens a request may choose that its caller has not taken yet.
const runAhead = 32

// A choice is a token, the end of a continuation, or both.
type choice struct {
	id   int // none if the continuation ends without a further token
	stop StopReason
	at   time.Time

	logits []float32
	chosen Candidate
	top    []Candidate
}

const none = -1

// A chooser is the half of Generate that runs inside a forward pass, so that the next need not wait for the caller.
type chooser struct {
	queue[choice]
	kernel  cpu.Kernel
	sampler *sample.Sampler
	ends    []int
	left    int // tokens to go
	atLimit StopReason
	matcher *schema.Matcher // nil without a schema

	keepLogits  bool
	topLogprobs int // -1 for no probabilities at all
	softmax     sample.Softmax
	tokenizer   *tokenizer.Tokenizer
}

func (m *Model) newChooser(r *Request, prompt Prompt, limit int, atLimit StopReason) (*chooser, error) {
	c := &chooser{
		queue:       make(queue[choice], runAhead),
		kernel:      m.kernel,
		sampler:     sample.New(r.sampling(), m.kernel, prompt.IDs),
		left:        limit,
		atLimit:     atLimit,
		keepLogits:  r.KeepLogits,
		topLogprobs: -1,
		tokenizer:   m.text.tokenizer,
	}
	if !r.IgnoreEnd {
		c.ends = prompt.ends
	}
	if r.Logprobs != nil {
		c.topLogprobs = r.TopLogprobs
	}
	if r.Schema != nil {
		compiled, err := schema.Compile(r.Schema)
		if err != nil {
			return nil, requestError{err}
		}
		c.matcher = compiled.Start(m.text.vocabulary())
	}
	return c, nil
}

// Take implements scheduler.Client.
func (c *chooser) Take(logits []float32) (next int, more bool) {
	result := choice{id: none, stop: c.atLimit}
	if c.keepLogits {
		result.logits = slices.Clone(logits)
		c.keepLogits = false
	}
	if c.left > 0 && !c.choose(&result, logits) {
		return none, false
	}
	result.at = time.Now()
	c.queue <- result
	return result.id, result.stop == ""
}

// choose reports false if no token is allowed.
func (c *chooser) choose(result *choice, logits []float32) bool {
	if c.topLogprobs >= 0 {
		c.softmax.Set(c.kernel, logits)
	}
	if c.matcher != nil {
		c.constrain(logits)
	}
	id := c.sampler.Choose(logits)
	if id == none || slices.Contains(c.ends, id) {
		result.stop = StopEnd
		return id != none || c.matcher != nil && c.matcher.Complete()
	}
	result.id = id
	c.left--
	if c.left > 0 {
		result.stop = ""
	}
	if c.matcher != nil {
		c.matcher.Accept(id)
		if c.matcher.Done() {
			result.stop = StopEnd
		}
	}
	if c.topLogprobs >= 0 {
		result.chosen = c.candidate(id)
		for _, id := range c.softmax.Likeliest(c.topLogprobs) {
			result.top = append(result.top, c.candidate(id))
		}
	}
	return true
}

// constrain rules out the tokens that the schema does, and the end tokens unless the value is whole.
func (c *chooser) constrain(logits []float32) {
	endLogits := make(map[int]float32, len(c.ends))
	for _, id := range c.ends {
		switch {
		case id < 0 || id >= len(logits):
		case c.matcher.Complete():
			endLogits[id] = logits[id]
		default:
			endLogits[id] = float32(math.Inf(-1))
		}
	}
	c.matcher.Mask(logits, c.left)
	for id, logit := range endLogits {
		logits[id] = logit
	}
}

func (c *chooser) candidate(id int) Candidate {
	candidate := Candidate{ID: id, Logprob: c.softmax.Log(id)}
	if c.tokenizer != nil {
		candidate.Bytes = c.tokenizer.AppendBytes(nil, id)
	}
	return candidate
}
