package llm

import (
	"math"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
	"github.com/tritfmt/tritfmt/internal/text/answer"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// runAhead is how many tokens a request may choose that its caller has not taken yet.
const runAhead = 32

// A choice is a token, the end of a continuation, or both.
type choice struct {
	id   int // none if the continuation ends without a further token
	step answer.Step
	stop StopReason
	at   time.Time

	logits []float32
	scores []score // for Request.Logprobs: the token's, and in the first choice the prompt's before it
}

// A score is a token's probability, and the likeliest tokens in its place.
type score struct {
	chosen Candidate
	top    []Candidate
}

const none = -1

// A chooser is the half of a generation that runs inside a forward pass, so that the next need not wait for the caller.
type chooser struct {
	queue[choice]
	sampler *sample.Sampler
	reader  *answer.Reader // nil without a tokenizer
	ends    []int
	barred  []int

	left    int // tokens to go
	atLimit StopReason
	hurried bool // the limit has changed a choice, to close a value in time

	keepLogits  bool
	topLogprobs int // -1 for no probabilities at all
	allLogprobs bool
	unscored    []int   // the prompt's tokens whose logits are still to come
	scores      []score // that wait for a choice to go out with
	softmax     sample.Softmax
	kernel      cpu.Kernel
	tokenizer   *tokenizer.Tokenizer
}

func (m *Model) newChooser(g *generation) (*chooser, error) {
	c := &chooser{
		queue:       make(queue[choice], runAhead),
		sampler:     sample.New(g.sampling(), m.kernel, g.prompt.IDs),
		ends:        g.plan.Ends,
		barred:      g.barred,
		keepLogits:  g.KeepLogits,
		topLogprobs: -1,
		kernel:      m.kernel,
		tokenizer:   m.text.tokenizer,
	}
	c.left, c.atLimit = g.limit()
	if g.Logprobs != nil {
		c.topLogprobs = g.TopLogprobs
		c.allLogprobs = g.AllLogprobs
	}
	if c.allLogprobs {
		c.unscored = g.prompt.IDs[1:]
	}
	if c.tokenizer == nil {
		return c, nil
	}
	if g.plan.Value != nil || g.plan.Calls != nil {
		g.plan.Vocabulary = m.text.vocabulary()
	}
	reader, err := answer.NewReader(g.plan)
	if err != nil {
		return nil, inField("Continue", err)
	}
	c.reader = reader
	return c, nil
}

// request describes the chooser's job.
func (c *chooser) request(prompt, marks []int) scheduler.Request {
	return scheduler.Request{
		Tokens:    prompt,
		From:      len(prompt) - 1 - len(c.unscored),
		Outputs:   len(c.unscored) + max(1, c.left),
		Client:    c,
		Marks:     marks,
		Sampler:   c.sampler,
		Barred:    c.barred,
		AllLogits: func() bool { return c.keepLogits || c.topLogprobs >= 0 || c.constrained() },
	}
}

func (c *chooser) constrained() bool { return c.reader != nil && c.reader.Constrained() }

// Room implements scheduler.Client. The prompt's scores take none, so that it is read in large batches.
func (c *chooser) Room() int { return len(c.unscored) + c.queue.Room() }

// Take implements scheduler.Client.
func (c *chooser) Take(logits []float32) (next int, more bool) {
	if len(c.unscored) > 0 {
		c.softmax.Set(c.kernel, logits)
		c.addScore(c.unscored[0])
		c.unscored = c.unscored[1:]
		return none, true
	}
	result := choice{id: none, stop: c.atLimit}
	if c.keepLogits {
		result.logits = slices.Clone(logits)
		c.keepLogits = false
	}
	if c.left > 0 && !c.choose(&result, logits) {
		return none, false
	}
	result.at = time.Now()
	result.scores = c.scores
	c.scores = nil
	c.queue <- result
	return result.id, result.stop == ""
}

// choose reports false if no token is allowed.
func (c *chooser) choose(result *choice, logits []float32) bool {
	if c.topLogprobs >= 0 {
		c.softmax.Set(c.kernel, logits)
	}
	id := c.pick(logits)
	if id == none && (!c.constrained() || !c.reader.MayEnd()) {
		return false
	}
	ended := id == none || slices.Contains(c.ends, id)
	if !ended {
		result.id = id
		c.left--
	}
	if !ended || c.allLogprobs && id != none {
		c.addScore(id)
	}
	if c.reader != nil {
		result.step = c.reader.Add(result.id, ended || c.left == 0)
	}

	finished := ended || result.step.Done
	switch {
	case result.step.Stop != "":
		result.stop = StopString
	case finished && !c.hurried:
		result.stop = StopEnd
	case finished || c.left == 0:
		result.stop = c.atLimit
	default:
		result.stop = ""
	}
	return true
}

// pick returns the sampler's choice among the tokens that are allowed, or none.
func (c *chooser) pick(logits []float32) int {
	for _, id := range c.barred {
		logits[id] = float32(math.Inf(-1))
	}
	switch {
	case c.reader == nil:
		return c.sampler.Choose(logits)
	case !c.reader.Constrained():
		return c.reader.Overrule(c.sampler.Choose(logits))
	case c.hurried || !c.reader.Pressed(c.left):
		c.reader.Mask(logits, c.left)
		return c.sampler.Choose(logits)
	}
	unhurried := slices.Clone(logits)
	c.reader.Mask(unhurried, math.MaxInt)
	wanted := c.sampler.Peek(unhurried)
	c.reader.Mask(logits, c.left)
	id := c.sampler.Choose(logits)
	c.hurried = id != wanted
	return id
}

func (c *chooser) addScore(id int) {
	if c.topLogprobs < 0 {
		return
	}
	s := score{chosen: c.candidate(id)}
	for _, rival := range c.softmax.Likeliest(c.topLogprobs) {
		s.top = append(s.top, c.candidate(rival))
	}
	c.scores = append(c.scores, s)
}

func (c *chooser) candidate(id int) Candidate {
	candidate := Candidate{ID: id, Logprob: c.softmax.Log(id)}
	if c.tokenizer != nil {
		candidate.Bytes = c.tokenizer.AppendBytes(nil, id)
	}
	return candidate
}
