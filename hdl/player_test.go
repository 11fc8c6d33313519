package hdl_test

import (
	"math/rand/v2"
	"testing"

	"github.com/tritfmt/tritfmt/hdl"
)

type beat struct{ pos, neg uint64 }

// A job is a packet for s_x and a packet for s_w.
type job struct {
	words []uint64
	beats []beat
}

// A cycle holds every port just before a clock edge.
type cycle struct {
	in  hdl.Inputs
	out hdl.Outputs
}

func (c cycle) tookWord() bool { return !c.in.Reset && c.in.XValid && c.out.XReady }
func (c cycle) tookBeat() bool { return !c.in.Reset && c.in.WValid && c.out.WReady }
func (c cycle) gaveSum() bool  { return !c.in.Reset && c.out.YValid && c.in.YReady }

// A pace says how the core's neighbours stall. The zero pace never does.
type pace struct {
	x, w, y     float64 // the chance that the stream is held up...
	burst       int     // ...drawn again after about this many further cycles
	awaitsValid bool    // the sink raises ready only once it has seen valid
}

// A player plays two independent DMA engines and a sink against the model, and
// records the ports. The simulators replay that trace.
type player struct {
	t       *testing.T
	rng     *rand.Rand
	maxCols int
	core    *hdl.Core
	trace   []cycle
}

func newPlayer(t *testing.T, maxCols int) *player {
	t.Helper()
	core, err := hdl.NewCore(maxCols)
	if err != nil {
		t.Fatal(err)
	}
	return &player{t: t, rng: rand.New(rand.NewPCG(1, uint64(maxCols))), maxCols: maxCols, core: core}
}

// maxBeats is the length of the longest row that fits the core.
func (d *player) maxBeats() int { return (d.maxCols + 63) / 64 }

func (d *player) chance(p float64) bool { return d.rng.Float64() < p }

func (d *player) step(in hdl.Inputs) cycle {
	c := cycle{in, d.core.Outputs()}
	d.trace = append(d.trace, c)
	d.core.Step(in)
	return c
}

// noise is what the data and tlast wires carry while valid is low.
func (d *player) noise() hdl.Inputs {
	return hdl.Inputs{
		XData: d.rng.Uint64(), XLast: d.chance(0.5),
		WPos: d.rng.Uint64(), WNeg: d.rng.Uint64(), WLast: d.chance(0.5),
	}
}

// reset asserts rst for one cycle, whatever the streams are doing.
func (d *player) reset() {
	in := d.noise()
	in.Reset, in.XValid, in.WValid, in.YReady = true, d.chance(0.5), d.chance(0.5), d.chance(0.5)
	d.step(in)
}

// run sends the jobs back to back and returns the sums that come out.
func (d *player) run(p pace, jobs ...job) []int32 {
	d.t.Helper()
	const patience = 1 << 22
	sums, done := d.runFor(patience, p, jobs...)
	if !done {
		d.t.Fatal("the model hangs")
	}
	return sums
}

// runFor is run for at most limit cycles. Each source offers its next packet as
// soon as it can, so weights come before their vector and vectors before the
// previous matrix has ended.
func (d *player) runFor(limit int, p pace, jobs ...job) (sums []int32, done bool) {
	var x source[uint64]
	var w source[beat]
	for _, j := range jobs {
		x.packets, w.packets = append(x.packets, j.words), append(w.packets, j.beats)
	}
	var holdX, holdW, holdY bool
	var last cycle
	pending := len(jobs)
	for ; pending > 0 && limit > 0; limit-- {
		if d.rng.IntN(p.burst+1) == 0 {
			holdX, holdW, holdY = d.chance(p.x), d.chance(p.w), d.chance(p.y)
		}
		in := d.noise()
		if in.XValid = x.offer(holdX); in.XValid {
			in.XData, in.XLast = x.head()
		}
		if in.WValid = w.offer(holdW); in.WValid {
			var b beat
			b, in.WLast = w.head()
			in.WPos, in.WNeg = b.pos, b.neg
		}
		in.YReady = !holdY && (!p.awaitsValid || last.out.YValid && !last.in.YReady)

		last = d.step(in)
		if last.tookWord() {
			x.pop()
		}
		if last.tookBeat() {
			w.pop()
		}
		if last.gaveSum() {
			sums = append(sums, last.out.YData)
			if last.out.YLast {
				pending--
			}
		}
	}
	return sums, pending == 0
}

// A source sends packets, and never withdraws an offer.
type source[T any] struct {
	packets [][]T
	valid   bool
}

func (s *source[T]) offer(hold bool) bool {
	s.valid = s.valid || !hold && len(s.packets) > 0
	return s.valid
}

func (s *source[T]) head() (data T, last bool) { return s.packets[0][0], len(s.packets[0]) == 1 }

func (s *source[T]) pop() {
	s.valid = false
	if s.packets[0] = s.packets[0][1:]; len(s.packets[0]) == 0 {
		s.packets = s.packets[1:]
	}
}
