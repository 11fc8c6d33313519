package scheduler

import "slices"

// This file connects the cache with Options.Disk. The scheduler's goroutine never touches a file:
//
//   - Submit looks a prompt up, on its caller's goroutine.
//   - A job that finds more there than in the cache gets its room as usual, and sits batches out while the disk fills it.
//   - The text of a job that is over is lent to the disk, as soon as that can take more.

// maxUnsaved bounds the texts that wait for a slow disk. The cache is likely to have forgotten any older one.
const maxUnsaved = 1024

// A text names what a job has left in the cache.
type text struct {
	tokens  []int
	variant int
}

func (s *Scheduler) usesDisk(j *Job) bool { return s.options.Disk != nil && !j.request.Once }

func (s *Scheduler) findStored(j *Job) {
	if s.usesDisk(j) {
		j.stored = s.options.Disk.Find(j.tokens[:j.nextOutput], j.variant)
	}
}

// startLoad follows the opening of a job's sequence.
func (s *Scheduler) startLoad(j *Job) {
	if j.stored.Length() > j.sequence.Len() {
		j.load = s.options.Disk.Load(j.stored, j.sequence, s.signal)
	}
	lackedSnapshot := j.stored.Common() >= max(j.stored.Length(), j.sequence.Len())+minTokensForSnapshot
	if lackedSnapshot {
		j.markShared(j.stored.Common())
	}
}

func (j *Job) loading() bool { return j.load != nil }

// stopLoad comes before a job gives up its sequence.
func (j *Job) stopLoad() {
	if j.loading() {
		j.load.Cancel()
		j.load = nil
	}
}

// finishLoads lets the jobs go on for which the disk has done what it could.
func (s *Scheduler) finishLoads() {
	for _, j := range s.jobs {
		if !j.loading() {
			continue
		}
		prefix, done := j.load.Result()
		if !done {
			continue
		}
		j.load = nil
		if prefix.Length == 0 {
			continue
		}
		j.sequence.Restore(j.tokens, prefix)
		if j.nextOutput == j.request.From { // otherwise it is coming back after a loss of its room
			j.reused.Store(int64(prefix.Length))
		}
	}
}

// noteUnsaved comes before the closing of a job's sequence.
func (s *Scheduler) noteUnsaved(j *Job) {
	if !s.usesDisk(j) || !j.started || j.err != nil {
		return
	}
	if len(s.unsaved) == maxUnsaved {
		s.unsaved = slices.Delete(s.unsaved, 0, 1)
	}
	s.unsaved = append(s.unsaved, text{j.tokens, j.variant})
}

// saveSome hands the disk as many texts as it can take now.
func (s *Scheduler) saveSome() {
	for len(s.unsaved) > 0 && !s.options.Disk.Busy() {
		s.saveOldest()
	}
}

// saveAll hands it every text, those of the jobs that Close has cut short included.
func (s *Scheduler) saveAll() {
	for _, j := range s.jobs {
		s.noteUnsaved(j)
		if s.usesDisk(j) && !j.inBatch {
			j.closeSequence() // which leaves a snapshot of its state
		}
	}
	for len(s.unsaved) > 0 {
		s.saveOldest()
	}
}

func (s *Scheduler) saveOldest() {
	oldest := s.unsaved[0]
	s.unsaved = slices.Delete(s.unsaved, 0, 1)
	s.options.Disk.Save(oldest.tokens, oldest.variant, s.cache.Lend(oldest.tokens, oldest.variant), s.signal)
}
