package scheduler

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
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

	// If Top is not 0, only some logits need be exact; see sample.Settings.Needs.
	Top       int
	Slack     float32
	Penalised bool
}

// A Client receives a job's outputs. Its methods run on the scheduler's workers, one at a time, and must not wait.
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
	drafted   atomic.Int64

	// The rest belongs to the scheduler's goroutine.
	request     Request
	variant     int   // see model.Model.Variant
	tokens      []int // the prompt, and then those that the client has chosen
	nextOutput  int   // the position whose output the client gets next
	outputsLeft int
	finished    bool

	sequence        *kv.Sequence // nil while the job waits for room in the cache
	started         bool         // it has had a sequence
	cachedAtArrival int          // how many of the prompt's tokens the cache had then
	sharedPrefix    int          // where a recurrent sequence should leave a snapshot for prompts like its own
	pausedSince     time.Time    // when the client ran out of room; zero while it has some

	inBatch   bool
	span      []int // the job's tokens in the batch, drafts included
	guesser   draft.Guesser
	penalised []int32 // the tokens whose logits the client may change
}

func newJob(s *Scheduler, r Request) *Job {
	return &Job{
		scheduler:   s,
		done:        make(chan struct{}),
		request:     r,
		variant:     s.model.Variant(len(r.Tokens)),
		tokens:      slices.Clone(r.Tokens), // the caller may leave before the job does
		nextOutput:  r.From,
		outputsLeft: r.Outputs,
	}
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

// Reused returns how many of the request's tokens were found in the cache.
func (j *Job) Reused() int { return int(j.reused.Load()) }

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
// Until the job has started, that is an estimate.
func (j *Job) pending() int {
	switch {
	case j.running():
		return len(j.tokens) - j.sequence.Len()
	case j.started:
		return len(j.tokens)
	}
	return len(j.tokens) - j.cachedAtArrival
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
		j.pausedSince = time.Now()
	}
	return true
}

// stalled reports whether the job has been paused for so long that others may take its room.
func (j *Job) stalled() bool {
	return !j.pausedSince.IsZero() && time.Since(j.pausedSince) > patience
}

// outputsWanted returns the most outputs that the job can use now.
func (j *Job) outputsWanted() int { return min(j.request.Client.Room(), j.outputsLeft) }

// listPenalised notes every token that may have occurred by the end of this batch.
func (j *Job) listPenalised() {
	j.penalised = j.penalised[:0]
	if !j.request.Penalised {
		return
	}
	for _, ids := range [][]int{j.tokens, j.span} {
		for _, id := range ids {
			j.penalised = append(j.penalised, int32(id))
		}
	}
}

// closeSequence gives up the job's room. What it computed stays in the cache for as long as nobody needs the room.
func (j *Job) closeSequence() {
	if j.running() {
		j.sequence.Close()
		j.sequence = nil
	}
}

// discardSequence gives up the job's room, and what it computed.
func (j *Job) discardSequence() {
	if j.running() {
		j.sequence.Discard()
		j.sequence = nil
	}
}
