// Package checkpoint is the common ground of the checkpoint readers: it opens
// their files, reads their headers safely, and presents every stored tensor as
// float32 values that are decoded on demand.
package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Limits that every reader applies.
const (
	MaxTensors    = 1 << 20  // as many as a .trit file holds
	MaxConfigSize = 16 << 20 // likewise
)

// Files beside a checkpoint's weights that change what those mean, so a download must not leave them behind.
const (
	RotationFile      = "hadamard.json"         // of an MLX checkpoint
	ManifestFile      = "hadamard_packing.json" // the rotation of any other
	AdapterConfigFile = "adapter_config.json"
)

// Model is a checkpoint whose headers have been read.
type Model struct {
	Config    []byte
	Tensors   []Tensor
	Tokenizer map[string][]byte // the tokenizer's files, by name
	Warnings  []string          // what may be wrong with the result
	Notes     []string          // what was done on purpose
}

// Warnf adds a warning.
func (m *Model) Warnf(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// Skip drops the tensors whose names match, with a note that says what they are for.
func (m *Model) Skip(purpose string, match func(name string) bool) {
	before := len(m.Tensors)
	m.Tensors = slices.DeleteFunc(m.Tensors, func(t Tensor) bool { return match(t.Name) })
	if skipped := before - len(m.Tensors); skipped > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("skipped %d %s tensors, which tritc does not use", skipped, purpose))
	}
}

// Form says what a tensor's values are, and so how they become a .trit tensor.
type Form uint8

const (
	// Dense values stay floats.
	Dense Form = iota
	// Trits are -1, 0 and +1.
	Trits
	// Scaled values are a trit times a scale: the matrix's, or their group's.
	Scaled
	// Master values are training weights, which absmean rounds to trits.
	Master
	// ScaledOrMaster values are Scaled if they can be, else Master.
	ScaledOrMaster
	// ScaledOrDense values are Scaled if they can be, else Dense.
	ScaledOrDense
	// ScaledOrRounded values are Scaled if they can be, else Rounded.
	ScaledOrRounded
	// Rounded values are a draft block's, which become the sum of two ternary matrices.
	Rounded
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
	what, cause := fmt.Sprint(v), "the file is damaged: get a fresh copy"
	if encoding := t.Values.Storage().Encoding; encoding.Ternary && math.IsNaN(float64(v)) {
		what, cause = encoding.Illegal+", which is not a trit,", "the model is not ternary, or "+cause
	} else if encoding.Ternary {
		what = "a scale that is not finite"
	}
	return t.Errorf("%s at %s; %s", what, t.Position(index), cause)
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
