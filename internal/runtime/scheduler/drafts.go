package scheduler

import (
	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
)

// A DraftModel is a smaller model with the same vocabulary. Its runner must be on the scheduler's workers.
type DraftModel struct {
	Weights *model.Model
	Runner  *model.Runner
	Cache   *kv.Cache
}

// startDrafter gives the drafter every source that there is.
func (s *Scheduler) startDrafter() {
	s.drafter = draft.New(s.now)
	if s.model.HasDraftBlock() {
		s.drafter.AddBlock(s.runner)
	}
	if m := s.options.Draft; m != nil {
		s.draftHead = newHead(m.Weights, m.Runner, !s.options.NoScreen)
		s.drafter.AddModel(&draft.Model{Weights: m.Weights, Runner: m.Runner, Cache: m.Cache, Logits: s.draftLogits})
	}
}

// draftLogits is the draft model's head, which has a screen of its own.
func (s *Scheduler) draftLogits(input []float32, needs sample.Needs) []float32 {
	if !s.finite(input) {
		return nil
	}
	outputs := []output{{values: input, wantsLogits: true, needs: needs}}
	s.draftHead.apply(outputs)
	out := outputs[0]
	if out.screenable() {
		s.draftHead.startBuild(s.signal)
	}
	if !out.screened && !s.finite(out.values) {
		return nil
	}
	return out.values
}

// addDrafts lengthens the steps by guesses, where they are worth their cost and there is room to spare.
func (s *Scheduler) addDrafts() {
	if s.starved != nil {
		return
	}
	b := &s.batch
	plain := draft.Batch{Sequences: len(b.steps)}
	for _, st := range b.steps {
		plain.Tokens += len(st.job.span)
	}
	for i := range b.steps {
		st := &b.steps[i]
		if err := s.addDraft(st, plain); err != nil {
			st.job.fail(err)
		}
	}
}

func (s *Scheduler) addDraft(st *step, plain draft.Batch) (err error) {
	defer catchPanic(&err) // guesses are made with the job's sampler
	b := &s.batch
	j := st.job
	plain.Limit = min(b.tokensLeft, b.outputsLeft, j.outputsWanted()-1)
	if st.outputs == 0 || plain.Limit <= 0 {
		return nil
	}
	if j.follower == nil {
		j.follower = s.drafter.Follow(j.asText())
	}
	guesses := j.follower.Draft(s.ctx, j.asText(), plain)
	if len(guesses) == 0 || !s.makeRoomForDraft(j, len(guesses)) {
		return nil
	}
	j.span = append(j.span, guesses...)
	st.guesses = len(guesses)
	st.outputs += st.guesses
	b.tokensLeft -= st.guesses
	b.outputsLeft -= st.guesses
	return nil
}

// asText returns the job as its drafts see it.
func (j *Job) asText() *draft.Text {
	j.text.Tokens = j.tokens
	j.text.Left = j.outputsLeft
	j.text.Sampler = j.request.Sampler
	j.text.Sequence = j.sequence
	return &j.text
}

// stopDrafts gives up what the job's drafts hold.
func (j *Job) stopDrafts() {
	if j.follower != nil {
		j.follower.Close(j.asText())
		j.follower = nil
	}
}
