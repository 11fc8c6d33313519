package scheduler

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/disk"
	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
)

// The ways in which a job can fail.
var (
	ErrClosed    = errors.New("the model is closed")
	ErrCacheFull = errors.New("over the cache's budget")
	ErrNotFinite = errors.New("the model's logits are not finite: a weight is NaN or infinite, or a value overflowed")
)

// A Request asks for the outputs at consecutive positions of a sequence. Where they go
// past the tokens given, the client chooses each next token from the output before it.
type Request struct {
	Tokens  []int
	From    int // the position of the first output
	Outputs int // the most to deliver
	Client  Client

	Hidden bool // deliver what would go into the head, instead of logits
	Once   bool // nobody is expected to reuse the sequence

	// Marks are lengths at which later requests are likely to part from Tokens.
	// A recurrent model leaves a snapshot at each.
	Marks []int

	// Sampler, if set, is what the client chooses with. Only the logits that it needs are then exact,
	// and drafts are guessed with it. The scheduler uses it between calls of Take.
	Sampler *sample.Sampler

	// Barred lists tokens that the client may rule out before its Sampler chooses.
	Barred []int

	// AllLogits, if set, reports whether the next output needs every logit in spite of the Sampler,
	// as under a constraint. It is asked by Submit and after each Take.
	AllLogits func() bool
}

// A Client receives a job's outputs. Its methods run on the scheduler's workers, one at a time, and must not wait.
// A panic in Take fails that job alone.
type Client interface {
	// Room returns how many more outputs it can take. Only Take may lower that.
	// After it has gone up, call Job.Wake.
	Room() int

	// Take receives the next output, which it may overwrite but not keep. It returns
	// the token that follows, if the request has none there, and whether to go on.
	Take(output []float32) (next int, more bool)
}

// A Job is a request on its way through the scheduler.
type Job struct {
	scheduler *Scheduler
	done      chan struct{}
	err       error
	cancelled atomic.Bool
	reused    atomic.Int64
	guessed   atomic.Int64
	drafted   atomic.Int64

	// The rest belongs to the scheduler's goroutine.
	request     Request
	variant     int   // see model.Model.Variant
	tokens      []int // the prompt, and then those that the client has chosen
	nextOutput  int   // the position whose output the client gets next
	outputsLeft int
	allLogits   bool // the next output needs every logit
	finished    bool

	sequence *kv.Sequence // nil while the job waits for room in the cache
	started  bool         // it has had a sequence
	cached   int          // about how many of its tokens the cache has, while it has no sequence
	marks    []int        // the lengths at which its sequence is yet to leave a snapshot, in order
	leader   leader

	stored disk.Match // what the disk had of its prompt when it was submitted
	load   *disk.Load // nil unless the disk is filling its sequence

	// These are readings of Scheduler.tick.
	arrivedAt    int64
	waitingSince int64 // when it began to wait for room; 0 if it is not waiting for any
	openedAt     int64 // when it got its sequence

	pausedSince time.Time // when the client ran out of room; zero while it has some

	inBatch bool
	span    []int // the job's tokens in the batch, drafts included

	follower *draft.Follower // nil until it may have a draft
	text     draft.Text
}

func newJob(s *Scheduler, r Request) *Job {
	j := &Job{
		scheduler:   s,
		done:        make(chan struct{}),
		request:     r,
		variant:     s.model.Variant(len(r.Tokens)),
		tokens:      slices.Clone(r.Tokens), // the caller may leave before the job does
		nextOutput:  r.From,
		outputsLeft: r.Outputs,
	}
	j.allLogits = j.askAllLogits()
	j.markPrompt()
	j.text.Marks = slices.Clone(j.marks)
	return j
}

// Done is closed when the client will get no more outputs.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err returns why the job failed, once it is done.
func (j *Job) Err() error { return j.err }

// Cancel gives the job up, without waiting. The client may still get the outputs of the present batch.
func (j *Job) Cancel() {
	j.cancelled.Store(true)
	j.Wake()
}

// Wake tells the scheduler that the client has more room.
func (j *Job) Wake() { j.scheduler.signal() }

// Reused returns how many of the request's tokens were found in the cache or on the disk.
func (j *Job) Reused() int { return int(j.reused.Load()) }

// Guessed returns how many tokens of drafts have gone through the model, right or wrong.
func (j *Job) Guessed() int { return int(j.guessed.Load()) }

// Drafted returns how many outputs have come from drafts that were right.
func (j *Job) Drafted() int { return int(j.drafted.Load()) }

func (j *Job) fail(err error) {
	j.err = err
	j.finished = true
}

func (j *Job) promptLength() int { return len(j.request.Tokens) }

// running reports whether the job has room in the cache.
func (j *Job) running() bool { return j.sequence != nil }

// pending returns how many known tokens have yet to go through the model.
// Without a sequence, that is an estimate.
func (j *Job) pending() int {
	if j.running() {
		return len(j.tokens) - j.sequence.Len()
	}
	return len(j.tokens) - j.cached
}

// decoding reports whether the job has chosen a token, and needs only a few computed to choose another.
// It can be more than one, because a recurrent sequence computes the right part of a wrong draft again.
func (j *Job) decoding() bool {
	const few = 4 * draft.MaxTokens
	hasChosen := len(j.tokens) > j.promptLength()
	return j.running() && hasChosen && j.pending() <= few
}

// paused reports whether the client can take nothing now, and notes since when.
func (j *Job) paused() bool {
	if j.request.Client.Room() > 0 {
		j.pausedSince = time.Time{}
		return false
	}
	if j.pausedSince.IsZero() {
		j.pausedSince = j.scheduler.now()
	}
	return true
}

// stalled reports whether the job has been paused for so long that others may take its room.
func (j *Job) stalled() bool {
	return !j.pausedSince.IsZero() && j.scheduler.now().Sub(j.pausedSince) > patience
}

// outputsWanted returns the most outputs that the job can use now.
func (j *Job) outputsWanted() int { return min(j.request.Client.Room(), j.outputsLeft) }

func (j *Job) askAllLogits() bool {
	r := &j.request
	return r.Sampler == nil || r.AllLogits != nil && r.AllLogits()
}

// needs returns which logits the client needs of the next output, and of those after the guesses.
func (j *Job) needs(guesses []int) sample.Needs {
	if j.allLogits {
		return sample.Needs{}
	}
	needs := j.request.Sampler.Needs(guesses)
	for _, id := range j.request.Barred {
		needs.Always = append(needs.Always, int32(id))
	}
	return needs
}

// closeSequence gives up the job's room. What it computed stays in the cache for as long as nobody needs the room.
func (j *Job) closeSequence() {
	if j.running() {
		j.stopDrafts()
		j.stopLoad()
		j.sequence.Close()
		j.sequence = nil
		j.cached = 0 // the room is wanted, so little is likely to stay
	}
}

// discardSequence gives up the job's room, and what it computed.
func (j *Job) discardSequence() {
	if j.running() {
		j.stopDrafts()
		j.stopLoad()
		j.sequence.Discard()
		j.sequence = nil
	}
}
