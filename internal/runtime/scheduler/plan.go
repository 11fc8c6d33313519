package scheduler

// promptSlice is how many tokens of prompts join a batch in which others are decoding.
const promptSlice = 32

// plan deals tokens into the next batch: first to the jobs that are decoding, and what is left to prompts or drafts.
func (s *Scheduler) plan() {
	b := &s.batch
	b.reset()
	for _, j := range s.jobs {
		if j.reading() {
			b.readers = append(b.readers, j)
		}
	}
	if s.starved != nil {
		s.makeRoom(s.starved) // first, because no job that is in the batch can give up its room
	}
	s.addDecoders()
	decoders := len(b.steps)
	if decoders > 0 {
		b.tokensLeft = min(b.tokensLeft, promptSlice)
	}
	s.addPrompts()
	b.onlyDecodes = len(b.steps) == decoders
	if b.onlyDecodes && !s.options.NoDrafts {
		s.addDrafts()
	}
}

// addDecoders leaves an eighth of the batch to prompts. If more jobs are decoding than fit in the rest, they take turns.
func (s *Scheduler) addDecoders() {
	first := s.nextDecoder
	s.nextDecoder = 0
	for i := range s.jobs {
		index := (first + i) % len(s.jobs)
		if s.batch.nearlyFull() {
			s.nextDecoder = index
			return
		}
		if j := s.jobs[index]; j.decoding() {
			s.tryToAdd(j)
		}
	}
}

// addPrompts goes oldest first, except that every other batch starts with the shortest
// prompt, so that it need not wait for a long one.
func (s *Scheduler) addPrompts() {
	shortestGoesFirst := s.stats.Passes%2 == 1
	if shortestGoesFirst {
		if shortest := s.shortestPrompt(); shortest != nil {
			s.tryToAdd(shortest)
		}
	}
	for _, j := range s.jobs {
		if !j.decoding() {
			s.tryToAdd(j)
		}
	}
}

func (s *Scheduler) shortestPrompt() *Job {
	var shortest *Job
	for _, j := range s.jobs {
		if j.decoding() || !s.ready(j) || j.leader.job != nil {
			continue
		}
		if shortest == nil || j.pending() < shortest.pending() {
			shortest = j
		}
	}
	return shortest
}

// ready reports whether both the job's client and the batch have room for more of it.
func (s *Scheduler) ready(j *Job) bool {
	return !j.paused() && !j.inBatch && !j.finished && !j.loading() && !s.batch.full()
}

// tryToAdd puts as many of a job's pending tokens in the batch as fit. A job gets its
// sequence here and no sooner, so that it finds what older jobs have computed.
func (s *Scheduler) tryToAdd(j *Job) {
	if !s.ready(j) || !s.makeRoom(j) || j.loading() {
		return
	}
	b := &s.batch
	outputs := min(b.outputsLeft, j.outputsWanted())
	start := j.sequence.Len()
	end := min(len(j.tokens), start+b.tokensLeft, j.nextOutput+outputs)
	end = j.bookmark(start, end)

	if j.request.Once {
		b.onceBytes += s.cache.Needs(len(j.tokens))
	}
	j.inBatch = true
	j.span = append(j.span[:0], j.tokens[start:end]...)
	b.add(step{job: j, outputs: max(0, end-j.nextOutput)})
}
