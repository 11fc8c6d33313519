package vec

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// The assembly must have been generated for as many streams as a striping has.
var _ = [1]int{}[Streams-split.Streams]

// A Matrix is rows of little-endian F32 or BF16.
type Matrix struct {
	Data         []byte
	Rows, Cols   int
	ElementBytes int
}

func (m *Matrix) stride() int { return m.Cols * m.ElementBytes }

// A Product is the product of a Matrix with some vectors, cut into tasks. It keeps its scratch for the next.
type Product struct {
	kernel  cpu.Kernel
	w       Matrix
	y, x    []float32
	vectors int

	// A task is a band of consecutive rows if x is in batch, and otherwise a slice of striping.
	bandRows int
	batch    Batch
	striping split.Striping
}

// Plan sets up the product of w with the vectors in x, for the given number of workers.
func (p *Product) Plan(k cpu.Kernel, y []float32, w Matrix, x []float32, vectors, workers int) {
	p.kernel = k
	p.w = w
	p.y, p.x = y, x
	p.vectors = vectors
	sliceBytes := split.SliceBytes(int64(len(w.Data)), workers)
	if CanBatch(k, w.Cols, vectors) && w.Rows >= BatchRows {
		p.bandRows = max(1, sliceBytes/w.stride()/BatchRows) * BatchRows
		p.batch.Set(k, x, w.Cols)
		return
	}
	p.bandRows = 0
	p.striping = split.Stripe(w.Rows, w.Rows, w.stride(), sliceBytes)
}

// Forget drops the references to the caller's memory.
func (p *Product) Forget() {
	p.w = Matrix{}
	p.y, p.x = nil, nil
}

// Tasks returns the number of tasks.
func (p *Product) Tasks() int {
	if p.bandRows > 0 {
		return split.CeilDiv(p.w.Rows/BatchRows*BatchRows, p.bandRows)
	}
	return p.striping.Slices()
}

// Multiply does one task. Different tasks may run at the same time.
func (p *Product) Multiply(task int) {
	if p.bandRows > 0 {
		p.multiplyBand(task)
		return
	}
	w := &p.w
	s := p.striping.Slice(task)
	for v := range p.vectors {
		y := p.y[v*w.Rows:][:w.Rows]
		x := p.x[v*w.Cols:][:w.Cols]
		if s.Count > 0 {
			DotRows(p.kernel, y[s.First:], w.Data[s.First*w.stride():], w.ElementBytes, x, s.Count, s.Apart)
		}
		for r := s.Leftover; r < w.Rows; r++ {
			DotRows(p.kernel, y[r:], w.Data[r*w.stride():], w.ElementBytes, x, 1, 0)
		}
	}
}

func (p *Product) multiplyBand(band int) {
	w := &p.w
	multiply := func(first, rows int) {
		p.batch.DotRows(p.y[first:], w.Rows, w.Data[first*w.stride():], w.ElementBytes, rows)
	}
	first := band * p.bandRows
	multiply(first, min(p.bandRows, (w.Rows-first)/BatchRows*BatchRows))
	if band == p.Tasks()-1 && w.Rows%BatchRows != 0 {
		multiply(w.Rows-BatchRows, BatchRows) // the rows left over, and some of this band's again
	}
}
