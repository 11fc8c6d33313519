package safetensors

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// u32 is the encoding of the words that MLX packs its codes into.
var u32 = &checkpoint.Encoding{Name: "U32", BlockLen: 1, BlockSize: 4, Decode: func(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = float32(binary.LittleEndian.Uint32(src[4*i:]))
	}
}}

// mlxTrits reads those words as trits, sixteen to a word.
var mlxTrits = &checkpoint.Encoding{
	Name: "MLX 2-bit", BlockLen: 4, BlockSize: 1, Ternary: true, Illegal: "MLX code 3",
	Decode: func(dst []float32, src []byte) {
		codes := checkpoint.TritCodes(1)
		checkpoint.DecodePairs(dst, src, &codes)
	},
}

// JoinMLX replaces each X.weight, X.scales and X.biases of a matrix that MLX
// has quantised to two bits with the matrix that they stand for.
func JoinMLX(tensors []checkpoint.Tensor) ([]checkpoint.Tensor, error) {
	parts := make(map[string]checkpoint.Tensor)
	for _, t := range tensors {
		if strings.HasSuffix(t.Name, ".scales") || strings.HasSuffix(t.Name, ".biases") {
			parts[t.Name] = t
		}
	}
	joined := make(map[string]bool)
	for i := range tensors {
		t := &tensors[i]
		if t.Values.Storage().Encoding != u32 {
			continue
		}
		module, isWeight := strings.CutSuffix(t.Name, ".weight")
		scales, biases := parts[module+".scales"], parts[module+".biases"]
		if !isWeight || scales.Values == nil || biases.Values == nil {
			return nil, t.Errorf(`unsupported dtype "U32": tritc reads that only as a 2-bit MLX matrix, with %q and %q`, module+".scales", module+".biases")
		}
		if err := joinMLX(t, scales, biases); err != nil {
			return nil, err
		}
		joined[scales.Name], joined[biases.Name] = true, true
	}
	return slices.DeleteFunc(tensors, func(t checkpoint.Tensor) bool { return joined[t.Name] }), nil
}

func joinMLX(t *checkpoint.Tensor, scales, biases checkpoint.Tensor) error {
	const perWord = 16
	if len(t.Shape) != 2 || t.Len() == 0 || t.Shape[1] > math.MaxInt32/perWord ||
		len(scales.Shape) != 2 || scales.Len() == 0 || !slices.Equal(scales.Shape, biases.Shape) ||
		scales.Shape[0] != t.Shape[0] || t.Shape[1]%scales.Shape[1] != 0 ||
		scales.Values.Storage().Encoding == u32 || biases.Values.Storage().Encoding == u32 {
		return t.Errorf("words of shape %v, scales of shape %v and biases of shape %v do not make a 2-bit MLX matrix", t.Shape, scales.Shape, biases.Shape)
	}
	trits := *t.Values.Storage()
	trits.Encoding = mlxTrits
	t.Shape = []int{t.Shape[0], perWord * t.Shape[1]}
	t.Values = &mlxMatrix{Stored: &trits, scales: scales, biases: biases, groupLen: int64(t.Shape[1] / scales.Shape[1])}
	return nil
}

// In an mlxMatrix, a weight is its code times its group's scale, plus the
// group's bias. That is a trit times the scale if the bias is minus the scale.
type mlxMatrix struct {
	*checkpoint.Stored
	scales, biases checkpoint.Tensor
	groupLen       int64
}

// Read implements checkpoint.Values.
func (m *mlxMatrix) Read(dst []float32, start int64, scratch *checkpoint.Scratch) error {
	first := start / m.groupLen
	count := (start+int64(len(dst))+m.groupLen-1)/m.groupLen - first
	scales, biases := make([]float32, count), make([]float32, count)
	for _, err := range [...]error{
		m.scales.Values.Read(scales, first, scratch), m.biases.Values.Read(biases, first, scratch), m.Stored.Read(dst, start, scratch),
	} {
		if err != nil {
			return err
		}
	}
	for g, scale := range scales {
		if !(math.Abs(float64(scale)) <= math.MaxFloat32) {
			return m.scales.Invalid(first+int64(g), scale)
		}
		if biases[g] != -scale {
			return m.biases.Errorf("the bias at %s is %v, not minus the scale %v, so the matrix is not ternary 2-bit MLX",
				m.biases.Position(first+int64(g)), biases[g], scale)
		}
		n := min(int64(len(dst)), m.groupLen-start%m.groupLen)
		for i := range dst[:n] {
			dst[i] *= scale
		}
		dst, start = dst[n:], start+n
	}
	return nil
}
