package ternary

// Large batches through tiles. gen/tile.go explains the method and the layouts.

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	// tileRoundVectors is the most vectors in a round. With more, their partial sums outgrow the second-level cache.
	tileRoundVectors = 132

	// tileRoundBytes bounds a round's input. A turn reads little of it, so it need fit no cache.
	tileRoundBytes = 2 << 20

	// MinGroupedTileVectors is the batch from which tiles beat passes with scale groups.
	MinGroupedTileVectors = 40

	// With scale groups a tile holds every eighth beat of its rows, which are the blocks of two float lanes.
	lanePairs = floatLanes / 2

	// MinGroupedTileCols gives each float lane a block.
	MinGroupedTileCols = lanePairs * BeatCols

	// maxGroupedTileCols keeps a tile within the second-level cache.
	maxGroupedTileCols = 32768
)

// minForGroupedTiles returns the fewest vectors that repay decoding tiles with scale groups.
func minForGroupedTiles(cols int) int {
	if cols < MinGroupedTileCols || cols > maxGroupedTileCols {
		return math.MaxInt
	}
	return MinGroupedTileVectors
}

// rowBlocks returns the blocks in a row, with its padding.
func rowBlocks(cols int) int { return 2 * split.CeilDiv(cols, BeatCols) }

// reorderForTiles writes the vectors of x to their pass, and minus the sum of each to starts.
func (k *Kernel) reorderForTiles(p pass, starts []int32, x []int8, cols int) {
	for v := range p.vectors {
		starts[v] = 0
		for col := 0; col < cols; {
			source := x[v*cols+col : (v+1)*cols]
			n := min(len(source), SpanCols) / BeatCols * BeatCols
			if n == 0 {
				var last [BeatCols]int8
				copy(last[:], source)
				source, n = last[:], BeatCols
			}
			dst := p.X[col/blockCols*p.Step+v*blockCols:][:(n/blockCols-1)*p.Step+blockCols]
			starts[v] -= reorderBlocks(k.ID, dst, p.Step, source, n/blockCols)
			col += n
		}
	}
}

// quantizeForTiles quantizes the vectors of x into their pass.
func (k *Kernel) quantizeForTiles(p pass, x []float32, cols int) {
	var part quantizedPart
	for v := range p.vectors {
		for block := 0; block < p.Chunks; block += len(part.scales) {
			k.quantizePart(part.codes[:], part.scales[:], x[v*cols+block*blockCols:(v+1)*cols])
			n := min(len(part.scales), p.Chunks-block)
			dst := p.X[block*p.Step:][:n*p.Step]
			reorderScaledBlocks(k.ID, dst[v*blockCols:], dst[p.vectors*blockCols+v*blockExtraBytes:], p.Step, part.codes[:], part.scales[:], n)
		}
	}
}

// A tiler is one worker's scratch for tiles, and the rows that it is working on.
type tiler struct {
	kernel *Kernel
	batch  *batch
	matrix *Matrix
	first  int

	tile []int8
	sums []int32 // sets of partial sums, each with the tile's rows for every vector

	next     []byte // weights that are yet to be prefetched
	nextStep int

	// With scale groups.
	scales   []float32 // for each group, those of the tile's rows
	scalesAt []uint32

	tileBuffer, sumsBuffer, scalesBuffer []int8
}

// tileBands returns the number of tasks for a matrix. Each is the rows of one tile, and the last also takes those left over.
func (k *Kernel) tileBands(m *Matrix) int { return m.Rows / k.tileRows }

// eachTile runs multiply for the rows of a band, with room for the given beats of them and sets of sums.
func (t *tiler) eachTile(band, beats, sets int, multiply func()) {
	k, m := t.kernel, t.matrix
	t.tile = growAligned(&t.tileBuffer, 2*beats*k.tileBlockBytes)
	t.sums = viewAs[int32](growAligned(&t.sumsBuffer, 4*sets*t.setSize()))
	t.first = band * k.tileRows
	t.next = m.Data[(t.first+k.tileRows)*m.Stride():]
	t.nextStep = split.CeilDiv(k.tileRows*BeatBytes/2, t.batch.passes.Parts)
	multiply()
	if band == k.tileBands(m)-1 && m.Rows%k.tileRows != 0 {
		t.first = m.Rows - k.tileRows // the rows left over, and some of the band's again
		multiply()
	}
}

func (t *tiler) forget() {
	t.matrix = nil
	t.next = nil
}

func (t *tiler) setSize() int { return t.batch.passes.Things * t.kernel.tileRows }

// decode fills the tile with n beats of each row: the given one, and those at multiples of apart from it.
func (t *tiler) decode(beat, n, apart int) {
	k, stride := t.kernel, t.matrix.Stride()
	w := t.matrix.Data[t.first*stride+beat*BeatBytes:][:(k.tileRows-1)*stride+((n-1)*apart+1)*BeatBytes]
	decodeTile(k.ID, t.tile[:2*n*k.tileBlockBytes], w, stride, n, apart*BeatBytes)
}

// takeNext returns where a call for so many blocks and turns is to prefetch.
func (t *tiler) takeNext(blocks, turns int) []byte {
	next := t.next
	t.next = next[min(max(0, len(next)-1), blocks*turns*t.nextStep):]
	return next
}

// A place is where a call stores its sums.
type place struct {
	sums   []int32
	stride int // from one vector's to the next one's
}

func (t *tiler) set(i int) place {
	return place{t.sums[i*t.setSize():][:t.setSize()], t.kernel.tileRows}
}

func (t *tiler) results(y []int32) place { return place{y[t.first:], t.matrix.Rows} }

// of returns the sums of a run of passes.
func (p place) of(run passRun, rows int) []int32 {
	return p.sums[run.first*p.stride:][:(run.turns*run.vectors-1)*p.stride+rows]
}

// multiply sets a band of y. starts has minus the sum of each vector, and then as many zeros.
func (t *tiler) multiply(y []int32, band int, starts []int32) {
	k := t.kernel
	beats := t.matrix.Stride() / BeatBytes
	t.eachTile(band, k.tileBeats, 1, func() {
		for beat := 0; beat < beats; beat += k.tileBeats {
			n := min(k.tileBeats, beats-beat)
			t.decode(beat, n, 1)
			out := t.set(0)
			if beat+n == beats {
				out = t.results(y)
			}
			merges := min(1, beat)
			for _, run := range t.batch.runs {
				dotTile(k.ID, &dotTileArgs{
					out: out.of(run, k.tileRows), outStride: 4 * out.stride,
					addends: t.set(0).of(run, k.tileRows), merges: merges, starts: starts[merges*len(starts)/2+run.first:],
					tile: t.tile, blocks: 2 * n,
					x: run.x[2*beat*run.step:], xTurn: run.passBytes, vectors: run.vectors, turns: run.turns,
					next: t.takeNext(2*n, run.turns), nextStep: t.nextStep,
				})
			}
		}
	})
}

// The float lanes are finished two at a time, in an order that lets each be added to those before it:
//
//	even lanes   ((0 + 8) + (4 + 12)) + ((2 + 10) + (6 + 14))
//	odd lanes    ((1 + 9) + (5 + 13)) + ((3 + 11) + (7 + 15))
//
// Each row of that has a stack of three sets of sums. The even lanes' total goes
// just below the odd lanes' stack, so that the last lane is added to it too.
const (
	stackSets   = 3
	evenTotal   = stackSets
	oddStack    = evenTotal + 1
	runningSums = oddStack + stackSets
)

// multiplyGrouped sets a band of y.
func (t *tiler) multiplyGrouped(y []float32, band int, g *Grouped) {
	k := t.kernel
	beats := t.matrix.Stride() / BeatBytes
	t.eachTile(band, split.CeilDiv(beats, lanePairs), runningSums+1, func() {
		t.scales = viewAs[float32](growAligned(&t.scalesBuffer, 4*g.groups()*k.tileRows))
		g.gatherScales(t.scales, t.first, k.tileRows, k.tileRows)
		nextScales := g.scales.Data[(t.first+k.tileRows)*g.scales.Stride:]
		prefetchEvery(k.ID, nextScales, CacheLine, k.tileRows*g.scales.Stride/CacheLine+1)
		for done, pair := range [lanePairs]int{0, 4, 2, 6, 1, 5, 3, 7} {
			t.scalesAt = slices.Grow(t.scalesAt[:0], beats)
			for beat := pair; beat < beats; beat += lanePairs {
				t.scalesAt = append(t.scalesAt, uint32(beat*BeatCols)/uint32(g.groupCols)*uint32(4*k.tileRows))
			}
			t.decode(pair, len(t.scalesAt), lanePairs)
			depth := bits.OnesCount(uint(done))
			merges := bits.TrailingZeros(^uint(done))
			if done < lanePairs-1 {
				t.addLane(2*pair, t.set(depth-merges), depth, merges)
				t.addLane(2*pair+1, t.set(oddStack+depth-merges), oddStack+depth, merges)
			} else {
				t.addLane(2*pair, t.set(evenTotal), depth, merges)
				t.addLane(2*pair+1, t.results(vec.AsInts(y)), oddStack+depth, merges+1)
			}
		}
	})
}

// addLane sets out to a float lane plus the given number of sets below top.
func (t *tiler) addLane(lane int, out place, top, merges int) {
	k, blocks := t.kernel, len(t.scalesAt)
	for _, run := range t.batch.runs {
		dotGroupedTile(k.ID, &dotGroupedTileArgs{
			out: out.of(run, k.tileRows), outStride: 4 * out.stride,
			addends: t.set(max(0, top-1)).of(run, k.tileRows), addendsApart: -4 * t.setSize(), merges: merges,
			tile: t.tile[lane%2*k.tileBlockBytes:], blocks: blocks,
			x: run.x[lane*run.step:], xTurn: run.passBytes, vectors: run.vectors, turns: run.turns,
			next: t.takeNext(blocks, run.turns), nextStep: t.nextStep,
			scales: t.scales, scalesAt: t.scalesAt, running: t.set(runningSums).sums,
		})
	}
}
