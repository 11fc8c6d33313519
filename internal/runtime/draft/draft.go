// Package draft guesses a sequence's next tokens from its own earlier ones.
//
// If the last few tokens have occurred before, what followed them then may follow again.
// A forward pass can check several guesses for less than it would take to compute them one by one.
// A guess is kept only if the sampler chooses it, so drafts change the speed and nothing else.
package draft

const (
	// MaxTokens is the longest draft.
	MaxTokens = 7

	longMatch = 8       // a longer match is taken to be no better
	window    = 1 << 15 // how many tokens back a search goes

	memory      = 0.97 // how much of the record is left after each new guess
	priorWeight = 3    // how many guesses the prior counts for
	margin      = 1.08 // the least gain that is worth the risk
)

// prior is the chance that a guess is taken to have at first, by the length of the match behind it.
func prior(match int) float64 {
	return [...]float64{0, 0.15, 0.3, 0.45, 0.55, 0.65, 0.7, 0.75, 0.85}[match]
}

// A record counts guesses, the recent ones for more.
type record struct {
	right float64
	tries float64
}

func (r *record) add(right bool) {
	r.tries = r.tries*memory + 1
	r.right *= memory
	if right {
		r.right++
	}
}

// chance returns how likely the next guess is to be right.
func (r record) chance(prior float64) float64 {
	return (r.right + priorWeight*prior) / (r.tries + priorWeight)
}

// A Guesser follows one sequence. It scores a guess for every token, whether or not that
// was drafted, so it learns that drafts would pay without paying for any.
type Guesser struct {
	seen    int                   // tokens that have been scored
	source  int                   // the position of the token that is guessed to come next
	match   int                   // how many tokens before it equal the last ones, up to longMatch; 0 for no guess
	records [longMatch + 1]record // by the length of the match
}

// follow catches up with a sequence that has grown.
func (g *Guesser) follow(tokens []int) {
	if g.seen == 0 {
		g.seen = len(tokens)
		g.search(tokens)
	}
	for ; g.seen < len(tokens); g.seen++ {
		right := g.match > 0 && tokens[g.source] == tokens[g.seen]
		g.records[g.match].add(right)
		if right && g.match == longMatch {
			g.source++
		} else {
			g.search(tokens[:g.seen+1])
		}
	}
}

// search finds the longest earlier match of the sequence's end, and the latest of those.
func (g *Guesser) search(tokens []int) {
	g.match = 0
	oldest := max(0, len(tokens)-window)
	for end := len(tokens) - 1; end > oldest && g.match < longMatch; end-- {
		if n := commonSuffix(tokens[:end], tokens); n > g.match {
			g.source = end
			g.match = n
		}
	}
}

// commonSuffix returns how many last tokens a sequence shares with a longer one, up to longMatch.
func commonSuffix(short, long []int) int {
	n := 0
	for n < min(len(short), longMatch) && short[len(short)-1-n] == long[len(long)-1-n] {
		n++
	}
	return n
}

// Append adds to dst the draft of at most limit tokens that promises the most tokens for
// the time, which is often none. cost is what each adds to a forward pass that would take 1.
// tokens must begin with those of the last call.
func (g *Guesser) Append(dst, tokens []int, limit int, cost float64) []int {
	g.follow(tokens)
	if g.match == 0 {
		return dst
	}
	period := len(tokens) - g.source // a draft that runs into the end goes round again
	for i := range g.bestLength(min(limit, MaxTokens), cost) {
		dst = append(dst, tokens[g.source+i%period])
	}
	return dst
}

func (g *Guesser) bestLength(limit int, cost float64) int {
	length := 0
	bestRate := margin
	expectedTokens := 1.0
	allRight := 1.0 // the chance that every guess so far is
	for n := 1; n <= limit; n++ {
		match := min(g.match+n-1, longMatch)
		allRight *= g.records[match].chance(prior(match))
		expectedTokens += allRight
		if rate := expectedTokens / (1 + cost*float64(n)); rate > bestRate {
			length = n
			bestRate = rate
		}
	}
	return length
}
