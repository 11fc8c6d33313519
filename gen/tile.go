package main

// The product of a ternary matrix with many vectors, through tiles.
//
// Decoding is most of the single-vector loop, so for a large batch it is done once:
// decodeTile expands some rows into one code per byte, in a buffer that stays in the
// first-level cache. It also transposes them, so that each 32-bit lane of a register
// belongs to a different row:
//
//	a step of a block:   row 0    row 1    ...     in tileRegs registers
//	its four bytes:      the codes of columns s, 8+s, 16+s and 24+s, for step s
//
// A step is multiplied with the same four activations in every lane. Nothing is ever added
// across lanes, and a register of sums is the results of adjacent rows, as y wants them.
// With tilePairs, two steps share two registers instead: the first has both steps
// of two rows, and the second those of the other two.
//
// A turn multiplies the tile with the vectors of one pass, whose blocks are laid out so:
//
//	32 reordered activations for each vector; with scale groups, then
//	minus the block's sum and the block's scale, for each vector
//
// With scale groups, one call takes the blocks of a single float lane.

import (
	"fmt"
	"slices"
)

// blockExtraBytes is the size of a block's sum and scale.
const blockExtraBytes = 8

func (k kernel) tileRows() int { return k.tileRegs * k.width / 4 }

// tileBlockBytes is the room for a block in a tile. The extra line spreads every second block over the cache's sets.
func (k kernel) tileBlockBytes() int { return k.tileRows()*blockCols + cacheLine }

// tileBeats is the most beats of each row that a tile holds for exact products.
func (k kernel) tileBeats() int {
	const tileBytes = 16 << 10
	beats := tileBytes / (k.tileRows() * beatCols)
	if !k.dot32 {
		return min(beats, maxSteps16/stepsPerChunk/2)
	}
	return beats
}

func tileRoutines() []routine {
	const turns = "out []int32, outStride int, addends []int32, addendsApart int, merges int, tile []int8, blocks int, " +
		"x []int8, xTurn int, vectors int, turns int, next []byte, nextStep int, "
	routines := []routine{{
		name:  "reorderBlocks",
		doc:   "copies blocks of x to dst, dstStep bytes apart, in the order of a tile's steps, and returns their sum.",
		sig:   signature{"dst []int8, dstStep int, x []int8, blocks int", "int32"},
		width: 16,
		body:  reorderBlocks,
	}, {
		name:  "reorderScaledBlocks",
		doc:   "is reorderBlocks with scale groups. It writes minus each block's sum and its scale to extras.",
		sig:   signature{params: "dst []int8, extras []int8, dstStep int, x []int8, scales []float32, blocks int"},
		width: 16,
		body:  reorderScaledBlocks,
	}, {
		name: "decodeTile",
		doc:  "decodes beats that are beatStep bytes apart, of tileRows rows that are stride bytes apart.",
		sig:  signature{params: "tile []int8, w []byte, stride int, beats int, beatStep int"},
		body: decodeTile,
	}, {
		name: "dotTile",
		doc: "multiplies a tile's first blocks with turns passes of the given number of vectors, xTurn bytes apart.\n" +
			"To each vector's tileRows products it adds that vector's element of starts, and its sums in each of\n" +
			"merges sets: addends, and those at steps of addendsApart bytes from it. The results go to out,\n" +
			"outStride bytes after the last vector's. With each block it prefetches at next, and moves on by nextStep.",
		sig:      signature{params: turns + "starts []int32"},
		asStruct: true,
		body:     dotTile,
	}, {
		name: "dotGroupedTile",
		doc: "is dotTile for one float lane: every second block of the tile, and every sixteenth of x.\n" +
			"The sums are float32. Each block's element of scalesAt is the offset in bytes of the rows'\n" +
			"scales. running is scratch for the sums of one turn.",
		sig:      signature{params: turns + "scales []float32, scalesAt []uint32, running []int32"},
		asStruct: true,
		body:     dotGroupedTile,
	}}
	for i := range routines {
		routines[i].copyFor = func(k kernel) string {
			switch {
			case k.tileRegs == 0:
				return ""
			case routines[i].width != 0:
				return k.name
			}
			return k.id
		}
	}
	return routines
}

func tileConstants([]kernel) string {
	return fmt.Sprintf("const blockExtraBytes = %d // a block's sum and scale\n", blockExtraBytes)
}

// eachReorderedBlock reorders the routine's blocks, and calls use with four int32s that add up to the sum of each.
func eachReorderedBlock(m machine, use func(sums vreg)) {
	dst, x, blocks := arg(m, "dst"), arg(m, "x"), arg(m, "blocks")
	sumPairs := m.pairSummer()
	ones := byteConstant(m, 1)
	halves, zipped := newVecs(m, 2), newVecs(m, 2)
	sums, temp := m.newVec(), m.newVec()
	m.loop(blocks, func() {
		m.load(halves[0], x.at(0))
		m.load(halves[1], x.at(16))
		m.dot16(sums, ones, halves[0])
		m.addDot16(sums, ones, temp, halves[1])
		sumPairs(sums, sums)
		use(sums)
		for range 2 { // each round rotates the 5-bit index of a byte left by one place
			m.op(zipLow8, zipped[0], halves[0], halves[1])
			m.op(zipHigh8, zipped[1], halves[0], halves[1])
			halves, zipped = zipped, halves
		}
		m.store(dst.at(0), halves[0])
		m.store(dst.at(16), halves[1])
		m.addImm(x, blockCols)
		m.addFromArg(dst, "dstStep")
	})
}

func reorderBlocks(m machine, _ kernel) {
	total := constant(m, 0)
	eachReorderedBlock(m, func(sums vreg) { m.op(add32, total, total, sums) })
	foldLanes(m, add32, total, m.newVec(), 16)
	m.returnLane(total)
}

func reorderScaledBlocks(m machine, _ kernel) {
	extras, scales := arg(m, "extras"), arg(m, "scales")
	zero := constant(m, 0)
	temp := m.newVec()
	eachReorderedBlock(m, func(sums vreg) {
		foldLanes(m, add32, sums, temp, 16)
		m.op(sub32, sums, zero, sums)
		m.storeLane(extras.at(0), sums)
		m.fillFrom(temp, scales.at(0))
		m.storeLane(extras.at(4), temp)
		m.addImm(scales, 4)
		m.addFromArg(extras, "dstStep")
	})
}

// decodeTile loads a beat of a different row into each quad of four registers. A beat is four
// 32-bit words, so transposing within the quads gives a register to each: pos and neg of two blocks.
func decodeTile(m machine, k kernel) {
	tile, w, stride := arg(m, "tile"), arg(m, "w"), arg(m, "stride")
	out, row, beats, regsLeft := m.newGPR(), m.newGPR(), arg(m, "beats"), m.newGPR()
	d := newDecoder(m, k.isa, k.shifted())
	m.loop(beats, func() {
		m.move(row, w)
		m.move(out, tile)
		m.set(regsLeft, k.tileRegs)
		m.loop(regsLeft, func() {
			words := newVecs(m, 4)
			for r := range 4 * k.quads() {
				m.loadQuad(words[r%4], row.at(0), r/4)
				m.add(row, stride)
			}
			transposeQuads(m, words)
			packed := d.pack(words[:2], words[2:])
			if k.tilePairs {
				pairRows(m, packed)
			}
			d.eachStep(packed, func(step int, codes []vreg, _ int) {
				for block, v := range codes {
					m.store(out.at(block*k.tileBlockBytes()+step*k.tileRegs*k.width), v)
				}
			})
			m.addImm(out, k.width)
		})
		m.addImm(tile, 2*k.tileBlockBytes())
		m.addFromArg(w, "beatStep")
	})
}

// transposeQuads transposes the 4x4 32-bit words that four registers have in each quad.
func transposeQuads(m machine, block []vreg) {
	other := newVecs(m, 4)
	defer m.release(other...)
	unzip := func(dst, src []vreg) {
		for i := range 2 {
			m.op(evens32, dst[i], src[2*i], src[2*i+1])
			m.op(odds32, dst[i+2], src[2*i], src[2*i+1])
		}
	}
	unzip(other, block)
	unzip(block, other)
}

// pairRows interleaves the even and the odd steps, which gives each register two steps of two rows.
func pairRows(m machine, packed packedCodes) {
	for block, even := range packed[0] {
		odd := packed[1][block]
		first := m.newVec()
		m.(*arm64).zipWords(first, odd, even, odd)
		m.release(even)
		packed[0][block] = first
	}
}

// A tileDot is the registers that the two routines that multiply have in common.
type tileDot struct {
	m     machine
	k     kernel
	widen func(dst, src vreg)

	out, addends, next gpr
	pass               gpr // the turn's input
	x, tile            gpr // the block's
	count, temp        gpr

	vectors int
	sums    [][]vreg // of each vector and then each register of rows
}

func newTileDot(m machine, k kernel) *tileDot {
	return &tileDot{
		m: m, k: k, widen: widenerOf(m, k),
		out: arg(m, "out"), addends: arg(m, "addends"), next: arg(m, "next"), pass: arg(m, "x"),
		x: m.newGPR(), tile: m.newGPR(), count: m.newGPR(), temp: m.newGPR(),
	}
}

// eachSum calls do for the sums of the turn's vectors, with their offset in a set of sums.
func (t *tileDot) eachSum(do func(sum vreg, offset int)) {
	for i, sum := range slices.Concat(t.sums[:t.vectors]...) {
		do(sum, i*t.k.width)
	}
}

// eachTurn runs multiply for each pass, and merges and stores the sums that it leaves.
// A batch is cut evenly, so its passes are at least half full.
func (t *tileDot) eachTurn(maxVectors int, add binaryOp, multiply func()) {
	m, k := t.m, t.k
	turns := arg(m, "turns")
	cases(m, t.temp, "vectors", (maxVectors+1)/2, maxVectors, func(vectors int) {
		t.vectors = vectors
		if k.tilePairs {
			vectors += vectors % 2 // a lone vector is paired with itself
		}
		t.sums = newGrid(m, vectors, k.tileRegs)
		defer m.release(slices.Concat(t.sums...)...)
		m.loop(turns, func() {
			m.move(t.x, t.pass)
			m.loadArg(t.tile, "tile")
			multiply()

			m.comment("Merge the sums with the addends, and store them.")
			m.move(t.temp, t.addends)
			m.loadArg(t.count, "merges")
			m.ifElse(t.count, func() {
				m.loop(t.count, func() {
					t.eachSum(func(sum vreg, offset int) { m.op(add, sum, sum, t.temp.at(offset)) })
					m.addFromArg(t.temp, "addendsApart")
				})
			}, func() {})
			for _, sums := range t.sums[:t.vectors] {
				for r, sum := range sums {
					m.store(t.out.at(r*k.width), sum)
				}
				m.addFromArg(t.out, "outStride")
			}
			m.addImm(t.addends, t.vectors*k.tileRegs*k.width)
			m.addFromArg(t.pass, "xTurn")
		})
	})
}

// prefetch requests a share of the next tile's weights, and the block's input for the next turn.
func (t *tileDot) prefetch(inputBytes int) {
	m := t.m
	for line := 0; line < t.k.tileRows()*beatBytes/2; line += cacheLine {
		m.prefetch(t.next.at(line))
	}
	m.addFromArg(t.next, "nextStep")
	m.loadArg(t.temp, "xTurn")
	for line := 0; line < inputBytes; line += cacheLine {
		floats(m).prefetchSum(t.x.at(line), t.temp)
	}
}

// sumFrom sets the sums to the int32 that start gives for each vector, plus whatever addBlocks adds.
func (t *tileDot) sumFrom(start func(vector int) mem, addBlocks func()) {
	m, k := t.m, t.k
	if k.dot32 && !k.tilePairs {
		for v, sums := range t.sums {
			m.fillFrom(sums[0], start(v))
			for _, sum := range sums[1:] {
				m.copyVec(sum, sums[0])
			}
		}
		addBlocks()
		return
	}
	zeroAll(m, t.sums...)
	addBlocks()
	temps := newVecs(m, 3)
	defer m.release(temps...)
	if !k.tilePairs {
		for v, sums := range t.sums {
			m.fillFrom(temps[0], start(v))
			for _, sum := range sums {
				t.widen(sum, sum)
				m.op(add32, sum, sum, temps[0])
			}
		}
		return
	}
	for v := 0; v < t.vectors; v += 2 {
		m.fillFrom(temps[0], start(v))
		m.fillFrom(temps[1], start(min(v+1, t.vectors-1)))
		for r, first := range t.sums[v] {
			second := t.sums[v+1][r]
			m.op(zipLow64, temps[2], first, second)
			m.op(zipHigh64, second, first, second)
			m.op(add32, first, temps[2], temps[0])
			m.op(add32, second, second, temps[1])
		}
	}
}

// addBlock adds the products of the block at tile and x to the sums.
func (t *tileDot) addBlock() {
	switch {
	case t.k.tilePairs:
		t.addBlockInPairs()
	case t.k.arch == "arm64":
		t.addBlockByElement()
	default:
		t.addBlockByBroadcast()
	}
}

// codesOf returns the addresses of the codes of some steps.
func (t *tileDot) codesOf(firstStep, steps int) (codes []mem) {
	for i := range steps * t.k.tileRegs {
		codes = append(codes, t.tile.at((firstStep*t.k.tileRegs+i)*t.k.width))
	}
	return codes
}

func (t *tileDot) addBlockByBroadcast() {
	m, k := t.m, t.k
	codes := newVecs(m, k.tileRegs)
	x, temp := m.newVec(), m.newVec()
	defer m.release(append(codes, x, temp)...)
	for step := range stepsPerChunk {
		for r, at := range t.codesOf(step, 1) {
			m.load(codes[r], at)
		}
		for v, sums := range t.sums {
			m.fillFrom(x, t.x.at(v*blockCols+4*step))
			for r, sum := range sums {
				if k.dot32 {
					m.dot32(sum, codes[r], x)
				} else {
					m.addDot16(sum, codes[r], temp, x)
				}
			}
		}
	}
}

// addBlockByElement loads four steps of each vector at a time.
func (t *tileDot) addBlockByElement() {
	m, k := t.m, t.k
	xs, codes := newVecs(m, t.vectors), newVecs(m, 3)
	defer m.release(slices.Concat(xs, codes)...)
	for first := 0; first < stepsPerChunk; first += 4 {
		for v, x := range xs {
			m.load(x, t.x.at(v*blockCols+4*first))
		}
		eachLoaded(m, codes, t.codesOf(first, 4), func(i int, codes vreg) {
			for v, x := range xs {
				m.(*arm64).dotElement(t.sums[v][i%k.tileRegs], codes, x, i/k.tileRegs)
			}
		})
	}
}

// addBlockInPairs keeps two vectors' sums with a register's first two rows where the first vector's
// sums belong, and those with its other two rows where the second's do.
func (t *tileDot) addBlockInPairs() {
	m, k := t.m, t.k
	xs, codes := newGrid(m, len(t.sums)/2, 2), newVecs(m, 3)
	defer m.release(slices.Concat(append(xs, codes)...)...)
	for first := 0; first < stepsPerChunk; first += 4 {
		for pair, x := range xs {
			m.load(x[1], t.x.at(2*pair*blockCols+4*first))
			m.load(codes[pair], t.x.at(min(2*pair+1, t.vectors-1)*blockCols+4*first))
		}
		for pair, x := range xs {
			m.op(zipLow64, x[0], x[1], codes[pair])
			m.op(zipHigh64, x[1], x[1], codes[pair])
		}
		eachLoaded(m, codes, t.codesOf(first, 4), func(i int, codes vreg) {
			step, r := i/k.tileRegs, i%k.tileRegs
			for pair, x := range xs {
				m.(*arm64).dotPairs(t.sums[2*pair+step%2][r], x[step/2], codes)
			}
		})
	}
}

// eachLoaded calls use for each address with a register that holds its vector.
// Given several registers, it loads each vector while those before are in use.
func eachLoaded(m machine, registers []vreg, addresses []mem, use func(i int, v vreg)) {
	lead := len(registers) - 1
	for i := -lead; i < len(addresses); i++ {
		if next := i + lead; next < len(addresses) {
			m.load(registers[next%len(registers)], addresses[next])
		}
		if i >= 0 {
			use(i, registers[i%len(registers)])
		}
	}
}

func dotTile(m machine, k kernel) {
	t := newTileDot(m, k)
	starts := arg(m, "starts")
	t.eachTurn(k.tileVectors, add32, func() {
		t.sumFrom(func(v int) mem { return starts.at(4 * v) }, func() {
			repeatArg(m, t.count, "blocks", func() {
				t.prefetch(t.vectors * blockCols)
				t.addBlock()
				m.addImm(t.tile, k.tileBlockBytes())
				m.addImm(t.x, t.vectors*blockCols)
			})
		})
		m.addImm(starts, 4*t.vectors)
	})
}

func dotGroupedTile(m machine, k kernel) {
	t := newTileDot(m, k)
	running, scales, scalesAt := arg(m, "running"), arg(m, "scales"), m.newGPR()
	extras := func(v, offset int) mem { return t.x.at(t.vectors*blockCols + v*blockExtraBytes + offset) }
	t.eachTurn(k.groupedTileVectors, addF32, func() {
		blockBytes := t.vectors * (blockCols + blockExtraBytes)
		m.loadArg(scalesAt, "scalesAt")
		// The lane's float sums have registers of their own if there are enough. If not,
		// they wait in memory while their registers hold the block's integers.
		const working = 6
		totals := t.sums
		inRegisters := m.spareVecs() >= len(totals)*k.tileRegs+working
		if inRegisters {
			t.sums = newGrid(m, len(totals), k.tileRegs)
			defer func() {
				m.release(slices.Concat(t.sums...)...)
				t.sums = totals
			}()
		}
		before := func(v, r int) source {
			if inRegisters {
				return totals[v][r]
			}
			return running.at((v*k.tileRegs + r) * k.width)
		}
		zeroAll(m, totals...)
		repeatArg(m, t.count, "blocks", func() {
			if !inRegisters {
				t.eachSum(func(sum vreg, offset int) { m.store(running.at(offset), sum) })
			}
			t.prefetch(blockBytes)
			t.sumFrom(func(v int) mem { return extras(v, 0) }, t.addBlock)
			m.load32(t.temp, scalesAt.at(0))
			m.add(t.temp, scales)
			t.scaleBlock(t.temp, func(v int) mem { return extras(v, 4) }, totals, before)
			m.addImm(scalesAt, 4)
			m.addImm(t.tile, 2*k.tileBlockBytes())
			m.addImm(t.x, floatLanes*blockBytes)
		})
	})
}

// scaleBlock turns a block's sums into floats, multiplies them by their two scales, and sets totals to that plus what they were before.
func (t *tileDot) scaleBlock(rowScalesAt gpr, inputScale func(vector int) mem, totals [][]vreg, before func(v, r int) source) {
	m, k := t.m, t.k
	rowScales := newVecs(m, k.tileRegs)
	temps := newVecs(m, min(k.tileRegs, m.spareVecs()))
	defer m.release(slices.Concat(rowScales, temps)...)
	for r, v := range rowScales {
		m.load(v, rowScalesAt.at(r*k.width))
	}
	// Each stage is done for a few sums together, so that none waits for its last result.
	for v := range t.vectors {
		for first := 0; first < k.tileRegs; first += len(temps) {
			sums := t.sums[v][first:min(k.tileRegs, first+len(temps))]
			scale := temps[len(sums)-1]
			m.fillFrom(scale, inputScale(v))
			for i, sum := range sums {
				m.intToFloat(sum, sum)
				m.op(mulF32, temps[i], rowScales[first+i], scale)
			}
			opEach(m, mulF32, sums, sums, temps)
			for i, sum := range sums {
				m.op(addF32, totals[v][first+i], sum, before(v, first+i))
			}
		}
	}
}
