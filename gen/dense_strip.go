package main

// The product of dense rows with many vectors, which repay a copy of the weights.
//
// A strip is a piece of several adjacent rows, widened to float32 in the first-level cache.
// Pairs of vectors stream past it, so the loop is nothing but loads, multiplications
// and additions. As in a tile, each pass is for one register's worth of lanes, a part.

// stripRows fills three quarters of the registers with sums.
func (i isa) stripRows() int { return i.registers * 3 / 4 / 2 }

func denseStripRoutines() []routine {
	widen := func(e element) routine {
		return routine{
			name: "widenStrip" + e.name,
			doc:  "copies that many blocks of each of a strip's rows to strip, which is [part][block][row][lane].\nIts parts are partBytes apart.",
			sig:  signature{params: "strip []float32, partBytes int, w []byte, stride int, blocks int"},
			body: func(m machine, k kernel) { widenStrip(m, k, e) },
		}
	}
	return []routine{widen(f32Element), widen(bf16Element), {
		name: "addStrip",
		doc: "adds the products of a strip of lines*lineBlocks blocks to sums, which is [pair][row][2][lane].\n" +
			"x is [pair][part][block][2][lane]. Each pass prefetches farLines cache lines of w, from byte far on.",
		sig:  signature{params: "sums []float32, strip []float32, lines int, x []float32, pairs int, w []byte, far int, farLines int"},
		body: addStrip,
	}, {
		name: "zipParts",
		doc:  "copies a pair of vectors to dst, as [part][block][2][lane]. Its parts are partBytes apart.",
		sig:  signature{params: "dst []float32, partBytes int, first []float32, second []float32"},
		body: zipParts,
	}}
}

func widenStrip(m machine, k kernel, e element) {
	strip, w, rows, blocks := arg(m, "strip"), arg(m, "w"), m.newGPR(), m.newGPR()
	parts, from := newGPRs(m, blockBytes/k.width), m.newGPR()
	load, block := e.loader(m), newLaneSet(m, k)
	m.set(rows, k.stripRows())
	m.loop(rows, func() {
		m.loadArg(blocks, "partBytes")
		spread(m, parts, strip, blocks)
		m.move(from, w)
		repeatArg(m, blocks, "blocks", func() {
			for i, v := range block {
				load(v, from.at(e.stored(i*k.width)))
			}
			for i, v := range block {
				m.store(parts[i].at(0), v)
			}
			m.addImm(from, e.stored(blockBytes))
			advance(m, k.stripRows()*k.width, parts...)
		})
		m.addImm(strip, k.width)
		addArg(m, blocks, "stride", w)
	})
}

func addStrip(m machine, k kernel) {
	rows := k.stripRows()
	out, x, pairs, far := arg(m, "sums"), arg(m, "x"), arg(m, "pairs"), arg(m, "far")
	strip, parts, counter := m.newGPR(), m.newGPR(), m.newGPR()
	sums, xs, weights, product := newGrid(m, rows, 2), newVecs(m, 2), m.newVec(), m.newVec()
	eachSum := func(do func(vreg, mem)) {
		for r, pair := range sums {
			for v, sum := range pair {
				do(sum, out.at((2*r+v)*blockBytes))
			}
		}
	}
	addBlock := func(b int) {
		for v := range xs {
			m.load(xs[v], x.at((2*b+v)*k.width))
		}
		for r, pair := range sums {
			m.load(weights, strip.at((b*rows+r)*k.width))
			m.op(mulF32, product, weights, xs[0])
			m.op(mulF32, weights, weights, xs[1])
			m.op(addF32, pair[0], pair[0], product)
			m.op(addF32, pair[1], pair[1], weights)
		}
	}

	addArg(m, counter, "w", far)
	m.loop(pairs, func() {
		m.loadArg(strip, "strip")
		m.set(parts, blockBytes/k.width)
		m.loop(parts, func() {
			repeatArg(m, counter, "farLines", func() {
				m.prefetch(far.at(0))
				m.addImm(far, cacheLine)
			})
			eachSum(m.load)
			repeatArg(m, counter, "lines", func() {
				for b := range lineBlocks {
					addBlock(b)
				}
				m.addImm(strip, lineBlocks*rows*k.width)
				m.addImm(x, lineBlocks*2*k.width)
			})
			eachSum(func(sum vreg, at mem) { m.store(at, sum) })
			m.addImm(out, k.width)
		})
		m.addImm(out, (2*rows-1)*blockBytes)
	})
}

func zipParts(m machine, k kernel) {
	dst, first, second, counter := arg(m, "dst"), arg(m, "first"), arg(m, "second"), arg(m, "partBytes")
	parts, v := newGPRs(m, blockBytes/k.width), m.newVec()
	spread(m, parts, dst, counter)
	m.loadLen(counter, "first")
	m.divide(counter, floatLanes)
	m.loop(counter, func() {
		for i, part := range parts {
			for j, from := range []gpr{first, second} {
				m.load(v, from.at(i*k.width))
				m.store(part.at(j*k.width), v)
			}
		}
		advance(m, blockBytes, first, second)
		advance(m, 2*k.width, parts...)
	})
}
