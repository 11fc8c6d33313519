package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
)

// A ggufPlan is how a model will be written for llama.cpp.
type ggufPlan struct {
	*source
	metadata ggml.Metadata
	dialect  arch.Dialect
	outputs  []output

	asFloats int // ternary matrices that no ternary type can hold
}

func (s *source) writeGGUF(ctx context.Context, path string) (Result, error) {
	p := &ggufPlan{source: s}
	for _, step := range []func() error{p.chooseDialect, p.describeSizes, p.describeRope, p.describeHybrid, p.describeExperts, p.describeRotation, p.addTensors} {
		if err := step(); err != nil {
			return Result{}, refusal{"llama.cpp", err}
		}
	}
	if err := p.describeTokenizer(); err != nil {
		return Result{}, err
	}
	f, err := atomicfile.Create(path)
	if err != nil {
		return Result{}, err
	}
	defer f.Discard()
	e := newEncoder(ctx, p.outputs)
	tensors := make([]ggml.Tensor, len(p.outputs))
	for i, o := range p.outputs {
		write := func(w io.Writer) error { return e.write(w, o) }
		tensors[i] = ggml.Tensor{Name: o.name, Shape: o.shape, Type: o.format.Type, Size: o.size(), Write: write}
	}
	if err := ggml.Write(f, &p.metadata, tensors); err != nil {
		return Result{}, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return Result{}, err
	}
	return Result{Tensors: len(tensors), Size: size}, f.Commit()
}

func (p *ggufPlan) set(key string, value any) { p.metadata.Set(key, value) }

// setOwn adds a key of the architecture's own.
func (p *ggufPlan) setOwn(key string, value any) { p.set(p.dialect.Name+"."+key, value) }

// isLlama reports whether llama.cpp's graph is Llama's, which alone has every bias and tables of frequencies.
func (p *ggufPlan) isLlama() bool { return p.dialect.Name == "llama" || p.dialect.Name == "minicpm" }

func (p *ggufPlan) chooseDialect() error {
	c, name := p.config, p.config.Name
	switch hasHead := p.find(arch.Weight(arch.Head)) != nil; {
	case c.Activation != arch.SiLU:
		return fmt.Errorf("hidden_act is %s, and its graphs compute silu whatever the file says; export a folder for transformers instead", c.Activation)
	case p.hasInputNorms():
		return errors.New("it has no norm inside each projection; export a folder for transformers instead")
	case !hasHead && !c.Tied:
		return errors.New("the model has no head, and it would take the embeddings for one")
	case c.AttentionSubNorm != "" && hasHead:
		return errors.New("its bitnet graph always takes the embeddings as the head, and this model has a head of its own")
	case c.AttentionSubNorm != "" && c.Heads*c.HeadDim != c.Hidden:
		return errors.New("its bitnet graph needs num_attention_heads times head_dim to be hidden_size")
	case c.AttentionSubNorm != "":
		name = "bitnet"
	case name == "bitnet": // without the sub-norms
		name = "llama"
	case c.Delta.ValueHeads > 0:
		name = "qwen35"
	case name == "qwen3_moe":
		name = "qwen3moe"
	}
	var known bool
	if p.dialect, known = arch.FindDialect(name); !known {
		return fmt.Errorf("it has no %s graph", name)
	}
	p.set("general.architecture", name)
	return nil
}

func (p *ggufPlan) describeSizes() error {
	c := p.config
	context := c.Context
	if c.Rope.Type == "dynamic" {
		context = int(c.Rope.OriginalContext)
		p.notef("llama.cpp has no dynamic RoPE, so the context is cut to the %d tokens that do not need it", context)
	}
	p.setOwn("vocab_size", c.Vocab)
	p.setOwn("context_length", context)
	p.setOwn("embedding_length", c.Hidden)
	p.setOwn("feed_forward_length", c.FFN)
	if p.draft == nil {
		p.setOwn("block_count", c.Layers)
	} else {
		p.setOwn("block_count", c.Layers+1)
		p.setOwn("nextn_predict_layers", 1)
	}
	p.setOwn("attention.head_count", c.Heads)
	p.setOwn("attention.head_count_kv", c.KVHeads)
	p.setOwn("attention.key_length", c.HeadDim)
	p.setOwn("attention.value_length", c.HeadDim)
	p.setOwn("attention.layer_norm_rms_epsilon", c.Eps)
	switch p.dialect.Name {
	case "bitnet": // the name has been used for relu2 models too
		p.setOwn("hidden_activation", string(c.Activation))
	case "minicpm":
		p.setOwn("embedding_scale", c.EmbeddingScale)
		p.setOwn("residual_scale", c.ResidualScale)
		p.setOwn("logit_scale", c.LogitScale)
	}
	return nil
}

func (p *ggufPlan) describeRope() error {
	r := &p.config.Rope
	p.setOwn("rope.dimension_count", r.Dims)
	p.setOwn("rope.freq_base", float32(*r.Theta))
	switch {
	case r.Type == "default", r.Type == "dynamic":
	case r.Type == "linear":
		p.setOwn("rope.scaling.type", r.Type)
		p.setOwn("rope.scaling.factor", float32(r.Factor))
	case r.Type == "yarn":
		if r.BetaFast != 32 || r.BetaSlow != 1 || r.Truncate != nil && !*r.Truncate {
			return errors.New("it does not read YaRN's beta_fast, beta_slow or truncate from a file")
		}
		p.setOwn("rope.scaling.type", r.Type)
		p.setOwn("rope.scaling.factor", float32(r.Factor))
		p.setOwn("rope.scaling.original_context_length", int(r.OriginalContext))
		if beyondUsual := float32(r.Magnitude / (1 + float64(0.1*math.Log(r.Factor)))); beyondUsual != 1 {
			p.setOwn("rope.scaling.attn_factor", beyondUsual)
		}
	case r.Type == "llama3" && p.isLlama():
		plain, divisors := arch.Rope{Dims: r.Dims, Theta: r.Theta}, make([]float32, r.Dims/2)
		scaled := slices.Clone(divisors)
		plain.Frequencies(divisors, 0)
		r.Frequencies(scaled, 0)
		for j := range divisors {
			divisors[j] /= scaled[j]
		}
		p.outputs = append(p.outputs, vector("rope_freqs.weight", formatF32, divisors...))
	case r.Type == "longrope" && p.isLlama():
		p.setOwn("rope.scaling.type", r.Type)
		p.setOwn("rope.scaling.original_context_length", int(r.OriginalContext))
		p.setOwn("rope.scaling.attn_factor", float32(r.Magnitude))
		p.outputs = append(p.outputs, vector("rope_factors_short.weight", formatF32, r.ShortFactors...), vector("rope_factors_long.weight", formatF32, r.LongFactors...))
		if float64(p.config.Context) > r.OriginalContext && !slices.Equal(r.ShortFactors, r.LongFactors) {
			p.notef("llama.cpp takes LongRoPE's long factors even for a short text, unless its context is at most %v tokens", r.OriginalContext)
		}
	default:
		return fmt.Errorf("its %s graph has no RoPE of type %s", p.dialect.Name, r.Type)
	}
	return nil
}

func (p *ggufPlan) addTensors() error {
	for _, t := range slices.Concat(p.stacked(), p.draft) {
		if err := p.add(t); err != nil {
			return err
		}
	}
	p.noteRounding("F16")
	if p.asFloats > 0 {
		p.notef("%d ternary matrices are stored as floats, which is exact but larger: the ternary types need a width that is a multiple of 64, and scales in the range of F16", p.asFloats)
	}
	for _, recent := range []format{formatQ2, formatQ1} {
		if slices.ContainsFunc(p.outputs, func(o output) bool { return o.format == recent }) {
			p.notef("the type %s needs a recent llama.cpp, and ollama may refuse it", recent.Name())
		}
	}
	// The file's type, which only labels it, is that of its last projection.
	last := fmt.Sprintf("blk.%d.ffn_up", p.config.Layers-1)
	p.set("general.file_type", p.outputs[slices.IndexFunc(p.outputs, func(o output) bool { return strings.HasPrefix(o.name, last) })].format.FileType())
	p.set("general.quantization_version", 2)
	return nil
}

func (p *ggufPlan) add(t *tensor) error {
	o := output{t.name, t.shape, formatF32, t.row}
	sharing := t.sharing()
	if p.config.Delta.ValueHeads > 0 {
		var err error
		if o, sharing, err = p.hybridTensor(o, sharing); err != nil {
			return err
		}
	}
	module := o.name[:strings.LastIndexByte(o.name, '.')]
	if p.dialect.InterleavedQK && (strings.HasSuffix(module, arch.Query) || strings.HasSuffix(module, arch.Key)) {
		half := p.config.HeadDim / 2 // RoPE pairs j with j+half here, and 2j with 2j+1 there
		o = o.reordered(0, func(i int) int { return i - i%(2*half) + i%2*half + i%(2*half)/2 })
	}
	name, known := p.ggufName(o.name)
	if !known || strings.HasSuffix(t.name, arch.Bias("")) && !p.isLlama() {
		return fmt.Errorf("its %s graph has no place for tensor %q", p.dialect.Name, t.name)
	}
	o.name = name
	wantsF32 := len(t.shape) == 1 || strings.HasSuffix(module, arch.DeltaConvolution) || strings.HasSuffix(module, arch.Router)
	switch {
	case t.fine != nil: // its nine levels are among Q4_0's sixteen
		o.format = formatQ4
	case t.sharing() > 0:
		o.format = p.ternaryFormat(t, sharing)
	case !wantsF32:
		o.format = narrowest(t)
	}
	p.outputs = append(p.outputs, o)
	return p.checkBias(t)
}

func (p *ggufPlan) ggufName(name string) (string, bool) {
	if arch.IsDraft(name) {
		own, known := p.dialect.DraftToGGUF(name, p.config.Layers)
		return own, known && p.draft != nil
	}
	return p.dialect.ToGGUF(name)
}

// ternaryFormat returns the smallest type whose blocks each have one scale.
func (p *ggufPlan) ternaryFormat(t *tensor, sharing int) format {
	worst := 0.0
	inRange := t.allMagnitudes(func(scale float32) bool {
		if scale != 0 {
			worst = max(worst, math.Abs(float64(roundToHalf(scale))/float64(scale)-1))
		}
		return scale < halfOverflow && worst <= 0x1p-11 // half a unit in the last place
	})
	if !inRange || sharing%formatQ2.BlockLen() != 0 {
		p.asFloats++
		return narrowest(t)
	}
	p.rounded.add(t.name, worst)
	switch {
	case sharing%formatQ1.BlockLen() == 0 && isBinary(t):
		return formatQ1
	case sharing%formatTQ2.BlockLen() == 0:
		return formatTQ2
	}
	return formatQ2
}

// isBinary reports whether each block of Q1_0 would have either no zero or nothing else.
func isBinary(t *tensor) bool {
	whole := output{shape: t.shape}
	row := make([]float32, whole.cols())
	for r := range whole.rows() {
		if t.row(row, r) != nil {
			return false // writing it will say why
		}
		for block := range slices.Chunk(row, formatQ1.BlockLen()) {
			if slices.ContainsFunc(block, func(w float32) bool { return (w == 0) != (block[0] == 0) }) {
				return false
			}
		}
	}
	return true
}
