package main

// One token's step of a gated DeltaNet head. vec.DeltaStep has the mathematics.
//
// No column of the state meets another, so a strip of them is taken through the whole
// step: one pass down the rows to read what the state predicts for the key, and a second,
// from cache, that updates the state and reads the output from it.

const (
	deltaCols = 32

	// Adding and subtracting stateRounder rounds a small number to a multiple of 2^-62.
	stateRounder = 0x1p-38
)

func deltaRoutines() []routine {
	return []routine{{
		name: "deltaStrips",
		doc:  "is DeltaStep for strips of deltaCols columns. The state's rows are stride bytes apart.",
		sig: signature{params: "out []float32, state []float32, stride int, query []float32, key []float32, " +
			"value []float32, strips int, decay float32, beta float32"},
		body: deltaStrips,
	}}
}

func deltaStrips(m machine, k kernel) {
	const stripBytes = 4 * deltaCols
	out, state, value, stride, strips := arg(m, "out"), arg(m, "state"), arg(m, "value"), arg(m, "stride"), arg(m, "strips")
	row, key, query, counter := m.newGPR(), m.newGPR(), m.newGPR(), m.newGPR()
	changes, sums := newVecs(m, stripBytes/k.width), newVecs(m, stripBytes/k.width)
	decay, beta, rounder := argVec(m, "decay"), argVec(m, "beta"), floatConstant(m, stateRounder)
	keyWeight, queryWeight, s, term := m.newVec(), m.newVec(), m.newVec(), m.newVec()
	eachRow := func(body func()) {
		m.move(row, state)
		m.loadArg(key, "key")
		m.loadLen(counter, "key")
		m.loop(counter, func() {
			m.fillFrom(keyWeight, key.at(0))
			body()
			m.add(row, stride)
			m.addImm(key, 4)
		})
	}

	m.loop(strips, func() {
		zeroAll(m, changes, sums)
		eachRow(func() {
			for i, change := range changes {
				addProduct(m, change, term, keyWeight, row.at(i*k.width))
			}
		})
		for i, change := range changes {
			m.op(mulF32, change, change, decay)
			m.load(term, value.at(i*k.width))
			m.op(subF32, change, term, change)
			m.op(mulF32, change, change, beta)
		}

		m.loadArg(query, "query")
		eachRow(func() {
			m.fillFrom(queryWeight, query.at(0))
			for at := 0; at < stripBytes; at += cacheLine {
				m.prefetch(row.at(stripBytes + at))
			}
			for i, change := range changes {
				m.op(mulF32, s, decay, row.at(i*k.width))
				addProduct(m, s, term, keyWeight, change)
				m.op(addF32, s, s, rounder)
				m.op(subF32, s, s, rounder)
				m.store(row.at(i*k.width), s)
				addProduct(m, sums[i], term, queryWeight, s)
			}
			m.addImm(query, 4)
		})
		for i, sum := range sums {
			m.store(out.at(i*k.width), sum)
		}
		advance(m, stripBytes, out, state, value)
	})
}
