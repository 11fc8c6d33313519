package sample

import "math"

// An adjuster applies the bias and the penalties, which change the logits of particular tokens.
type adjuster struct {
	bias      map[int]float32
	repeat    float32 // 1 is off
	presence  float64
	frequency float64
	history   map[int]occurrences // nil without a penalty
}

type occurrences struct {
	inPrompt bool // noted only for the repeat penalty
	chosen   int
}

func newAdjuster(s Settings, prompt []int) adjuster {
	a := adjuster{
		bias:      make(map[int]float32, len(s.Bias)),
		repeat:    1,
		presence:  s.PresencePenalty,
		frequency: s.FrequencyPenalty,
	}
	for id, bias := range s.Bias {
		a.bias[id] = float32(bias)
	}
	penalisesRepeats := s.RepeatPenalty != 0 && s.RepeatPenalty != 1
	if penalisesRepeats || a.presence != 0 || a.frequency != 0 {
		a.history = map[int]occurrences{}
	}
	if penalisesRepeats {
		a.repeat = float32(s.RepeatPenalty)
		for _, id := range prompt {
			a.history[id] = occurrences{inPrompt: true}
		}
	}
	return a
}

// count changes how often a token has been chosen.
func (a *adjuster) count(id, change int) {
	if a.history == nil {
		return
	}
	seen := a.history[id]
	seen.chosen += change
	if seen == (occurrences{}) {
		delete(a.history, id)
	} else {
		a.history[id] = seen
	}
}

func (a *adjuster) apply(logits []float32) {
	for id, bias := range a.bias {
		logits[id] += bias
	}
	for id, seen := range a.history {
		logits[id] = penaliseRepeat(logits[id], a.repeat)
		if seen.chosen > 0 {
			forFrequency := float64(float64(seen.chosen) * a.frequency) // the conversion forbids a fused addition
			logits[id] -= float32(a.presence + forFrequency)
		}
	}
}

func penaliseRepeat(logit, penalty float32) float32 {
	switch {
	case math.IsInf(float64(logit), -1):
		return logit
	case logit < 0:
		return max(logit*penalty, -math.MaxFloat32)
	}
	return min(logit/penalty, math.MaxFloat32)
}

// appendIDs lists the tokens whose logits apply changes, now or once the guesses have been chosen.
func (a *adjuster) appendIDs(ids []int32, guesses []int) []int32 {
	for id := range a.bias {
		ids = append(ids, int32(id))
	}
	if a.history == nil {
		return ids
	}
	for id := range a.history {
		ids = append(ids, int32(id))
	}
	for _, id := range guesses {
		ids = append(ids, int32(id))
	}
	return ids
}
