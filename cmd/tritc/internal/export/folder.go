package export

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// The ways in which transformers can hold a ternary projection.
const (
	asFloats      = ""              // scale times trit, for a model that does not round its activations
	autoBitLinear = "autobitlinear" // packed trits; the product and any bias are multiplied by weight_scale
	bitLinear     = "bitlinear"     // packed trits; the product is divided by weight_scale
)

// A folderPlan is how a model will be written for transformers.
type folderPlan struct {
	*source
	class    string
	floats   format // of every tensor that is not packed
	renames  *strings.Replacer
	outputs  []output
	unpacked []string // the projections that transformers must leave as they are
}

func (s *source) writeFolder(ctx context.Context, dir string) (Result, error) {
	p, err := s.planFolder()
	if err != nil {
		return Result{}, refusal{"transformers", err}
	}
	files, err := s.companions()
	if err != nil {
		return Result{}, err
	}
	if files["config.json"], err = p.configJSON(); err != nil {
		return Result{}, err
	}
	var result Result
	err = fillFolder(dir, func(temp string) error {
		for name, contents := range files {
			err := writeSynced(filepath.Join(temp, name), func(f *os.File) error {
				_, err := f.Write(contents)
				return err
			})
			if err != nil {
				return err
			}
		}
		return writeSynced(filepath.Join(temp, "model.safetensors"), func(f *os.File) (err error) {
			result, err = writeSafetensors(ctx, f, p.outputs)
			return err
		})
	})
	return result, err
}

func (s *source) planFolder() (*folderPlan, error) {
	c := s.config
	switch {
	case c.Rotation != nil:
		return nil, errors.New("it lacks the Hadamard rotation")
	case c.Name == "minicpm":
		return nil, errors.New("it runs MiniCPM only with the Python code in the model's own repository")
	case c.Name == "maple":
		return nil, errors.New("it runs Maple only with the Python code in the model's own repository; export a .gguf file instead")
	case c.Experts.HasClamps():
		return nil, errors.New("it has no swiglu_clamp")
	case c.Delta.ValueHeads > 0 && (c.GainOffset != 1 || c.Delta.ValueOrder != arch.Grouped || c.Delta.OutOrder != arch.Grouped):
		return nil, errors.New("this Qwen3.5 model came from GGUF, and its gains and decay rates have no exact form in transformers")
	}
	p := &folderPlan{source: s, class: s.linearClass(), floats: formatF32, renames: s.transformersNames()}
	// Beside an autobitlinear layer, transformers casts no tensor to the type that
	// the user asks for. So that model is stored in the one type that is always exact.
	if p.class != autoBitLinear {
		p.floats = narrowest(s.tensors...)
	}
	for _, t := range s.tensors {
		if err := p.add(t); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.name, err)
		}
	}
	if s.draft != nil {
		s.notef("the draft block is left out, since transformers does not run it")
	}
	s.noteRounding("the reciprocals that bitlinear layers store")
	// Wider types go first, which keeps every tensor aligned.
	slices.SortStableFunc(p.outputs, func(a, b output) int { return b.format.rowSize(1) - a.format.rowSize(1) })
	return p, nil
}

// linearClass keeps the class that the model came with, where that can hold it.
func (s *source) linearClass() string {
	c, class := s.config, autoBitLinear
	if q := c.Quantization; q.IsBitNet() && q.LinearClass != autoBitLinear {
		class = bitLinear
	} else if !q.IsBitNet() && c.Name != "bitnet" && c.AttentionSubNorm == "" && !s.hasInputNorms() {
		return asFloats
	}
	packable := false
	for _, t := range s.tensors {
		if t.ternary == nil || !t.isProjection() {
			continue
		}
		if t.ternary.Scales() != nil {
			return asFloats
		}
		if packable = true; s.find(arch.Bias(t.module())) != nil && !c.ScalesBias() {
			class = bitLinear
		}
	}
	if !packable {
		return asFloats
	}
	return class
}

func (s *source) hasInputNorms() bool {
	query := arch.Layer(0) + arch.Query
	return s.find(arch.Weight(query+arch.InputNorm)) != nil || s.find(arch.Weight(query+arch.EmbedderInputNorm)) != nil
}

// transformersNames renames the norms of models that came with Python code of
// their own, to those of the same norms in transformers.
func (s *source) transformersNames() *strings.Replacer {
	pairs := []string{"_proj" + arch.EmbedderInputNorm + ".", "_proj" + arch.InputNorm + "."}
	if c := s.config; c.AttentionSubNorm != "" {
		pairs = append(pairs, c.AttentionSubNorm, "self_attn.attn_sub_norm", c.FFNSubNorm, "mlp.ffn_sub_norm")
	}
	return strings.NewReplacer(pairs...)
}

func (p *folderPlan) add(t *tensor) error {
	o := output{p.renames.Replace(t.name), t.shape, p.floats, t.row}
	if err := p.checkBias(t); err != nil && p.class != autoBitLinear {
		return err
	}
	if p.class != asFloats && t.ternary != nil && t.isProjection() {
		return p.addPacked(o, t)
	}
	if t.isProjection() {
		if p.find(arch.Weight(t.module()+arch.InputNorm)) != nil || p.find(arch.Weight(t.module()+arch.EmbedderInputNorm)) != nil {
			return errors.New("it has a norm of its own, which only a packed projection can have there")
		}
		p.unpacked = append(p.unpacked, t.module())
	}
	p.outputs = append(p.outputs, o)
	return nil
}

func (p *folderPlan) addPacked(o output, t *tensor) error {
	trits := t.ternary.Trits()
	scale, quarter := trits.Scale(), trits.Rows()/4
	if p.class == bitLinear {
		var exact bool
		if scale, exact = divisorFor(scale); !exact {
			p.rounded.add(t.name, math.Abs(1/float64(scale)/float64(trits.Scale())-1))
		}
	}
	row := make([]int8, trits.Cols())
	addRow := func(dst []float32, r int, offset int8, factor float32) error {
		err := trits.Row(row, r)
		for c, trit := range row {
			dst[c] += factor * float32(trit+offset)
		}
		return err
	}
	switch {
	case trits.Rows()%4 == 0: // a byte has the codes of four rows that lie a quarter of the matrix apart
		o.shape, o.format = []int{quarter, trits.Cols()}, formatU8
		o.row = func(dst []float32, r int) error {
			clear(dst)
			return errors.Join(addRow(dst, r, 1, 1), addRow(dst, r+quarter, 1, 4), addRow(dst, r+2*quarter, 1, 16), addRow(dst, r+3*quarter, 1, 64))
		}
	case p.class == autoBitLinear: // which also takes its trits as floats
		o.row = func(dst []float32, r int) error {
			clear(dst)
			return addRow(dst, r, 0, 1)
		}
	default:
		return fmt.Errorf("a bitlinear layer packs rows in fours, and it has %d", trits.Rows())
	}
	scaleFormat := formatF32
	if p.floats.holds(scale) {
		scaleFormat = p.floats
	}
	p.outputs = append(p.outputs, o, vector(o.name+"_scale", scaleFormat, scale))
	return nil
}

// divisorFor returns a number whose float32 reciprocal is scale, if there is one.
// Several may be, and the model's own was probably BF16.
func divisorFor(scale float32) (divisor float32, exact bool) {
	nearest := 1 / scale
	for _, d := range []float32{bf16.ToFloat32(bf16.FromFloat32(nearest)), nearest, math.Nextafter32(nearest, 0), math.Nextafter32(nearest, math.MaxFloat32)} {
		if 1/d == scale {
			return d, true
		}
	}
	return nearest, false
}

// configJSON returns the model's config, with what the plan changes.
func (p *folderPlan) configJSON() ([]byte, error) {
	keys, err := members(p.file.Config())
	if err != nil {
		return nil, err
	}
	c := p.config
	// The Python files that auto_map names do not come along.
	for _, key := range []string{"quantization_config", "torch_dtype", "auto_map", "weight_bits", "input_bits"} {
		delete(keys, key)
	}
	keys["dtype"] = p.floats.torchName()
	if slices.ContainsFunc(p.outputs, func(o output) bool { return o.format == formatF32 }) {
		keys["dtype"] = formatF32.torchName()
	}
	if c.Tied && p.find(arch.Weight(arch.Head)) != nil { // the stored head is the one in use
		keys["tie_word_embeddings"] = false
	}
	if c.ModelType == "" {
		keys["model_type"] = c.Name
	}
	if c.AttentionSubNorm != "" && c.Name != "bitnet" {
		// As a Llama it would lose its sub-norms. BitNet has other defaults, so these are spelled out.
		keys["model_type"], keys["architectures"] = "bitnet", []string{"BitNetForCausalLM"}
		keys["hidden_act"], keys["rms_norm_eps"], keys["rope_theta"] = c.Activation, c.Eps, c.Rope.Theta
	}
	if p.class != asFloats {
		quantization := map[string]any{
			"quant_method": "bitnet", "linear_class": p.class, "quantization_mode": "offline",
			"modules_to_not_convert": append(p.unpacked, arch.Head),
		}
		if c.Quantization.Norms {
			quantization["use_rms_norm"], quantization["rms_norm_eps"] = true, c.Quantization.NormEpsilon()
		} else if p.hasInputNorms() {
			quantization["use_rms_norm"], quantization["rms_norm_eps"] = true, c.Eps
		}
		keys["quantization_config"] = quantization
	}
	return marshalMembers(keys)
}

// companions returns the tokenizer's files.
func (s *source) companions() (map[string][]byte, error) {
	files := map[string][]byte{}
	if s.tokenizerFiles == nil {
		return files, nil
	}
	for _, name := range bundle.FileNames() {
		if contents, err := fs.ReadFile(s.tokenizerFiles, name); err == nil {
			files[name] = contents
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

func writeSafetensors(ctx context.Context, file io.Writer, outputs []output) (Result, error) {
	w := bufio.NewWriterSize(file, 1<<20)
	header := safetensorsHeader(outputs)
	_, _ = w.Write(header) // the writer keeps its first error
	e := newEncoder(ctx, outputs)
	for _, o := range outputs {
		if err := e.write(w, o); err != nil {
			return Result{}, err
		}
	}
	return Result{Tensors: len(outputs), Size: int64(len(header)) + e.total}, w.Flush()
}

func safetensorsHeader(outputs []output) []byte {
	entries, offset := map[string]any{"__metadata__": map[string]string{"format": "pt"}}, int64(0)
	for _, o := range outputs {
		entries[o.name] = map[string]any{"dtype": o.format.name(), "shape": o.shape, "data_offsets": []int64{offset, offset + o.size()}}
		offset += o.size()
	}
	text, _ := json.Marshal(entries) // strings and integers always encode
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
}

// fillFolder has fill write into a temporary folder, which then becomes dir.
func fillFolder(dir string, fill func(temp string) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	exists := err == nil
	if entries, err := os.ReadDir(dir); exists && (err != nil || !info.IsDir() || len(entries) > 0) {
		return fmt.Errorf("%s: it exists already; name a new or empty folder", dir)
	}
	temp := filepath.Join(filepath.Dir(dir), fmt.Sprintf(".trit-%016x.tmp", rand.Uint64()))
	if err := os.Mkdir(temp, 0o777); err != nil {
		return &fs.PathError{Op: "create", Path: dir, Err: errors.Unwrap(err)}
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := fill(temp); err != nil {
		return err
	}
	if exists {
		if err := cmp.Or(os.Chmod(temp, info.Mode().Perm()), os.Remove(dir)); err != nil {
			return err
		}
	}
	return os.Rename(temp, dir)
}

func writeSynced(path string, write func(*os.File) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(write(f), f.Sync(), f.Close())
}
