package convert

import (
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/safetensors"
)

const scaleSuffix = "_scale"

var (
	// A projection of a ternary model has to be ternary.
	projectionName = regexp.MustCompile(`\.((q|k|v|o|gate|up|down)_proj|linear_attn\.(in_proj_qkv|in_proj_z|out_proj))\.weight$`)
	// These matrices are ternary in some such models, and dense in others.
	optionalName = regexp.MustCompile(`(^|\.)(embed_tokens|model\.word_embeddings|lm_head|linear_attn\.in_proj_[ab])\.weight$`)
)

// interpret sorts a model's tensors, folds each weight_scale into its matrix,
// and gives every tensor its form.
func (fam family) interpret(model *checkpoint.Model, opts *Options) error {
	slices.SortFunc(model.Tensors, func(a, b checkpoint.Tensor) int { return strings.Compare(a.Name, b.Name) })
	hasScales, err := fam.foldScales(model)
	if err != nil {
		return err
	}
	mixed := slices.ContainsFunc(model.Tensors, func(t checkpoint.Tensor) bool { return storedAsTrits(&t) })
	unused, unrounded := slices.Clone(opts.KeepDense), false
	for i := range model.Tensors {
		t := &model.Tensors[i]
		if len(t.Shape) == 0 {
			t.Shape = []int{1}
		}
		matches := func(pattern string) bool { return matchesGlob(pattern, t.Name) }
		unused = slices.DeleteFunc(unused, matches)
		projection, listed := projectionName.MatchString(t.Name), false
		optional := len(t.Shape) == 2 && t.Shape[1] >= beatCols && optionalName.MatchString(t.Name)
		if projection || optional {
			if listed, err = fam.leavesDense(t.Name); err != nil {
				return t.Errorf("%w", err)
			}
		}
		switch {
		case len(t.Shape) != 2 || t.Len() == 0 || slices.ContainsFunc(opts.KeepDense, matches):
			t.Form = checkpoint.Dense
			unrounded = unrounded || projection && !listed && fam.floats == checkpoint.Master && t.Len() > 0 && len(t.Shape) == 2
		case t.Form == checkpoint.Trits || t.Form == checkpoint.ScaledOrRounded || listed:
		case optional:
			t.Form = checkpoint.ScaledOrDense
		case !projection:
		case storedAsTrits(t):
			t.Form = checkpoint.Scaled
		case hasScales:
			return missingScale(t)
		case mixed && fam.floats == checkpoint.Scaled: // a quantiser left this one out
			t.Form = checkpoint.ScaledOrDense
		case fam.floats == checkpoint.Scaled && opts.Force:
			t.Form = checkpoint.ScaledOrMaster
		default:
			t.Form = fam.floats
		}
	}
	if unrounded {
		model.Warnf("--keep-dense leaves master weights as they are, but the model was trained to run with them rounded, so it will be harmed")
	}
	for _, pattern := range unused {
		model.Warnf("--keep-dense %q matches no tensor", pattern)
	}
	return nil
}

// leavesDense reports whether modules_to_not_convert covers a tensor, under its own name or the one that transformers loads it by.
func (fam family) leavesDense(name string) (bool, error) {
	listed, err := fam.dense.covers(strings.TrimSuffix(name, ".weight"))
	if canonical := arch.Canonical(name); !listed && err == nil && canonical != name {
		return fam.dense.covers(strings.TrimSuffix(canonical, ".weight"))
	}
	return listed, err
}

func storedAsTrits(t *checkpoint.Tensor) bool { return t.Values.Storage().Encoding.Ternary }

// matchesGlob matches a tensor's name, or that of its module.
func matchesGlob(pattern, name string) bool {
	whole, _ := path.Match(pattern, name) // a bad pattern matches nothing, which is reported
	module, _ := path.Match(pattern, strings.TrimSuffix(name, ".weight"))
	return whole || module
}

// foldScales turns each matrix with a weight_scale into trits and a scale, and
// drops the weight_scale. It reports whether there were any.
func (fam family) foldScales(model *checkpoint.Model) (bool, error) {
	scales := make(map[string]*checkpoint.Tensor)
	for i := range model.Tensors {
		if t := &model.Tensors[i]; strings.HasSuffix(t.Name, ".weight"+scaleSuffix) {
			scales[t.Name] = t
		}
	}
	folded := make(map[string]bool)
	for i := range model.Tensors {
		t := &model.Tensors[i]
		scale, packed := scales[t.Name+scaleSuffix], t.Values.Storage().Encoding == safetensors.U8
		if packed && scale == nil {
			return false, missingScale(t)
		}
		// Master weights are rounded afresh, whatever lies beside them.
		if scale == nil || !packed && fam.floats == checkpoint.Master {
			continue
		}
		if err := fam.applyScale(t, scale); err != nil {
			return false, err
		}
		if packed {
			if err := unpack(t); err != nil {
				return false, err
			}
		}
		folded[scale.Name] = true
	}
	model.Tensors = slices.DeleteFunc(model.Tensors, func(t checkpoint.Tensor) bool { return folded[t.Name] })
	return len(folded) > 0, nil
}

func missingScale(t *checkpoint.Tensor) error {
	if t.Values.Storage().Encoding == safetensors.U8 {
		return t.Errorf("it is packed U8, but its scale %q is missing; download the checkpoint again", t.Name+scaleSuffix)
	}
	return t.Errorf("its scale %q is missing; download the checkpoint again, or pass --keep-dense if it is not quantised", t.Name+scaleSuffix)
}

func (fam family) applyScale(t, scale *checkpoint.Tensor) error {
	if fam.scale == nil {
		return t.Errorf("it has a weight_scale, but nothing says whether that multiplies or divides: %s", fam.noScale)
	}
	if scale.Len() != 1 {
		return scale.Errorf("it has %d values, but a BitNet matrix has one scale", scale.Len())
	}
	var value [1]float32
	if err := scale.Values.Read(value[:], 0, new(checkpoint.Scratch)); err != nil {
		return err
	}
	t.Form, t.Scale = checkpoint.Trits, fam.scale(value[0])
	if !(t.Scale > 0 && t.Scale <= math.MaxFloat32) {
		return scale.Errorf("%v gives no finite, positive scale; the file is damaged: get a fresh copy", value[0])
	}
	return nil
}

// unpack presents a packed [R, cols] matrix as its 4R rows. Bits 2i and 2i+1
// of the bytes hold trit+1 for the i-th quarter of the rows.
func unpack(t *checkpoint.Tensor) error {
	if len(t.Shape) != 2 || t.Shape[0] > math.MaxInt32/4 {
		return t.Errorf("a packed matrix cannot have shape %v", t.Shape)
	}
	codes := checkpoint.TritCodes(1)
	var quarters [4]checkpoint.Stored
	for i := range quarters {
		quarters[i] = *t.Values.Storage()
		quarters[i].Encoding = &checkpoint.Encoding{
			Name: "packed U8", BlockLen: 1, BlockSize: 1, Ternary: true, Illegal: "packed code 3",
			Decode: func(dst []float32, src []byte) { checkpoint.DecodeField(dst, src, 2*i, &codes) },
		}
	}
	t.Values = checkpoint.Rearranged{
		RunLen: t.Len(),
		Locate: func(quarter int64) (*checkpoint.Stored, int64) { return &quarters[quarter], 0 },
	}
	t.Shape = []int{4 * t.Shape[0], t.Shape[1]}
	return nil
}
