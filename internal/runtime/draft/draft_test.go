package draft

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// drafted returns how many tokens are drafted, and how many of those are right, as a text is decoded after its prompt.
func drafted(text []int, prompt int, cost float64) (all, right int) {
	var g Guesser
	for at := prompt; at < len(text); at++ {
		guesses := g.Append(nil, text[:at], len(text)-at, cost)
		all += len(guesses)
		for i := 0; i < len(guesses) && guesses[i] == text[at]; i++ {
			at, right = at+1, right+1
		}
	}
	return all, right
}

func TestDraftsOnlyWhereTheyPay(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(n, vocab int) (ids []int) {
		for range n {
			ids = append(ids, rng.IntN(vocab))
		}
		return ids
	}
	page := random(500, 1000)
	quoted := slices.Concat(page, page)
	if all, right := drafted(quoted, 500, 0.3); right < 400 || all != right {
		t.Errorf("quoting: %d of %d drafted tokens are right", right, all)
	}
	if all, right := drafted(slices.Repeat([]int{1, 2, 3}, 100), 6, 0.3); right < 200 || all != right {
		t.Errorf("a loop: %d of %d drafted tokens are right", right, all)
	}
	if all, _ := drafted(quoted, 500, 1); all != 0 {
		t.Errorf("%d tokens are drafted though each costs a whole pass", all)
	}
	// Every few tokens have occurred before, and say nothing of the next.
	if all, _ := drafted(random(3000, 6), 500, 0.3); all > 150 {
		t.Errorf("%d tokens are drafted for noise", all)
	}
}

func TestMeterLearnsTheCost(t *testing.T) {
	var m Meter
	for range 30 {
		m.Record(1, 10*time.Millisecond)
		m.Record(5, 34*time.Millisecond)
	}
	if one, four := m.Cost(1), m.Cost(4); one < 0.58 || one > 0.62 || four < 0.84 || four > 0.87 {
		t.Errorf("the cost is %v alone and %v among four, want 0.6 and 2.4/2.8", one, four)
	}
}
