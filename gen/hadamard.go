package main

// The Walsh-Hadamard transform is rounds of butterflies: elements a and b, which are
// 1, 2, 4, ... apart, become a+b and a-b. The first four rounds stay within a block of 16.
// Within a register, each lane adds its partner to itself times a sign; b*-1 + a has
// the bits of a-b.

import "math/bits"

func hadamardRoutines() []routine {
	return []routine{{
		name: "hadamardBlocks",
		doc:  "does the rounds within each block of x. signs is [round][lane].",
		sig:  signature{params: "x []float32, signs []float32"},
		body: hadamardBlocks,
	}, {
		name: "butterflyBlocks",
		doc:  "does one round, between elements that are the given number of blocks apart, on that many runs\nof twice that length. apart is the same distance in bytes.",
		sig:  signature{params: "x []float32, blocks int, apart int, runs int"},
		body: butterflyBlocks,
	}}
}

func hadamardBlocks(m machine, k kernel) {
	x, table, blocks := arg(m, "x"), arg(m, "signs"), m.newGPR()
	signs := newVecs(m, bits.TrailingZeros(uint(k.width/4)))
	for round, v := range signs {
		m.load(v, table.at(round*blockBytes))
	}
	block, temp := newLaneSet(m, k), m.newVec()
	m.loadLen(blocks, "x")
	m.divide(blocks, floatLanes)
	m.loop(blocks, func() {
		for i, v := range block {
			m.load(v, x.at(i*k.width))
			for round, sign := range signs {
				floats(m).swapRuns(temp, v, 4<<round)
				m.op(mulF32, v, v, sign)
				m.op(addF32, v, v, temp)
			}
		}
		for apart := 1; apart < len(block); apart *= 2 {
			for i := range block {
				if i&apart == 0 {
					a, b := block[i], block[i+apart]
					m.op(addF32, temp, a, b)
					m.op(subF32, b, a, b)
					block[i], temp = temp, a
				}
			}
		}
		for i, v := range block {
			m.store(x.at(i*k.width), v)
		}
		m.addImm(x, blockBytes)
	})
}

func butterflyBlocks(m machine, k kernel) {
	low, apart, runs := arg(m, "x"), arg(m, "apart"), arg(m, "runs")
	high, counter := m.newGPR(), m.newGPR()
	a, b, sum := m.newVec(), m.newVec(), m.newVec()
	m.loop(runs, func() {
		m.move(high, low)
		m.add(high, apart)
		repeatArg(m, counter, "blocks", func() {
			for at := 0; at < blockBytes; at += k.width {
				m.load(a, low.at(at))
				m.load(b, high.at(at))
				m.op(addF32, sum, a, b)
				m.op(subF32, b, a, b)
				m.store(low.at(at), sum)
				m.store(high.at(at), b)
			}
			advance(m, blockBytes, low, high)
		})
		m.move(low, high)
	})
}
