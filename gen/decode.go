package main

// Turning bit planes into codes, which every routine that multiplies shares.
//
// The weights are read as they are stored; only x is reordered. The unit of
// work is a chunk: two vector registers of beats, so 8 columns for each byte of
// register width.
//
//  1. Zipping the two registers' quadwords gives one of pos words, P, and one of
//     neg words, N.
//  2. A bit of P plus the same bit of ^N is the weight plus one: a code of 0, 1
//     or 2. Taking every other bit leaves room for the sum. The even bits are
//     added; the odd bits are averaged, which adds them and shifts the result
//     down without losing the top carry. Each byte now holds four codes.
//  3. Each code is masked out and multiplied with the activations of its
//     columns, which reordering has put side by side. That is a step, and a chunk
//     has eight. A code that is left in place is multiplied by a power of four,
//     so each place has a sum of its own that is shifted back at the end.
//  4. Every code was one too large, so the sum of x is subtracted. Nothing
//     negates an int8, which keeps -128 exact.
//
// No routine has a tail. x is padded with zeros to whole chunks, so whatever
// follows a row in memory is multiplied by zero; the caller makes sure that it
// can be read. docs/internals/kernels.md derives the bounds on the sums.

import (
	"maps"
	"slices"
)

const (
	beatCols      = 64
	beatBytes     = 16
	stepsPerChunk = 8

	// maxSteps16 is the most steps that an int16 sum survives: each adds two
	// products of a code and an activation, so at worst 2*2*-128.
	maxSteps16 = 64
	lapChunks  = maxSteps16 / stepsPerChunk
)

func (i isa) chunkBytes() int { return 2 * i.width }
func (i isa) chunkCols() int  { return 8 * i.width }

// quads is the number of 128-bit parts in a register.
func (i isa) quads() int { return i.width / 16 }

// A field says how to isolate one of the four two-bit codes in a byte.
type field struct {
	shift int  // first shift the byte right by this much, for good
	mask  byte // then mask it, unless this is 0
	place int  // which leaves the code shifted left by this much
}

// Each place costs a sum for every row and vector, and each shift an instruction.
var (
	inPlace = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {0, 0x30, 4}, {0, 0xc0, 6}}
	nibbles = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {4, 0x03, 0}, {0, 0x0c, 2}}
	// SDOT is signed, so the top code cannot stay in place; NEON's byte shift needs no mask.
	belowSign = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {0, 0x30, 4}, {6, 0, 0}}
)

// shifted brings every code to the bottom, which suits codes that several vectors share.
func (i isa) shifted() [4]field {
	fields := [4]field{{0, 0x03, 0}, {2, 0x03, 0}, {2, 0x03, 0}, {2, 0x03, 0}}
	if i.arch == "arm64" {
		fields[3].mask = 0
	}
	return fields
}

// fewPlaces suits one vector whose sums end with each chunk. NEON's shifts cost
// no more than a second place would, and leave it registers for four rows.
func (i isa) fewPlaces() [4]field {
	if i.arch == "arm64" {
		return i.shifted()
	}
	return nibbles
}

// A decoder turns chunks of beats into codes: steps 1 to 3, short of multiplying.
type decoder struct {
	m machine
	isa
	fields [4]field
	masks  map[byte]vreg
	places []int // that the fields have, 0 first
}

func newDecoder(m machine, i isa, fields [4]field) *decoder {
	d := &decoder{m: m, isa: i, fields: fields, masks: map[byte]vreg{}}
	for _, mask := range []byte{0x55, 0xaa, fields[0].mask, fields[1].mask, fields[2].mask, fields[3].mask} {
		if _, have := d.masks[mask]; !have && mask != 0 {
			d.masks[mask] = byteConstant(m, mask)
		}
	}
	for _, f := range fields {
		d.places = append(d.places, f.place)
	}
	slices.Sort(d.places)
	d.places = slices.Compact(d.places)
	return d
}

// release gives back the decoder's registers.
func (d *decoder) release() { d.m.release(slices.Collect(maps.Values(d.masks))...) }

// packedCodes is a chunk of each of some rows after 1 and 2: the registers with
// the codes of the even bits, and those with the codes of the odd bits.
type packedCodes [2][]vreg

func (p *packedCodes) add(rows packedCodes) {
	p[0] = append(p[0], rows[0]...)
	p[1] = append(p[1], rows[1]...)
}

// split does 1 and 2.
func (d *decoder) split(chunks []mem) (packed packedCodes) {
	for some := range slices.Chunk(chunks, 2) {
		packed.add(d.splitTogether(some))
	}
	return packed
}

// eachSplit calls use for n runs of rows. If there are the registers, it splits
// each run before it uses the one before, so that the processor has work that waits for nothing.
func (d *decoder) eachSplit(n int, chunks func(run int) []mem, use func(run int, packed packedCodes)) {
	const registersToLead = 7
	lead := 0
	if d.m.spareVecs() >= registersToLead {
		lead = 1
	}
	var runs []packedCodes
	for run := range n {
		for len(runs) < min(n, run+1+lead) {
			runs = append(runs, d.split(chunks(len(runs))))
		}
		use(run, runs[run])
	}
}

// splitTogether does 1 and 2, a stage at a time for all of the chunks.
func (d *decoder) splitTogether(chunks []mem) packedCodes {
	m, n := d.m, len(chunks)
	first, pos, neg, temp := newVecs(m, n), newVecs(m, n), newVecs(m, n), newVecs(m, n)
	second := make([]source, n)
	for i, chunk := range chunks {
		m.load(first[i], chunk)
		second[i] = chunk.base.at(chunk.offset + d.width)
		if d.name != "AVX2" { // only AVX2 is shorter of instructions than of loads
			m.copyVec(temp[i], second[i])
			second[i] = temp[i]
		}
	}
	for i := range n {
		m.op(zipLow64, pos[i], first[i], second[i])
		m.op(zipHigh64, neg[i], first[i], second[i])
	}
	m.release(slices.Concat(first, temp)...)
	return d.pack(pos, neg)
}

// pack does 2. It releases or reuses the registers that it is given.
func (d *decoder) pack(pos, neg []vreg) packedCodes {
	m := d.m
	even, temp := newVecs(m, len(pos)), newVecs(m, len(pos))
	odd := slices.Clone(pos)
	defer m.release(slices.Concat(neg, temp)...)
	for i := range pos {
		m.op(and, even[i], pos[i], d.masks[0x55])
		m.op(andNot, temp[i], neg[i], d.masks[0x55])
		m.op(and, odd[i], pos[i], d.masks[0xaa])
		m.op(andNot, neg[i], neg[i], d.masks[0xaa])
	}
	for i := range pos {
		m.op(add8, even[i], even[i], temp[i])
		m.op(average8, odd[i], odd[i], neg[i])
	}
	return packedCodes{even, odd}
}

// eachStep does 3: it calls use for each step with the rows' codes, which use may
// destroy, and the index of their place. It releases the packed codes.
func (d *decoder) eachStep(packed packedCodes, use func(step int, codes []vreg, place int)) {
	m := d.m
	isolated := newVecs(m, len(packed[0]))
	defer m.release(slices.Concat(packed[0], packed[1], isolated)...)
	for step := range stepsPerChunk {
		f, bytes, codes := d.fields[step/2], packed[step%2], isolated
		if f.mask == 0 {
			codes = bytes
		}
		for row := 0; row < len(bytes) && f.mask != 0; row++ {
			m.op(and, codes[row], bytes[row], d.masks[f.mask])
		}
		// Shifting for the next field already gives the masks time to finish.
		if next := step/2 + 1; next < len(d.fields) && d.fields[next].shift != 0 {
			for _, v := range bytes {
				m.shift(right8, v, v, d.fields[next].shift)
			}
		}
		use(step, codes, slices.Index(d.places, f.place))
	}
}

// addPlaces shifts each of the sums back from its place and adds them all into the first.
func (d *decoder) addPlaces(shift shiftOp, add binaryOp, sums []vreg) {
	for i := 1; i < len(sums); i++ {
		d.m.shift(shift, sums[i], sums[i], d.places[i])
		d.m.op(add, sums[0], sums[0], sums[i])
	}
}

// A term is one multiplication: a step's codes of one row with one vector's activations.
type term struct {
	row, vector, step, place int
	first                    bool // of its row, vector and place in the chunk
	codes                    vreg
	x                        source
	temp                     func() vreg // returns a register that is free to use
}

// eachTerm calls use for every term of the packed rows' products with some
// vectors. input says where a vector's step is.
func (d *decoder) eachTerm(packed packedCodes, vectors int, input func(vector, step int) source, use func(term)) {
	m := d.m
	var inputs []source
	for step := range stepsPerChunk {
		for v := range vectors {
			inputs = append(inputs, input(v, step))
		}
	}
	// Rows share one load of x, which on an in-order core comes a turn early.
	var loaded []vreg
	if d.inOrder {
		loaded = newVecs(m, 2)
	} else if len(packed[0]) > 1 {
		loaded = newVecs(m, 1)
	}
	defer m.release(loaded...)
	fetch := func(i int) {
		if len(loaded) > 0 && i < len(inputs) {
			m.copyVec(loaded[i%len(loaded)], inputs[i])
			inputs[i] = loaded[i%len(loaded)]
		}
	}
	if d.inOrder {
		fetch(0)
	}
	started := map[int]bool{}
	d.eachStep(packed, func(step int, codes []vreg, place int) {
		for v := range vectors {
			i := step*vectors + v
			fetch(i + len(loaded) - 1)
			for row, c := range codes {
				temp := func() vreg {
					if v == vectors-1 || d.arch != "amd64" {
						return c
					}
					spare := m.newVec()
					m.release(spare)
					return spare
				}
				use(term{row, v, step, place, !started[place], c, inputs[i], temp})
			}
		}
		started[place] = true
	})
}

// narrowSums multiplies the packed rows with some vectors, without dot32. For each
// row and then each vector, it returns a register of int16 in which each two
// lanes cover 32 adjacent columns.
func (d *decoder) narrowSums(packed packedCodes, vectors int, input func(vector, step int) source) (sums []vreg) {
	m, regs := d.m, d.orderedRegs
	parts := newGrid(m, len(packed[0])*vectors, len(d.places)*regs)
	d.eachTerm(packed, vectors, input, func(t term) {
		m.orderedDot16(parts[t.row*vectors+t.vector][t.place*regs:][:regs], t.first, t.codes, t.temp(), t.x)
	})
	for _, part := range parts {
		var places []vreg
		for sum := range slices.Chunk(part, regs) {
			m.mergeOrdered(sum)
			places = append(places, sum[0])
		}
		d.addPlaces(rightSigned16, add16, places)
		m.release(part[1:]...)
		sums = append(sums, part[0])
	}
	return sums
}

// prefetchChunk requests a chunk's cache lines with prefetch, given their offsets.
func (i isa) prefetchChunk(prefetch func(offset int)) {
	for line := 0; line < i.chunkBytes(); line += cacheLine {
		prefetch(line)
	}
}

// chunksAt returns the address of a chunk for each pointer.
func chunksAt(pointers []gpr, offset int) (chunks []mem) {
	for _, p := range pointers {
		chunks = append(chunks, p.at(offset))
	}
	return chunks
}
