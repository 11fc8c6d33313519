package ternary

// Large batches through tiles. gen/tile.go explains the method and the layouts.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

const (
	// tileRoundVectors is the most vectors in a round. With more, their partial sums outgrow the second-level cache.
	tileRoundVectors = 132

	// tileRoundBytes bounds a round's input. A turn reads little of it, so it need fit no cache.
	tileRoundBytes = 2 << 20
)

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
func (p place) of(run *passRun, rows int) []int32 {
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
			for i := range t.batch.runs {
				run := &t.batch.runs[i]
				var args dotTileArgs
				args.out = out.of(run, k.tileRows)
				args.outStride = 4 * out.stride
				args.addends = t.set(0).of(run, k.tileRows)
				args.merges = merges
				args.starts = starts[merges*len(starts)/2+run.first:]
				args.tile = t.tile
				args.blocks = 2 * n
				args.x = run.x[2*beat*run.step:]
				args.xTurn = run.passBytes
				args.vectors = run.vectors
				args.turns = run.turns
				args.next = t.takeNext(2*n, run.turns)
				args.nextStep = t.nextStep
				dotTile(k.ID, &args)
			}
		}
	})
}
