// Package diff compares two .trit files.
package diff

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// A Kind says in what way two tensors of one name differ.
type Kind string

// The kinds of difference. A tensor has the first that applies.
const (
	OnlyInA Kind = "only_in_a"
	OnlyInB Kind = "only_in_b"
	Shape   Kind = "shape"
	Type    Kind = "type"    // ternary in one file and dense in the other
	Ternary Kind = "ternary" // the scales, the trits or both
	Grouped Kind = "grouped" // the weights, where either file has scale groups
	Bundled Kind = "bundled" // the contents of a tokenizer file
	Dense   Kind = "dense"   // the values, be they stored as F32 or as BF16
)

// A Difference describes a tensor that is not the same in both files.
type Difference struct {
	Kind Kind
	Name string
	A, B tritfmt.Tensor // zero in the file that lacks it; of a pair, the trits

	// For Ternary, Grouped and Dense:
	Changed, Values int64
	MaxError        float64 // the largest finite difference of Grouped or Dense values
}

// Tensors verifies both files, then calls visit for each tensor that differs,
// in name order. It returns the number of tensors that are the same. The two
// tensors of a matrix with scale groups count as one, under the matrix's name.
func Tensors(ctx context.Context, fileA, fileB *tritfmt.File, visit func(Difference)) (same int, err error) {
	a, restA, err := verified(ctx, fileA)
	if err != nil {
		return 0, err
	}
	b, restB, err := verified(ctx, fileB)
	if err != nil {
		return 0, err
	}
	for len(restA)+len(restB) > 0 {
		var d Difference
		switch {
		case len(restB) == 0 || len(restA) > 0 && nameOf(restA[0]) < nameOf(restB[0]):
			d, restA = Difference{Kind: OnlyInA, Name: nameOf(restA[0]), A: restA[0]}, restA[1:]
		case len(restA) == 0 || nameOf(restB[0]) < nameOf(restA[0]):
			d, restB = Difference{Kind: OnlyInB, Name: nameOf(restB[0]), B: restB[0]}, restB[1:]
		default:
			d, restA, restB = Difference{Name: nameOf(restA[0]), A: restA[0], B: restB[0]}, restA[1:], restB[1:]
			if err := errors.Join(d.compare(a, b), ctx.Err()); err != nil {
				return same, err
			}
		}
		if d.Kind == "" {
			same++
		} else {
			visit(d)
		}
	}
	return same, nil
}

// A side is one of the two files.
type side struct {
	*tritfmt.File
	bundled fs.FS // nil if it has no bundle, or none that can be read
}

// nameOf returns a tensor's name, or for the trits of a pair that of their matrix.
func nameOf(t tritfmt.Tensor) string {
	if weight, isHalf := arch.MatrixOf(t.Name); isHalf {
		return weight
	}
	return t.Name
}

// verified returns a file's tensors in order, without the scales of its pairs.
func verified(ctx context.Context, f *tritfmt.File) (side, []tritfmt.Tensor, error) {
	if _, err := f.Verify(ctx); err != nil {
		return side{}, nil, err
	}
	tensors := f.Tensors()
	for _, name := range arch.GroupedNames(tensors) {
		if _, err := f.Grouped(name); err != nil {
			return side{}, nil, err
		}
	}
	tensors = slices.DeleteFunc(tensors, func(t tritfmt.Tensor) bool { return t.Type != tritfmt.Trit && nameOf(t) != t.Name })
	slices.SortFunc(tensors, func(a, b tritfmt.Tensor) int { return strings.Compare(nameOf(a), nameOf(b)) })
	bundled, _ := bundle.Inside(f) // a broken bundle is compared as the tensors that it is
	return side{f, bundled}, tensors, nil
}

// compare sets d.Kind if the tensor differs.
func (d *Difference) compare(a, b side) error {
	switch file, isFile := strings.CutPrefix(d.Name, bundle.Prefix); {
	case isFile && a.bundled != nil && b.bundled != nil:
		x, errA := fs.ReadFile(a.bundled, file)
		y, errB := fs.ReadFile(b.bundled, file)
		if !bytes.Equal(x, y) {
			d.Kind = Bundled
		}
		return errors.Join(errA, errB)
	case !slices.Equal(d.A.Shape, d.B.Shape):
		d.Kind = Shape
	case (d.A.Type == tritfmt.Trit) != (d.B.Type == tritfmt.Trit):
		d.Kind = Type
	case d.A.Size == 0:
	case d.A.Name != d.Name || d.B.Name != d.Name:
		x, errA := a.Grouped(d.Name)
		y, errB := b.Grouped(d.Name)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		return d.compareGrouped(x, y)
	case d.A.Type == tritfmt.Trit:
		x, errA := a.Matrix(d.Name)
		y, errB := b.Matrix(d.Name)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		d.compareTernary(x, y)
	default:
		x, errA := a.Dense(d.Name)
		y, errB := b.Dense(d.Name)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		d.compareDense(x, y)
	}
	return nil
}

// compareGrouped compares weights, so the width of the groups makes no difference.
func (d *Difference) compareGrouped(a, b *tritfmt.Grouped) error {
	d.Values = int64(a.Rows()) * int64(a.Cols())
	if x, y := a.Scales(), b.Scales(); x != nil && y != nil && x.Type() == y.Type() &&
		bytes.Equal(x.Bytes(), y.Bytes()) && bytes.Equal(a.Trits().Bytes(), b.Trits().Bytes()) {
		return nil
	}
	xs, ys := make([]float32, a.Cols()), make([]float32, b.Cols())
	for r := range a.Rows() {
		if err := errors.Join(a.Row(xs, r), b.Row(ys, r)); err != nil {
			return err
		}
		d.compareValues(Grouped, xs, ys)
	}
	return nil
}

func (d *Difference) compareTernary(a, b *tritfmt.Matrix) {
	d.Values = int64(a.Rows()) * int64(a.Cols())
	word := binary.LittleEndian.Uint64
	for x, y := a.Bytes(), b.Bytes(); len(x) > 0; x, y = x[16:], y[16:] {
		d.Changed += int64(bits.OnesCount64((word(x) ^ word(y)) | (word(x[8:]) ^ word(y[8:]))))
	}
	if d.Changed > 0 || a.Scale() != b.Scale() {
		d.Kind = Ternary
	}
}

func (d *Difference) compareDense(a, b *tritfmt.Dense) {
	if a.Type() == b.Type() && bytes.Equal(a.Bytes(), b.Bytes()) {
		return
	}
	count := a.Rows() * a.Cols()
	d.Values = int64(count)
	step := min(count, 4096)
	xs, ys := make([]float32, step), make([]float32, step)
	for start := 0; start < count; start += step {
		n := min(step, count-start)
		decode(xs[:n], a, start)
		decode(ys[:n], b, start)
		d.compareValues(Dense, xs[:n], ys[:n])
	}
}

func (d *Difference) compareValues(kind Kind, xs, ys []float32) {
	for i, x := range xs {
		if x == ys[i] || math.Float32bits(x) == math.Float32bits(ys[i]) {
			continue
		}
		d.Kind = kind
		d.Changed++
		if gap := math.Abs(float64(x) - float64(ys[i])); gap <= math.MaxFloat64 {
			d.MaxError = max(d.MaxError, gap)
		}
	}
}

// decode reads values from index start on. Unlike Row, it needs no room for a whole row.
func decode(dst []float32, t *tritfmt.Dense, start int) {
	encoding := checkpoint.EncodingOf(t.Type())
	encoding.Decode(dst, t.Bytes()[start*encoding.BlockSize:])
}

// Configs reports whether two configs say the same, and if not, which of their
// keys differ. Spacing and the order of keys do not count. Configs that are not
// JSON objects are compared as bytes, and give no keys.
func Configs(a, b []byte) (same bool, keys []string) {
	if bytes.Equal(a, b) {
		return true, nil
	}
	x, errA := members(a)
	y, errB := members(b)
	if errA != nil || errB != nil {
		return false, nil
	}
	differing := maps.Clone(x)
	for key, value := range y {
		if other, both := x[key]; both && sameJSON(other, value) {
			delete(differing, key)
		} else {
			differing[key] = value
		}
	}
	return len(differing) == 0, slices.Sorted(maps.Keys(differing))
}

func members(config []byte) (map[string]json.RawMessage, error) {
	values := make(map[string]json.RawMessage)
	return values, checkpoint.Members(config, func(key string, value json.RawMessage) error {
		values[key] = value
		return nil
	})
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return bytes.Equal(a, b) || pyjson.Unmarshal(a, &x) == nil && pyjson.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
