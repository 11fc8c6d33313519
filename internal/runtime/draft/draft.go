// Package draft guesses a sequence's next tokens, since a forward pass can check several
// guesses for less than it would take to compute them one by one. A guess is kept only if
// the sampler chooses it, so drafts change the speed and nothing else.
//
// There are three sources of guesses: the sequence's own repeats (repeats.go), a smaller
// model (model.go) and the model's draft block (block.go). Each has a ledger of how often it
// is right and what it costs (ledger.go), and a meter knows what guesses add to a forward
// pass (meter.go). From those, a [Follower] chooses the source and the length of each draft (plan.go).
package draft

import (
	"context"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
)

// MaxTokens is the longest draft.
const MaxTokens = 7

// A Text is what is known of a sequence that is being decoded.
type Text struct {
	Tokens []int // they only grow
	Left   int   // the most that may follow
	Marks  []int // the lengths, in order, at which later prompts are likely to part from it

	Sampler    *sample.Sampler // what chooses its tokens; without one, only repeats are guessed
	Sequence   *kv.Sequence    // the model's own
	LastOutput []float32       // the model's output from which the last token was chosen, for a draft block
}

// A source guesses the tokens of one text.
type source interface {
	// guess returns the token that it expects after the text and the draft so far, if it has one.
	// The draft is empty, or else is what the calls since it was last empty have returned.
	guess(ctx context.Context, text *Text, draft []int) (guess, bool)

	// close is the last call.
	close(text *Text)
}

// A guess is a token, and how sure of it its source is. A ledger learns what each grade is worth.
type guess struct {
	token int
	grade int // below grades
}

// A reader is a source that must have read a text before it can guess.
type reader interface {
	// unread returns how many tokens are to be read first.
	unread(text *Text) int

	// read goes through a batch of them, and returns how many that was.
	read(ctx context.Context, text *Text) int
}

// A Drafter has what all the sequences of a model share. One goroutine owns it and its Followers.
type Drafter struct {
	now   func() time.Time
	meter meter
	kinds []kind
}

// A kind makes sources that take time to guess, and has their common ledger.
type kind struct {
	newSource func() source
	ledger    *ledger
}

// New returns a Drafter that guesses from repeats, and measures time with now.
func New(now func() time.Time) *Drafter { return &Drafter{now: now} }

// AddModel adds a draft model as a source.
func (d *Drafter) AddModel(m *Model) {
	d.add(func() source { return &modelSource{Model: m} })
}

// AddBlock adds the draft block of the runner's model as a source.
func (d *Drafter) AddBlock(runner *model.Runner) {
	d.add(func() source { return &blockSource{runner: runner} })
}

func (d *Drafter) add(newSource func() source) {
	d.kinds = append(d.kinds, kind{newSource, &ledger{prior: marginPrior}})
}

// Record notes the time of a forward pass, with its head, in which every sequence was decoding.
// Some of its tokens may be guesses.
func (d *Drafter) Record(tokens, guesses int, elapsed time.Duration) {
	d.meter.record(tokens, guesses, elapsed.Seconds())
}

// A Follower makes the drafts for one text.
type Follower struct {
	drafter *Drafter
	repeats track
	costly  []track
}

// Follow starts on a text.
func (d *Drafter) Follow(text *Text) *Follower {
	f := &Follower{
		drafter: d,
		repeats: track{source: new(repeatSource), ledger: &ledger{prior: matchPrior}}, // repeats say nothing of other texts
	}
	if text.Sampler == nil {
		return f
	}
	for _, k := range d.kinds {
		f.costly = append(f.costly, track{source: k.newSource(), ledger: k.ledger})
	}
	return f
}

// Close gives up what the sources hold.
func (f *Follower) Close(text *Text) {
	for _, t := range f.costly {
		t.source.close(text)
	}
}
