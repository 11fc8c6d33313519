package main

// The product of dense rows with a batch, with the bits of one vector at a time.
//
// A tile is a few rows, one from each of as many runs, against a team of a few vectors,
// with every sum in a register. Each weight is widened once for all of the vectors,
// and each element of x is loaded once for all of the rows.
//
// The 16 lanes of a sum never meet before the end, so they need not be in registers
// together. Where a register is narrower than 16 lanes, a tile makes several passes
// along its rows, each for some of the lanes, and that leaves room for more sums.
// Between calls the sums wait in memory, so a caller can cut long rows into pieces
// whose share of x stays in the first-level cache.
//
// Two kinds of prefetch keep it fed. The near one asks for the same piece of a later tile.
// The far one creeps through the rows that the caller will want next, at a pace that the
// caller sets, so that memory is kept busy while the same rows meet one team after another.

import (
	"fmt"
	"slices"
	"strings"
)

// denseTile returns a tile's rows, and the most vectors that it takes. AVX2 keeps six
// registers for two weights, an element of x, two products and the widening pattern.
func (i isa) denseTile() (rows, vectors int) {
	if i.registers == 16 {
		return 2, 5
	}
	return 4, 6
}

func denseShapeTable(kernels []kernel) string {
	var b strings.Builder
	b.WriteString("func shapeOf(k cpu.Kernel) shape {\n")
	for _, k := range kernels {
		rows, vectors := k.denseTile()
		fmt.Fprintf(&b, "if k == cpu.%s {\nreturn shape{tileRows: %d, tileVectors: %d, stripRows: %d, partLanes: %d}\n}\n",
			k.id, rows, vectors, k.stripRows(), k.width/4)
	}
	return b.String() + "return shape{}\n}\n"
}

func denseTileRoutines() []routine {
	tile := func(e element) routine {
		return routine{
			name: "addTiles" + e.name,
			doc: "adds to the sums of a run of tiles, stride bytes apart in w. A tile's rows are wApart\n" +
				"bytes apart and lines*lineBlocks blocks long. x is [block][vector][lane], for at least two vectors,\n" +
				"and sums is [tile][row][vector][lane]. Each row is prefetched near bytes on. So is byte far of w,\n" +
				"which moves on by farStep for each cache line of a row.",
			sig:  signature{params: "sums []float32, w []byte, wApart int, stride int, tiles int, x []float32, vectors int, lines int, near int, far int, farStep int"},
			body: func(m machine, k kernel) { addTiles(m, k, e) },
		}
	}
	return []routine{tile(f32Element), tile(bf16Element), {
		name: "foldTiles",
		doc: "totals and clears one row's sums in each of a run of tiles, which are tileBytes apart.\n" +
			"Tile t and vector v give the element at byte 4*t + v*yApart of y.",
		sig:  signature{params: "y []float32, yApart int, sums []float32, tileBytes int, tiles int, vectors int"},
		body: foldTiles,
	}}
}

// A tiler is the registers that tiles of every size share.
type tiler struct {
	m     machine
	width int
	e     element
	load  func(vreg, mem)

	// reloadX has each multiplication read x from memory. With two rows of BF16,
	// that is a fifth faster on Zen 3, whose pipes the widening otherwise unbalances.
	reloadX bool

	sums, w, x     gpr
	rows           []gpr
	near           gpr // from a row to what is prefetched for it
	far, farStep   gpr
	tiles, counter gpr

	// These are only for registers that are narrower than a block.
	passes  gpr
	lanesAt gpr // the offset in a block of the lanes that this pass takes
}

func addTiles(m machine, k kernel, e element) {
	rows, maxVectors := k.denseTile()
	t := tiler{
		m: m, width: k.width, e: e, load: e.loader(m), reloadX: rows == 2 && e.bytes == 2,
		sums: arg(m, "sums"), w: arg(m, "w"), tiles: arg(m, "tiles"), rows: newGPRs(m, rows),
		x: m.newGPR(), near: m.newGPR(), far: arg(m, "far"), farStep: arg(m, "farStep"), counter: m.newGPR(),
	}
	if k.width < blockBytes {
		t.passes, t.lanesAt = m.newGPR(), m.newGPR()
	}
	m.add(t.far, t.w)
	cases(m, t.counter, "vectors", 2, maxVectors, func(vectors int) {
		// A pass takes as many registers' worth of lanes as there is room for.
		parts := blockBytes / k.width
		for parts*vectors > maxVectors {
			parts /= 2
		}
		t.run(vectors, parts)
	})
}

func (t *tiler) run(vectors, parts int) {
	m, passBytes := t.m, parts*t.width
	sums := newGrid(m, len(t.rows), vectors*parts)
	eachSum := func(do func(vreg, mem)) {
		for r, row := range sums {
			for i, sum := range row {
				do(sum, t.sums.at((r*vectors+i/parts)*blockBytes+i%parts*t.width))
			}
		}
	}
	pass := func() {
		eachSum(m.load)
		t.pass(sums, vectors, parts)
		eachSum(func(sum vreg, at mem) { m.store(at, sum) })
	}
	m.loop(t.tiles, func() {
		m.loadArg(t.near, "near")
		if passBytes == blockBytes {
			pass()
		} else {
			m.set(t.passes, blockBytes/passBytes)
			m.set(t.lanesAt, 0)
			m.loop(t.passes, func() {
				pass()
				advance(m, passBytes, t.sums, t.lanesAt)
				m.addImm(t.w, t.e.stored(passBytes))
				addArg(m, t.counter, "wApart", t.near)
			})
			m.addImm(t.sums, -blockBytes)
			m.addImm(t.w, -t.e.stored(blockBytes))
		}
		m.addImm(t.sums, len(t.rows)*vectors*blockBytes)
		addArg(m, t.counter, "stride", t.w)
	})
	m.release(slices.Concat(sums...)...)
}

// pass goes along the rows once. The passes share out the prefetching, so that memory
// is kept busy throughout: of n passes, pass p asks for rows p, p+n, ...
func (t *tiler) pass(sums [][]vreg, vectors, parts int) {
	m, passes := t.m, blockBytes/(parts*t.width)
	weights, xs, products := newVecs(m, len(t.rows)), m.newVec(), newVecs(m, 2)
	m.loadArg(t.counter, "wApart")
	spread(m, t.rows, t.w, t.counter)
	if m.loadArg(t.x, "x"); passes > 1 {
		m.add(t.x, t.lanesAt)
	}
	repeatArg(m, t.counter, "lines", func() {
		for r := 0; r < len(t.rows); r += passes {
			for at := 0; at < t.e.stored(lineBlocks*blockBytes); at += cacheLine {
				floats(m).prefetchSum(t.rows[r].at(at), t.near)
				m.prefetch(t.far.at(0))
				m.add(t.far, t.farStep)
			}
		}
		for b := range lineBlocks {
			for part := range parts {
				for r, row := range t.rows {
					t.load(weights[r], row.at(t.e.stored(b*blockBytes+part*t.width)))
				}
				for v := range vectors {
					at := t.x.at((b*vectors+v)*blockBytes + part*t.width)
					var x source = at
					if !t.reloadX {
						m.load(xs, at)
						x = xs
					}
					for r := 0; r < len(t.rows); r += len(products) {
						for i, product := range products {
							m.op(mulF32, product, weights[r+i], x)
						}
						for i, product := range products {
							m.op(addF32, sums[r+i][v*parts+part], sums[r+i][v*parts+part], product)
						}
					}
				}
			}
		}
		advance(m, t.e.stored(lineBlocks*blockBytes), t.rows...)
		m.addImm(t.x, lineBlocks*vectors*blockBytes)
	})
	m.release(slices.Concat(weights, products, []vreg{xs})...)
}

func foldTiles(m machine, k kernel) {
	y, tile, tiles, yApart := arg(m, "y"), arg(m, "sums"), arg(m, "tiles"), arg(m, "yApart")
	out, sum, counter := m.newGPR(), m.newGPR(), m.newGPR()
	lanes, temp, zero := newLaneSet(m, k), m.newVec(), constant(m, 0)
	m.loop(tiles, func() {
		m.move(out, y)
		m.move(sum, tile)
		repeatArg(m, counter, "vectors", func() {
			for i, l := range lanes {
				m.load(l, sum.at(i*k.width))
				m.store(sum.at(i*k.width), zero)
			}
			m.storeLane(out.at(0), lanes.fold(m, addF32, temp))
			m.add(out, yApart)
			m.addImm(sum, blockBytes)
		})
		m.addImm(y, 4)
		addArg(m, counter, "tileBytes", tile)
	})
}
