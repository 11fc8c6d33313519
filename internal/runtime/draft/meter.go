package draft

import "slices"

const (
	// Kernels work in tiles, so the time of a small batch is no straight line, and each size is measured.
	measuredSizes = 32

	// priorCost is what a token is taken to add to a batch of a size that has not been measured.
	priorCost = 0.15

	keptSamples = 9
	fewSamples  = 3  // fewer are not believed, since one slow forward pass spoils two
	plainEvery  = 32 // forward passes
	forgetEvery = 32 // a size loses its oldest sample, so that none is ruled out for good
)

// A meter learns how long a forward pass takes on this machine: the time for one token, times a ratio for
// the batch's size. The first changes all the time, with the context and with other programs. The second
// hardly does, so it is measured between neighbouring forward passes, and taken from several such samples.
type meter struct {
	singles []float64 // the latest times in seconds, each over its ratio
	samples [measuredSizes + 1][]float64
	excess  [measuredSizes + 1]float64 // each size's ratio, less 1

	last       pass
	passes     int
	sincePlain int
	stuck      bool // the last two had drafts and one size, which lacks samples
}

type pass struct {
	tokens  int
	seconds float64
}

// wantsPlain reports whether the next forward pass should have no drafts, to compare the others with.
func (m *meter) wantsPlain() bool { return m.passes < 2 || m.sincePlain >= plainEvery || m.stuck }

// single returns the seconds for a batch of one token, or 0 if that is not known.
func (m *meter) single() float64 {
	if len(m.singles) == 0 {
		return 0
	}
	return ranked(m.singles, (len(m.singles)-1)/2)
}

// ratio returns the time of a batch of that many tokens over the time of one.
func (m *meter) ratio(tokens int) float64 {
	if tokens > measuredSizes { // the weights are read once by then, and arithmetic is all that counts
		return m.ratio(measuredSizes) * float64(tokens) / measuredSizes
	}
	return 1 + m.excess[tokens]
}

func (m *meter) record(tokens, guesses int, seconds float64) {
	m.passes++
	m.sincePlain++
	if guesses == 0 {
		m.sincePlain = 0
	}
	m.stuck = false
	if seconds <= 0 {
		return // the clock is too coarse
	}
	now := pass{tokens, seconds}
	switch {
	case m.last.tokens == 0:
		m.estimate()
	case m.last.tokens < tokens:
		m.compare(m.last, now)
	case m.last.tokens > tokens:
		m.compare(now, m.last)
	case guesses > 0 && tokens <= measuredSizes:
		m.stuck = len(m.samples[tokens]) < keptSamples-1
	}
	m.last = now
	m.singles = appendLatest(m.singles, seconds/m.ratio(tokens), 3)
	if m.passes%forgetEvery == 0 {
		m.forget()
	}
}

// compare learns about the larger batch alone, so that no error can go round in a circle.
func (m *meter) compare(small, large pass) {
	disturbed := small.seconds > 1.1*large.seconds
	if disturbed || large.tokens > measuredSizes {
		return
	}
	ratio := m.ratio(small.tokens) * large.seconds / small.seconds
	m.samples[large.tokens] = appendLatest(m.samples[large.tokens], ratio, keptSamples)
	m.estimate()
}

func (m *meter) forget() {
	for size, samples := range m.samples {
		if len(samples) > 0 {
			m.samples[size] = slices.Delete(samples, 0, 1)
		}
	}
	m.estimate()
}

// estimate works out every ratio. A size with too few samples is the size below, and one more token.
func (m *meter) estimate() {
	for size := 2; size <= measuredSizes; size++ {
		ratio := m.ratio(size-1) + m.priorStep(size)
		if samples := m.samples[size]; len(samples) >= fewSamples {
			ratio = hopeful(samples)
		}
		m.excess[size] = max(ratio, 1) - 1
	}
}

// priorStep returns what a size is taken to add to the one below: its share of the way to the next that is known, if any is.
func (m *meter) priorStep(size int) float64 {
	for above := size + 1; above <= measuredSizes; above++ {
		if len(m.samples[above]) >= fewSamples {
			return (hopeful(m.samples[above]) - m.ratio(size-1)) / float64(above-size+1)
		}
	}
	return priorCost
}

func appendLatest(samples []float64, sample float64, limit int) []float64 {
	if len(samples) == limit {
		samples = slices.Delete(samples, 0, 1)
	}
	return append(samples, sample)
}

// hopeful returns the sample that is a third of the way up. A size that looks too cheap
// is used, and so is soon corrected, but one that looks too dear gets no more samples.
func hopeful(samples []float64) float64 { return ranked(samples, (len(samples)-1)/3) }

func ranked(values []float64, rank int) float64 {
	sorted := append(make([]float64, 0, keptSamples), values...)
	slices.Sort(sorted)
	return sorted[rank]
}
