// Package checkpoint is the common ground of the checkpoint readers: it opens
// their files, reads their headers safely, and presents every stored tensor as
// float32 values that are decoded on demand.
package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// Limits that every reader applies.
const (
	MaxTensors    = 1 << 20  // as many as a .trit file holds
	MaxConfigSize = 16 << 20 // likewise
)

// Model is a checkpoint whose headers have been read.
type Model struct {
	Config    []byte
	Tensors   []Tensor
	Tokenizer map[string][]byte // the tokenizer's files, by name
	Warnings  []string          // for the user
}

// Form says what a tensor's values are, and so how they become a .trit tensor.
type Form uint8

const (
	// Dense values stay floats.
	Dense Form = iota
	// Trits are -1, 0 and +1.
	Trits
	// Scaled values are one magnitude times a trit.
	Scaled
	// Master values are training weights, which absmean rounds to trits.
	Master
	// ScaledOrMaster values are Scaled if they have one magnitude, else Master.
	ScaledOrMaster
)

// Tensor is one tensor of a checkpoint. Its weights are Scale times Values.
type Tensor struct {
	Name   string
	Shape  []int // outermost first
	Form   Form
	Scale  float32
	Values Values
}

// Len returns the number of values.
func (t *Tensor) Len() int64 {
	n := int64(1)
	for _, d := range t.Shape {
		n *= int64(d)
	}
	return n
}

// StoredSize returns the number of bytes that the values take in the file.
func (t *Tensor) StoredSize() int64 { return t.Values.Storage().Encoding.Size(t.Len()) }

// Errorf returns an error that names the tensor and its file.
func (t *Tensor) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: tensor %q: %w", t.Values.Storage().File.Name, t.Name, fmt.Errorf(format, args...))
}

// Position describes where the value with a row-major index lies.
func (t *Tensor) Position(index int64) string {
	if len(t.Shape) != 2 {
		return fmt.Sprintf("index %d", index)
	}
	cols := int64(t.Shape[1])
	return fmt.Sprintf("row %d, column %d", index/cols, index%cols)
}

// Invalid returns the error for a value v that may not stand at index.
func (t *Tensor) Invalid(index int64, v float32) error {
	what := fmt.Sprint(v)
	if encoding := t.Values.Storage().Encoding; encoding.Ternary() && math.IsNaN(float64(v)) {
		what = encoding.Illegal
	}
	return t.Errorf("%s at %s; the file is damaged: get a fresh copy", what, t.Position(index))
}

// Shape checks dimensions that a file declares. It returns them with the
// number of values, which is small enough to multiply by any value's width.
func Shape(dims []uint64) (shape []int, count int64, err error) {
	const maxValues = 1 << 56
	shape = make([]int, len(dims))
	product := uint64(1)
	for i, d := range dims {
		hi, lo := bits.Mul64(product, d)
		if d > math.MaxInt32 || hi != 0 || lo > maxValues {
			return nil, 0, errors.New("the shape is too large")
		}
		shape[i], product = int(d), lo
	}
	return shape, int64(product), nil
}
