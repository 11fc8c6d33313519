package tritfmt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A Grouped is a ternary matrix whose rows are cut into equal groups of
// columns, each with a scale of its own. It never changes, so goroutines may
// share it. It is valid until its [File] is closed.
//
// Its products take floats, and round them to int8 with one scale for each 32
// columns. That suits models trained with float activations.
type Grouped struct {
	trits   *Matrix
	stored  *Dense // nil for a single scale
	weights ternary.Grouped
}

// The two tensors of a matrix with scale groups are named for it, with these endings.
const (
	tritsSuffix  = ".trits"
	scalesSuffix = ".scales"
)

// Grouped returns a view of the matrix that is stored as name+".trits" and
// name+".scales", valid until Close. It reads the scales, and refuses any that
// are missing, misshapen, negative or not finite.
//
// name may also be a plain ternary tensor. Each row is then one group, with the
// tensor's scale. The error matches [ErrNoTensor] only if none of the three exists.
func (f *File) Grouped(name string) (*Grouped, error) {
	hasPlain := f.header.byName[name] != nil
	hasTrits := f.header.byName[name+tritsSuffix] != nil
	hasScales := f.header.byName[name+scalesSuffix] != nil
	var problem error
	switch {
	case !hasTrits && (hasPlain || !hasScales):
		return f.singleScale(name)
	case hasPlain:
		problem = fmt.Errorf("is stored twice, also as %q", name+tritsSuffix)
	case !hasTrits:
		problem = fmt.Errorf("has scales, but %q is missing", name+tritsSuffix)
	case !hasScales:
		problem = fmt.Errorf("has trits, but %q is missing", name+scalesSuffix)
	default:
		return f.scaleGroups(name)
	}
	return nil, f.named(inTensor(name, problem))
}

func (f *File) singleScale(name string) (*Grouped, error) {
	m, err := f.Matrix(name)
	if err != nil {
		return nil, err
	}
	one := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+ternary.ScaleWindowBytes), math.Float32bits(m.scale))
	return newGrouped(m, nil, ternary.Scales{Data: one, Size: len(one)}, m.cols), nil
}

func (f *File) scaleGroups(name string) (*Grouped, error) {
	m, err := f.Matrix(name + tritsSuffix)
	if err != nil {
		return nil, err
	}
	if m.scale != 1 {
		return nil, f.named(inTensor(m.name, fmt.Errorf("has scale %v; with scale groups it must be 1", m.scale)))
	}
	d, err := f.Dense(name + scalesSuffix)
	if err != nil {
		return nil, err
	}
	scales, err := f.checkedScales(d, m)
	if err != nil {
		return nil, f.named(inTensor(d.name, err))
	}
	return newGrouped(m, d, scales, m.cols/d.cols), nil
}

// checkedScales returns the scales that d stores for m, if they are valid.
func (f *File) checkedScales(d *Dense, m *Matrix) (ternary.Scales, error) {
	r := f.header.byName[d.name]
	if err := checkScalesShape(r.shape(), m); err != nil {
		return ternary.Scales{}, err
	}
	scales := ternary.Scales{Data: f.payload()[r.offset:][:r.size], Size: d.dtype.elementBytes(), Stride: d.stride()}
	bytesAfter := uint64(len(f.payload())) - r.offset - r.size
	err := mmap.Guard(func() error {
		// The trits follow in a sorted file, so only an unusual one needs a copy.
		if bytesAfter < ternary.ScaleWindowBytes {
			scales.Data = append(make([]byte, 0, len(d.data)+ternary.ScaleWindowBytes), d.data...)
		}
		return scales.Check()
	})
	return scales, err
}

func checkScalesShape(shape []int, m *Matrix) error {
	if len(shape) != 2 || shape[0] != m.rows {
		return fmt.Errorf("has shape %v, want [%d, groups]", shape, m.rows)
	}
	switch groups := shape[1]; {
	case groups == 0:
		return errors.New("has no groups")
	case groups > 1 && (m.cols%groups != 0 || m.cols/groups%beatCols != 0):
		return fmt.Errorf("%d groups do not cut %d columns into equal multiples of %d", groups, m.cols, beatCols)
	}
	return nil
}

func newGrouped(trits *Matrix, stored *Dense, scales ternary.Scales, groupCols int) *Grouped {
	return &Grouped{trits: trits, stored: stored, weights: ternary.NewGrouped(trits.beats(), scales, groupCols)}
}

// Rows returns the number of rows, which is the length of a product.
func (g *Grouped) Rows() int { return g.trits.rows }

// Cols returns the number of columns, which is the length of an input vector.
func (g *Grouped) Cols() int { return g.trits.cols }

// GroupCols returns how many columns share a scale: Cols, or a multiple of 64 that divides it.
func (g *Grouped) GroupCols() int { return g.weights.GroupCols() }

// Trits returns the matrix without its groups' scales.
func (g *Grouped) Trits() *Matrix { return g.trits }

// Scales returns the scales, with a row for each row and a column for each
// group. It returns nil for a plain ternary tensor, whose one scale is that of Trits.
func (g *Grouped) Scales() *Dense { return g.stored }

// Row sets dst, which must have length Cols, to the weights of row r: each trit
// times its group's scale. It returns a [*PlaneError] if the row is not valid.
func (g *Grouped) Row(dst []float32, r int) error {
	checkLen("dst", len(dst), g.Cols())
	beats, err := g.trits.checkedRow(r)
	if err != nil {
		return err
	}
	for col := 0; col < len(dst); col += beatCols {
		var buf [beatCols]int8
		trits := buf[:min(beatCols, len(dst)-col)]
		scale := g.weights.Scale(r, col)
		ternary.Unpack(trits, beats[col/colsPerByte:])
		for i, trit := range trits {
			dst[col+i] = float32(trit) * scale
		}
	}
	return nil
}

// Apply sets y to the product with x. x must have length Cols and y length
// Rows, and they must not overlap. If x holds a NaN or an infinity, all of y is
// NaN. It runs on the calling goroutine, and allocates nothing for rows of up
// to 32,768 columns. Like [Matrix.MatVec], it does not look for invalid planes.
func (g *Grouped) Apply(y, x []float32) {
	g.apply(cpu.Best(), y, x)
}

func (g *Grouped) apply(id cpu.Kernel, y, x []float32) {
	g.trits.checkVectors(len(x), len(y))
	g.weights.Apply(id, y, x)
}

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
	for i, p := range out {
		if p.W == nil {
			panicNoMatrix(i)
		}
		checkProduct(i, p.W.trits, out[0].W.Cols(), len(x), len(p.Y))
	}
	if e.grouped == nil {
		e.grouped = ternary.NewGroupedJob(ternary.NewKernel(e.kernel), e.pool.Workers(), e.run)
	}
	for _, p := range out {
		e.grouped.Add(&p.W.weights, p.Y)
	}
	e.grouped.Run(x)
}
