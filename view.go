package tritfmt

import "fmt"

// A view is what Matrix and Dense have in common: rows of borrowed bytes.
type view struct {
	file       *File // nil if data is the view's own
	name       string
	data       []byte
	rows, cols int
}

func (f *File) view(r *record, rows int) view {
	end := r.offset + r.size
	return view{file: f, name: r.name, data: f.payload()[r.offset:end:end], rows: rows, cols: int(r.dims[r.rank-1])}
}

// checkOpen turns what would be a read of unmapped memory into a clear panic.
func (v *view) checkOpen() {
	if v.file != nil && v.file.closed.Load() {
		panic(fmt.Sprintf("tritfmt: tensor %q used after its file's Close", v.name))
	}
}

// checkVectors panics unless the view is open and x and y are its lengths.
func (v *view) checkVectors(x, y int) {
	v.checkOpen()
	checkLen("x", x, v.cols)
	checkLen("y", y, v.rows)
}

// checkBatch returns the number of vectors, given the lengths of x and y.
func (v *view) checkBatch(x, y int) (vectors int) {
	switch {
	case v.cols > 0:
		vectors = x / v.cols
	case v.rows > 0:
		vectors = y / v.rows
	}
	if x != vectors*v.cols {
		panic(fmt.Sprintf("tritfmt: x has length %d, want a multiple of %d", x, v.cols))
	}
	if want := int64(vectors) * int64(v.rows); int64(y) != want {
		panic(fmt.Sprintf("tritfmt: y has length %d, want %d", y, want))
	}
	return vectors
}

// checkLen panics unless the slice named by what has the wanted length.
func checkLen(what string, got, want int) {
	if got != want {
		panic(fmt.Sprintf("tritfmt: %s has length %d, want %d", what, got, want))
	}
}

// checkRow panics unless r is the index of a row.
func checkRow(r, rows int) {
	if r < 0 || r >= rows {
		panic(fmt.Sprintf("tritfmt: row %d is out of range for %d rows", r, rows))
	}
}
