package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

var cacheTypes = map[string]kv.Type{"f32": kv.F32, "f16": kv.F16, "int8": kv.Int8}

// manyWorkers has as many workers as it is asked for, whatever the machine. They cannot multiply.
func manyWorkers(t testing.TB, count int) *workers {
	w := testkit.Must(newWorkers(RunnerOptions{}, new(Profile)))
	w.engine.Close()
	w.pool = pool.New(count)
	t.Cleanup(w.pool.Close)
	return w
}

// An attentionCase is one layer's queries, keys and values for a whole sequence.
type attentionCase struct {
	attentionShape
	queries, keys, values matrix
}

func newAttentionCase(shape attentionShape, tokens int) attentionCase {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(heads int) matrix {
		cols := heads * shape.headDim
		return matrix{testkit.Floats(rng, tokens*cols), tokens, cols}
	}
	c := attentionCase{shape, random(shape.heads), random(shape.kvHeads), random(shape.kvHeads)}
	for i := range c.queries.data {
		c.queries.data[i] *= float32(2 / math.Sqrt(float64(shape.headDim)))
	}
	return c
}

// copyOfRows returns a copy of the tokens' rows.
func copyOfRows(m matrix, tokens []token) matrix {
	return matrix{slices.Clone(m.data[tokens[0].position*m.cols:][:len(tokens)*m.cols]), len(tokens), m.cols}
}

// attend takes the sequence through the layer in batches, with the least cache that will do.
func (c attentionCase) attend(w *workers, cacheType kv.Type, batch int) (results []float32) {
	layout := kv.Layout{Type: cacheType, Heads: c.kvHeads, HeadDim: c.headDim, MaxUncommitted: batch}
	c.layer = layout.AddLayer(c.window)
	ids := make([]int, c.queries.rows)
	sequence := kv.New(layout, layout.Bytes(len(ids)), len(ids)).Open(ids, 0, 0)
	var a attender
	for part := range slices.Chunk(ids, batch) {
		tokens, _ := appendTokens(nil, nil, []Span{{Sequence: sequence, Tokens: part}})
		parallel(w, c.kvHeads, storeStep{c.attentionShape, tokens, copyOfRows(c.keys, tokens), copyOfRows(c.values, tokens)})
		results = append(results, a.attend(w, c.attentionShape, tokens, copyOfRows(c.queries, tokens)).data...)
		sequence.Commit(part, len(part))
	}
	return results
}

// textbook returns one query's attention.
func (c attentionCase) textbook(position, head int) []float64 {
	first := 0
	if c.window > 0 {
		first = max(0, position-c.window+1)
	}
	keyAt := head / (c.heads / c.kvHeads) * c.headDim
	mix := make([]float64, c.headDim)
	total := 0.0
	for at := first; at <= position; at++ {
		score := 0.0
		for i := range mix {
			score += float64(c.queries.row(position)[head*c.headDim+i] * c.keys.row(at)[keyAt+i])
		}
		weight := math.Exp(score)
		total += weight
		for i := range mix {
			mix[i] += weight * float64(c.values.row(at)[keyAt+i])
		}
	}
	for i := range mix {
		mix[i] /= total
	}
	return mix
}

// worstError returns the largest difference from the textbook, over one head of each token.
func (c attentionCase) worstError(results []float32) (worst float64) {
	for position := range c.queries.rows {
		head := position % c.heads
		got := results[position*c.queries.cols+head*c.headDim:]
		for i, want := range c.textbook(position, head) {
			worst = max(worst, math.Abs(float64(got[i])-want))
		}
	}
	return worst
}

func TestAttentionIsRightHoweverItIsDealtOut(t *testing.T) {
	cases := []struct {
		shape  attentionShape
		tokens int
	}{
		{attentionShape{heads: 2, kvHeads: 1, headDim: 8, window: 5}, 270},
		{attentionShape{heads: 6, kvHeads: 2, headDim: 16}, 530},
		{attentionShape{heads: 3, kvHeads: 1, headDim: 16, window: 300}, 700},
		{attentionShape{heads: 2, kvHeads: 2, headDim: 80, window: 64}, 330},
		{attentionShape{heads: 1, kvHeads: 1, headDim: 8, window: 1}, 260},
		{attentionShape{heads: 35, kvHeads: 1, headDim: 8}, 20},
	}
	if testing.Short() {
		cases = cases[:1]
	}
	tolerances := map[kv.Type]float64{kv.F32: 1e-5, kv.F16: 5e-3, kv.Int8: 0.15}
	one, three, many := manyWorkers(t, 1), manyWorkers(t, 3), manyWorkers(t, 64)
	for _, test := range cases {
		c := newAttentionCase(test.shape, test.tokens)
		for name, cacheType := range cacheTypes {
			want := c.attend(one, cacheType, 1)
			if worst := c.worstError(want); !(worst < tolerances[cacheType]) {
				t.Errorf("%+v, %s: an error of %v", c.attentionShape, name, worst)
			}
			for batch, w := range map[int]*workers{3: three, 7: many, 100: three, test.tokens: one} {
				if !testkit.SameBits(c.attend(w, cacheType, batch), want) {
					t.Errorf("%+v, %s: batches of %d on %d workers give other bits", c.attentionShape, name, batch, w.count())
				}
			}
		}
	}
}

func TestDecodingHasATaskForEachWorkerOrQuery(t *testing.T) {
	c := newAttentionCase(attentionShape{heads: 20, kvHeads: 5, headDim: 8}, 1)
	layout := kv.Layout{Layers: 1, Heads: c.kvHeads, HeadDim: c.headDim}
	tokens := []token{{sequence: kv.New(layout, 1<<30, 1).Open([]int{0}, 0, 0)}}
	for count, want := range map[int]int{2: 5, 8: 10, 64: 20} {
		var a attender
		a.attend(manyWorkers(t, count), c.attentionShape, tokens, c.queries)
		if len(a.tileSlabs) != want {
			t.Errorf("%d tasks for %d workers, want %d", len(a.tileSlabs), count, want)
		}
	}
}

// One batch through the attention of all of 2B4T's layers, at the end of 4,000 positions.
func BenchmarkAttention(b *testing.B) {
	const layers, positions = 30, 4000
	c := newAttentionCase(attentionShape{heads: 20, kvHeads: 5, headDim: 128}, positions)
	w := manyWorkers(b, pool.Size(0))
	for _, name := range []string{"f16", "int8"} {
		b.Run(name, func(b *testing.B) {
			layout := kv.Layout{Type: cacheTypes[name], Layers: layers, Heads: c.kvHeads, HeadDim: c.headDim}
			ids := make([]int, positions)
			sequence := kv.New(layout, layout.Bytes(positions), positions).Open(ids, 0, 0)
			all, _ := appendTokens(nil, nil, []Span{{Sequence: sequence, Tokens: ids}})
			shape := c.attentionShape
			keys, values := copyOfRows(c.keys, all), copyOfRows(c.values, all)
			for shape.layer.Index = range layers {
				parallel(w, c.kvHeads, storeStep{shape, all, keys, values}) // which at most transforms them again
			}
			for _, batch := range []int{1, 128} {
				b.Run(fmt.Sprint(batch), func(b *testing.B) {
					var a attender
					tokens := all[positions-batch:]
					queries := copyOfRows(c.queries, tokens)
					for b.Loop() {
						for shape.layer.Index = range layers {
							copy(queries.data, c.queries.data)
							a.attend(w, shape, tokens, queries)
						}
					}
					seconds := b.Elapsed().Seconds() / float64(b.N)
					b.ReportMetric(float64(layout.Bytes(positions))/1e9/seconds, "GB/s")
					b.ReportMetric(float64(2*layers*positions*len(queries.data))/1e9/seconds, "Gproducts/s")
				})
			}
		})
	}
}
