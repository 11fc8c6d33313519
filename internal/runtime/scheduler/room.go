package scheduler

import (
	"fmt"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// This file shares out the cache when it is too small for all jobs. Older jobs come first,
// but none leaves room unused that a younger one could use meanwhile:
//
//   - A job that fits starts at once, even if it goes by an older one that does not.
//   - The oldest that does not fit is starved. It takes the room of those that went by, as soon as that is enough.
//   - A running job that needs more room takes that of the youngest.
//   - Both take the room of a job that has stalled.
//
// A job that loses its room computes its tokens again later, to the same bits.

// patience is how long a job whose client takes nothing may keep room that another needs.
const patience = time.Second

// makeRoom reports whether it could give a job a sequence with room for all its tokens.
func (s *Scheduler) makeRoom(j *Job) bool {
	if err := s.checkFitsAlone(len(j.tokens)); err != nil {
		j.fail(err)
		return false
	}
	if j.running() {
		return s.grow(j)
	}
	return s.admit(j)
}

func (s *Scheduler) grow(j *Job) bool {
	younger := func(other *Job) bool { return other.arrivedAt > j.arrivedAt }
	for !j.sequence.Reserve(len(j.tokens)) {
		if !s.evict(j, younger) {
			s.batch.shortOfRoom = true
			return false
		}
	}
	return true
}

func (s *Scheduler) admit(j *Job) bool {
	if j.waitingSince == 0 {
		j.waitingSince = s.tick()
	}
	b := &s.batch
	needed := s.cache.Needs(j.pending())
	behindStarved := s.starved != nil && s.starved.arrivedAt < j.arrivedAt
	if behindStarved && needed >= b.leastRefused {
		return false // without a search of the cache, since thousands may be waiting
	}
	if s.wouldDisplace(j) {
		return false
	}
	if s.waitsForLeader(j) {
		if s.starved == j {
			s.starved = nil
		}
		return false
	}
	if s.open(j) {
		return true
	}
	if !behindStarved {
		s.starved = j
		if s.openByEviction(j) {
			return true
		}
	}
	b.shortOfRoom = true
	b.leastRefused = min(b.leastRefused, needed)
	return false
}

// wouldDisplace reports whether a job that keeps nothing should wait for the memory of
// its like in this batch, instead of making the cache forget what others may reuse.
// A sixteenth of the budget is theirs anyway, since batches of one short text would be slow.
func (s *Scheduler) wouldDisplace(j *Job) bool {
	if !j.request.Once || s.batch.onceBytes == 0 {
		return false
	}
	needed := s.cache.Needs(len(j.tokens))
	withinShare := s.batch.onceBytes+needed <= s.cache.Budget()/16
	return !withinShare && needed > s.cache.Spare()
}

// open gives a job a sequence, if the room that no other job holds is enough.
func (s *Scheduler) open(j *Job) bool {
	sequence := s.cache.Open(j.tokens, j.nextOutput, j.variant)
	if sequence == nil {
		return false
	}
	if j.request.Once {
		sequence.Disposable()
	}
	if !j.started {
		j.reused.Store(int64(sequence.Len()))
	}
	j.sequence = sequence
	j.started = true
	j.openedAt = s.tick()
	j.waitingSince = 0
	j.reviewMarks()
	s.startLoad(j)
	if j.reading() {
		s.batch.readers = append(s.batch.readers, j)
	}
	if s.starved == j {
		s.starved = nil
	}
	return true
}

// openByEviction is open for the starved job.
func (s *Scheduler) openByEviction(j *Job) bool {
	wentBy := func(other *Job) bool { return other.arrivedAt > j.arrivedAt && other.openedAt > j.waitingSince }

	// This counts shared pages more than once, so that nobody is evicted in vain.
	needed := s.cache.Needs(len(j.tokens))
	for _, other := range s.jobs {
		stays := other.inBatch || !wentBy(other) && !other.stalled()
		if other.running() && stays {
			needed += s.cache.Needs(len(other.tokens) + draft.MaxTokens)
		}
	}
	enough := needed <= s.cache.Budget()
	for s.evict(j, func(other *Job) bool { return enough && wentBy(other) }) {
		if s.open(j) {
			return true
		}
	}
	return false
}

// evict takes the room of one job for j's sake: one that has stalled, or else the
// youngest of those that must yield. It reports whether there was such a job.
func (s *Scheduler) evict(j *Job, mustYield func(*Job) bool) bool {
	var victim *Job
	for _, other := range s.jobs {
		if other == j || !other.running() || other.inBatch {
			continue
		}
		if other.stalled() {
			victim = other
			break
		}
		if mustYield(other) {
			victim = other
		}
	}
	if victim == nil {
		return false
	}
	victim.closeSequence()
	return true
}

func (s *Scheduler) checkFitsAlone(tokens int) error {
	needed := s.cache.Needs(tokens)
	if needed <= s.cache.Budget() {
		return nil
	}
	return fmt.Errorf("%d tokens need %s of memory, which is %w of %s",
		tokens, sysmem.Text(needed), ErrCacheFull, sysmem.Text(s.cache.Budget()))
}

// makeRoomForDraft takes only room that no job is waiting for.
func (s *Scheduler) makeRoomForDraft(j *Job, guesses int) bool {
	known := len(j.tokens)
	return s.starved == nil && j.sequence.Reserve(known+guesses) && j.sequence.AllowRetreat(known)
}
