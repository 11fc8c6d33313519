package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// Options change what a model computes.
type Options struct {
	// BlockActivations gives the input of a matrix with one scale the small blocks that
	// one with scale groups always has. Graphs that are trained in floats get them anyway.
	BlockActivations bool
}

// Load finds the model in f. It reads the gains and the scales, but no matrix.
func Load(f *tritfmt.File, o Options) (*Model, error) {
	c, err := arch.Parse(f.Config())
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	l := &loader{Model: &Model{Config: c}, file: f, rotated: map[string]bool{}}
	if err := l.index(); err != nil {
		return nil, err
	}
	l.Embedder = l.has(arch.Weight(arch.Layer(0) + arch.Query + arch.EmbedderInputNorm))
	l.blockActivations = o.BlockActivations || c.FloatInputs() && !l.Embedder

	l.loadEmbeddings()
	for i := 0; i < c.Layers && l.err == nil; i++ {
		l.layers = append(l.layers, l.layer(i))
	}
	l.finalNorm = l.norm(arch.FinalNorm, c.Hidden)
	l.loadHead()
	if err := cmp.Or(l.err, l.checkNoneLeft()); err != nil {
		return nil, err
	}
	return l.Model, nil
}

// A loader hands out each tensor once, by its canonical name, and keeps its first error.
type loader struct {
	*Model
	file             *tritfmt.File
	unused           map[string]tritfmt.Tensor
	rotated          map[string]bool // the matrices that have been given the rotation
	blockActivations bool
	err              error
}

func (l *loader) failf(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf(format, args...)
	}
}

func (l *loader) index() error {
	l.unused = map[string]tritfmt.Tensor{}
	for _, t := range l.file.Tensors() {
		name := arch.Canonical(t.Name)
		if other, twice := l.unused[name]; twice {
			return fmt.Errorf("tensors %q and %q are two names for one weight", other.Name, t.Name)
		}
		if !arch.Unused(name) && !strings.HasPrefix(name, bundle.Prefix) {
			l.unused[name] = t
		}
	}
	return nil
}

func (l *loader) has(name string) bool {
	_, ok := l.unused[name]
	return ok
}

func (l *loader) hasMatrix(module string) bool {
	return l.has(arch.Weight(module)) || l.has(arch.Weight(module)+arch.TritsOf)
}

func (l *loader) loadEmbeddings() {
	module := arch.Embeddings
	if l.Tied && !l.hasMatrix(module) && l.hasMatrix(arch.Head) { // tied weights are saved under either name
		module = arch.Head
	}
	l.embeddings = l.matrix(module, l.Vocab, l.Hidden, true)
	if l.Rotation != nil && l.Rotation.Embeddings {
		l.rotate(&l.embeddings, module)
	}
}

// loadHead prefers a stored head to tie_word_embeddings, as transformers does.
func (l *loader) loadHead() {
	headless := l.Embedder || len(l.Architectures) > 0 && strings.HasSuffix(l.Architectures[0], "Model")
	switch {
	case l.hasMatrix(arch.Head) || !l.Tied && !headless:
		head := l.matrix(arch.Head, l.Vocab, l.Hidden, true)
		l.rotateIfListed(&head, arch.Head)
		l.head = &head
	case !l.Tied:
	case l.Rotation != nil && l.Rotation.Embeddings && !l.Rotation.TiedHead:
		l.failf("hadamard: the embeddings are rotated and are also the head, but tied_output is not set")
	default:
		l.head, l.rotated[arch.Weight(arch.Head)] = &l.embeddings, l.embeddings.block != 0
	}
}

func (l *loader) layer(i int) layer {
	prefix := arch.Layer(i)
	y := layer{mixerNorm: l.norm(prefix+arch.MixerNorm, l.Hidden)}
	if l.Delta.Recurrent(i) {
		y.mixer = l.deltaNet(prefix)
	} else {
		y.mixer = l.attention(prefix)
	}
	y.ffnNorm = l.norm(prefix+arch.FFNNorm, l.Hidden)
	y.gateUp = [2]linear{l.projection(prefix+arch.Gate, l.FFN, l.Hidden, l.MLPBias), l.projection(prefix+arch.Up, l.FFN, l.Hidden, l.MLPBias)}
	if l.FFNSubNorm != "" {
		y.ffnSubNorm = l.norm(prefix+l.FFNSubNorm, l.FFN)
	}
	y.down = l.projection(prefix+arch.Down, l.Hidden, l.FFN, l.MLPBias)
	return y
}

// take returns the stored name of a tensor that has the given shape, or "" after any error.
func (l *loader) take(name string, shape ...int) string {
	t, ok := l.unused[name]
	delete(l.unused, name)
	switch {
	case !ok:
		l.failf("tensor %q is missing", name)
	case !slices.Equal(t.Shape, shape):
		l.failf("tensor %q has shape %v, but the config calls for %v", t.Name, t.Shape, shape)
	}
	if l.err != nil {
		return ""
	}
	return t.Name
}

// floats returns a copy of a dense tensor.
func (l *loader) floats(name string, shape ...int) []float32 {
	var d *tritfmt.Dense
	if stored := l.take(name, shape...); stored != "" {
		d, l.err = l.file.Dense(stored)
	}
	if l.err != nil {
		return nil
	}
	values := make([]float32, d.Rows()*d.Cols())
	for r := range d.Rows() {
		d.Row(values[r*d.Cols():][:d.Cols()], r)
	}
	return values
}

func (l *loader) norm(module string, size int) norm {
	gain := l.floats(arch.Weight(module), size)
	if l.GainOffset != 0 {
		for i := range gain {
			gain[i] += l.GainOffset
		}
	}
	return norm{gain, l.Eps}
}

// matrix returns a module's weight, however that is stored.
func (l *loader) matrix(module string, rows, cols int, blockActivations bool) linear {
	p, name := linear{rows: rows, cols: cols}, arch.Weight(module)
	grouped := !l.has(name) && l.has(name+arch.TritsOf)
	if grouped {
		delete(l.unused, name+arch.ScalesOf) // the view checks them
		name += arch.TritsOf
	}
	ternary := l.unused[name].Type == tritfmt.Trit
	switch stored := l.take(name, rows, cols); {
	case stored == "":
	case grouped || ternary && blockActivations:
		if p.grouped, l.err = l.file.Grouped(strings.TrimSuffix(stored, arch.TritsOf)); l.err == nil {
			l.matrices = append(l.matrices, p.grouped.Trits())
		}
	case ternary:
		p.ternary, l.err = l.file.Matrix(stored)
		l.matrices = append(l.matrices, p.ternary)
	default:
		p.dense, l.err = l.file.Dense(stored)
	}
	return p
}

// projection returns a matrix of a layer, with the norm, the rotation and the bias that belong to it.
func (l *loader) projection(module string, rows, cols int, mayHaveBias bool) linear {
	p := l.matrix(module, rows, cols, l.blockActivations)
	l.rotateIfListed(&p, module)
	// A projection that transformers left unquantised has no norm, and one that we kept dense has.
	switch name := arch.Weight(module + arch.InputNorm); {
	case l.Embedder:
		p.norm = l.norm(module+arch.EmbedderInputNorm, cols)
	case l.Quantization.Norms && (p.dense == nil || l.has(name)):
		p.norm = norm{l.floats(name, cols), l.Quantization.NormEpsilon()}
	}
	if mayHaveBias && l.has(arch.Bias(module)) {
		p.bias = l.floats(arch.Bias(module), rows)
	}
	if p.bias != nil && p.dense == nil && l.ScalesBias() {
		for i := range p.bias {
			p.bias[i] *= l.matrices[len(l.matrices)-1].Scale()
		}
	}
	return p
}

func (l *loader) rotateIfListed(p *linear, module string) {
	if name := arch.Weight(module); l.Rotation != nil && l.Rotation.Matrices[name] {
		l.rotate(p, module)
		l.rotated[name] = true
	}
}

func (l *loader) rotate(p *linear, module string) {
	signs, err := l.Rotation.Signs(p.cols)
	if err != nil {
		l.failf("tensor %q: %w", arch.Weight(module), err)
	}
	p.rotation = rotation{l.Rotation.Block, signs}
}

// checkNoneLeft refuses a tensor that the graph has no place for: running without it would be another model.
func (l *loader) checkNoneLeft() error {
	if len(l.unused) > 0 {
		name := l.unused[slices.Min(slices.Collect(maps.Keys(l.unused)))].Name
		if strings.HasSuffix(name, arch.Bias("")) {
			return fmt.Errorf("tensor %q is a bias, but the config's attention_bias and mlp_bias do not call for it", name)
		}
		return fmt.Errorf("tensor %q has no place in the graph that the config describes", name)
	}
	if l.Rotation != nil {
		for _, name := range slices.Sorted(maps.Keys(l.Rotation.Matrices)) {
			if !l.rotated[name] && !arch.Unused(name) {
				return fmt.Errorf("hadamard: weight_names has %q, which is not one of the model's projections", name)
			}
		}
	}
	return nil
}
