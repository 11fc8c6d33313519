package main

// The routines that read tables; table.go has the method.

import "slices"

// An entryReader looks up the entries of the routine's rows.
type entryReader struct {
	m                      machine
	k                      kernel
	tables, offsets, fours gpr
	// For each of the rows that are read together: four offsets, and the one in use.
	// Loads are scarcer here than arithmetic, so the offsets are not loaded singly.
	packed, offset []gpr
}

func newEntryReader(m machine, k kernel) entryReader {
	together := 1
	if k.inOrder {
		together = tableRows
	}
	return entryReader{m, k, arg(m, "tables"), arg(m, "offsets"), arg(m, "fours"), newGPRs(m, together), newGPRs(m, together)}
}

// sum returns the sums of the entries of some rows, from the given one of tableRows on.
// If narrow is not nil, they include what it points to.
func (e entryReader) sum(first int, narrow *gpr) []vreg {
	m, k := e.m, e.k
	sums, temps := newVecs(m, len(e.packed)), newVecs(m, len(e.packed))
	defer m.release(temps...)
	for r := 0; r < len(sums) && narrow != nil; r++ {
		m.load(sums[r], narrow.at((first+r)*k.width))
	}
	for table := range tablesPerBlock {
		for r := 0; r < len(sums) && table%4 == 0; r++ {
			m.load64(e.packed[r], e.offsets.at((first+r)*rowOffsetsBytes+2*table))
		}
		var entries []indexed
		for r, offset := range e.packed { // which is the last offset, once three have been taken
			if table%4 < 3 {
				offset = e.offset[r]
				m.take16(offset, e.packed[r])
			}
			entries = append(entries, indexed{e.tables, offset})
		}
		if table > 0 || narrow != nil {
			opEach(m, add16, sums, sums, operands(m, k, entries, temps))
			continue
		}
		for r, sum := range sums {
			m.copyVec(sum, entries[r])
		}
	}
	return sums
}

// eachSum calls finish with the sums of all the rows, a few at a time, and after once for each tableRows.
func (e entryReader) eachSum(narrow *gpr, finish func(first int, sums []vreg), after func()) {
	const offsetsAhead = 1024
	e.m.loop(e.fours, func() {
		e.m.prefetch(e.offsets.at(offsetsAhead))
		for first := 0; first < tableRows; first += len(e.packed) {
			sums := e.sum(first, narrow)
			finish(first, sums)
			e.m.release(sums...)
		}
		e.m.addImm(e.offsets, tableRows*rowOffsetsBytes)
		after()
	})
}

func addEntries(m machine, k kernel) {
	narrow := arg(m, "narrow")
	newEntryReader(m, k).eachSum(&narrow, func(first int, sums []vreg) {
		for r, sum := range sums {
			m.store(narrow.at((first+r)*k.width), sum)
		}
	}, func() { m.addImm(narrow, tableRows*k.width) })
}

// halvesWidener returns a way to widen int16 sums. For each, it returns a register with
// the even lanes and then one with the odd lanes; the caller releases the former.
func halvesWidener(m machine) func(sums []vreg) (halves, evens []vreg) {
	widenEvens := m.evenWidener()
	return func(sums []vreg) (halves, evens []vreg) {
		evens = newVecs(m, len(sums))
		for r, sum := range sums {
			widenEvens(evens[r], sum)
			m.shift(rightSigned32, sum, sum, 16)
			halves = append(halves, evens[r], sum)
		}
		return halves, evens
	}
}

// wideAt returns the addresses of n halves of wide sums, from the given row's first on.
func wideAt(k kernel, wide gpr, row, n int) (halves []mem) {
	for i := range n {
		halves = append(halves, wide.at((2*row+i)*k.width))
	}
	return halves
}

// addWide adds to the halves those of the wide sums, from the given row on.
func addWide(m machine, k kernel, add binaryOp, halves []vreg, wide gpr, row int) {
	temps := newVecs(m, len(halves))
	defer m.release(temps...)
	opEach(m, add, halves, halves, operands(m, k, wideAt(k, wide, row, len(halves)), temps))
}

func storeWide(m machine, k kernel, halves []vreg, wide gpr, row int) {
	for i, at := range wideAt(k, wide, row, len(halves)) {
		m.store(at, halves[i])
	}
}

func flushEntries(m machine, k kernel) {
	narrow, wide, zero, widen := arg(m, "narrow"), arg(m, "wide"), constant(m, 0), halvesWidener(m)
	newEntryReader(m, k).eachSum(&narrow, func(first int, sums []vreg) {
		halves, evens := widen(sums)
		addWide(m, k, add32, halves, wide, first)
		storeWide(m, k, halves, wide, first)
		m.release(evens...)
		for r := range sums {
			m.store(narrow.at((first+r)*k.width), zero)
		}
	}, func() {
		m.addImm(narrow, tableRows*k.width)
		m.addImm(wide, tableRows*2*k.width)
	})
}

func scaleEntries(m machine, k kernel) {
	dst, src, weightScales, temp := arg(m, "dst"), arg(m, "src"), arg(m, "weightScales"), arg(m, "inputScales")
	reader, widen, inputScales, zero := newEntryReader(m, k), halvesWidener(m), newVecs(m, 2), constant(m, 0)
	m.load(inputScales[0], temp.at(0))
	m.load(inputScales[1], temp.at(k.width))
	scale := func(halves []vreg, first int) {
		scales := newVecs(m, len(halves))
		defer m.release(scales...)
		for r := range len(halves) / 2 {
			m.fillFrom(scales[2*r+1], weightScales.at(4*(first+r)))
		}
		for i, half := range halves {
			m.intToFloat(half, half)
			m.op(mulF32, scales[i], scales[i|1], inputScales[i%2])
		}
		opEach(m, mulF32, halves, halves, scales)
	}
	cases(m, temp, "addends", 0, 2, func(addends int) {
		reader.eachSum(nil, func(first int, sums []vreg) {
			halves, evens := widen(sums)
			scale(halves, first)
			switch addends {
			case 0: // adding to zero turns -0 into 0
				opEach(m, addF32, halves, halves, slices.Repeat([]vreg{zero}, len(halves)))
			case 2:
				addWide(m, k, addF32, halves, src, first)
				fallthrough
			case 1:
				addWide(m, k, addF32, halves, dst, first)
			}
			storeWide(m, k, halves, dst, first)
			m.release(evens...)
		}, func() {
			m.addImm(weightScales, 4*tableRows)
			advance(m, tableRows*2*k.width, []gpr{dst, src}[:max(1, addends)]...)
		})
	})
}

func addSums(m machine, k kernel) {
	dst, src, fours, halves := arg(m, "dst"), arg(m, "src"), arg(m, "fours"), newVecs(m, 2*tableRows)
	m.loop(fours, func() {
		for i, at := range wideAt(k, src, 0, len(halves)) {
			m.load(halves[i], at)
		}
		addWide(m, k, addF32, halves, dst, 0)
		storeWide(m, k, halves, dst, 0)
		advance(m, tableRows*2*k.width, dst, src)
	})
}
