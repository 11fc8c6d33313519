package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// filling returns a prompt that takes so many pages, and leaves room in them for 50 outputs.
func filling(id, pages int) []int { return repeat(id, pages*kv.PageTokens-50) }

func TestWhatFitsGoesBy(t *testing.T) {
	runners := demoRig(t, 3).race(
		plan{prompt: filling(1, 2), outputs: 40},
		plan{prompt: filling(2, 3), outputs: 1},
		plan{prompt: filling(3, 1), outputs: 4},
	)
	if holder, small := runners[0], runners[2]; small.last() > 6 {
		t.Errorf("the small job ended in pass %d, and the one that held the cache in %d", small.last(), holder.last())
	}
}

// The small jobs overlap, so the cache would never be empty of its own accord.
func TestThoseThatGoByDoNotDelayTheStarved(t *testing.T) {
	plans := []plan{{prompt: filling(1, 1), outputs: 10}, {prompt: filling(2, 3), outputs: 1}}
	for id := range 8 {
		plans = append(plans, plan{prompt: filling(3+id, 1), outputs: 25 + id})
	}
	runners := demoRig(t, 3).race(plans...)
	holder, large := runners[0], runners[1]
	if large.last() > holder.last()+2 {
		t.Errorf("the large job could start after pass %d, and ended in %d", holder.last(), large.last())
	}
	if runners[2].passes[0] > 2 {
		t.Errorf("no job went by: the first had passes %v", runners[2].passes)
	}
	for i, c := range runners {
		if c.Err() != nil || len(c.passes) != plans[i].outputs {
			t.Errorf("job %d had %d outputs, and %v", i, len(c.passes), c.Err())
		}
	}
}

func TestAPausedJobKeepsItsRoomForAWhile(t *testing.T) {
	r := demoRig(t, 3)
	var paused, large *runner
	r.together(func() {
		paused = r.start(plan{prompt: filling(1, 2), outputs: 3, pauseAfter: 1})
		large = r.start(plan{prompt: filling(2, 2), outputs: 1})
	})
	// A job that fits beside the paused one makes the scheduler plan some batches.
	tick := func(d time.Duration) {
		r.elapsed.Add(int64(d))
		<-r.start(plan{prompt: []int{3}, outputs: 5}).Done()
	}
	tick(0)
	tick(patience - time.Millisecond)
	select {
	case <-large.Done():
		t.Fatal("the paused job lost its room too soon")
	default:
	}
	tick(2 * time.Millisecond)
	<-large.Done()

	paused.allowed.Store(2)
	paused.Wake()
	<-paused.Done()
	if len(paused.passes) != 3 {
		t.Errorf("the paused job had passes %v", paused.passes)
	}
}

func TestAJobThatStalledDoesNotTakeItsRoomBack(t *testing.T) {
	r := demoRig(t, 3)
	var stalled, other *runner
	resume := func(outputs int) {
		if outputs == 1 {
			stalled.allowed.Store(1)
		}
	}
	r.together(func() {
		stalled = r.start(plan{prompt: filling(1, 2), outputs: 2, pauseAfter: 1})
		other = r.start(plan{prompt: filling(2, 2), outputs: 10, each: resume})
	})
	<-r.start(plan{prompt: []int{3}, outputs: 5}).Done()
	r.elapsed.Add(int64(2 * patience))
	other.Wake()
	<-other.Done()
	<-stalled.Done()
	if stalled.last() < other.last() {
		t.Errorf("the stalled job had passes %v, and the other %v", stalled.passes, other.passes)
	}
}

func TestJobsThatKeepNothingDisplaceNothing(t *testing.T) {
	skipIfShort(t)
	for name, r := range map[string]*rig{"attention": demoRig(t, 4), "recurrent": newRig(t, load(recurrent(t)), 40, Options{})} {
		chat := plan{prompt: filling(1, 3), outputs: 1}
		r.race(chat)
		want := r.race(chat)[0].Reused()

		var jobs []*Job
		r.together(func() {
			for id := range 100 {
				document := Request{Tokens: repeat(2+id, 10), From: 9, Outputs: 1, Hidden: true, Once: true, Client: clientFunc(func() {})}
				jobs = append(jobs, testkit.Must(r.Submit(document)))
			}
		})
		for _, j := range jobs {
			<-j.Done()
		}
		if got := r.race(chat)[0].Reused(); got != want || got < 100 {
			t.Errorf("%s: the chat reused %d tokens before the documents, and %d after", name, want, got)
		}
	}
}

func TestJobsThatKeepNothingShareBatchesInAFullCache(t *testing.T) {
	const pages = 64
	r := demoRig(t, pages)
	for id := range pages {
		r.race(plan{prompt: []int{1 + id}, outputs: 1})
	}
	var last *Job
	before := r.together(func() {
		for id := range 40 {
			last = testkit.Must(r.Submit(Request{Tokens: []int{100 + id}, Outputs: 1, Hidden: true, Once: true, Client: clientFunc(func() {})}))
		}
	})
	<-last.Done()
	if passes := r.Stats().Passes - before; passes != 40/(pages/16) {
		t.Errorf("40 texts took %d forward passes", passes)
	}
}

// An operation is 50 tokens of a job that fills the cache. Its time should grow no faster than the queue behind it.
func BenchmarkDecodeBeforeAQueue(b *testing.B) {
	for _, waiting := range []int{0, 200, 2000, 20000} {
		b.Run(fmt.Sprint(waiting), func(b *testing.B) {
			r := demoRig(b, 1)
			for b.Loop() {
				var holder *runner
				var queue []*runner
				cancelQueue := func(outputs int) {
					if outputs == 50 {
						for _, c := range queue {
							c.Cancel()
						}
					}
				}
				r.together(func() {
					holder = r.start(plan{prompt: []int{1}, outputs: 50, each: cancelQueue})
					for range waiting {
						queue = append(queue, r.start(plan{prompt: filling(2, 1), outputs: 1}))
					}
				})
				<-holder.Done()
			}
		})
	}
}
