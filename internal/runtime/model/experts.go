package model

import (
	"math"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A mixture is a feed-forward block of many small ones, of which a router chooses a few for each token.
// arch.Experts has the formula.
//
// The batch's tokens are grouped by expert, so that each expert is read once. A task is a whole
// expert, from its input to its output, and so the workers meet once for all of a layer's experts.
// A token's results are added up from its best expert down, whatever else is in the batch.
type mixture struct {
	router  linear
	experts []expert
	used    int // experts for each token
	file    *tritfmt.File
	scratch *mixtureScratch
}

// An expert is opened and checked when it is first chosen. Experts are nearly all of
// the file, and a first token would otherwise wait for gigabytes that it does not use.
type expert struct {
	mlp
	opened bool
	err    error // from opening
}

// A choice is one of the experts of one token.
type choice struct {
	expert int
	weight float32
}

type mixtureScratch struct {
	scores   buffer
	choices  []choice // for each token in turn, its best first
	chosenBy [][]int  // for each expert, the indexes of the choices that name it
	busy     []int    // the experts that have any
	outputs  buffer   // a row for each choice
	result   buffer
	solos    []*soloScratch // for each worker
}

// A soloScratch is what one worker needs to run an expert on its own.
type soloScratch struct {
	workers *workers
	input   buffer
	mlp     mlpScratch
}

// An expert gets only a few of a batch's tokens, so long batches repay its reading better.
const mixtureBatchTokens = 512

func hasExperts(c *arch.Config, _ int) bool { return c.Experts.Count > 0 }

func loadMixture(l *loader, prefix string, layer int) feedForward {
	m := &mixture{
		router:  l.matrix(prefix+arch.Router, l.Experts.Count, l.Hidden),
		used:    l.Experts.Used,
		file:    l.file,
		scratch: sharedScratch[mixtureScratch](l),
	}
	activation := clampedSiLU(l.Experts.Clamp(layer))
	for i := 0; i < l.Experts.Count && l.err == nil; i++ {
		prefix := prefix + arch.Expert(i)
		m.experts = append(m.experts, expert{mlp: mlp{
			gateAndUp: linears{
				l.findProjection(prefix+arch.ExpertGate, l.Experts.FFN, l.Hidden),
				l.findProjection(prefix+arch.ExpertUp, l.Experts.FFN, l.Hidden),
			},
			activation: activation,
			down:       l.findProjection(prefix+arch.ExpertDown, l.Hidden, l.Experts.FFN),
		}})
	}
	l.batchTokens = mixtureBatchTokens
	l.widest = max(l.widest, m.used*l.Hidden/2, l.Experts.Count) // the outputs outweigh all other scratch
	return m
}

// clampedSiLU limits the gate from above and up from both sides, unless the limit is 0.
func clampedSiLU(limit float32) gating {
	if limit == 0 {
		return vec.GateSiLU
	}
	return func(k cpu.Kernel, gate, up []float32) {
		vec.Clamp(k, gate, -math.MaxFloat32, limit)
		vec.Clamp(k, up, -limit, limit)
		vec.GateSiLU(k, gate, up)
	}
}

func (m *mixture) forward(w *workers, x matrix) matrix {
	s := m.scratch
	scores := m.router.apply(w, x, &s.scores)
	s.choices = resize(s.choices, x.rows*m.used)
	parallel(w, x.rows, routeStep{scores, s.choices, m.used})

	outputs := s.outputs.matrix(len(s.choices), x.cols)
	s.groupByExpert(len(m.experts))
	m.runExperts(w, outputs, x)

	result := s.result.like(x)
	parallel(w, x.rows, combineStep{result, outputs, s.choices, m.used})
	return result
}

// A routeStep chooses the experts with the highest scores, and weighs them by a softmax of those.
// Of equal scores, the expert with the lower number wins.
type routeStep struct {
	scores  matrix
	choices []choice
	used    int
}

func (s routeStep) run(w worker, row int) {
	scores, chosen := s.scores.row(row), s.choices[row*s.used:][:s.used]
	if marker := vec.Multiplier(w.kernel, scores); math.IsNaN(float64(marker)) {
		// A score is not finite. NaN weights spoil this token's output, and no other's.
		for i := range chosen {
			chosen[i] = choice{expert: i, weight: marker}
		}
		return
	}

	chooseHighest(chosen, scores)
	highest := chosen[0].weight
	var total float32
	for i := range chosen {
		chosen[i].weight = vec.Exp(chosen[i].weight - highest)
		total += chosen[i].weight
	}
	for i := range chosen {
		chosen[i].weight /= total
	}
}

// chooseHighest fills chosen with experts in falling order of their finite scores, which it gives as the weights.
func chooseHighest(chosen []choice, scores []float32) {
	for i := range chosen {
		chosen[i].weight = float32(math.Inf(-1))
	}
	last := len(chosen) - 1
	for number, score := range scores {
		if score <= chosen[last].weight {
			continue
		}
		at := last
		for ; at > 0 && chosen[at-1].weight < score; at-- {
			chosen[at] = chosen[at-1]
		}
		chosen[at] = choice{number, score}
	}
}

// groupByExpert sets chosenBy and busy from the choices.
func (s *mixtureScratch) groupByExpert(experts int) {
	s.chosenBy = resize(s.chosenBy, experts)
	for _, number := range s.busy {
		s.chosenBy[number] = s.chosenBy[number][:0]
	}
	s.busy = s.busy[:0]
	for i, c := range s.choices {
		if len(s.chosenBy[c.expert]) == 0 {
			s.busy = append(s.busy, c.expert)
		}
		s.chosenBy[c.expert] = append(s.chosenBy[c.expert], i)
	}
}

// runExperts sets each choice's row of outputs to its expert's result for its token's row of x.
func (m *mixture) runExperts(w *workers, outputs, x matrix) {
	defer charge(&w.profile.Projections, time.Now())
	for len(m.scratch.solos) < w.count() {
		m.scratch.solos = append(m.scratch.solos, &soloScratch{workers: newSolo(w.kernel)})
	}
	parallel(w, len(m.scratch.busy), expertStep{m, outputs, x})
	for _, number := range m.scratch.busy {
		w.fail(m.experts[number].err)
	}
}

type expertStep struct {
	*mixture
	outputs, x matrix
}

func (s expertStep) run(w worker, task int) {
	number := s.scratch.busy[task]
	e := &s.experts[number]
	if !e.opened {
		e.err = e.open(s.file)
		e.opened = true
	}
	if e.err != nil {
		return
	}
	solo := s.scratch.solos[w.id]
	chosenBy := s.scratch.chosenBy[number]
	input := solo.input.matrix(len(chosenBy), s.x.cols)
	for row, choice := range chosenBy {
		copy(input.row(row), s.x.row(choice/s.used))
	}
	output := e.forwardIn(solo.workers, input, &solo.mlp)
	for row, choice := range chosenBy {
		copy(s.outputs.row(choice), output.row(row))
	}
}

func (e *expert) open(f *tritfmt.File) error {
	for _, p := range []*linear{&e.gateAndUp[0], &e.gateAndUp[1], &e.down} {
		if err := p.open(f); err != nil {
			return err
		}
		if p.storage == floats {
			continue
		}
		if err := p.trits().Verify(); err != nil {
			return err
		}
	}
	return nil
}

// A combineStep sets each token's result to the weighted sum of its experts' outputs.
type combineStep struct {
	result, outputs matrix
	choices         []choice
	used            int
}

func (s combineStep) run(w worker, row int) {
	sum := s.result.row(row)
	clear(sum)
	for i := row * s.used; i < (row+1)*s.used; i++ {
		vec.Blend(w.kernel, sum, s.outputs.row(i), 1, s.choices[i].weight)
	}
}
