package scheduler

import (
	"math"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
)

// A batch is the tokens that go through the model together.
type batch struct {
	maxTokens  int
	maxOutputs int

	steps       []step
	tokens      int // in all steps, once the forward pass has begun
	tokensLeft  int
	outputsLeft int
	onlyDecodes bool // it has no tokens of a prompt
	shortOfRoom bool // a job was left out because the cache is full

	spans   []model.Span
	outputs []output
}

// A step is one job's part of a batch. Its tokens are the job's span:
//
//	span     known known known guess guess
//	outputs              ^     ^     ^
type step struct {
	job         *Job
	outputs     int // how many of the span's last tokens have their outputs wanted
	guesses     int // how many of the span's last tokens are a draft
	right       int // how many of the guesses the client went on to choose
	firstOutput int // where its outputs start among those of the batch
}

// An output is what one position gives its job.
type output struct {
	job      *Job
	values   []float32 // the head's input, until the head replaces it with logits
	screened bool      // some logits are -Inf, and all would have been finite
}

func (b *batch) reset() {
	clear(b.steps) // so that jobs which are over can be collected
	clear(b.outputs)
	*b = batch{
		maxTokens:   b.maxTokens,
		maxOutputs:  b.maxOutputs,
		tokensLeft:  b.maxTokens,
		outputsLeft: b.maxOutputs,
		steps:       b.steps[:0],
		spans:       b.spans[:0],
		outputs:     b.outputs[:0],
	}
}

func (b *batch) add(st step) {
	b.steps = append(b.steps, st)
	b.tokensLeft -= len(st.job.span)
	b.outputsLeft -= st.outputs
}

func (b *batch) full() bool { return b.tokensLeft <= 0 || b.outputsLeft <= 0 }

// nearlyFull reports whether no more than an eighth is left.
func (b *batch) nearlyFull() bool {
	return b.tokensLeft <= b.maxTokens/8 || b.outputsLeft <= b.maxOutputs/8
}

// runBatch computes the batch, delivers its outputs, and keeps the tokens that were right.
func (s *Scheduler) runBatch() error {
	b := &s.batch
	start := time.Now()
	if err := s.forward(); err != nil {
		return err
	}
	screened := s.head.apply(b.outputs)
	if b.onlyDecodes {
		s.meter.Record(b.tokens, time.Since(start))
	}
	if b.onlyDecodes && b.steps[0].job.request.Top > 0 {
		s.head.startBuild(s.signal) // no sooner, so that it never delays a first token
	}

	s.stats.Passes++
	s.stats.Tokens += int64(b.tokens)
	s.stats.Screened += int64(screened)
	s.publishStats() // a caller that has its outputs finds them counted

	s.runner.Engine().Each(len(b.steps), s.deliverTask)
	for _, st := range b.steps {
		j := st.job
		wrong := st.guesses - st.right
		j.sequence.Commit(j.span, len(j.span)-wrong)
		j.inBatch = false
	}
	return nil
}

// forward runs the forward pass, and lists its outputs.
func (s *Scheduler) forward() error {
	b := &s.batch
	for _, st := range b.steps {
		j := st.job
		b.spans = append(b.spans, model.Span{Sequence: j.sequence, Tokens: j.span, Outputs: st.outputs})
		b.tokens += len(j.span)
	}
	hidden, err := s.runner.Forward(s.ctx, b.spans)
	if err != nil {
		return err
	}
	width := s.model.Hidden
	for i := range b.steps {
		st := &b.steps[i]
		st.firstOutput = len(b.outputs)
		for range st.outputs {
			b.outputs = append(b.outputs, output{job: st.job, values: hidden[:width]})
			hidden = hidden[width:]
		}
	}
	return nil
}

// deliver hands a step's outputs to its client, for as long as the client chooses what was guessed.
// It runs on a worker, beside the other steps.
func (s *Scheduler) deliver(index int) {
	st := &s.batch.steps[index]
	j := st.job
	guesses := j.span[len(j.span)-st.guesses:]
	for _, out := range s.batch.outputs[st.firstOutput:][:st.outputs] {
		if !out.screened && !s.finite(out.values) {
			j.fail(ErrNotFinite)
			return
		}
		if st.right > 0 {
			j.drafted.Add(1)
		}
		next, more := j.request.Client.Take(out.values)
		j.nextOutput++
		j.outputsLeft--
		if !more || j.outputsLeft == 0 {
			j.finished = true
			return
		}
		if j.nextOutput < len(j.tokens) {
			continue // the request gave the next token
		}
		j.tokens = append(j.tokens, next)
		wasGuessed := st.right < len(guesses) && guesses[st.right] == next
		if !wasGuessed {
			return
		}
		st.right++
	}
}

// finite keeps broken weights from passing for a model that talks nonsense.
func (s *Scheduler) finite(values []float32) bool {
	return !math.IsNaN(float64(vec.Multiplier(s.runner.Kernel(), values)))
}
