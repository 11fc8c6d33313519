package tritfmt

// A GroupedProduct is one matrix of a call to [Engine.MulGrouped], and the place
// for its results. Goroutines may share W, but not Y.
type GroupedProduct struct {
	W *Grouped
	Y []float32
}

// MulGrouped is [Grouped.Apply] on all workers, for one or more matrices of the
// same width and a batch laid out as in [Engine.Mul]. x is quantized once for
// all of them. A vector's results do not depend on the rest of the batch.
func (e *Engine) MulGrouped(x []float32, out ...GroupedProduct) {
	e.lock()
	defer e.mu.Unlock()
	if len(out) == 0 {
		return
	}
	vectors := 0
	for i, p := range out {
		if p.W == nil {
			panicNoMatrix(i)
		}
		vectors = checkProduct(i, p.W.trits, out[0].W.Cols(), len(x), len(p.Y))
	}
	cols := out[0].W.Cols()
	stride := ceilDiv(cols, beatCols) * preparedBeatBytes
	prepared := make([]int8, vectors*stride)
	e.pool.Run(vectors, func(_, v int) { prepareGeneric(prepared[v*stride:], x[v*cols:][:cols]) })
	for _, p := range out {
		w, y, rows := p.W, p.Y, p.W.Rows()
		e.pool.Run(ceilDiv(rows, bandRows), func(_, band int) {
			for v := range vectors {
				for r := band * bandRows; r < min(rows, (band+1)*bandRows); r++ {
					y[v*rows+r] = w.dotGeneric(r, prepared[v*stride:])
				}
			}
		})
	}
}
