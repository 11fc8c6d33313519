package ternary

// Large batches with scale groups, through tiles.

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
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
		prefetchLines(k.ID, nextScales, k.tileRows*g.scales.Stride/CacheLine+1)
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
	// The fields are set one by one because a literal would be copied.
	var args dotGroupedTileArgs
	args.outStride = 4 * out.stride
	args.addendsApart = -4 * t.setSize()
	args.merges = merges
	args.tile = t.tile[lane%2*k.tileBlockBytes:]
	args.blocks = blocks
	args.nextStep = t.nextStep
	args.scales = t.scales
	args.scalesAt = t.scalesAt
	args.running = t.set(runningSums).sums
	addends := t.set(max(0, top-1))
	for i := range t.batch.runs {
		run := &t.batch.runs[i]
		args.out = out.of(run, k.tileRows)
		args.addends = addends.of(run, k.tileRows)
		args.x = run.x[lane*run.step:]
		args.xTurn = run.passBytes
		args.vectors = run.vectors
		args.turns = run.turns
		args.next = t.takeNext(blocks, run.turns)
		dotGroupedTile(k.ID, &args)
	}
}
