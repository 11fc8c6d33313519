package scheduler

import "slices"

// This file helps jobs to find their tokens in the cache. A recurrent sequence leaves snapshots
// at its job's marks, and a job whose prompt another is reading waits for that one.

const (
	// A chat's next turn repeats a prompt, except that its template may rewrite this many tokens at the end.
	turnMargin = 8

	// minTokensForSnapshot is the fewest shared tokens that repay a snapshot of their own.
	minTokensForSnapshot = 16

	// minTokensForWait is the fewest that repay the wait for another job, unless they are a whole prompt.
	minTokensForWait = 8

	// maxLeaders bounds the waits of a job, which are in vain if a recurrent sequence can leave no snapshot.
	// It takes two where a snapshot is missing: the first leader shows where, and the second leaves it.
	maxLeaders = 2
)

// markPrompt sets the marks that a job starts with.
func (j *Job) markPrompt() {
	nextTurn := j.promptLength() - turnMargin
	for _, mark := range j.request.Marks {
		j.addMark(mark)
	}
	endIsMarked := len(j.marks) > 0 && slices.Max(j.marks) >= nextTurn
	if !endIsMarked {
		j.addMark(nextTurn)
	}
}

func (j *Job) addMark(length int) {
	at, known := slices.BinarySearch(j.marks, length)
	if !known && length > 0 && !j.request.Once {
		j.marks = slices.Insert(j.marks, at, length)
	}
}

// markShared marks a prefix that another prompt has too, unless a mark shortly before it serves nearly as well.
func (j *Job) markShared(length int) {
	near := func(mark int) bool { return length-turnMargin <= mark && mark <= length }
	if !slices.ContainsFunc(j.marks, near) {
		j.addMark(length)
	}
}

// reviewMarks compares a job's marks with the sequence that it has just been given.
func (j *Job) reviewMarks() {
	sequence := j.sequence
	if !sequence.Recurrent() {
		return
	}
	for _, mark := range j.marks {
		if mark < sequence.Len() {
			sequence.Refresh(j.tokens[:mark]) // or a long conversation would push its early snapshots out
		}
	}
	lackedSnapshot := sequence.Common() >= sequence.Len()+minTokensForSnapshot
	if lackedSnapshot {
		j.markShared(sequence.Common())
	}
}

// bookmark has the sequence keep its window and leave a snapshot, at the marks among the tokens from start
// to end. A forward pass can leave only one snapshot, so it returns an end that stops short of a second.
func (j *Job) bookmark(start, end int) int {
	j.marks = slices.DeleteFunc(j.marks, func(mark int) bool { return mark <= start })
	for i, mark := range j.marks {
		if mark > end {
			break
		}
		if i > 0 && j.sequence.Recurrent() {
			return mark - 1
		}
		j.sequence.Bookmark(mark)
	}
	return end
}

// A leader is a job that is reading tokens which another's prompt starts with.
type leader struct {
	job    *Job // nil if there is none now
	shared int  // how many tokens
	count  int  // how many leaders the follower has had
}

// reading reports whether a job is on its way through a prompt that others will be able to reuse.
func (j *Job) reading() bool {
	return j.running() && j.sequence.Len() < j.promptLength() && !j.request.Once && !j.paused()
}

// waitsForLeader reports whether a job without a sequence should let another read their common prefix first.
func (s *Scheduler) waitsForLeader(j *Job) bool {
	if former := j.leader.job; former != nil {
		if former.reading() && former.sequence.Len() < j.leader.shared {
			return true
		}
		j.leader.job = nil
		j.cached = s.cachedTokens(j)
	}
	if j.leader.count == maxLeaders {
		return false
	}
	best, shared := s.bestLeader(j)
	if best == nil {
		return false
	}
	saved := shared - s.cachedTokens(j)
	wholePrompt := shared == j.nextOutput
	worthWaiting := saved >= minTokensForWait || wholePrompt && saved > 0
	if !worthWaiting {
		return false
	}
	best.markShared(shared)
	j.leader = leader{job: best, shared: shared, count: j.leader.count + 1}
	return true
}

// bestLeader returns the job that has yet to finish the longest prefix of j's tokens, and that prefix's length.
func (s *Scheduler) bestLeader(j *Job) (best *Job, shared int) {
	for _, other := range s.batch.readers {
		if !other.reading() || other.variant != j.variant {
			continue
		}
		n := commonLength(other.tokens, j.tokens[:j.nextOutput])
		if n > other.sequence.Len() && n > shared {
			best = other
			shared = n
		}
	}
	return best, shared
}

func commonLength(a, b []int) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// cachedTokens returns how many tokens a job would not have to compute if it started now.
func (s *Scheduler) cachedTokens(j *Job) int { return s.cache.Has(j.tokens[:j.nextOutput], j.variant) }
