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

// A Client receives a job's outputs. Its methods run inside a pass, one at a time, and must not wait.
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
	scheduler       *Scheduler
	done            chan struct{}
	err             error
	cancelled       atomic.Bool
	reused, drafted atomic.Int64

	// The rest belongs to the scheduler's goroutine. Tokens grows, From rises, and Outputs falls.
	request     Request
	prompt      int          // how many tokens the request came with
	sequence    *kv.Sequence // nil while it waits for room in the cache
	cached      int          // how many of them the cache had when it came
	started     bool         // it has had a sequence
	sharedUpTo  int          // where a recurrent sequence should leave a snapshot for its like
	pausedSince time.Time    // when its client ran out of room
	inPass      bool
	finished    bool
	guesser     draft.Guesser
	span        []int   // the tokens of this pass, drafts included
	penalised   []int32 // the tokens whose logits the client may change
}

func newJob(s *Scheduler, r Request) *Job {
	r.Tokens = slices.Clone(r.Tokens) // the caller may leave before the job does
	return &Job{scheduler: s, done: make(chan struct{}), request: r, prompt: len(r.Tokens)}
}

// Done is closed when the client will get no more outputs.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err returns why the job failed, once it is done.
func (j *Job) Err() error { return j.err }

// Cancel gives the job up, without waiting. The client may still get the outputs of the present pass.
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

// pending returns the known tokens that have yet to go through a pass.
func (j *Job) pending() []int {
	if j.sequence == nil {
		return j.request.Tokens
	}
	return j.request.Tokens[j.sequence.Len():]
}

// work returns about how many tokens stand between the job and its next output.
func (j *Job) work() int {
	if j.started {
		return len(j.pending())
	}
	return j.prompt - j.cached
}

// decoding reports whether the job has chosen a token, and needs only a few computed to choose another.
func (j *Job) decoding() bool {
	return j.sequence != nil && len(j.request.Tokens) > j.prompt && len(j.pending()) <= 4*draft.MaxTokens
}

// listPenalised notes every token that may have occurred by the end of this pass.
func (j *Job) listPenalised() {
	if j.penalised = j.penalised[:0]; !j.request.Penalised {
		return
	}
	for _, ids := range [][]int{j.request.Tokens, j.span} {
		for _, id := range ids {
			j.penalised = append(j.penalised, int32(id))
		}
	}
}

// leaveCache gives up the job's room. What it computed stays there for as long as nobody needs the room.
func (j *Job) leaveCache() {
	if j.sequence != nil {
		j.sequence.Close()
		j.sequence = nil
	}
}
