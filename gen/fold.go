package main

// Totalling the lanes of many registers at once.

import "slices"

// A merger takes the lanes of two registers to be joined: low gets one of each two, and high the other. low may be a.
type merger struct {
	deal func(low, high, a, b vreg)
	// gather says where the lanes of the result come from, given where those of a and b do.
	gather func(a, b []int) []int
}

// mergerOf returns the merger that, within each run of span lanes, takes the even units of a and then those of b.
func mergerOf(span, unit int, deal func(low, high, a, b vreg)) merger {
	return merger{deal, func(a, b []int) (lanes []int) {
		for start := 0; start < len(a); start += span {
			for _, from := range [][]int{a, b} {
				for i := start; i < start+span; i += 2 * unit {
					lanes = append(lanes, from[i:i+unit]...)
				}
			}
		}
		return lanes
	}}
}

// mergers returns the stages of a fold. For blocks in the order of grouped.go, each joins the upper half to the lower.
func mergers(m machine, k kernel) []merger {
	with := func(first, second binaryOp) func(low, high, a, b vreg) {
		return func(low, high, a, b vreg) {
			m.op(second, high, a, b)
			m.op(first, low, a, b)
		}
	}
	stages := []merger{mergerOf(4, 2, with(zipLow64, zipHigh64))}
	for quads := k.quads() / 2; quads >= 1; quads /= 2 {
		stages = append(stages, mergerOf(k.width/4, 4*quads, func(low, high, a, b vreg) { m.(*amd64).dealQuads(low, high, a, b, quads) }))
	}
	return append(stages, mergerOf(4, 1, with(evens32, odds32)))
}

// foldToMemory combines the lanes of each register with op, and returns where it stored the results.
// It transposes as it goes, so that each instruction works for several. It destroys the
// registers, and scratch must have room for all of them.
func foldToMemory(m machine, k kernel, op binaryOp, sums []vreg, scratch gpr) (totals []mem) {
	temp := m.newVec()
	defer m.release(temp)
	var owners [][]int // for each lane of each register, the sum that it is part of
	for i := range sums {
		owners = append(owners, slices.Repeat([]int{i}, k.width/4))
	}
	totals = make([]mem, len(sums))
	for _, stage := range mergers(m, k) {
		var merged []vreg
		var mergedOwners [][]int
		for a := 0; a < len(sums); a += 2 {
			b := min(a+1, len(sums)-1)
			stage.deal(sums[a], temp, sums[a], sums[b])
			m.op(op, sums[a], sums[a], temp)
			merged = append(merged, sums[a])
			mergedOwners = append(mergedOwners, stage.gather(owners[a], owners[b]))
		}
		sums, owners = merged, mergedOwners
	}
	for i, v := range sums {
		m.store(scratch.at(i*k.width), v)
		for lane, owner := range owners[i] {
			totals[owner] = scratch.at(i*k.width + 4*lane)
		}
	}
	return totals
}

// foldFour combines the lanes of each of up to four registers with op, and leaves
// the results in the first lanes of v[0]. For blocks in the order of grouped.go, it always
// joins the upper half of them to the lower.
func foldFour(m machine, k kernel, op binaryOp, v []vreg) {
	temp := m.newVec()
	defer m.release(temp)
	merge := func(first, second binaryOp, a, b vreg) {
		m.op(second, temp, a, b)
		m.op(first, a, a, b)
		m.op(op, a, a, temp)
	}
	var pairs []vreg
	for two := range slices.Chunk(v, 2) {
		merge(zipLow64, zipHigh64, two[0], two[len(two)-1])
		for n := k.width / 2; n >= 16; n /= 2 {
			m.moveDown(temp, two[0], n)
			m.op(op, two[0], two[0], temp)
		}
		pairs = append(pairs, two[0])
	}
	merge(evens32, odds32, pairs[0], pairs[len(pairs)-1])
}
