package hdl_test

import "slices"

const (
	allLanes    = ^uint64(0)
	allMinus128 = uint64(0x8080808080808080)
	allPlus127  = uint64(0x7f7f7f7f7f7f7f7f)
)

// randomJob is valid, and rich in extreme activations and in sparse or full planes.
func (d *player) randomJob(rows, rowBeats int) job {
	j := job{words: make([]uint64, 8*rowBeats), beats: make([]beat, rows*rowBeats)}
	extreme := d.chance(0.25)
	for i := range j.words {
		j.words[i] = d.rng.Uint64()
		if extreme {
			j.words[i] = allMinus128 ^ j.words[i]&0x0101010101010101*0xff
		}
	}
	for i := range j.beats {
		used, sign := d.randomMask(), d.randomMask()
		j.beats[i] = beat{pos: used &^ sign, neg: used & sign}
	}
	return j
}

func (d *player) randomMask() uint64 {
	a, b := d.rng.Uint64(), d.rng.Uint64()
	return [...]uint64{0, allLanes, a & b, a | b, a, a, a, a}[d.rng.IntN(8)]
}

func (d *player) randomPace() pace {
	stall := func() float64 { return [...]float64{0, 0, 0, 0.1, 0.5, 0.8}[d.rng.IntN(6)] }
	return pace{x: stall(), w: stall(), y: stall(), burst: 20 * d.rng.IntN(2), awaitsValid: d.chance(0.1)}
}

// extremeJob drives every adder and the accumulator to both ends of its range.
func extremeJob(word uint64, rowBeats int) job {
	j := job{words: slices.Repeat([]uint64{word}, 8*rowBeats)}
	for _, b := range []beat{{neg: allLanes}, {pos: allLanes}} {
		j.beats = append(j.beats, slices.Repeat([]beat{b}, rowBeats)...)
	}
	return j
}

// laneJob gives each lane a row in which it alone is +1, and one in which it is -1.
func laneJob(x func(lane int) int8) job {
	j := job{words: make([]uint64, 8)}
	for lane := range 64 {
		j.words[lane/8] |= uint64(uint8(x(lane))) << (lane % 8 * 8)
		j.beats = append(j.beats, beat{pos: 1 << lane}, beat{neg: 1 << lane})
	}
	return j
}

// A flaw turns a valid job into one that must raise err.
type flaw struct {
	name  string
	spoil func(d *player, j *job)
}

func flaws() []flaw {
	return []flaw{
		{"both planes", func(d *player, j *job) {
			b, lane := &j.beats[d.rng.IntN(len(j.beats))], uint64(1)<<d.rng.IntN(64)
			b.pos, b.neg = b.pos|lane, b.neg|lane
		}},
		{"vector of part of a beat", func(d *player, j *job) {
			j.words = j.words[:len(j.words)-1-d.rng.IntN(7)]
		}},
		{"vector a few words too long", func(d *player, j *job) {
			*j = d.randomJob(1, d.maxBeats())
			j.words = append(j.words, j.words[:1+d.rng.IntN(7)]...)
		}},
		{"vector a beat too long", func(d *player, j *job) {
			*j = d.randomJob(1, d.maxBeats())
			j.words = append(j.words, j.words[:8]...)
		}},
		{"matrix ends inside a row", func(d *player, j *job) {
			// Where rows are one beat long, this leaves a vector that is too long.
			rowBeats := max(2, len(j.words)/8)
			*j = d.randomJob(2, rowBeats)
			j.beats = j.beats[:len(j.beats)-1-d.rng.IntN(rowBeats-1)]
		}},
	}
}

// tour visits every feature once, in few enough cycles for a slow simulator.
func (d *player) tour() {
	short := min(3, d.maxBeats())
	d.run(pace{}, laneJob(func(lane int) int8 { return int8(37*lane - 128) }), extremeJob(allMinus128, d.maxBeats()))
	d.run(pace{x: 0.3, w: 0.3, y: 0.7}, d.randomJob(20, 1), d.randomJob(6, short), d.randomJob(1, 1))
	for _, f := range flaws() {
		j := d.randomJob(2, short)
		f.spoil(d, &j)
		d.run(pace{}, j, d.randomJob(1, 1))
		d.reset()
	}
	// Reset inside a row with the pipeline full, first moving and then stalled.
	for _, p := range []pace{{}, {y: 1}} {
		d.runFor(8*short+25, p, d.randomJob(30, short))
		d.reset()
		d.run(pace{}, d.randomJob(2, short))
	}
}

// sweep tries every lane with every activation and with both planes set, every
// row length, and a reset in every cycle of a job.
func (d *player) sweep() {
	for v := range 256 {
		d.run(pace{}, laneJob(func(lane int) int8 { return int8(v + 5*lane) }))
	}
	for lane := range 64 {
		j := d.randomJob(1, 1)
		j.beats[0] = beat{1 << lane, 1 << lane}
		d.run(pace{}, j)
		d.reset()
	}
	for rowBeats := 1; rowBeats <= d.maxBeats(); rowBeats++ {
		d.run(pace{}, extremeJob(allMinus128, rowBeats), extremeJob(allPlus127, rowBeats))
	}
	short := min(2, d.maxBeats())
	for cut := range 60 {
		for _, p := range []pace{{}, {y: 1}} {
			bad := d.randomJob(8, short)
			bad.words = bad.words[1:]
			bad.beats[0] = beat{allLanes, allLanes}
			d.runFor(cut, p, bad)
			d.reset()
			d.run(pace{}, d.randomJob(2, short))
		}
	}
}

// soak adds random traffic, with flaws and resets, until the core has taken at
// least so many more beats.
func (d *player) soak(beats int) {
	flaws := flaws()
	for beats > 0 {
		jobs := make([]job, 1+d.rng.IntN(4))
		for i := range jobs {
			// Mostly short rows, which stress the control the most.
			longest := [...]int{1, 2, 4, 4, 8, 16, 16, d.maxBeats()}[d.rng.IntN(8)]
			jobs[i] = d.randomJob(1+d.rng.IntN(1<<d.rng.IntN(9)), 1+d.rng.IntN(min(longest, d.maxBeats())))
		}
		flawed := d.chance(0.2)
		if flawed {
			flaws[d.rng.IntN(len(flaws))].spoil(d, &jobs[d.rng.IntN(len(jobs))])
		}

		start, done := len(d.trace), true
		if d.chance(0.25) {
			_, done = d.runFor(d.rng.IntN(400), d.randomPace(), jobs...)
		} else {
			d.run(d.randomPace(), jobs...)
		}
		beats -= count(d.trace[start:], cycle.tookBeat)
		if flawed || !done {
			for range 1 + d.rng.IntN(2) {
				d.reset()
			}
		}
	}
}

func count(trace []cycle, is func(cycle) bool) (n int) {
	for _, c := range trace {
		if is(c) {
			n++
		}
	}
	return n
}
