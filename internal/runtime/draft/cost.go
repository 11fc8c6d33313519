package draft

import "time"

// A Meter learns what a token adds to a pass on this machine. The zero value is ready.
type Meter struct {
	single   float64 // seconds for a pass of one token
	offPrior float64 // the cost, less its prior
}

const priorCost = 0.3

// Record notes the time of a pass that only decoded.
func (m *Meter) Record(tokens int, elapsed time.Duration) {
	const rate, forgetting = 0.2, 0.998
	switch seconds := elapsed.Seconds(); {
	case tokens == 1 && m.single == 0:
		m.single = seconds
	case tokens == 1:
		m.single += rate * (min(seconds, 2*m.single) - m.single)
		m.offPrior *= forgetting // or one slow pass could end drafts for good
	case m.single > 0:
		cost := min(max((seconds/m.single-1)/float64(tokens-1), 0.05), 1)
		m.offPrior += rate * (cost - priorCost - m.offPrior)
	}
}

// Cost returns what a drafted token adds to a pass that some sequences share equally,
// as a fraction of one sequence's share.
func (m *Meter) Cost(sequences int) float64 {
	cost, n := priorCost+m.offPrior, float64(sequences)
	return cost * n / (1 + cost*(n-1))
}
