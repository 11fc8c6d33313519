package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func logitsOf(probabilities ...float64) (logits []float32) {
	for _, p := range probabilities {
		logits = append(logits, float32(math.Log(p)))
	}
	return logits
}

func TestDistribution(t *testing.T) {
	logits := logitsOf(0.1, 0.4, 0.05, 0.3, 0.15, 0)
	for s, want := range map[*Settings][]float64{
		{}:                                   {0, 1, 0, 0, 0, 0},
		{Temperature: 1}:                     {0.1, 0.4, 0.05, 0.3, 0.15, 0},
		{Temperature: 0.5, TopP: 1}:          {0.01 / 0.285, 0.16 / 0.285, 0.0025 / 0.285, 0.09 / 0.285, 0.0225 / 0.285},
		{Temperature: 1e30}:                  {0.2, 0.2, 0.2, 0.2, 0.2, 0},
		{Temperature: 1, TopK: 2}:            {0, 4.0 / 7, 0, 3.0 / 7, 0},
		{Temperature: 1, TopP: 0.8}:          {0, 0.4 / 0.85, 0, 0.3 / 0.85, 0.15 / 0.85},
		{Temperature: 1, TopP: 0.8, TopK: 3}: {0, 4.0 / 7, 0, 3.0 / 7, 0}, // top-p sees what top-k renormalised
		{Temperature: 1, TopP: 1e-9}:         {0, 1, 0, 0, 0},
		{Temperature: 1, MinP: 0.3}:          {0, 0.4 / 0.85, 0, 0.3 / 0.85, 0.15 / 0.85},
		{Temperature: 0.5, MinP: 0.3}:        {0, 0.64, 0, 0.36, 0}, // min-p comes after the temperature
	} {
		const draws = 10_000
		sampler, counts := New(*s, cpu.Best(), nil), make([]float64, len(logits))
		for range draws {
			counts[sampler.Choose(slices.Clone(logits))]++
		}
		for id, p := range want {
			if got := counts[id] / draws; math.Abs(got-p) > 4*math.Sqrt(p*(1-p)/draws) {
				t.Errorf("%+v: token %d has share %v, want %v", s, id, got, p)
			}
		}
	}
}

func TestTopKOfManyTokens(t *testing.T) {
	logits := testkit.Floats(rand.New(rand.NewPCG(1, 0)), 50_000)
	s := New(Settings{Temperature: 1, TopK: 40}, cpu.Best(), nil)
	s.Choose(slices.Clone(logits))
	ascending := slices.Sorted(slices.Values(logits))
	for i := range 40 {
		if len(s.candidates) != 40 || logits[s.candidates[i].id] != ascending[len(logits)-1-i] {
			t.Fatalf("candidate %d of %d is not the next likeliest", i, len(s.candidates))
		}
	}
}

// Top-p skips the lightest tokens without sorting them. In a flat tail it must still reach as far as it should.
func TestTopPReachesIntoAFlatTail(t *testing.T) {
	const tail = 999
	s := New(Settings{Temperature: 1, TopP: 0.9}, cpu.Best(), nil)
	s.Choose(logitsOf(append(slices.Repeat([]float64{0.125 / tail}, tail), 0.875)...))
	if want := 1 + (tail+4)/5; len(s.candidates) != want {
		t.Errorf("kept %d tokens, want %d", len(s.candidates), want)
	}
}

func TestRepeatPenaltyAppliesOnceToEachToken(t *testing.T) {
	for _, c := range []struct {
		logits []float32
		want   []int
	}{
		{[]float32{4, 3, 2.5}, []int{1, 2, 0, 0}},
		{[]float32{-1, -1.5, -3}, []int{1, 0, 0}},
	} {
		s := New(Settings{RepeatPenalty: 2}, cpu.Best(), []int{0, 0, 0})
		for i, want := range c.want {
			if got := s.Choose(slices.Clone(c.logits)); got != want {
				t.Errorf("%v: choice %d is %d, want %d", c.logits, i, got, want)
			}
		}
	}
}

func TestBiasAndPenaltiesOfChosenTokens(t *testing.T) {
	logits, prompt := []float32{4, 3, 0.5}, []int{0, 0}
	for settings, want := range map[*Settings][]int{
		{PresencePenalty: 2}:                              {0, 1, 0, 0, 0}, // the prompt does not count
		{FrequencyPenalty: 1.6}:                           {0, 1, 0, 1, 0, 2},
		{PresencePenalty: 2, FrequencyPenalty: -1.5}:      {0, 0, 0},
		{Bias: map[int]float64{0: -100, 2: 2}}:            {1, 1},
		{Bias: map[int]float64{0: 1.5}, RepeatPenalty: 2}: {1, 0}, // (4 + 1.5) / 2 is under 3
		{FrequencyPenalty: 0.7, RepeatPenalty: 1.25}:      {0, 1, 0, 0, 1},
	} {
		s := New(*settings, cpu.Best(), prompt)
		var got []int
		for range want {
			got = append(got, s.Choose(slices.Clone(logits)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: chose %v, want %v", settings, got, want)
		}
	}
}

func TestPeekChangesNoChoice(t *testing.T) {
	settings := Settings{Temperature: 1, FrequencyPenalty: 0.5, Seed: 3}
	plain, peeking := New(settings, cpu.Best(), nil), New(settings, cpu.Best(), nil)
	logits := logitsOf(0.1, 0.4, 0.2, 0.3)
	for i := range 50 {
		peeked := peeking.Peek(slices.Clone(logits))
		want := plain.Choose(slices.Clone(logits))
		if got := peeking.Choose(slices.Clone(logits)); got != want || peeked != want {
			t.Fatalf("choice %d: peeked %d and chose %d, want %d", i, peeked, got, want)
		}
	}
}

// chooseSlowly gives every logit a weight.
func chooseSlowly(settings Settings, prompt []int, logits []float32) int {
	s := New(settings, cpu.Generic, prompt)
	s.adjuster.apply(logits)
	maxLogit, coldness := slices.Max(logits), float32(1/settings.Temperature)
	if settings.greedy() {
		return slices.Index(logits, maxLogit)
	}
	for id, logit := range logits {
		logits[id] = vec.Exp(float32(logit*coldness) - float32(maxLogit*coldness))
	}
	var all []candidate
	for id, weight := range logits {
		all = append(all, candidate{id, weight})
	}
	sortHeaviestFirst(all)
	kept := all[:settings.TopK]
	kept = settings.applyTopP(kept, totalWeight(kept))
	return kept[draw(kept, s.rng.Float64())].id
}

func TestOnlyTheLogitsThatItNeedsMatter(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(400) {
		s := Settings{Temperature: []float64{0, 0.01, 0.7, 3e4}[seed%4], TopK: 5, TopP: []float64{0, 0.9}[seed/4%2], RepeatPenalty: 1.5, Seed: seed}
		logits, prompt := make([]float32, 3000), []int{rng.IntN(3000), rng.IntN(3000)}
		for i := range logits { // ties, and logits that differ only in their last bits
			logits[i] = float32(rng.IntN(600)) / 16 * (1 + float32(rng.IntN(3))*0x1p-23)
		}
		s.Bias = map[int]float64{rng.IntN(3000): 30, slices.Index(logits, slices.Max(logits)): -100}
		needs := New(s, cpu.Best(), prompt).Needs(nil)
		var others []float32
		for id, logit := range logits {
			if !slices.Contains(needs.Always, int32(id)) {
				others = append(others, logit)
			}
		}
		slices.Sort(others)
		screened := slices.Clone(logits)
		for id, logit := range logits {
			if logit < others[len(others)-needs.Top]-needs.Slack && !slices.Contains(needs.Always, int32(id)) {
				screened[id] = float32(math.Inf(-1))
			}
		}
		if got, want := New(s, cpu.Best(), prompt).Choose(screened), chooseSlowly(s, prompt, logits); got != want {
			t.Fatalf("%+v: chose %d, but %d from all the logits", s, got, want)
		}
	}
}

func TestSoftmax(t *testing.T) {
	var p, q Softmax
	p.Set(cpu.Best(), logitsOf(1, 4, 4, 1))
	q.Set(cpu.Best(), logitsOf(0.25, 0.25, 0.25, 0.25))
	want := 0.2*math.Log(0.4) + 0.8*math.Log(1.6)
	if math.Abs(p.Log(1)-math.Log(0.4)) > 1e-6 || math.Abs(p.Divergence(&q)-want) > 1e-6 || !slices.Equal(p.Likeliest(3), []int{1, 2, 0}) {
		t.Errorf("got %v, %v and %v", p.Log(1), p.Divergence(&q), p.Likeliest(3))
	}
}

func TestForeseeGivesTheChoicesToCome(t *testing.T) {
	logits := logitsOf(0.1, 0.25, 0.2, 0.3, 0.15)
	for _, settings := range []Settings{{FrequencyPenalty: 0.3}, {Temperature: 1, TopK: 4, RepeatPenalty: 1.5, PresencePenalty: 1, Seed: 5}} {
		s := New(settings, cpu.Best(), []int{3})
		for range 10 {
			var guesses []int
			for range 4 {
				id, _ := s.Foresee(slices.Clone(logits), guesses)
				guesses = append(guesses, id)
			}
			for _, guess := range guesses[:2] {
				if got := s.Choose(slices.Clone(logits)); got != guess {
					t.Fatalf("%+v: foresaw %v, and chose %d", settings, guesses, got)
				}
			}
		}
	}
}

func TestAMarginSaysHowSafeAChoiceIs(t *testing.T) {
	const noise = 0.03
	rng := rand.New(rand.NewPCG(1, 2))
	for _, settings := range []Settings{{}, {Temperature: 0.7, TopK: 20}, {Temperature: 1}} {
		var tries, changes [2]int // for a narrow margin, and a wide one
		for seed := range uint64(1500) {
			settings.Seed = seed
			s := New(settings, cpu.Best(), nil)
			logits, moved := make([]float32, 20), make([]float32, 20)
			for id := range logits {
				logits[id] = float32(rng.NormFloat64())
				moved[id] = logits[id] + float32(noise*rng.NormFloat64())
			}
			id, margin := s.Foresee(logits, nil)
			if margin > noise/2 && margin < 3*noise {
				continue
			}
			kind := min(int(margin/noise), 1)
			tries[kind]++
			if s.Choose(moved) != id {
				changes[kind]++
			}
		}
		if changes[0] < tries[0]/4 || changes[1] > tries[1]/50 || min(tries[0], tries[1]) < 20 {
			t.Errorf("%+v: %v of %v choices changed", settings, changes, tries)
		}
	}
}
