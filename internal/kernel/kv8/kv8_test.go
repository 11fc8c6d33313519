package kv8

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A problem is the attention of some queries over one slab.
type problem struct {
	dim                   int
	queries, keys, values [][]float32
	seen                  []Range
}

// newProblem has a window that moves on by a position with every other query. Its scores have a
// deviation of about 2. Its values differ in size, and its keys have one large element, as real ones do.
func newProblem(rng *rand.Rand, dim, queries int, first Range) problem {
	vector := func(size float64) []float32 {
		x := testkit.Floats(rng, dim)
		for i := range x {
			x[i] *= float32(size)
		}
		return x
	}
	p := problem{dim: dim}
	for i := range queries {
		p.queries = append(p.queries, vector(2/math.Sqrt(float64(dim))))
		p.seen = append(p.seen, Range{min(SlabTokens-1, first.From+i/2), min(SlabTokens, first.To+i/2)})
	}
	for range SlabTokens {
		key := vector(1)
		key[0] += 8
		p.keys = append(p.keys, key)
		p.values = append(p.values, vector(float64(1+rng.IntN(4))))
	}
	return p
}

// pages stores what any query sees. The rest is filled with a byte, and the pages that none sees are left out.
func (p problem) pages(k cpu.Kernel, filler byte) (pages [SlabPages]Page) {
	for at := p.seen[0].From; at < p.seen[len(p.seen)-1].To; at++ {
		page := &pages[at/PageTokens]
		if *page == nil {
			*page = slices.Repeat([]byte{filler}, PageBytes(p.dim))
		}
		page.Store(k, at%PageTokens, slices.Clone(p.keys[at]), slices.Clone(p.values[at]))
	}
	return pages
}

func newPartial(queries, dim int) Partial {
	stride := PaddedDim(dim)
	return Partial{make([]float32, queries*stride), stride, make([]float32, queries), make([]float32, queries)}
}

// attend returns for each query its mix of the values, and then its max and its total.
func (p problem) attend(k cpu.Kernel, pages [SlabPages]Page, out Partial) (results [][]float32) {
	tile := NewTile(k, p.dim)
	for i, query := range p.queries {
		tile.SetQuery(i, query)
	}
	tile.Attend(out, &Slab{Seen: p.seen, Pages: pages})
	for i := range p.queries {
		mix := slices.Clone(out.Values[i*out.Stride:][:p.dim])
		Transform(k, mix)
		for j := range mix {
			mix[j] /= out.Totals[i]
		}
		results = append(results, append(mix, out.Maxes[i], out.Totals[i]))
	}
	return results
}

func (p problem) solve(k cpu.Kernel, filler byte) [][]float32 {
	return p.attend(k, p.pages(k, filler), newPartial(len(p.queries), p.dim))
}

// exact is one query's attention by the textbook, with the logarithm of its sum of exponentials.
func (p problem) exact(query int) (mix []float64, logTotal float64) {
	mix = make([]float64, p.dim)
	total := 0.0
	for at := p.seen[query].From; at < p.seen[query].To; at++ {
		score := 0.0
		for i, q := range p.queries[query] {
			score += float64(q) * float64(p.keys[at][i])
		}
		total += math.Exp(score)
		for i, v := range p.values[at] {
			mix[i] += math.Exp(score) * float64(v)
		}
	}
	for i := range mix {
		mix[i] /= total
	}
	return mix, math.Log(total)
}

func TestAttentionIsCloseToTheTextbooks(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, dim := range []int{6, 32, 80, 128} {
		for _, first := range []Range{{0, 1}, {0, 256}, {60, 130}} {
			p := newProblem(rng, dim, 7, first)
			var lost, whole float64
			for query, got := range p.solve(cpu.Best(), 0) {
				want, logTotal := p.exact(query)
				for i := range want {
					lost += math.Pow(float64(got[i])-want[i], 2)
					whole += want[i] * want[i]
				}
				if gotLog := float64(got[dim]) + math.Log(float64(got[dim+1])); !(math.Abs(gotLog-logTotal) < 0.2) {
					t.Errorf("dim %d, %v: the total's logarithm is %v, want %v", dim, first, gotLog, logTotal)
				}
			}
			if share := math.Sqrt(lost / whole); !(share < 0.04) {
				t.Errorf("dim %d, %v: the error is %.3f of the result", dim, first, share)
			}
		}
	}
}

func TestEveryKernelGivesThePortableBits(t *testing.T) {
	var fences [SlabPages + 1]testkit.Fence
	for i := range fences {
		fences[i] = testkit.NewFence(t, PageBytes(256))
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := rand.New(rand.NewPCG(2, 0))
		for i, dim := range []int{1, 16, 50, 64, 80, 128, 256} {
			queries := []int{3, 32, 1, 9, 4, 6, 5}[i]
			from := rng.IntN(100)
			p := newProblem(rng, dim, queries, Range{from, from + 1 + rng.IntN(SlabTokens-from)})
			pages := p.pages(k, 0)
			for i, page := range pages {
				pages[i] = testkit.Place(fences[i], page, true)
			}
			out := newPartial(queries, dim)
			out.Values = testkit.Place(fences[SlabPages], testkit.Floats(rng, len(out.Values)), true)
			if !slices.EqualFunc(p.attend(k, pages, out), p.solve(cpu.Generic, 0), testkit.SameBits) {
				t.Errorf("%d queries of dim %d differ", queries, dim)
			}
		}
	})
}

// Every code is as large as it can be, so a sum that saturated would show.
func TestTheLargestCodesAreExact(t *testing.T) {
	const dim = 128
	spike := func(size float32) []float32 { return append([]float32{size}, make([]float32, dim-1)...) }
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, sign := range []float32{1, -1} {
			got := problem{
				dim:     dim,
				queries: [][]float32{spike(2)},
				keys:    slices.Repeat([][]float32{spike(3 * sign)}, SlabTokens),
				values:  slices.Repeat([][]float32{spike(5 * sign)}, SlabTokens),
				seen:    []Range{{0, SlabTokens}},
			}.solve(k, 0)[0]
			for i, want := range append(spike(5*sign), 6*sign, SlabTokens) {
				if !(math.Abs(float64(got[i]-want)) < 0.03) {
					t.Fatalf("result %d is %v, want %v", i, got[i], want)
				}
			}
		}
	})
}

// Bytes of 0xff are NaNs as scales, and those of 0x7e are huge.
func TestAQueryDependsOnlyOnWhatItSees(t *testing.T) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		p := newProblem(rand.New(rand.NewPCG(3, 0)), 16, 10, Range{62, 126})
		for query, together := range p.solve(k, 0) {
			alone := p
			alone.queries = p.queries[query:][:1]
			alone.seen = p.seen[query:][:1]
			if filler := []byte{0xff, 0x7e}[query%2]; !testkit.SameBits(alone.solve(k, filler)[0], together) {
				t.Errorf("query %d differs when it is alone", query)
			}
		}
	})
}

func TestWhatIsNotFiniteSpoilsOnlyTheQueriesThatSeeIt(t *testing.T) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			for part := range 3 {
				p := newProblem(rand.New(rand.NewPCG(4, 0)), 16, 3, Range{0, 70})
				[][]float32{p.queries[2], p.keys[70], p.values[70]}[part][5] = float32(bad)
				for query, got := range p.solve(k, 0) {
					if spoilt := math.IsNaN(float64(got[0])); spoilt != (query == 2) {
						t.Errorf("with %v in part %d, query %d gives %v", bad, part, query, got[0])
					}
				}
			}
		}
	})
}

// The checksum is no reference for the values. It holds every architecture and release to the same bits.
func TestPagesAndResultsAreTheSameBitsEverywhere(t *testing.T) {
	const dim, want = 48, 0x7e92493d
	rng := rand.New(rand.NewPCG(5, 0))
	vectors := func(n int) (all [][]float32) {
		for range n {
			x := make([]float32, dim)
			for i := range x {
				x[i] = float32(rng.Int32N(2001)-1000) / 1024
			}
			all = append(all, x)
		}
		return all
	}
	p := problem{dim, vectors(2), vectors(SlabTokens), vectors(SlabTokens), []Range{{0, 200}, {3, 256}}}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		sum := crc32.NewIEEE()
		for _, page := range p.pages(k, 0) {
			testkit.Must(sum.Write(page))
		}
		testkit.Check(t, binary.Write(sum, binary.LittleEndian, slices.Concat(p.solve(k, 0)...)))
		if sum.Sum32() != want {
			t.Errorf("the checksum is %#x, want %#x", sum.Sum32(), want)
		}
	})
}

func TestExp2(t *testing.T) {
	for x := float32(0); x > -expLimit; x -= 0.0137 {
		if ratio := float64(exp2(x)) / math.Exp2(float64(x)); math.Abs(ratio-1) > 1.1e-4 {
			t.Fatalf("exp2(%v) is %v times too large", x, ratio)
		}
	}
}

// A cache of 1 MiB is one head's at 4,000 positions, as a prompt reads it. One of 256 MiB comes from memory, as in decoding.
func BenchmarkAttend(b *testing.B) {
	const dim = 128
	for _, c := range []struct{ mebibytes, queries int }{{1, 32}, {1, 16}, {1, 4}, {256, 4}} {
		p := newProblem(rand.New(rand.NewPCG(1, 0)), dim, c.queries, Range{0, SlabTokens})
		slabs := make([]Slab, c.mebibytes<<20/(SlabPages*PageBytes(dim)))
		stored := p.pages(cpu.Best(), 0)
		for i := range slabs {
			slabs[i].Seen = slices.Repeat(p.seen[:1], c.queries)
			for j, page := range stored {
				slabs[i].Pages[j] = slices.Clone(page)
			}
			slabs[max(0, i-1)].Next = slabs[i].Pages[0]
		}
		for _, k := range cpu.Usable() {
			b.Run(fmt.Sprintf("%v/%dMiB/%d", k, c.mebibytes, c.queries), func(b *testing.B) {
				tile, out := NewTile(k, dim), newPartial(c.queries, dim)
				for i, query := range p.queries {
					tile.SetQuery(i, query)
				}
				b.SetBytes(int64(SlabPages * PageBytes(dim)))
				for i := 0; b.Loop(); i++ {
					tile.Attend(out, &slabs[i%len(slabs)])
				}
				b.ReportMetric(float64(b.N)*float64(2*c.queries*dim*SlabTokens)/1e9/b.Elapsed().Seconds(), "Gproducts/s")
			})
		}
	}
}
