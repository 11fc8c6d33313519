package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

const (
	// patience is how long a job whose client takes nothing may keep room that another needs.
	patience = time.Second

	// minSharedPrefix is the fewest tokens that repay a snapshot of their own.
	minSharedPrefix = 16
)

// makeRoom gives a job a sequence with room for all its tokens. When the cache is full,
// a new job waits its turn, and a running one takes the room of the youngest. A job that
// loses its room computes its tokens again later, to the same bits.
func (s *Scheduler) makeRoom(j *Job) bool {
	if err := s.checkFitsAlone(len(j.tokens)); err != nil {
		j.fail(err)
		return false
	}
	if !j.running() && s.behindStarved(j) {
		return false
	}
	for !s.reserve(j) {
		victim := s.victimFor(j)
		if victim == nil {
			s.batch.shortOfRoom = true
			if !j.running() {
				s.starved = j
			}
			return false
		}
		victim.closeSequence()
	}
	if s.starved == j {
		s.starved = nil
	}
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

func (s *Scheduler) behindStarved(j *Job) bool {
	return s.starved != nil && slices.Index(s.jobs, s.starved) < slices.Index(s.jobs, j)
}

// reserve is makeRoom from the room that no other job holds.
func (s *Scheduler) reserve(j *Job) bool {
	if j.running() {
		return j.sequence.Reserve(len(j.tokens))
	}
	sequence := s.cache.Open(j.tokens, j.nextOutput, j.variant)
	if sequence == nil {
		return false
	}
	if !j.started {
		j.reused.Store(int64(sequence.Len()))
	}
	j.sequence = sequence
	j.started = true

	lackedSnapshot := sequence.Recurrent() && sequence.Common() >= sequence.Len()+minSharedPrefix
	if lackedSnapshot {
		j.sharedPrefix = sequence.Common()
	}
	return true
}

// victimFor returns a job that has to give its room to j: one that has stalled,
// or else, if j is running, the youngest of those that came after it.
func (s *Scheduler) victimFor(j *Job) *Job {
	var youngest *Job
	cameAfter := false
	for _, other := range s.jobs {
		switch {
		case other == j:
			cameAfter = true
		case !other.running() || other.inBatch:
		case other.stalled():
			return other
		case cameAfter && j.running():
			youngest = other
		}
	}
	return youngest
}

// makeRoomForDraft takes only room that no job is waiting for.
func (s *Scheduler) makeRoomForDraft(j *Job, guesses int) bool {
	known := len(j.tokens)
	return s.starved == nil && j.sequence.Reserve(known+guesses) && j.sequence.AllowRetreat(known)
}
