package export

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// A source is a model that runs here, and so has every tensor that its config calls for.
type source struct {
	file           *tritfmt.File
	config         *arch.Config
	tensors        []*tensor // in the order of their names
	draft          []*tensor // those of the draft block
	tokenizerFiles fs.FS

	notes   []string
	rounded rounding
}

// A tensor is a weight under its canonical name, with its scales if it has any.
type tensor struct {
	name  string
	shape []int

	// One of these has its values.
	dense   *tritfmt.Dense
	ternary *tritfmt.Grouped
	experts []*tensor // one after another

	fine *tritfmt.Grouped // in a draft block, what is added to ternary
}

// A refusal says why a target cannot run a model.
type refusal struct {
	target string
	cause  error
}

func (r refusal) Error() string {
	return fmt.Sprintf("%s cannot run this model as it is: %v", r.target, r.cause)
}

func open(f *tritfmt.File, tokenizerFiles fs.FS) (*source, error) {
	m, err := model.Load(f, model.Options{})
	if err != nil {
		return nil, err
	}
	s := &source{file: f, config: m.Config, tokenizerFiles: tokenizerFiles}
	for _, stored := range f.Tensors() {
		name := strings.TrimSuffix(stored.Name, arch.TritsOf)
		t := &tensor{name: arch.Canonical(name), shape: stored.Shape}
		switch {
		case strings.HasPrefix(name, bundle.Prefix), strings.HasSuffix(name, arch.ScalesOf), arch.Unused(t.name) && !arch.IsDraft(t.name):
			continue
		case stored.Type == tritfmt.Trit:
			t.ternary, err = f.Grouped(name)
		default:
			t.dense, err = f.Dense(name)
		}
		if err != nil {
			return nil, err
		}
		s.tensors = append(s.tensors, t)
	}
	isEmbeddings := func(t *tensor) bool { return t.name == arch.Weight(arch.Embeddings) }
	if !slices.ContainsFunc(s.tensors, isEmbeddings) { // tied weights, saved as the head
		s.tensors[slices.IndexFunc(s.tensors, func(t *tensor) bool { return t.name == arch.Weight(arch.Head) })].name = arch.Weight(arch.Embeddings)
	}
	slices.SortFunc(s.tensors, func(a, b *tensor) int { return cmp.Compare(a.name, b.name) })
	s.separateDraft()
	return s, nil
}

// separateDraft takes the draft block out of the tensors, and keeps it if it is whole.
func (s *source) separateDraft() {
	for _, module := range s.config.DraftModules() {
		t := s.find(arch.Weight(module.Name))
		if t == nil && module.Optional {
			continue
		}
		if t == nil || !s.config.MayDraft() || !slices.Equal(t.shape, module.Shape) {
			s.draft = nil
			break
		}
		if fine := s.find(arch.Weight(module.Name + arch.Fine)); fine != nil && slices.Equal(fine.shape, t.shape) {
			t.fine = fine.ternary
		}
		s.draft = append(s.draft, t)
	}
	s.tensors = slices.DeleteFunc(s.tensors, func(t *tensor) bool { return arch.IsDraft(t.name) })
}

// find returns the tensor with a canonical name, or nil.
func (s *source) find(name string) *tensor {
	if i, ok := slices.BinarySearchFunc(s.tensors, name, func(t *tensor, name string) int { return cmp.Compare(t.name, name) }); ok {
		return s.tensors[i]
	}
	return nil
}

func (s *source) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// checkBias refuses a bias that the model multiplies by its projection's scale,
// for a target that would add it as it is.
func (s *source) checkBias(t *tensor) error {
	if t.ternary != nil && s.config.ScalesBias() && s.find(arch.Bias(t.module())) != nil {
		return fmt.Errorf("the bias of %q is multiplied by the scale, and would be added as it is", t.module())
	}
	return nil
}

// rounding sums up the scales that could not be stored exactly.
type rounding struct {
	matrices int
	worst    float64 // as a share of the scale
	worstIn  string
}

func (r *rounding) add(name string, change float64) {
	if change > 0 {
		r.matrices++
	}
	if change > r.worst {
		r.worst, r.worstIn = change, name
	}
}

func (s *source) noteRounding(to string) {
	if r := s.rounded; r.matrices > 0 {
		s.notef("the scales of %d matrices were rounded to %s, by at most %.2g%% (%s); the trits are exact", r.matrices, to, 100*r.worst, r.worstIn)
	}
}

func (t *tensor) module() string { return strings.TrimSuffix(t.name, arch.Weight("")) }

func (t *tensor) isProjection() bool {
	return len(t.shape) == 2 && strings.HasPrefix(t.name, "model.layers.")
}

// row sets dst to the weights of a row.
func (t *tensor) row(dst []float32, r int) error {
	switch {
	case t.experts != nil:
		return t.experts[r/t.shape[1]].row(dst, r%t.shape[1])
	case t.dense != nil:
		t.dense.Row(dst, r)
		return nil
	case t.fine == nil:
		return t.ternary.Row(dst, r)
	}
	fine := make([]float32, len(dst))
	err := cmp.Or(t.ternary.Row(dst, r), t.fine.Row(fine, r))
	for i, w := range fine {
		dst[i] += w
	}
	return err
}

// sharing returns how many columns in a row have one scale, or 0 if any of the tensor is dense.
func (t *tensor) sharing() int {
	if t.ternary != nil {
		return t.ternary.GroupCols()
	}
	sharing := 0
	for _, expert := range t.experts {
		if expert.ternary == nil {
			return 0
		}
		sharing = gcd(sharing, expert.sharing())
	}
	return sharing
}

// isBlank reports whether a ternary tensor is all zeros, whatever its scale.
func (t *tensor) isBlank() bool {
	return t.ternary != nil && !slices.ContainsFunc(t.ternary.Trits().Bytes(), func(b byte) bool { return b != 0 })
}

// allMagnitudes reports whether ok is true of a dense tensor's values, or of a ternary one's scales.
func (t *tensor) allMagnitudes(ok func(float32) bool) bool {
	if t.experts != nil {
		return !slices.ContainsFunc(t.experts, func(expert *tensor) bool { return !expert.isBlank() && !expert.allMagnitudes(ok) })
	}
	values := t.dense
	if t.ternary != nil {
		if values = t.ternary.Scales(); values == nil {
			return ok(t.ternary.Trits().Scale())
		}
	}
	row := make([]float32, values.Cols())
	for r := range values.Rows() {
		values.Row(row, r)
		for _, v := range row {
			if !ok(float32(math.Abs(float64(v)))) {
				return false
			}
		}
	}
	return true
}

// members returns the members of a config, each as the text that it had.
func members(object []byte) (map[string]any, error) {
	var raw map[string]json.RawMessage
	err := pyjson.Unmarshal(object, &raw)
	keys := map[string]any{}
	for key, value := range raw {
		keys[key] = value
	}
	return keys, err
}

// marshalMembers writes a config. Members that are still text stay as they are,
// since they may be Python's Infinity.
func marshalMembers(keys map[string]any) ([]byte, error) {
	var lines [][]byte
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		name, err := json.Marshal(key)
		value, isText := keys[key].(json.RawMessage)
		if !isText {
			value, err = json.MarshalIndent(keys[key], "  ", "  ")
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Appendf(nil, "  %s: %s", name, value))
	}
	return fmt.Appendf(nil, "{\n%s\n}\n", bytes.Join(lines, []byte(",\n"))), nil
}
