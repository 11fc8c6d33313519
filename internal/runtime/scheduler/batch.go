package scheduler

import (
	"fmt"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
)

// A batch is the tokens that go through the model together.
type batch struct {
	maxTokens  int
	maxOutputs int

	steps       []step
	tokens      int // in all steps, once the forward pass has begun
	guesses     int // how many of those are drafts
	tokensLeft  int
	outputsLeft int
	onlyDecodes bool  // it has no tokens of a prompt
	onceBytes   int64 // what the cache holds for its requests that are marked Once

	readers      []*Job // jobs that were reading a prompt when the plan began, or have begun since
	shortOfRoom  bool   // a job was left out because the cache is full
	leastRefused int64  // the fewest bytes that a waiting job has asked for in vain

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

// guessed returns the step's draft.
func (st *step) guessed() []int { return st.job.span[len(st.job.span)-st.guesses:] }

func (b *batch) reset() {
	clear(b.steps) // so that jobs which are over can be collected
	clear(b.readers)
	clear(b.outputs)
	*b = batch{
		maxTokens:    b.maxTokens,
		maxOutputs:   b.maxOutputs,
		tokensLeft:   b.maxTokens,
		outputsLeft:  b.maxOutputs,
		leastRefused: math.MaxInt64,
		steps:        b.steps[:0],
		readers:      b.readers[:0],
		spans:        b.spans[:0],
		outputs:      b.outputs[:0],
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
	start := s.now()
	if err := s.forward(); err != nil {
		return err
	}
	screened := s.head.apply(b.outputs)
	if b.onlyDecodes {
		s.drafter.Record(b.tokens, b.guesses, s.now().Sub(start))
	}
	if b.onlyDecodes && slices.ContainsFunc(b.outputs, output.screenable) {
		s.head.startBuild(s.signal) // no sooner, so that it never delays a first token
	}

	s.stats.Passes++
	s.stats.Tokens += int64(b.tokens)
	s.stats.Guessed += int64(b.guesses)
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

// failBatch ends the jobs of a forward pass that met a bad weight, or was stopped. Others may never need that weight.
func (s *Scheduler) failBatch(err error) {
	if s.ctx.Err() != nil {
		err = ErrClosed
		s.saveAll() // while the sequences are there
	}
	for _, st := range s.batch.steps {
		st.job.sequence.Commit(nil, 0)
		st.job.discardSequence() // a recurrent state is part of the way through the batch
		st.job.fail(err)
	}
}

// forward runs the forward pass, and lists its outputs.
func (s *Scheduler) forward() error {
	b := &s.batch
	for _, st := range b.steps {
		j := st.job
		b.spans = append(b.spans, model.Span{Sequence: j.sequence, Tokens: j.span, Outputs: st.outputs})
		b.tokens += len(j.span)
		j.guessed.Add(int64(st.guesses))
		b.guesses += st.guesses
	}
	hidden, err := s.runner.Forward(s.ctx, b.spans)
	if err != nil {
		return err
	}
	width := s.model.Hidden
	for i := range b.steps {
		st := &b.steps[i]
		st.firstOutput = len(b.outputs)
		if st.outputs == 0 {
			continue
		}
		out := output{wantsLogits: !st.job.request.Hidden, needs: st.job.needs(st.guessed())}
		for range st.outputs {
			out.input = hidden[:width]
			out.values = out.input
			out.broken = !s.finite(out.values) // a head that rounds its input could hide that
			b.outputs = append(b.outputs, out)
			hidden = hidden[width:]
		}
	}
	return nil
}

// deliver runs on a worker, beside the other steps.
func (s *Scheduler) deliver(index int) {
	st := &s.batch.steps[index]
	if st.job.finished {
		return // its draft failed
	}
	if err := s.deliverOutputs(st); err != nil {
		st.job.fail(err)
	}
}

// deliverOutputs hands a step's outputs to its client, for as long as the client chooses what was guessed.
func (s *Scheduler) deliverOutputs(st *step) (err error) {
	defer catchPanic(&err) // the client has touched nothing but its own job
	j := st.job
	guesses := st.guessed()
	for _, out := range s.batch.outputs[st.firstOutput:][:st.outputs] {
		if out.broken || !out.screened && !s.finite(out.values) {
			return ErrNotFinite
		}
		if st.right > 0 {
			j.drafted.Add(1)
			s.drafted.Add(1)
		}
		next, more := j.request.Client.Take(out.values)
		j.nextOutput++
		j.outputsLeft--
		if !more || j.outputsLeft == 0 {
			j.finished = true
			return nil
		}
		if j.nextOutput < len(j.tokens) {
			continue // the request gave the next token
		}
		if next < 0 || next >= s.model.Vocab { // or the next forward pass would fail for everyone
			return fmt.Errorf("internal error: token %d was chosen", next)
		}
		j.tokens = append(j.tokens, next)
		if s.model.HasDraftBlock() {
			j.text.LastOutput = append(j.text.LastOutput[:0], out.input...)
		}

		neededAll := j.allLogits
		j.allLogits = j.askAllLogits()
		if j.allLogits && !neededAll {
			// A constraint has begun, so the other outputs may lack logits. What
			// it governs is also what a template is likeliest to print otherwise.
			j.addMark(len(j.tokens))
			return nil
		}
		wasGuessed := st.right < len(guesses) && guesses[st.right] == next
		if !wasGuessed {
			return nil
		}
		st.right++
	}
	return nil
}

// finite keeps broken weights from passing for a model that talks nonsense.
func (s *Scheduler) finite(values []float32) bool {
	return !math.IsNaN(float64(vec.Multiplier(s.runner.Kernel(), values)))
}
