package convert

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// A draft block only guesses tokens that the model then checks, so it may be rough. Its matrices
// are seldom ternary, and as floats they would take longer to read than a guess saves. So each group
// of weights is rounded to nine levels, -4 to 4 steps. A level is 3a + b for two trits, which makes
// the matrix the sum of two with scale groups: a coarse one of three steps, and a fine one of one.

// checkDraft leaves out a draft block that could not run, since the model does without.
func checkDraft(model *checkpoint.Model) {
	if storage, err := arch.ParseStorage(model.Config); err != nil || !isQwen35(storage) {
		return
	}
	block := make(map[string]*checkpoint.Tensor)
	for i := range model.Tensors {
		if t := &model.Tensors[i]; isDraft(t.Name) {
			block[arch.Canonical(t.Name)] = t
		}
	}
	if len(block) == 0 {
		return
	}
	if err := matchDraft(model.Config, block); err != nil {
		model.Warnf("the draft block is left out, which changes no token: %v", err)
		takeDraft(model)
		return
	}
	for _, t := range block {
		if len(t.Shape) == 2 {
			t.Form = checkpoint.ScaledOrRounded
		}
	}
}

func isDraft(name string) bool { return arch.IsDraft(arch.Canonical(name)) }

// takeDraft removes a model's draft block, and returns it.
func takeDraft(model *checkpoint.Model) (block []checkpoint.Tensor) {
	model.Tensors = slices.DeleteFunc(model.Tensors, func(t checkpoint.Tensor) bool {
		if isDraft(t.Name) {
			block = append(block, t)
		}
		return isDraft(t.Name)
	})
	return block
}

// matchDraft compares a block's tensors, by their canonical names, with what the config calls for.
func matchDraft(config []byte, block map[string]*checkpoint.Tensor) error {
	c, err := arch.Parse(config)
	if err != nil {
		return err
	}
	left := maps.Clone(block)
	for _, module := range c.DraftModules() {
		name := arch.Weight(module.Name)
		t, present := left[name]
		switch {
		case !present && !module.Optional:
			return fmt.Errorf("tensor %q is missing", name)
		case present && !slices.Equal(t.Shape, module.Shape):
			return fmt.Errorf("tensor %q has shape %v, but the config calls for %v", name, t.Shape, module.Shape)
		}
		delete(left, name)
	}
	if len(left) > 0 {
		return fmt.Errorf("tensor %q has no place in it", slices.Min(slices.Collect(maps.Keys(left))))
	}
	return nil
}

// roundedEntries returns the coarse and the fine matrix of a tensor whose rows are whole beats.
func roundedEntries(t *checkpoint.Tensor) (coarse, fine entry) {
	groupCols := 2 * beatCols // the width that the kernels are fastest at
	if t.Shape[1]%groupCols != 0 {
		groupCols = beatCols
	}
	term := func(name string, isFine bool) entry {
		source := &checkpoint.Tensor{
			Name: name, Shape: t.Shape, Form: checkpoint.Scaled, Scale: 1,
			Values: roundedTerm{source: t, groupCols: groupCols, isFine: isFine},
		}
		return entry{name: name, dtype: tritfmt.Trit, source: source, scales: scaling{groupCols: groupCols, fitBF16: true}}
	}
	fineName := arch.Weight(strings.TrimSuffix(t.Name, arch.Weight("")) + arch.Fine)
	return term(t.Name, false), term(fineName, true)
}

// A roundedTerm is the values of the coarse or the fine matrix. It is read in whole groups.
type roundedTerm struct {
	source    *checkpoint.Tensor
	groupCols int
	isFine    bool
}

func (r roundedTerm) Storage() *checkpoint.Stored { return r.source.Values.Storage() }

func (r roundedTerm) Read(dst []float32, start int64, scratch *checkpoint.Scratch) error {
	if err := r.source.Values.Read(dst, start, scratch); err != nil {
		return err
	}
	if err := checkFinite(r.source, start, dst); err != nil {
		return err
	}
	steps := [2*maxLevel + 1]float32{-3, -3, -3, 0, 0, 0, 3, 3, 3} // by level, from the lowest
	if r.isFine {
		steps = [...]float32{-1, 0, 1, -1, 0, 1, -1, 0, 1}
	}
	for group := range slices.Chunk(dst, r.groupCols) {
		step := chooseStep(group)
		if step == 0 {
			clear(group)
			continue
		}
		perStep := 1 / float64(step)
		for i, w := range group {
			group[i] = step * steps[maxLevel+levelOf(w, perStep)]
		}
	}
	return nil
}

const maxLevel = 4

// levelOf rounds a weight to a number of steps. The product is rounded on its own, so that every CPU gives the same level.
func levelOf(w float32, perStep float64) int {
	const shift = 1 << 20 // far more steps than a weight has; it lets truncation round negative ones too
	level := int(float64(float64(w)*perStep)+(shift+0.5)) - shift
	return min(max(level, -maxLevel), maxLevel)
}

// chooseStep returns a step that rounds a group with little squared error. It tries the one that
// suits normally distributed weights and the one that clips none, and refits each to the levels that it gave.
func chooseStep(group []float32) float32 {
	const stepsPerDeviation = 1.87
	var squares float64
	var largest uint32
	for _, w := range group {
		squares += float64(w) * float64(w) // exact, so fusing changes nothing
		largest = max(largest, math.Float32bits(w)&magnitudeMask)
	}
	if largest == 0 {
		return 0
	}
	var best, bestGain float64
	for _, perStep := range [...]float64{
		stepsPerDeviation / math.Sqrt(squares/float64(len(group))),
		maxLevel / float64(math.Float32frombits(largest)),
	} {
		var dot float64
		var levelSquares int
		for _, w := range group {
			level := levelOf(w, perStep)
			dot += float64(w) * float64(level) // exact too
			levelSquares += level * level
		}
		step := dot / float64(levelSquares)
		if gain := step * dot; gain > bestGain { // what the fit takes off the squared error
			best, bestGain = step, gain
		}
	}
	// With six significant bits, three steps are exact in BF16 as well.
	const dropped = 24 - 6
	return math.Float32frombits((math.Float32bits(float32(best)) + 1<<(dropped-1)) >> dropped << dropped)
}
