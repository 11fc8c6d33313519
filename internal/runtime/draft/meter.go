package draft

const (
	// Kernels work in tiles, so the time of a small batch is no straight line, and each size is measured.
	measuredSizes = 32

	// priorCost is what a token is taken to add to a batch that is larger than any that has been measured.
	priorCost = 0.2
)

// A meter learns how long a forward pass takes on this machine, as the time for one token
// times a ratio for the batch's size. The first drifts as the context grows, and the second hardly does.
type meter struct {
	single float64 // seconds; 0 until the first record
	sizes  [measuredSizes + 1]struct {
		excess  float64 // the ratio, less 1
		samples int
	}
	passes int
	plain  int // forward passes without drafts; one in a while is all that is counted
}

// wantsPlain reports whether the next forward pass should have no drafts. Without
// such passes to compare with, slow drafts could not be told from a slow machine.
func (m *meter) wantsPlain() bool {
	const atFirst, oneIn = 2, 64
	return m.plain < atFirst+m.passes/oneIn
}

// ratio returns the time of a batch of that many tokens over the time of one.
func (m *meter) ratio(tokens int) float64 {
	if tokens > measuredSizes { // the weights are read once by then, and arithmetic is all that counts
		return m.ratio(measuredSizes) * float64(tokens) / measuredSizes
	}
	below := tokens
	for below > 1 && m.sizes[below].samples == 0 {
		below--
	}
	perToken := priorCost
	for above := tokens + 1; above <= measuredSizes; above++ {
		if m.sizes[above].samples > 0 {
			perToken = (m.sizes[above].excess - m.sizes[below].excess) / float64(above-below)
			break
		}
	}
	return 1 + m.sizes[below].excess + perToken*float64(tokens-below)
}

func (m *meter) record(tokens, guesses int, seconds float64) {
	m.passes++
	if guesses == 0 && m.wantsPlain() {
		m.plain++
	}
	if seconds <= 0 {
		return // the clock is too coarse
	}
	ratio := m.ratio(tokens)
	if m.single == 0 {
		m.single = seconds / ratio
		return
	}
	for i := range m.sizes {
		m.sizes[i].excess *= 0.999 // or one slow batch could rule a size out for good
	}
	surprise := min(seconds/(m.single*ratio), 2) - 1
	if tokens == 1 || tokens > measuredSizes {
		m.single *= 1 + 0.3*surprise
		return
	}
	size := &m.sizes[tokens]
	size.samples++
	rate := max(0.15, 1/float64(size.samples+1))
	size.excess = max(0, ratio*(1+rate*surprise)-1)
	if settled := size.samples > 12; settled { // until then, the ratio is the likelier to be wrong
		m.single *= 1 + 0.05*surprise
	}
}
