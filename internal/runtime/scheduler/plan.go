package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

const (
	// promptSlice is how many tokens of prompts join a pass in which others are decoding.
	promptSlice = 32

	// patience is how long a job whose client takes nothing may keep room that another needs.
	patience = time.Second

	// A chat's next turn repeats a prompt, except that its template may rewrite the last few tokens.
	turnMargin = 8

	// minSharedPrefix is the fewest tokens that repay a snapshot of their own.
	minSharedPrefix = 16
)

// plan deals tokens into the next pass: first to the jobs that are decoding, and what is left to prompts or drafts.
func (s *Scheduler) plan() {
	p := &s.pass
	p.reset()
	s.addDecoders()
	decoders := len(p.steps)
	if decoders > 0 {
		p.tokensLeft = min(p.tokensLeft, promptSlice)
	}
	// Prompts go in order, except that every other pass starts with the shortest, so that it need not wait for a long one.
	if shortest := s.shortestPrompt(); shortest != nil && s.counts.Passes%2 == 1 {
		s.addPrompt(shortest)
	}
	for _, j := range s.jobs {
		s.addPrompt(j)
	}
	if p.onlyDecodes = len(p.steps) == decoders; p.onlyDecodes && !s.options.NoDrafts {
		for i := range p.steps {
			s.addDraft(&p.steps[i], s.meter.Cost(decoders))
		}
	}
}

// addDecoders leaves an eighth of the pass to prompts. If there are more decoders than fit in the rest, they take turns.
func (s *Scheduler) addDecoders() {
	p, first := &s.pass, s.turn
	s.turn = 0
	for i := range s.jobs {
		at := (first + i) % len(s.jobs)
		if p.outputsLeft <= p.maxOutputs/8 || p.tokensLeft <= p.maxTokens/8 {
			s.turn = at
			return
		}
		if j := s.jobs[at]; j.decoding() && s.ready(j) && s.makeRoom(j) {
			s.addStep(j)
		}
	}
}

// ready reports whether both the pass and the job's client have room for more.
func (s *Scheduler) ready(j *Job) bool {
	if j.request.Client.Room() == 0 {
		if j.pausedSince.IsZero() {
			j.pausedSince = time.Now()
		}
		return false
	}
	j.pausedSince = time.Time{}
	return !j.inPass && !j.finished && s.pass.tokensLeft > 0 && s.pass.outputsLeft > 0
}

func (s *Scheduler) shortestPrompt() (shortest *Job) {
	for _, j := range s.jobs {
		if !j.decoding() && s.ready(j) && (shortest == nil || j.work() < shortest.work()) {
			shortest = j
		}
	}
	return shortest
}

// addPrompt opens a job's sequence no sooner than it has to, so that it finds what older jobs have computed.
func (s *Scheduler) addPrompt(j *Job) {
	if !j.decoding() && s.ready(j) && s.makeRoom(j) {
		s.addStep(j)
	}
}

// addStep puts as many of a job's pending tokens in the pass as fit.
func (s *Scheduler) addStep(j *Job) {
	p, start := &s.pass, j.sequence.Len()
	outputs := min(p.outputsLeft, j.request.Client.Room(), j.request.Outputs)
	end := min(len(j.request.Tokens), start+p.tokensLeft, j.request.From+outputs)

	// A pass can leave one snapshot, so it stops short of a second.
	within := func(mark int) bool { return start < mark && mark <= end }
	switch nextTurn := j.prompt - turnMargin; {
	case within(j.sharedUpTo) && j.sharedUpTo < nextTurn:
		j.sequence.Bookmark(j.sharedUpTo)
		end = min(end, nextTurn-1)
	case within(nextTurn):
		j.sequence.Bookmark(nextTurn)
	}
	j.inPass, j.span = true, append(j.span[:0], j.request.Tokens[start:end]...)
	step := step{job: j, outputs: max(0, end-j.request.From)}
	p.steps, p.tokensLeft, p.outputsLeft = append(p.steps, step), p.tokensLeft-len(j.span), p.outputsLeft-step.outputs
}

// addDraft lengthens a decoding step by guesses, if they are worth their cost and there is room to spare.
func (s *Scheduler) addDraft(st *step, cost float64) {
	p, j := &s.pass, st.job
	if st.outputs == 0 {
		return
	}
	known, length := len(j.span), len(j.request.Tokens)
	limit := min(p.tokensLeft, p.outputsLeft, j.request.Client.Room()-1, j.request.Outputs-1)
	span := j.guesser.Append(j.span, j.request.Tokens, limit, cost)
	if guesses := len(span) - known; guesses > 0 && s.starved == nil && j.sequence.Reserve(length+guesses) && j.sequence.AllowRetreat(length) {
		j.span, st.guesses, st.outputs = span, guesses, st.outputs+guesses
		p.tokensLeft, p.outputsLeft = p.tokensLeft-guesses, p.outputsLeft-guesses
	}
}

// makeRoom gives a job a sequence with room for all its tokens. When the cache is full,
// a new job waits its turn, and a running one takes the room of the youngest. A job that
// loses its room computes its tokens again later, to the same bits.
func (s *Scheduler) makeRoom(j *Job) bool {
	if tokens := len(j.request.Tokens); s.cache.Needs(tokens) > s.cache.Budget() {
		j.finished, j.err = true, fmt.Errorf("%d tokens need %s of memory, which is %w of %s",
			tokens, sysmem.Text(s.cache.Needs(tokens)), ErrCacheFull, sysmem.Text(s.cache.Budget()))
		return false
	}
	if j.sequence == nil && s.starved != nil && slices.Index(s.jobs, s.starved) < slices.Index(s.jobs, j) {
		return false
	}
	for !s.reserve(j) {
		victim := s.victimFor(j)
		if victim == nil {
			if s.pass.shortOfRoom = true; j.sequence == nil {
				s.starved = j
			}
			return false
		}
		victim.leaveCache()
	}
	if s.starved == j {
		s.starved = nil
	}
	return true
}

func (s *Scheduler) reserve(j *Job) bool {
	r := &j.request
	if j.sequence != nil {
		return j.sequence.Reserve(len(r.Tokens))
	}
	if j.sequence = s.cache.Open(r.Tokens, r.From, s.model.Variant(j.prompt)); j.sequence == nil {
		return false
	}
	if !j.started {
		j.reused.Store(int64(j.sequence.Len()))
	}
	if j.started = true; j.sequence.Recurrent() && j.sequence.Common() >= j.sequence.Len()+minSharedPrefix {
		j.sharedUpTo = j.sequence.Common()
	}
	return true
}

// victimFor returns a job that has to give its room to j: one that has stalled, or else the youngest.
func (s *Scheduler) victimFor(j *Job) (victim *Job) {
	younger := false
	for _, other := range s.jobs {
		switch {
		case other == j:
			younger = j.sequence != nil
		case other.sequence == nil || other.inPass:
		case !other.pausedSince.IsZero() && time.Since(other.pausedSince) > patience:
			return other
		case younger:
			victim = other
		}
	}
	return victim
}
