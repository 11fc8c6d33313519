package tritfmt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A Grouped is a ternary matrix whose rows are cut into equal groups of
// columns, each with a scale of its own. It never changes, so goroutines may
// share it. It is valid until its [File] is closed.
//
// Its products take floats, and round them to int8 with one scale for each 32
// columns. That suits models trained with float activations.
type Grouped struct {
	trits     *Matrix
	stored    *Dense // nil for a single scale
	scales    scaleRows
	groupCols int
	guides    map[int][]int8 // for the assembly, by register width
}

// The two tensors of a matrix with scale groups are named for it, with these endings.
const tritsSuffix, scalesSuffix = ".trits", ".scales"

// Grouped returns a view of the matrix that is stored as name+".trits" and
// name+".scales", valid until Close. It reads the scales, and refuses any that
// are missing, misshapen, negative or not finite.
//
// name may also be a plain ternary tensor. Each row is then one group, with the
// tensor's scale. The error matches [ErrNoTensor] only if none of the three exists.
func (f *File) Grouped(name string) (*Grouped, error) {
	has := func(suffix string) bool { return f.header.byName[name+suffix] != nil }
	var problem error
	switch {
	case !has(tritsSuffix) && (has("") || !has(scalesSuffix)):
		return f.singleScale(name)
	case has(""):
		problem = fmt.Errorf("is stored twice, also as %q", name+tritsSuffix)
	case !has(tritsSuffix):
		problem = fmt.Errorf("has scales, but %q is missing", name+tritsSuffix)
	case !has(scalesSuffix):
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
	one := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+scaleWindowBytes), math.Float32bits(m.scale))
	return newGrouped(m, nil, scaleRows{data: one, size: len(one)}, m.cols), nil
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
	r, size := f.header.byName[d.name], d.dtype.elementBytes()
	scales := scaleRows{data: f.payload()[r.offset:][:r.size], size: size, stride: d.cols * size}
	if err = checkScalesShape(r.shape(), m); err == nil {
		err = mmap.Guard(func() error {
			// The trits follow in a sorted file, so only an unusual one needs a copy.
			if uint64(len(f.payload()))-r.offset-r.size < scaleWindowBytes {
				scales.data = append(make([]byte, 0, len(d.data)+scaleWindowBytes), d.data...)
			}
			return scales.check()
		})
	}
	if err != nil {
		return nil, f.named(inTensor(d.name, err))
	}
	return newGrouped(m, d, scales, m.cols/d.cols), nil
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

func newGrouped(trits *Matrix, stored *Dense, scales scaleRows, groupCols int) *Grouped {
	g := &Grouped{trits: trits, stored: stored, scales: scales, groupCols: groupCols, guides: map[int][]int8{}}
	for _, id := range cpu.Usable() {
		if k := newKernel(id); id != cpu.Generic && trits.rows > 0 && g.guides[k.width] == nil {
			g.guides[k.width] = k.newGuide(g)
		}
	}
	return g
}

// Rows returns the number of rows, which is the length of a product.
func (g *Grouped) Rows() int { return g.trits.rows }

// Cols returns the number of columns, which is the length of an input vector.
func (g *Grouped) Cols() int { return g.trits.cols }

// GroupCols returns how many columns share a scale: Cols, or a multiple of 64 that divides it.
func (g *Grouped) GroupCols() int { return g.groupCols }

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
		trits, scale := buf[:min(beatCols, len(dst)-col)], g.scales.at(r, col/g.groupCols)
		unpackRow(trits, beats[col/colsPerByte:])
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
	const stackCols = 32768
	var stack [stackCols/beatCols*preparedBeatBytes + cacheLine]int8
	k, buffer := newKernel(id), stack[:]
	chunks, chunkBytes := k.preparedChunks(len(x))
	if len(x) > stackCols {
		buffer = make([]int8, chunks*chunkBytes+cacheLine)
	}
	in := input{alignLine(buffer, chunks*chunkBytes), chunkBytes, chunks}
	k.prepare(in, x)
	if id == cpu.Generic {
		g.setRowsGeneric(y, 0, in.x)
		return
	}
	s := k.stripe(g.trits, maxSliceBytes)
	for i := range s.slices() {
		k.setGroupedSlice(y, g, in, s, i)
	}
}

// scaleRows is a matrix's scales as they are stored.
type scaleRows struct {
	data   []byte // its capacity has scaleWindowBytes more, which may be read
	size   int    // of one scale: 2 for BF16, 4 for F32
	stride int    // from row to row; 0 if the rows share one scale
}

func (s scaleRows) at(row, group int) float32 {
	b := s.data[row*s.stride+group*s.size:]
	if s.size == 2 {
		return bf16.ToFloat32(binary.LittleEndian.Uint16(b))
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(b))
}

// column sets dst to the scales of one group, for the rows from first on.
func (s scaleRows) column(dst []float32, first, group int) {
	data, stride := s.data[first*s.stride+group*s.size:], s.stride
	if s.size == 2 {
		for r := range dst {
			dst[r] = bf16.ToFloat32(binary.LittleEndian.Uint16(data[r*stride : r*stride+2]))
		}
		return
	}
	for r := range dst {
		dst[r] = math.Float32frombits(binary.LittleEndian.Uint32(data[r*stride : r*stride+4]))
	}
}

// check returns an error for the first scale that is negative or not finite.
func (s scaleRows) check() error {
	// Adding one to an exponent of all ones carries into the sign, so a look at
	// the signs clears eight bytes at once.
	signs, exponentOnes := uint64(0x80000000_80000000), uint64(0x00800000_00800000)
	if s.size == 2 {
		signs, exponentOnes = signs|signs>>16, exponentOnes|exponentOnes>>16
	}
	for start := 0; start < len(s.data); start += 8 {
		if rest := s.data[start:]; len(rest) >= 8 {
			if word := binary.LittleEndian.Uint64(rest); (word|(word+exponentOnes))&signs == 0 {
				continue
			}
		}
		for i := start; i < min(start+8, len(s.data)); i += s.size {
			row, group := i/s.stride, i%s.stride/s.size
			if scale := s.at(row, group); !(scale >= 0 && scale <= math.MaxFloat32) {
				return fmt.Errorf("row %d, group %d: the scale is %v, but must be finite and not negative", row, group, scale)
			}
		}
	}
	return nil
}
