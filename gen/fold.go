package main

// Totalling the lanes of many registers at once.

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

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

// dealQuads puts the even runs of so many quads from a and b in low, and the odd runs in high.
func (m *amd64) dealQuads(low, high, a, b vreg, quads int) {
	shuffle := m.avo.VSHUFI32X4
	even, odd := 0b10_00_10_00, 0b11_01_11_01
	switch {
	case !m.evex():
		m.avo.VPERM2I128(operand.U8(0x31), m.vec(b), m.vec(a), m.vec(high))
		m.avo.VPERM2I128(operand.U8(0x20), m.vec(b), m.vec(a), m.vec(low))
		return
	case quads == 2:
		even, odd = 0b01_00_01_00, 0b11_10_11_10
	}
	shuffle(operand.U8(odd), m.vec(b), m.vec(a), m.vec(high))
	shuffle(operand.U8(even), m.vec(b), m.vec(a), m.vec(low))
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

// A wordMover moves 32 bits through a general register, which leaves the vector units free.
type wordMover interface {
	copyWord(dst, src mem)
	addWord(dst, src mem)
}

func words(m machine) wordMover { return m.(wordMover) }

func (m *amd64) copyWord(dst, src mem) {
	m.avo.MOVL(m.mem(src), reg.EAX)
	m.avo.MOVL(reg.EAX, m.mem(dst))
}

func (m *amd64) addWord(dst, src mem) {
	m.avo.MOVL(m.mem(src), reg.EAX)
	m.avo.ADDL(reg.EAX, m.mem(dst))
}

func (m *arm64) copyWord(dst, src mem) {
	m.emit("MOVWU %s, R16", m.mem(src))
	m.emit("MOVW R16, %s", m.mem(dst))
}

func (m *arm64) addWord(dst, src mem) {
	m.emit("MOVWU %s, R16", m.mem(src))
	m.emit("MOVWU %s, R17", m.mem(dst))
	m.emit("ADDW R16, R17")
	m.emit("MOVW R17, %s", m.mem(dst))
}
