package scheduler

import (
	"slices"
	"testing"
)

func TestALongPromptLetsOthersDecode(t *testing.T) {
	runners := demoRig(t, plenty).race(plan{prompt: []int{1}, outputs: 20}, plan{prompt: repeat(2, 255), outputs: 1})
	decoder, prompt := runners[0], runners[1]
	if decoder.last() != 20 || prompt.last() != 1+128/promptSlice {
		t.Errorf("the decoder had passes %v, and the prompt ended in %d", decoder.passes, prompt.last())
	}
}

func TestACachedPromptPassesALongOne(t *testing.T) {
	r := demoRig(t, plenty)
	r.race(plan{prompt: repeat(3, 250), outputs: 1})
	runners := r.race(plan{prompt: []int{1}, outputs: 20}, plan{prompt: repeat(2, 240), outputs: 1}, plan{prompt: repeat(3, 253), outputs: 1})
	if pass := runners[2].last(); pass > 2 {
		t.Errorf("three new tokens waited for pass %d", pass)
	}
}

// 160 decoders are more than a batch holds, but fewer than two do.
func TestManyDecodersTakeTurns(t *testing.T) {
	for i, c := range demoRig(t, plenty).race(slices.Repeat([]plan{{prompt: []int{1}, outputs: 12}}, 160)...) {
		previous := int64(2) // the prompts take a few passes
		for _, pass := range c.passes {
			if pass-previous > 2 {
				t.Fatalf("job %d had passes %v", i, c.passes)
			}
			previous = pass
		}
	}
}
