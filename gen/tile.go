package main

// The product of a ternary matrix with many vectors, through tiles.
//
// Decoding is most of the single-vector loop, so for a large batch it is done
// once: decodeTile expands a few rows into one code per byte, in a buffer that
// stays in the first-level cache. dotTile then multiplies that tile with a few
// vectors at a time, holding every row's sum with every vector in a register.
//
// For each step, a tile has one register of codes from each of its rows. With
// tilePairs, two rows share two registers instead: the low halves of both, and
// then the high halves.

import (
	"fmt"
	"slices"
)

const (
	tileBytes  = 24 << 10
	tileUnroll = 2 // steps to one iteration of dotTile
)

func (k kernel) stepBytes() int { return k.tileRows * k.width }

// tileChunks is the most chunks of each row that a tile may hold.
func (k kernel) tileChunks() int {
	steps := tileBytes / k.stepBytes()
	if !k.dot32 {
		steps = min(steps, maxSteps16)
	}
	return steps / stepsPerChunk
}

func tileRoutines() []routine {
	ifTiled := func(k kernel) string {
		if k.tileRows == 0 {
			return ""
		}
		return k.id
	}
	dotSig := signature{params: "y []int32, yStride int, tile []int8, chunks int, x []int8, xStride int, turns int"}
	return []routine{{
		name:    "decodeTile",
		doc:     "decodes the first chunks of tileRows rows that are stride bytes apart.\nIt prefetches the same columns ahead bytes further on.",
		sig:     signature{params: "tile []int8, w []byte, stride int, chunks int, ahead int"},
		copyFor: ifTiled,
		body:    decodeTile,
	}, {
		name: "dotTile",
		doc: "multiplies a tile with turns*tileVectors reordered vectors, xStride bytes apart.\n" +
			"Each vector's tileRows products are added to y, yStride bytes after the last one's.",
		sig:     dotSig,
		copyFor: ifTiled,
		body:    func(m machine, k kernel) { dotTile(m, k, k.tileVectors) },
	}, {
		name:    "dotTileSingly",
		doc:     "is dotTile with one vector to a turn.",
		sig:     dotSig,
		copyFor: ifTiled,
		body:    func(m machine, k kernel) { dotTile(m, k, 1) },
	}}
}

func tileConstants([]kernel) string {
	return fmt.Sprintf("const tileBytes = %d // the most that decodeTile writes\n", tileBytes)
}

func decodeTile(m machine, k kernel) {
	tile, w, stride, ahead := arg(m, "tile"), arg(m, "w"), arg(m, "stride"), arg(m, "ahead")
	out, rows, chunks := m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, 2)
	d, temp := newDecoder(m, k.isa, k.shifted()), m.newVec()

	m.set(rows, k.tileRows/2)
	m.loop(rows, func() {
		m.move(out, tile)
		spread(m, pointers, w, stride)
		repeatArg(m, chunks, "chunks", func() {
			for _, p := range pointers {
				k.prefetchChunk(func(line int) { floats(m).prefetchSum(p.at(line), ahead) })
			}
			d.eachStep(d.split(chunksAt(pointers, 0)), func(step int, codes []vreg, _ int) {
				first, second := codes[0], codes[1]
				if k.tilePairs {
					first = temp
					m.op(zipLow64, first, codes[0], codes[1])
					m.op(zipHigh64, second, codes[0], codes[1])
				}
				m.store(out.at(step*k.stepBytes()), first)
				m.store(out.at(step*k.stepBytes()+k.width), second)
			})
			advance(m, k.chunkBytes(), pointers...)
			m.addImm(out, stepsPerChunk*k.stepBytes())
		})
		m.addImm(tile, 2*k.width)
		m.add(w, stride)
		m.add(w, stride)
	})
}

// tileSums is the registers that hold a tile's products with a few vectors.
type tileSums struct {
	all []vreg
	// addStep adds one step's products, given where the codes and the vectors are.
	addStep func(tile mem, x []mem)
	// fourRows returns a register that begins with a vector's totals for four rows.
	fourRows func(vector, row int, temp vreg) vreg
}

// eachLoaded calls use for each address with a register that holds its vector.
// Given two registers, it loads each vector while the one before is in use.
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

// rowSums gives each row and vector a register.
func rowSums(m machine, k kernel, vectors int) tileSums {
	sums, xs, widen := newGrid(m, vectors, k.tileRows), newVecs(m, vectors), widenerOf(m, k)
	multiply := m.dot32
	if !k.dot32 {
		temp := m.newVec()
		multiply = func(sum, codes vreg, x source) { m.addDot16(sum, codes, temp, x) }
	}
	return tileSums{
		all: slices.Concat(sums...),
		addStep: func(tile mem, x []mem) {
			for v := range xs {
				m.load(xs[v], x[v])
			}
			var rows []mem
			for row := range k.tileRows {
				rows = append(rows, tile.base.at(tile.offset+row*k.width))
			}
			codes := newVecs(m, min(2, m.spareVecs()))
			defer m.release(codes...)
			eachLoaded(m, codes, rows, func(row int, codes vreg) {
				for v := range xs {
					multiply(sums[v][row], codes, xs[v])
				}
			})
		},
		fourRows: func(v, row int, temp vreg) vreg {
			four := [4]vreg(sums[v][row:])
			for _, sum := range four {
				widen(sum, sum)
			}
			m.sum4(four, temp)
			return four[0]
		},
	}
}

// pairSums gives a register to each two rows and two vectors. A lone vector is paired with itself.
func pairSums(m machine, k kernel, vectors int) tileSums {
	pairs := (vectors + 1) / 2
	sums, halves, codes, result := newGrid(m, pairs, k.tileRows/2), newGrid(m, 2, pairs), newVecs(m, 3), m.newVec()
	return tileSums{
		all: slices.Concat(sums...),
		addStep: func(tile mem, x []mem) {
			xs := newVecs(m, vectors)
			defer m.release(xs...)
			for v := range xs {
				m.load(xs[v], x[v])
			}
			var order []mem // all low halves and then all high ones, which keeps the uses of a sum apart
			for half, zip := range []binaryOp{zipLow64, zipHigh64} {
				for p := range pairs {
					m.op(zip, halves[half][p], xs[2*p], xs[min(2*p+1, vectors-1)])
				}
				for row := half; row < k.tileRows; row += 2 {
					order = append(order, tile.base.at(tile.offset+row*k.width))
				}
			}
			eachLoaded(m, codes, order, func(i int, codes vreg) {
				for p, row := range sums {
					m.(*arm64).dotPairs(row[i%len(row)], halves[i/len(row)][p], codes)
				}
			})
		},
		fourRows: func(v, row int, _ vreg) vreg {
			m.op([]binaryOp{zipLow64, zipHigh64}[v%2], result, sums[v/2][row/2], sums[v/2][row/2+1])
			return result
		},
	}
}

func dotTile(m machine, k kernel, vectors int) {
	y, x, turns := arg(m, "y"), arg(m, "x"), arg(m, "turns")
	tile, count, step := m.newGPR(), m.newGPR(), m.newGPR()
	inputs := newGPRs(m, vectors)
	newSums := rowSums
	if k.tilePairs {
		newSums = pairSums
	}
	sums := newSums(m, k, vectors)

	m.loop(turns, func() {
		m.loadArg(tile, "tile")
		m.loadArg(step, "xStride")
		spread(m, inputs, x, step)
		m.move(x, inputs[vectors-1])
		m.add(x, step) // for the next turn
		zeroAll(m, sums.all)
		m.loadArg(count, "chunks")
		for n := stepsPerChunk / tileUnroll; n > 1; n /= 2 {
			m.add(count, count)
		}
		m.loop(count, func() {
			for s := range tileUnroll {
				sums.addStep(tile.at(s*k.stepBytes()), chunksAt(inputs, s*k.width))
			}
			advance(m, tileUnroll*k.width, inputs...)
			m.addImm(tile, tileUnroll*k.stepBytes())
		})

		m.comment("Total the rows, four at a time, and add them to y.")
		temp := m.newVec()
		for v := range vectors {
			for row := 0; row < k.tileRows; row += 4 {
				totals := sums.fourRows(v, row, temp)
				m.load4(temp, y.at(4*row))
				m.op(add32, totals, totals, temp)
				m.store4(y.at(4*row), totals)
			}
			m.addFromArg(y, "yStride")
		}
	})
}
