package tritfmt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The projections of BitNet b1.58 2B4T, and the size of all of them together.
var shapes2B4T = [][2]int{{2560, 2560}, {640, 2560}, {6912, 2560}, {2560, 6912}}

const ternaryBytes2B4T = 521_011_200

// copies returns matrices that fill at least the given bytes, each in memory of its own.
func copies(rows, cols, bytes int) []*Matrix {
	m := must(Pack(randomTrits(seeded(1), rows*cols), rows, cols, 1))
	all := []*Matrix{m}
	for len(all)*len(m.data) < bytes {
		next := *m
		next.data = slices.Clone(m.data)
		all = append(all, &next)
	}
	return all
}

// reportWeights takes the weights that one iteration multiplies, counted once for each vector.
func reportWeights(b *testing.B, weights int) {
	b.ReportMetric(float64(weights)*float64(b.N)/b.Elapsed().Seconds()/1e9, "Gweights/s")
}

func reportBytes(b *testing.B, bytes int) {
	b.ReportMetric(float64(bytes)*float64(b.N)/b.Elapsed().Seconds()/1e9, "GB/s")
}

func BenchmarkMatVec(b *testing.B) {
	for _, shape := range shapes2B4T {
		rows, cols := shape[0], shape[1]
		x, y := randomCodes(seeded(2), cols), make([]int32, rows)
		for _, source := range []struct {
			name  string
			bytes int
		}{{"cache", 0}, {"stream", ternaryBytes2B4T}} {
			b.Run(fmt.Sprintf("%dx%d/%s", rows, cols, source.name), func(b *testing.B) {
				matrices, next := copies(rows, cols, source.bytes), 0
				for _, k := range cpu.Usable() {
					b.Run(k.String(), func(b *testing.B) {
						for b.Loop() {
							matrices[next%len(matrices)].matVec(k, y, x)
							next++
						}
						reportWeights(b, rows*cols)
						reportBytes(b, len(matrices[0].data))
					})
				}
			})
		}
	}
}

var batchSizes = []int{1, 2, 4, 8, 16, 64, 128}

// BenchmarkBatch reads its weights from memory.
func BenchmarkBatch(b *testing.B) {
	for _, shape := range shapes2B4T[2:] {
		rows, cols := shape[0], shape[1]
		b.Run(fmt.Sprintf("%dx%d", rows, cols), func(b *testing.B) {
			matrices, next := copies(rows, cols, ternaryBytes2B4T), 0
			eachBatch(b, rows*cols, func(e *Engine, vectors int) func() {
				x, y := randomCodes(seeded(2), vectors*cols), make([]int32, vectors*rows)
				return func() { e.Mul(x, Product{matrices[next%len(matrices)], y}); next++ }
			})
		})
	}
}

// BenchmarkGrouped is BenchmarkBatch for Ternary-Bonsai 1.7B's projections, with F32 scales.
func BenchmarkGrouped(b *testing.B) {
	for _, shape := range [][2]int{{6144, 2048}, {2048, 6144}} {
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			eachGroupedBatch(b, groupedCopies(shape[0], shape[1], 128))
		})
	}
}

func groupedCopies(rows, cols, groupCols int) (matrices []*Grouped) {
	for _, m := range copies(rows, cols, ternaryBytes2B4T) {
		scales := slices.Repeat([]byte{0, 0, 0x80, 0x3c}, rows*cols/groupCols+ternary.ScaleWindowBytes)
		matrices = append(matrices, newGrouped(m, nil, ternary.Scales{Data: scales, Size: 4, Stride: 4 * cols / groupCols}, groupCols))
	}
	return matrices
}

func eachGroupedBatch(b *testing.B, matrices []*Grouped) {
	rows, cols := matrices[0].Rows(), matrices[0].Cols()
	next := 0
	eachBatch(b, rows*cols, func(e *Engine, vectors int) func() {
		x, y := testkit.Floats(seeded(2), vectors*cols), make([]float32, vectors*rows)
		return func() {
			e.MulGrouped(x, GroupedProduct{matrices[next%len(matrices)], y})
			next++
		}
	})
}

// eachBatch times what setUp returns, on one worker, for every kernel and batch size.
func eachBatch(b *testing.B, weights int, setUp func(e *Engine, vectors int) (multiply func())) {
	for _, k := range cpu.Usable() {
		for _, vectors := range batchSizes {
			b.Run(fmt.Sprintf("%v/%d", k, vectors), func(b *testing.B) {
				for multiply := setUp(testEngine(b, k, 1), vectors); b.Loop(); {
					multiply()
				}
				reportWeights(b, vectors*weights)
			})
		}
	}
}

// BenchmarkExperts is BenchmarkGrouped for Maple's experts: small matrices in no order, with a scale for each row.
func BenchmarkExperts(b *testing.B) {
	for _, shape := range [][2]int{{512, 2048}, {2048, 512}} {
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			matrices := groupedCopies(shape[0], shape[1], shape[1])
			seeded(1).Shuffle(len(matrices), func(i, j int) { matrices[i], matrices[j] = matrices[j], matrices[i] })
			eachGroupedBatch(b, matrices)
		})
	}
}

func BenchmarkWorkers(b *testing.B) {
	const rows, cols = 6912, 2560
	matrices, next := copies(rows, cols, ternaryBytes2B4T), 0
	x, y := randomCodes(seeded(2), cols), make([]int32, rows)
	for _, workers := range []int{1, 2, 16} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			e := testEngine(b, cpu.Best(), workers) // without NewEngine's cap
			for b.Loop() {
				e.Mul(x, Product{matrices[next%len(matrices)], y})
				next++
			}
			reportWeights(b, rows*cols)
			reportBytes(b, len(matrices[0].data))
		})
	}
}

func BenchmarkHead(b *testing.B) {
	const rows, cols = 128256, 2560
	d := &Dense{view{data: slices.Repeat([]byte{0x80, 0x3c}, rows*cols), rows: rows, cols: cols}, BF16}
	x, y := testkit.Floats(seeded(1), cols), make([]float32, rows)
	for _, k := range cpu.Usable() {
		b.Run(k.String(), func(b *testing.B) {
			e := testEngine(b, k, 1)
			for b.Loop() {
				e.MulDense(y, d, x)
			}
			reportBytes(b, len(d.data))
		})
	}
}

func BenchmarkQuantize(b *testing.B) {
	x, codes := testkit.Floats(seeded(1), 6912), make([]int8, 6912)
	for b.Loop() {
		Quantize(codes, x)
	}
}

func BenchmarkVerify(b *testing.B) {
	f := openFile(b, writeFile(b, "", tritTensor("w", 6912, 2560)))
	m := must(f.Matrix("w"))
	b.Run("file", func(b *testing.B) {
		for b.Loop() {
			must(f.Verify(context.Background()))
		}
		reportBytes(b, len(m.data))
	})
	b.Run("planes", func(b *testing.B) {
		for b.Loop() {
			check(b, m.Verify())
		}
		reportBytes(b, len(m.data))
	})
}

// sparseFile writes a header and leaves its payload as a hole.
func sparseFile(t testing.TB, config []byte, tensors []Tensor) string {
	var h header
	check(t, h.layOut(config, tensors))
	var payload uint64
	for i := range h.records {
		r := &h.records[i]
		r.scale, payload = 1, r.offset+r.size
	}
	path := filepath.Join(t.TempDir(), "sparse.trit")
	check(t, os.WriteFile(path, h.encode(), 0o666))
	check(t, os.Truncate(path, int64(h.size)+int64(payload)))
	return path
}

func scalars(n int) []Tensor {
	tensors, shape := make([]Tensor, n), []int{1}
	for i := range tensors {
		tensors[i] = Tensor{Name: fmt.Sprintf("t%07d", i), Type: F32, Shape: shape}
	}
	return tensors
}

func BenchmarkOpen(b *testing.B) {
	model := []Tensor{
		{Name: "model.embed_tokens.weight", Type: BF16, Shape: []int{128256, 2560}},
		{Name: "model.norm.weight", Type: F32, Shape: []int{2560}},
	}
	for layer := range 30 {
		for i, shape := range []int{0, 1, 1, 0, 2, 2, 3} {
			model = append(model, Tensor{Name: fmt.Sprintf("model.layers.%d.self_attn.%d_proj.weight", layer, i), Type: Trit, Shape: shapes2B4T[shape][:]})
		}
		for i := range 4 {
			model = append(model, Tensor{Name: fmt.Sprintf("model.layers.%d.%d_layernorm.weight", layer, i), Type: F32, Shape: []int{2560}})
		}
	}
	for _, file := range []struct {
		name    string
		tensors []Tensor
	}{{"2B4T", model}, {"104857-tensors", scalars(maxTensors / 10)}, {"1048576-tensors", scalars(maxTensors)}} {
		b.Run(file.name, func(b *testing.B) {
			path := sparseFile(b, []byte("{}"), file.tensors)
			b.ReportAllocs()
			for b.Loop() {
				check(b, must(Open(path)).Close())
			}
		})
	}
}
