package draft

import "math"

const (
	grades = 14
	depths = 4 // the ranges of sample.Sampler.Depth that are told apart

	memory = 0.97  // how much of a record is left after each new guess
	fading = 0.995 // and of a ledger, after each draft that its source sits out
)

// A record counts guesses, the recent ones for more.
type record struct {
	right float64
	tries float64
}

func (r *record) scale(factor float64) {
	r.right *= factor
	r.tries *= factor
}

func (r *record) add(right bool) {
	r.scale(memory)
	r.tries++
	if right {
		r.right++
	}
}

// chance returns how likely the next guess is to be right, given a prior that counts for so many guesses.
func (r record) chance(prior, weight float64) float64 {
	return (r.right + weight*prior) / (r.tries + weight)
}

// A timing is the latest samples of how many seconds something takes.
type timing []float64

func (t *timing) add(seconds float64) { *t = appendLatest(*t, seconds, 5) }

// seconds is 0 until there are so many samples. The first ones meet pages that have not been read yet.
func (t timing) seconds(enough int) float64 {
	if len(t) < enough {
		return 0
	}
	return ranked(t, (len(t)-1)/2)
}

// A ledger is what has been learned about a source.
type ledger struct {
	prior   func(grade int) float64
	byGrade [grades]record
	byDepth [depths]record
	overall record

	guessTime timing
	readTime  timing // for each token
	missed    int    // drafts that were not made because too much was unread
}

func (l *ledger) score(grade, depth int, right bool) {
	l.byDepth[depth].add(right)
	l.byGrade[grade].add(right)
	l.overall.add(right)
}

func (l *ledger) guessSeconds() float64 { return l.guessTime.seconds(4) }
func (l *ledger) readSeconds() float64  { return l.readTime.seconds(2) }

// chance returns how likely a guess of that grade is to be right.
func (l *ledger) chance(grade int) float64 { return l.byGrade[grade].chance(l.prior(grade), 3) }

// meanChance is for any guess. Its prior is hopeful, so that a source gets a trial.
func (l *ledger) meanChance() float64 { return l.overall.chance(0.75, 6) }

// chanceAt is for a guess that has not been made, but whose depth is known.
func (l *ledger) chanceAt(depth int) float64 { return l.byDepth[depth].chance(l.meanChance(), 6) }

// depthOf returns the depth of the choice that a guess is for, by its place in a draft.
func depthOf(text *Text, place int) int {
	if text.Sampler == nil {
		return 0
	}
	return int(text.Sampler.Depth(place) * depths)
}

// fade forgets a little of what speaks against a source, so that in time it gets another trial.
func (l *ledger) fade() {
	l.overall.scale(fading)
	for i := range l.guessTime {
		l.guessTime[i] *= fading
	}
}

// gradeOf grades a guess by the margin of its choice, as sample.Sampler.Foresee gives it.
// Each grade has twice the margin of the one before, and the last a margin of 8 or more.
func gradeOf(margin float64) int {
	const gradeOfOne = grades - 4
	if !(margin > 0) {
		return 0
	}
	grade := math.Floor(math.Log2(margin)) + gradeOfOne
	return int(min(max(grade, 0), grades-1))
}

// marginPrior rises evenly from 0.4 to 0.95.
func marginPrior(grade int) float64 { return 0.4 + 0.55*float64(grade)/(grades-1) }
