package ternary

// An Input is one vector in the form that the kernel multiplies.
type Input struct {
	X      []int8 // from its first chunk on
	Step   int    // bytes from one chunk to the next
	Chunks int
}

// Span returns n chunks from the given one on.
func (in Input) Span(chunk, n int) Input { return Input{in.X[chunk*in.Step:], in.Step, n} }

// Reorder writes x to dst in the kernel's order, padded with zeros, and returns its sum.
func (k *Kernel) Reorder(dst Input, x []int8) (sum int32) {
	for chunk := 0; len(x) > 0; {
		source := x
		n := min(len(x), SpanCols) / k.ChunkCols()
		if n == 0 {
			var last [maxChunkCols]int8
			copy(last[:], x)
			source, n = last[:], 1
		}
		sum += reorderChunks(k.ID, dst.X[chunk*dst.Step:][:(n-1)*dst.Step+k.ChunkCols()], dst.Step, source, n)
		chunk += n
		x = x[min(len(x), n*k.ChunkCols()):]
	}
	return sum
}

// Fill sets every element of y. The exact routines multiply with each weight plus
// one and add to y, so y starts as minus the sum of x.
func Fill(y []int32, value int32) {
	for i := range y {
		y[i] = value
	}
}
