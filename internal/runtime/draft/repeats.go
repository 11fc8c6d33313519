package draft

import "context"

const (
	longMatch = 8       // a longer match is taken to be no better
	window    = 1 << 15 // how many tokens back a search goes
)

// matchPrior is the chance that a guess is taken to have at first, by the length of the match behind it.
func matchPrior(match int) float64 {
	return [longMatch + 1]float64{0, 0.15, 0.3, 0.45, 0.55, 0.65, 0.7, 0.75, 0.85}[match]
}

// A repeatSource guesses that if a text's last few tokens have occurred before,
// what followed them then will follow again. A guess's grade is the length of that match.
type repeatSource struct {
	length int // of the text at the last search
	next   int // the position of the token that followed the match
	match  int // up to longMatch; 0 if there is none
}

func (r *repeatSource) guess(_ context.Context, text *Text, draft []int) (guess, bool) {
	if len(draft) == 0 {
		r.follow(text.Tokens)
	}
	if r.match == 0 {
		return guess{}, false
	}
	period := len(text.Tokens) - r.next // a draft that runs into the end goes round again
	token := text.Tokens[r.next+len(draft)%period]
	return guess{token, min(r.match+len(draft), longMatch)}, true
}

func (*repeatSource) close(*Text) {}

// follow catches up with a text that has grown. It stays with a long match for as long as that holds.
func (r *repeatSource) follow(tokens []int) {
	added := tokens[r.length:]
	r.length = len(tokens)
	if r.match == longMatch && commonPrefix(added, tokens[r.next:]) == len(added) {
		r.next += len(added)
		return
	}
	r.search(tokens)
}

// search finds the longest earlier match of the text's end, and the latest of those.
func (r *repeatSource) search(tokens []int) {
	r.match = 0
	oldest := max(0, len(tokens)-window)
	for end := len(tokens) - 1; end > oldest && r.match < longMatch; end-- {
		if n := commonSuffix(tokens[:end], tokens); n > r.match {
			r.next = end
			r.match = n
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

func commonPrefix(a, b []int) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
