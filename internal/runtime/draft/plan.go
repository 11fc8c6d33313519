package draft

import (
	"context"
)

// Time here is counted in forward passes without drafts. So plain decoding has a speed of 1,
// and at a given speed, a draft gains the tokens that it is expected to yield, less those that its time is worth.

const (
	// minSpeed makes a draft's time worth a little more than plain decoding's, for the risk.
	minSpeed = 1.08

	// likelyLength is how many more tokens a text is taken to get, when it may get more.
	likelyLength = 256
)

// A Batch is the one that a draft would join.
type Batch struct {
	Sequences int // all decoding, and taken to get drafts of one length
	Tokens    int // without any drafts
	Limit     int // the longest draft that fits
}

// A track is a source, its ledger, and its latest draft.
type track struct {
	source source
	ledger *ledger

	start   int // the length of the text that the draft follows
	draft   []int
	grades  []int
	depths  []int
	chances []float64
}

// Draft returns the guesses that promise the most tokens for the time, which is often none.
// They are valid until the next call.
func (f *Follower) Draft(ctx context.Context, text *Text, b Batch) []int {
	if f.drafter.meter.wantsPlain() {
		return nil
	}
	c := f.drafter.costsFor(b, text.Sequence.Recurrent())
	f.repeats.restart(text.Tokens)
	for i := range f.costly {
		f.costly[i].restart(text.Tokens)
	}

	// Repeats cost nothing to guess, so they are always asked, and always scored.
	for len(f.repeats.draft) < c.limit {
		if !f.repeats.extend(ctx, text) {
			break
		}
	}
	costly, speed := f.mostPromising(c)
	length, gain := c.bestLength(f.repeats.chances, max(speed, minSpeed))
	repeatsDoBetter := length > 0 && gain > 0
	if costly == nil || repeatsDoBetter || !f.catchUp(ctx, costly, text, c, speed) {
		return f.repeats.draft[:length]
	}
	return f.draftWith(ctx, costly, text, c, speed)
}

// restart scores the track's last draft against the tokens that came, whether or not it was used, and begins another.
func (t *track) restart(tokens []int) {
	came := tokens[t.start:]
	for i := range min(len(t.draft), len(came)) {
		right := t.draft[i] == came[i]
		t.ledger.score(t.grades[i], t.depths[i], right)
		if !right {
			break
		}
	}
	t.start = len(tokens)
	t.draft = t.draft[:0]
	t.grades = t.grades[:0]
	t.depths = t.depths[:0]
	t.chances = t.chances[:0]
}

// extend reports whether the source had another guess.
func (t *track) extend(ctx context.Context, text *Text) bool {
	g, ok := t.source.guess(ctx, text, t.draft)
	if ok {
		t.depths = append(t.depths, depthOf(text, len(t.draft)))
		t.draft = append(t.draft, g.token)
		t.grades = append(t.grades, g.grade)
		t.chances = append(t.chances, t.ledger.chance(g.grade))
	}
	return ok
}

// mostPromising returns the costly source whose ledger promises the highest speed, and that speed.
// It returns nil and 1 if none promises more than that.
func (f *Follower) mostPromising(c costs) (best *track, speed float64) {
	speed = 1
	if c.seconds == 0 {
		return nil, speed // no forward pass has been timed
	}
	for i := range f.costly {
		t := &f.costly[i]
		if promised := c.speed(t.ledger); promised > speed {
			best = t
			speed = promised
		}
	}
	for i := range f.costly {
		if t := &f.costly[i]; t != best {
			t.ledger.fade()
		}
	}
	return best, speed
}

// catchUp has a source read some of the text, if it has to and that will repay the time.
// It reports whether the source can guess now.
func (f *Follower) catchUp(ctx context.Context, t *track, text *Text, c costs, speed float64) bool {
	r, mustRead := t.source.(reader)
	if !mustRead {
		return true
	}
	unread := r.unread(text)
	if unread == 0 {
		return true
	}

	// One short answer cannot repay a long prompt. Many can, since what has been read stays in the cache.
	l := t.ledger
	tokensToGainOn := min(text.Left, likelyLength) + l.missed
	saving := float64(tokensToGainOn) * (1 - 1/speed)
	if float64(unread)*c.inPasses(l.readSeconds()) > saving {
		l.missed++
		return false
	}

	start := f.drafter.now()
	read := r.read(ctx, text)
	if read == 0 {
		l.overall.add(false)
		return false
	}
	l.readTime.add(f.drafter.now().Sub(start).Seconds() / float64(read))
	if r.unread(text) > 0 {
		return false
	}
	l.missed = 0
	return true
}

// draftWith guesses for as long as one more guess promises to repay its time, and returns those that are worth checking.
func (f *Follower) draftWith(ctx context.Context, t *track, text *Text, c costs, speed float64) []int {
	for {
		start := f.drafter.now()
		if !t.extend(ctx, text) {
			break
		}
		t.ledger.guessTime.add(f.drafter.now().Sub(start).Seconds())
		if !c.worthMore(text, t.chances, t.ledger, speed) {
			break
		}
	}
	if len(t.draft) == 0 {
		t.ledger.overall.add(false) // so that another source gets its turn
	}
	length, _ := c.bestLength(t.chances, speed)
	return t.draft[:length]
}

// costs say what drafts would add to one batch.
type costs struct {
	limit     int
	checking  [MaxTokens + 1]float64 // the time of the forward pass, by the length of the draft
	redoing   float64                // what a right guess costs again if a later one is wrong
	seconds   float64                // of the forward pass without drafts
	sequences int
}

func (d *Drafter) costsFor(b Batch, recurrent bool) costs {
	plain := d.meter.ratio(b.Tokens)
	c := costs{limit: min(b.Limit, MaxTokens), seconds: d.meter.single() * plain, sequences: b.Sequences}
	for length := range c.checking {
		c.checking[length] = d.meter.ratio(b.Tokens+length*b.Sequences) / plain
	}
	if recurrent { // its state goes back to before the whole draft
		c.redoing = max(0, c.checking[2]-1) / 2
	}
	return c
}

// inPasses converts the time of something that each sequence would do.
func (c *costs) inPasses(seconds float64) float64 { return seconds * float64(c.sequences) / c.seconds }

// outlook returns how many tokens a forward pass is expected to yield with guesses that have those chances, and its time.
func (c *costs) outlook(chances []float64) (tokens, time float64) {
	allRight := 1.0
	var right float64
	for _, chance := range chances {
		allRight *= chance
		right += allRight
	}
	rightButRedone := right - allRight*float64(len(chances))
	return 1 + right, c.checking[len(chances)] + c.redoing*rightButRedone
}

func (c *costs) gain(chances []float64, speed float64) float64 {
	tokens, time := c.outlook(chances)
	return tokens - speed*time
}

// bestLength returns how many of the guesses to check, and what that gains.
func (c *costs) bestLength(chances []float64, speed float64) (length int, gain float64) {
	gain = c.gain(nil, speed)
	for n := 1; n <= len(chances); n++ {
		if g := c.gain(chances[:n], speed); g > gain {
			length = n
			gain = g
		}
	}
	return length, gain
}

// speed returns what a source's ledger promises, with drafts of the best length.
func (c *costs) speed(l *ledger) float64 {
	var best float64
	chances := make([]float64, 0, MaxTokens)
	for n := 1; n <= c.limit; n++ {
		chances = append(chances, l.meanChance())
		tokens, time := c.outlook(chances)
		best = max(best, tokens/(time+float64(n)*c.inPasses(l.guessSeconds())))
	}
	return best
}

// worthMore reports whether any number of further guesses is expected to gain more than those that have been made.
func (c *costs) worthMore(text *Text, made []float64, l *ledger, speed float64) bool {
	_, gainNow := c.bestLength(made, speed)
	chances := append(make([]float64, 0, MaxTokens), made...)
	for len(chances) < c.limit {
		chances = append(chances, l.chanceAt(depthOf(text, len(chances))))
		guessing := float64(len(chances)-len(made)) * c.inPasses(l.guessSeconds())
		if c.gain(chances, speed)-speed*guessing > gainNow {
			return true
		}
	}
	return false
}
