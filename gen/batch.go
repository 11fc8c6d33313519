package main

// The product of a ternary matrix with many vectors.
//
// Decoding is two thirds of the single-vector loop, so for a batch it is done
// once: decodeTile expands a few rows into one code per byte, in a buffer that
// stays in the first-level cache. dotTile then multiplies that tile with a few
// vectors at a time, holding every row's sum with every vector in a register.
//
// A tile is a run of steps. A step is one register of codes for each row, all
// for the same columns, and meets one register of each reordered vector.

const (
	tileBytes = 24 << 10

	// maxSteps16 is the most steps that an int16 sum survives: each adds two
	// products of a code and an activation, so at worst 2*2*-128.
	maxSteps16 = 64

	stepsPerGroup = 8
	tileUnroll    = 2 // steps to one iteration of dotTile
)

func (i isa) stepBytes() int { return i.tileRows * i.width }

// tileGroups is the most groups of each row that a tile may hold.
func (k kernel) tileGroups() int {
	steps := tileBytes / k.stepBytes()
	if !k.dot32 {
		steps = min(steps, maxSteps16)
	}
	return steps / stepsPerGroup
}

func batchRoutines() []routine {
	dotSig := signature{params: "y []int32, yStride int, tile []int8, groups int, x []int8, xStride int, xSums []int32, passes int, resume int"}
	return []routine{{
		name: "decodeTile",
		doc:  "decodes the first groups of tileRows rows that are stride bytes apart.\nIt prefetches the same columns ahead bytes further on.",
		sig:  signature{params: "tile []int8, w []byte, stride int, groups int, ahead int"},
		body: decodeTile,
	}, {
		name: "dotTile",
		doc: "multiplies a tile with passes*tileVectors reordered vectors, xStride bytes apart.\n" +
			"Each vector's tileRows results go to y, yStride bytes after the last one's. They are\n" +
			"added to what is there if resume is not 0, and otherwise stored less the vector's sum.",
		sig:       dotSig,
		perKernel: true,
		body:      func(m machine, k kernel) { dotTile(m, k, k.tileVectors) },
	}, {
		name:      "dotTileSingly",
		doc:       "is dotTile with one vector to a pass.",
		sig:       dotSig,
		perKernel: true,
		body:      func(m machine, k kernel) { dotTile(m, k, 1) },
	}}
}

func decodeTile(m machine, k kernel) {
	tile, w, stride, ahead := arg(m, "tile"), arg(m, "w"), arg(m, "stride"), arg(m, "ahead")
	out, rows, groups := m.newGPR(), m.newGPR(), m.newGPR()
	group, later := m.newGPR(), m.newGPR()
	d := newDecoder(m, k, [4]field{{0, 0x03, 0}, {2, 0x03, 0}, {2, 0x03, 0}, {2, 0x03, 0}})

	m.set(rows, k.tileRows)
	m.loop(rows, func() {
		m.move(out, tile)
		spread(m, []gpr{group, later}, w, ahead)
		repeatArg(m, groups, "groups", func() {
			for line := 0; line < k.groupBytes(); line += cacheLine {
				m.prefetch(later.at(line))
			}
			d.decode(group, func(bit int, codes vreg, _ int) { m.store(out.at(bit*k.stepBytes()), codes) })
			advance(m, k.groupBytes(), group, later)
			m.addImm(out, stepsPerGroup*k.stepBytes())
		})
		m.addImm(tile, k.width)
		m.add(w, stride)
	})
}

func dotTile(m machine, k kernel, vectors int) {
	y, x, xSums, passes := arg(m, "y"), arg(m, "x"), arg(m, "xSums"), arg(m, "passes")
	tile, count, step := m.newGPR(), m.newGPR(), m.newGPR()
	inputs := newGPRs(m, vectors)

	sums := make([][]vreg, vectors)
	for v := range sums {
		sums[v] = newVecs(m, k.tileRows)
	}
	xs := newVecs(m, vectors)
	codes := newVecs(m, min(2, m.spareVecs()))
	multiply, widen := m.dot32, func(_, _ vreg) {}
	if !k.dot32 {
		temp := m.newVec()
		multiply = func(sum, codes vreg, x source) { m.addDot16(sum, codes, temp, x) }
		widen = m.pairSummer()
	}

	m.loop(passes, func() {
		m.loadArg(tile, "tile")
		m.loadArg(step, "xStride")
		spread(m, inputs, x, step)
		m.move(x, inputs[vectors-1])
		m.add(x, step) // for the next pass
		zeroAll(m, sums...)
		m.loadArg(count, "groups")
		for n := stepsPerGroup / tileUnroll; n > 1; n /= 2 {
			m.add(count, count)
		}
		m.loop(count, func() {
			for s := range tileUnroll {
				for v, input := range inputs {
					m.load(xs[v], input.at(s*k.width))
				}
				// With two registers for codes, each row is loaded while the one before is in use.
				lead := len(codes) - 1
				for row := -lead; row < k.tileRows; row++ {
					if next := row + lead; next < k.tileRows {
						m.load(codes[next%len(codes)], tile.at(s*k.stepBytes()+next*k.width))
					}
					for v := 0; v < vectors && row >= 0; v++ {
						multiply(sums[v][row], codes[row%len(codes)], xs[v])
					}
				}
			}
			advance(m, tileUnroll*k.width, inputs...)
			m.addImm(tile, tileUnroll*k.stepBytes())
		})

		m.comment("Total the rows, four at a time.")
		eachFour := func(do func(v, row int)) {
			for v := range sums {
				for row := 0; row < k.tileRows; row += 4 {
					do(v, row)
				}
			}
		}
		eachFour(func(v, row int) {
			four := [4]vreg(sums[v][row:])
			for _, sum := range four {
				widen(sum, sum)
			}
			m.sum4(four, codes[0])
		})
		outputs, temp := inputs, codes[0]
		m.loadArg(step, "yStride")
		spread(m, outputs, y, step)
		m.loadArg(count, "resume")
		m.ifElse(count, func() {
			eachFour(func(v, row int) {
				m.load4(temp, outputs[v].at(4*row))
				m.op(add32, sums[v][row], sums[v][row], temp)
			})
		}, func() {
			eachFour(func(v, row int) {
				m.fillFrom(temp, xSums.at(4*v))
				m.op(sub32, sums[v][row], sums[v][row], temp)
			})
		})
		eachFour(func(v, row int) { m.store4(outputs[v].at(4*row), sums[v][row]) })
		m.move(y, outputs[vectors-1])
		m.add(y, step)
		m.addImm(xSums, 4*vectors)
	})
}
