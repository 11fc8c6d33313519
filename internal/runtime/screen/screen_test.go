package screen

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

var inf, nan = float32(math.Inf(1)), float32(math.NaN())

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// newHead writes a head whose rows come from fill, and opens it.
func newHead(t testing.TB, dtype tritfmt.DType, rows, cols int, fill func(r int, row []float32)) *tritfmt.Dense {
	path := filepath.Join(t.TempDir(), "head.trit")
	w := testkit.Must(tritfmt.Create(path, nil, []tritfmt.Tensor{{Name: "head", Type: dtype, Shape: []int{rows, cols}}}))
	testkit.Check(t, w.Begin("head", 1))
	row := make([]float32, cols)
	for r := range rows {
		fill(r, row)
		testkit.Check(t, w.WriteFloats(row))
	}
	testkit.Check(t, w.Close())
	f := testkit.Must(tritfmt.Open(path))
	t.Cleanup(func() { _ = f.Close() })
	return testkit.Must(f.Dense("head"))
}

func normalRows(rng *rand.Rand) func(int, []float32) {
	return func(_ int, row []float32) {
		for c := range row {
			row[c] = float32(rng.NormFloat64()) / 8
		}
	}
}

// A rig is a screen that has been built, and an engine.
type rig struct {
	testing.TB
	*Screen
	engine *tritfmt.Engine
}

func newRig(t testing.TB, k cpu.Kernel, head *tritfmt.Dense) rig {
	r := rig{t, New(head, k), testkit.Must(tritfmt.NewEngine(tritfmt.Options{Kernel: k.String()}))}
	t.Cleanup(r.engine.Close)
	testkit.Check(t, r.Build(context.Background()))
	return r
}

// eachKernel leaves out the generic kernel, which has a test of its own.
func eachKernel(t *testing.T, test func(t *testing.T, k cpu.Kernel)) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		if k != cpu.Generic {
			test(t, k)
		}
	})
}

func (r rig) query(x []float32, top int) Query {
	return Query{X: x, Logits: make([]float32, r.head.Rows()), Top: top}
}

func (r rig) randomQuery(rng *rand.Rand, top int) Query {
	return r.query(testkit.Floats(rng, r.head.Cols()), top)
}

// score checks each query that is screened against the full head, and returns how many were.
func (r rig) score(queries []Query) (screened int) {
	r.Helper()
	r.Score(r.engine, queries)
	full := make([]float32, r.head.Rows())
	for i, q := range queries {
		if !q.Screened {
			continue
		}
		screened++
		r.engine.MulDense(full, r.head, q.X)
		others := slices.Clone(full)
		for _, row := range q.Always {
			others[row] = -inf
		}
		// To save time, sort only what reaches the Top-th largest logit of the surviving rows.
		var floor []float32
		for row, logit := range others {
			if q.Logits[row] != -inf {
				floor = append(floor, logit)
			}
		}
		slices.Sort(floor)
		others = slices.DeleteFunc(others, func(logit float32) bool { return logit < floor[len(floor)-q.Top] })
		slices.Sort(others)
		least := others[len(others)-q.Top] - q.Slack
		for row, want := range full {
			got := q.Logits[row]
			switch {
			case !(math.Abs(float64(want)) <= MaxLogit):
				r.Fatalf("query %d was screened, but row %d gives %v", i, row, want)
			case math.Float32bits(got) == math.Float32bits(want):
			case got != -inf || want >= least || slices.Contains(q.Always, int32(row)):
				r.Fatalf("query %d: row %d = %v, want %v; rows from %v up are wanted", i, row, got, want, least)
			}
		}
	}
	return screened
}

// survivorsOf counts the exact logits of a query that was screened.
func survivorsOf(q Query) (n int) {
	for _, logit := range q.Logits {
		n += oneIf(logit != -inf)
	}
	return n
}

func (r rig) wantScreened(queries ...Query) {
	r.Helper()
	if n := r.score(queries); n != len(queries) {
		r.Fatalf("%d of %d queries were screened, of a %dx%d head", n, len(queries), r.head.Rows(), r.head.Cols())
	}
}

func TestShapesAndBatches(t *testing.T) {
	shapes := [][2]int{{4, 1}, {9, 5}, {301, 17}, {259, 64}, {130, 130}, {67, 576}, {2*refinedRows + 3, 32}, {20, 1100}}
	if !testing.Short() {
		shapes = append(shapes, [2]int{5000, 257}, [2]int{1000, 2560})
	}
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(1)
		for i, shape := range shapes {
			dtype := []tritfmt.DType{tritfmt.BF16, tritfmt.F32}[i%2]
			r := newRig(t, k, newHead(t, dtype, shape[0], shape[1], normalRows(rng)))
			for _, n := range []int{1, 2, 7, 4, 9} {
				var queries []Query
				for range n {
					q := r.randomQuery(rng, 1+rng.IntN(max(1, shape[0]/100)))
					q.Slack = float32(rng.IntN(2)) / 16
					for range rng.IntN(min(10, shape[0]/4)) {
						q.Always = append(q.Always, rng.Int32N(int32(shape[0])))
					}
					queries = append(queries, q)
				}
				r.wantScreened(queries...)
			}
		}
	})
}

func TestTies(t *testing.T) {
	const rows, cols, distinct = 600, 96, 50
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, nudge := range []float32{0, 0x1p-22} { // equal rows, and rows that only rounding tells apart
			rng := seeded(2)
			r := newRig(t, k, newHead(t, tritfmt.F32, rows, cols, func(r int, row []float32) {
				normalRows(seeded(uint64(r%distinct)))(r, row)
				row[rng.IntN(cols)] *= 1 + nudge
			}))
			r.wantScreened(r.randomQuery(rng, 1), r.randomQuery(rng, 5), r.randomQuery(rng, 13))
			if r.score([]Query{r.query(make([]float32, cols), 1)}) != 0 {
				t.Error("a vector of zeros, for which all rows tie, was screened")
			}
		}
	})
}

func TestAlwaysDoesNotCountTowardsTop(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(3)
		r := newRig(t, k, newHead(t, tritfmt.BF16, 800, 64, normalRows(rng)))
		queries := []Query{r.randomQuery(rng, 3)}
		for range 6 { // each time, all that survived is set aside, with repeats
			r.wantScreened(queries...)
			for row, logit := range queries[0].Logits {
				if logit != -inf {
					queries[0].Always = append(queries[0].Always, int32(row))
				}
			}
		}
	})
}

func TestOutliers(t *testing.T) {
	const rows, cols = 700, 200
	for name, c := range map[string]struct {
		row func(r int, row []float32)
		x   func(x []float32)
	}{
		"large column":    {row: func(_ int, row []float32) { row[7] *= 200 }},
		"constant column": {row: func(_ int, row []float32) { row[7], row[9] = 30, 0 }},
		"large row":       {row: func(r int, row []float32) { row[r%cols] *= float32(1 + 100*(r/(rows-3))) }},
		"zero rows":       {row: func(r int, row []float32) { clear(row[:cols*(r%2)]) }},
		"large element":   {x: func(x []float32) { x[3], x[150] = 60, -25 }},
		"one element":     {x: func(x []float32) { clear(x[1:]) }},
		"large meets small": {
			row: func(_ int, row []float32) { row[3] /= 300 },
			x:   func(x []float32) { x[3] = 300 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachKernel(t, func(t *testing.T, k cpu.Kernel) {
				rng := seeded(4)
				r := newRig(t, k, newHead(t, tritfmt.BF16, rows, cols, func(r int, row []float32) {
					if normalRows(rng)(r, row); c.row != nil {
						c.row(r, row)
					}
				}))
				queries := []Query{r.randomQuery(rng, 1), r.randomQuery(rng, 10)}
				for _, q := range queries {
					if c.x != nil {
						c.x(q.X)
					}
				}
				r.wantScreened(queries...)
			})
		})
	}
}

// decode reads a row of the copy by the layout in gen/screen.go. It returns what each plane holds.
func (r rig) decode(row int) (planes [1 + finePlanes][]float64) {
	for c := range r.head.Cols() {
		group, step := c/groupCols, c%groupCols/4
		lap := (group + lapGroups - r.coarse.firstLap) / lapGroups
		lapStart := max(0, r.coarse.firstLap+(lap-1)*lapGroups)
		scales := binary.LittleEndian.Uint32(r.coarse.lane(row)[(lap+lapStart*groupLines)*lineBytes:])
		scale := scales >> (scaleBits * (group - lapStart)) & maxScale
		line := func(i int) byte { return r.coarse.lane(row)[(1+lap+group*groupLines+i)*lineBytes+c%4] }
		code := []byte{
			line(0) & 31, line(1) & 31, line(2) & 31, line(3) & 31, line(4) & 31,
			line(0)>>5 | line(1)>>6<<3,
			line(2)>>5 | line(3)>>6<<3,
			line(4)>>5 | line(1)>>5&1<<3 | line(3)>>5&1<<4,
		}[step]
		planes[0] = append(planes[0], (float64(code)-coarseMiddle)*float64(scale)*float64(r.steps[row]))

		for i, p := range r.fine {
			bit := p.bits[row*p.rowBytes()+c/lineCols*lineBytes+c%lineBytes] >> (c % lineCols / lineBytes) & 1
			planes[i+1] = append(planes[i+1], (float64(bit)-0.5)*float64(r.residuals[i][row])*r.fineStepPerResidual())
		}
	}
	return planes
}

// A random vector is far inside the bound, so these point along what some planes leave
// out of one row. That row's logit is then at the bound's edge, and it is made the last one wanted.
func TestVectorsThatReachTheBound(t *testing.T) {
	const rows, cols = 400, 320
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		r := newRig(t, k, newHead(t, tritfmt.F32, rows, cols, normalRows(seeded(5))))
		x := make([]float32, cols)
		full := make([]float32, rows)
		for row := range 90 {
			planes := r.decode(row)
			last := row % len(planes)
			r.head.Row(x, row)
			for c, w := range x {
				left := float64((w - r.mean[c]) * r.gain[c])
				for _, plane := range planes[:last+1] {
					left -= plane[c]
				}
				z := 30 * left / float64(r.residuals[last][row]) * math.Sqrt(cols)
				x[c] = float32(z/256) * r.gain[c]
			}
			r.engine.MulDense(full, r.head, x)
			q := r.query(x, 1)
			q.Slack = math.Nextafter32(slices.Max(full)-full[row], inf)
			if r.scoreWithoutLimit(q) != 1 {
				t.Fatalf("the vector along row %d was not screened", row)
			}
		}
	})
}

// In these vectors, what rounding leaves out points along one plane of a row.
// That row's ceiling must still reach the true product with its planes.
func TestCeilingsCoverTheRoundingOfTheVector(t *testing.T) {
	const rows, cols = 40, 320
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		r := newRig(t, k, newHead(t, tritfmt.F32, rows, cols, normalRows(seeded(5))))
		for row := range rows {
			planes := r.decode(row)
			last := row % len(planes)
			x := make([]float32, cols)
			want := 0.0
			for c := range x {
				z := math.Copysign(0.49, planes[last][c])
				switch {
				case c == 0 || last == 0 && c%groupCols == 0: // so that the others are rounded to 0
					z = math.MaxInt8
				case c < groupCols: // so that only a fine plane's rounding leaves anything out
					z = 0
				}
				x[c] = float32(z) * r.gain[c]
				for _, plane := range planes[:last+1] {
					want += z * plane[c]
				}
			}
			r.outliers = newOutliers(rows, cols)
			r.outliers.calls = 2 // the next review is two calls away
			var left survivors
			r.thresholdTask = func(probe int) {
				if probe > 0 { // it is there so that the first is rounded only once
					return
				}
				p := r.probes[0]
				p.bound.threshold = -inf
				r.siftCoarse(&left, p, row, row+1)
				for plane := range last {
					r.siftFine(&left, p, plane)
				}
			}
			r.pause = 0
			r.Score(r.engine, []Query{r.query(x, 1), r.query(x, 1)}[:1+row%2])
			if got := float64(left.ceilings[0]); got < want {
				t.Errorf("row %d, plane %d: the ceiling is %v, below %v", row, last, got, want)
			}
		}
	})
}

// scoreWithoutLimit is score for a query that may keep any number of rows.
func (r rig) scoreWithoutLimit(q Query) int {
	r.Helper()
	prepare := r.prepareTask
	defer func() { r.prepareTask = prepare }()
	r.prepareTask = func(i int) {
		if prepare(i); i == 0 {
			r.probes[0].maxSurvivors = math.MaxInt64
		}
	}
	return r.score([]Query{q})
}

// With a large mean, the exact product's rounding is larger than the differences between rows.
func TestRoundingOfTheExactProduct(t *testing.T) {
	const rows, cols = 300, 160
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(6)
		r := newRig(t, k, newHead(t, tritfmt.F32, rows, cols, func(_ int, row []float32) {
			for c := range row {
				row[c] = 8 + float32(rng.IntN(3))*0x1p-20
			}
		}))
		for range 10 {
			if r.scoreWithoutLimit(r.randomQuery(rng, 20)) != 1 {
				t.Fatal("not screened")
			}
		}
	})
}

func TestAnyMagnitude(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng, screened := seeded(7), 0
		scaled := func(x []float32, exponent int) {
			for c, v := range x {
				x[c] = float32(math.Ldexp(float64(v), exponent))
			}
		}
		exponents := []int{-145, -70, -18, 0, 15, 60, 125}
		for _, exponent := range exponents {
			r := newRig(t, k, newHead(t, tritfmt.F32, 40, 48, func(r int, row []float32) {
				normalRows(rng)(r, row)
				scaled(row, exponent)
			}))
			for _, exponent := range exponents {
				q := r.randomQuery(rng, 2)
				scaled(q.X, exponent)
				screened += r.scoreWithoutLimit(q)
			}
		}
		if screened < 20 {
			t.Errorf("only %d were screened", screened)
		}
	})
}

func TestDeclines(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(8)
		r := newRig(t, k, newHead(t, tritfmt.BF16, 100, 40, normalRows(rng)))
		for name, spoil := range map[string]func(q *Query){
			"NaN":            func(q *Query) { q.X[39] = nan },
			"infinity":       func(q *Query) { q.X[0] = -inf },
			"a huge value":   func(q *Query) { q.X[5] = 1e5 },
			"no Top":         func(q *Query) { q.Top = 0 },
			"a large Top":    func(q *Query) { q.Top = 101 },
			"NaN slack":      func(q *Query) { q.Slack = nan },
			"negative slack": func(q *Query) { q.Slack = -1 },
			"wide slack":     func(q *Query) { q.Slack = 100 },
			"a large Always": func(q *Query) { q.Always = make([]int32, 100) },
		} {
			queries := []Query{r.randomQuery(rng, 1), r.randomQuery(rng, 1), r.randomQuery(rng, 1)}
			r.wantScreened(queries...)
			queries[1].Screened = true
			if spoil(&queries[1]); r.score(queries) != 2 || queries[1].Screened {
				t.Errorf("the query with %s was screened, or its neighbours were not", name)
			}
		}
	})
}

func TestStaysUnready(t *testing.T) {
	wantUnready := func(what string, r rig) {
		if r.Ready() || r.score([]Query{r.randomQuery(seeded(1), 1)}) != 0 {
			t.Errorf("ready with %s", what)
		}
	}
	for _, bad := range []float32{nan, inf, -inf, 1e30} {
		for _, at := range []int{0, 4099} { // in the sample of rows, and outside it
			head := newHead(t, tritfmt.BF16, 4100, 3, func(r int, row []float32) {
				if row[0], row[2] = float32(r%7), 0; r == at {
					row[2] = bad
				}
			})
			wantUnready(fmt.Sprint(bad, " in row ", at), newRig(t, cpu.Best(), head))
		}
	}
	head := newHead(t, tritfmt.BF16, 8, 8, normalRows(seeded(1)))
	wantUnready("the generic kernel", newRig(t, cpu.Generic, head))
	wantUnready("no rows", newRig(t, cpu.Best(), newHead(t, tritfmt.BF16, 0, 8, nil)))

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if s := New(head, cpu.Best()); !errors.Is(s.Build(ctx), context.Canceled) || s.Ready() {
		t.Error("Build ignored its context")
	}
}

func TestBacksOffAndRecovers(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		r := newRig(t, k, newHead(t, tritfmt.BF16, 100, 16, normalRows(seeded(9))))
		hopeless, tries := []Query{r.query(make([]float32, 16), 1)}, 0
		for range 1000 {
			before := r.BytesRead()
			if r.Score(r.engine, hopeless); r.BytesRead() > before {
				tries++
			}
		}
		if tries > 15 {
			t.Errorf("tried %d times in 1000", tries)
		}
		easy := []Query{r.randomQuery(seeded(1), 1)}
		for range 1 << maxBackoff {
			r.Score(r.engine, easy)
		}
		r.wantScreened(easy...)
	})
}

func TestScoreAllocatesNothing(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(10)
		r := newRig(t, k, newHead(t, tritfmt.BF16, 600, 32, normalRows(rng)))
		queries := []Query{r.randomQuery(rng, 1), r.randomQuery(rng, 20)}
		queries[0].Always = []int32{5}
		r.wantScreened(queries...)
		if n := testing.AllocsPerRun(5, func() { r.Score(r.engine, queries) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestScoreWhileBuilding(t *testing.T) {
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := seeded(11)
		r := newRig(t, k, newHead(t, tritfmt.BF16, 500, 32, normalRows(rng)))
		r.Screen = New(r.head, k)
		built := make(chan error, 1)
		go func() { built <- r.Build(context.Background()) }()
		for len(built) == 0 {
			r.score([]Query{r.randomQuery(rng, 1)})
		}
		testkit.Check(t, <-built)
		r.wantScreened(r.randomQuery(rng, 1))
	})
}

func TestLearnsOutlierColumns(t *testing.T) {
	const rows, cols = 523, 160
	eachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, dtype := range []tritfmt.DType{tritfmt.BF16, tritfmt.F32} {
			rng := seeded(12)
			r := newRig(t, k, newHead(t, dtype, rows, cols, func(r int, row []float32) {
				normalRows(rng)(r, row)
				row[3], row[159] = row[3]+1, row[159]-1
			}))
			for _, columns := range [][]int{{}, {3}, {3, 40, 159}} {
				for range 2 + 2*r.outliers.calls {
					queries := []Query{r.randomQuery(rng, 5), r.randomQuery(rng, 1)}
					for _, c := range columns {
						queries[0].X[c], queries[1].X[c] = 30, -40
					}
					r.wantScreened(queries...)
				}
				if got := slices.Sorted(slices.Values(r.outliers.columns)); !slices.Equal(got, columns) {
					t.Fatalf("chose columns %v, want %v", got, columns)
				}
			}
		}
	})
}
