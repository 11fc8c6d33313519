package tritfmt

// The exact product with one vector, through the assembly. dotRows multiplies with each
// weight plus one and adds to y, so y starts as minus the sum of x.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// The assembly must have been generated for as many streams as a striping has.
var _ = [1]int{}[streams-split.Streams]

// Kernels returns the names of the kernels that this CPU can run, best first.
// The last is always "generic"; the others are "avx512vnni", "avx512",
// "avxvnni" and "avx2" on amd64, and "neoni8mm", "neondot" and "neon" on arm64.
func Kernels() []string {
	var names []string
	for _, k := range cpu.Usable() {
		names = append(names, k.String())
	}
	return names
}

// Quantize rounds activations to int8 as transformers does, and returns the
// scale for which x[i] is about dst[i] * scale. With m = 127 / max(max|x|, 1e-5),
// dst[i] is x[i]*m rounded half to even, and scale is 1/m. dst must be as long as x.
//
// If x holds a NaN or an infinity, every code is 0 and the scale is NaN, so
// whatever is computed from them is NaN too.
func Quantize(dst []int8, x []float32) (scale float32) {
	checkLen("dst", len(dst), len(x))
	return vec.Quantize(cpu.Best(), dst, x)
}

// addProduct adds to y the products of x with the columns of w from col on.
// x has at most SpanCols elements.
func addProduct(id cpu.Kernel, y []int32, w ternary.Matrix, col int, x []int8) {
	if id == cpu.Generic {
		addProductGeneric(y, w.Data, col, w.Stride(), x)
		return
	}
	k := ternary.NewKernel(id)
	var buffer [ternary.SpanCols + ternary.CacheLine]int8
	in := ternary.Input{Step: k.ChunkCols(), Chunks: split.CeilDiv(len(x), k.ChunkCols())}
	in.X = ternary.AlignLine(buffer[:], in.Chunks*in.Step)
	xSum := k.Reorder(in, x)
	for r := range y {
		y[r] -= xSum
	}
	product := spanProduct{kernel: &k, y: y, w: &w, x: in, chunk: col / k.ChunkCols()}
	striping := k.Stripe(&w, split.MaxSliceBytes)
	for i := range striping.Slices() {
		product.addSlice(striping.Slice(i))
	}
}

// setSlice is the [ternary.SliceSetter] that an Engine's workers use.
func setSlice(k *ternary.Kernel, y []int32, w ternary.Matrix, x ternary.Input, xSum int32, s split.Slice) {
	if k.ID == cpu.Generic {
		clear(y)
		addProductGeneric(y, w.Data, 0, w.Stride(), x.X)
		return
	}
	for stream := range streams {
		ternary.Fill(y[s.First+stream*s.Apart:][:s.Count], -xSum)
	}
	ternary.Fill(y[s.Leftover:], -xSum)
	spanChunks := ternary.SpanCols / k.ChunkCols()
	for chunk := 0; chunk < x.Chunks; chunk += spanChunks {
		span := x.Span(chunk, min(spanChunks, x.Chunks-chunk))
		product := spanProduct{kernel: k, y: y, w: &w, x: span, chunk: chunk}
		product.addSlice(s)
	}
}

// A spanProduct adds to y the products of x with the columns of w from the given chunk on.
type spanProduct struct {
	kernel *ternary.Kernel
	y      []int32
	w      *ternary.Matrix
	x      ternary.Input
	chunk  int
}

func (p *spanProduct) addSlice(s split.Slice) {
	p.addStreams(s)
	if s.Leftover == p.w.Rows {
		return
	}
	// What a batch leaves over may be enough for short streams.
	count := max(0, p.kernel.InPlaceRows(p.w)-s.Leftover) / streams
	p.addStreams(split.Slice{First: s.Leftover, Count: count, Apart: count})
	for r := s.Leftover + streams*count; r < p.w.Rows; r++ {
		p.addRow(r)
	}
}

func (p *spanProduct) addStreams(s split.Slice) {
	if s.Count == 0 {
		return
	}
	// Slicing to the exact extent is the assembly's bounds check.
	stride := p.w.Stride()
	start := s.First*stride + p.chunk*p.kernel.ChunkBytes()
	end := s.Last()*stride + (p.chunk+p.x.Chunks)*p.kernel.ChunkBytes()
	dotRows(p.kernel.ID, &dotRowsArgs{
		y: p.y[s.First : s.Last()+1], yApart: 4 * s.Apart,
		w: p.w.Data[start:end], wApart: s.Apart * stride, stride: stride, rows: s.Count,
		x: p.x.X, xStep: p.x.Step, chunks: p.x.Chunks,
	})
}

// addRow gives every stream the same row, and reads a last chunk that would leave the matrix from a copy.
func (p *spanProduct) addRow(r int) {
	k := p.kernel
	var sums [streams]int32
	var last ternary.ChunkCopy
	inside, copied := k.SplitRow(p.w.Data[r*p.w.Stride()+p.chunk*k.ChunkBytes():], p.x.Chunks, &last)
	args := dotRowsArgs{y: sums[:], yApart: 4, w: inside, rows: 1, x: p.x.X, xStep: p.x.Step, chunks: len(inside) / k.ChunkBytes()}
	if args.chunks > 0 {
		dotRows(k.ID, &args)
	}
	if copied {
		args.w = last[:]
		args.x = p.x.Span(args.chunks, 1).X
		args.chunks = 1
		dotRows(k.ID, &args)
	}
	p.y[r] += sums[0]
}
