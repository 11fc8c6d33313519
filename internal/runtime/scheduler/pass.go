package scheduler

import (
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/model"
)

// A pass is one trip through the weights.
type pass struct {
	steps                   []step
	maxTokens, maxOutputs   int
	tokensLeft, outputsLeft int
	onlyDecodes             bool
	shortOfRoom             bool // a job was left out because the cache is full

	spans       []model.Span
	outputs     []output
	deliverTask func(step int) // bound once, because making a closure allocates
}

// A step is one job's part of a pass. Its tokens are the job's span.
type step struct {
	job     *Job
	outputs int // the span's last tokens whose outputs are wanted
	guesses int // the span's last tokens that are drafts
	first   int // where its outputs start among those of the pass
	right   int // the guesses that the client went on to choose
}

// An output is what one position gives its job.
type output struct {
	job      *Job
	values   []float32 // the head's input, until the head replaces it with logits
	screened bool      // some logits are -Inf, and all would have been finite
}

func (p *pass) reset() {
	clear(p.steps)
	clear(p.outputs)
	p.steps, p.spans, p.outputs = p.steps[:0], p.spans[:0], p.outputs[:0]
	p.tokensLeft, p.outputsLeft, p.shortOfRoom = p.maxTokens, p.maxOutputs, false
}

func (s *Scheduler) runPass() error {
	p, start, tokens := &s.pass, time.Now(), 0
	for _, st := range p.steps {
		p.spans = append(p.spans, model.Span{Sequence: st.job.sequence, Tokens: st.job.span, Outputs: st.outputs})
		tokens += len(st.job.span)
	}
	hidden, err := s.runner.Forward(s.ctx, p.spans)
	if err != nil {
		return err
	}
	for i := range p.steps {
		st := &p.steps[i]
		st.first = len(p.outputs)
		for range st.outputs {
			p.outputs = append(p.outputs, output{job: st.job, values: hidden[:s.model.Hidden]})
			hidden = hidden[s.model.Hidden:]
		}
	}
	s.counts.Screened += int64(s.head.apply(p.outputs))
	if p.onlyDecodes {
		s.meter.Record(tokens, time.Since(start))
	}
	if p.onlyDecodes && p.steps[0].job.request.Top > 0 {
		s.head.prepare(s.building, s.signal) // no sooner, so that it never delays a first token
	}
	s.counts.Passes, s.counts.Tokens = s.counts.Passes+1, s.counts.Tokens+int64(tokens)
	s.publish() // a caller that has its outputs finds them counted
	s.runner.Engine().Each(len(p.steps), p.deliverTask)
	for _, st := range p.steps {
		st.job.sequence.Commit(st.job.span, len(st.job.span)-st.guesses+st.right)
		st.job.inPass = false
	}
	return nil
}

// deliver hands a step's outputs to its client, for as long as the client chooses what was guessed.
func (s *Scheduler) deliver(index int) {
	st := &s.pass.steps[index]
	j, r := st.job, &st.job.request
	guesses := j.span[len(j.span)-st.guesses:]
	for i, o := range s.pass.outputs[st.first:][:st.outputs] {
		if !o.screened && !s.head.finite(o.values) {
			j.finished, j.err = true, ErrNotFinite
			return
		}
		if st.guesses > 0 && i > 0 {
			j.drafted.Add(1)
		}
		next, more := r.Client.Take(o.values)
		if r.From, r.Outputs = r.From+1, r.Outputs-1; !more || r.Outputs == 0 {
			j.finished = true
			return
		}
		if r.From < len(r.Tokens) {
			continue
		}
		if r.Tokens = append(r.Tokens, next); st.right == len(guesses) || guesses[st.right] != next {
			return
		}
		st.right++
	}
}
