package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// A loader hands out each tensor once, by its canonical name, and keeps its first error.
type loader struct {
	*Model
	file             *tritfmt.File
	unused           map[string]tritfmt.Tensor
	rotated          map[string]bool // the matrices that have been given the rotation
	blockActivations bool
	scratch          []any
	err              error
}

// sharedScratch returns the model's one value of a type. Blocks run one after another, so those of
// a kind can share their scratch, which then stays in the CPU's caches.
func sharedScratch[Scratch any](l *loader) *Scratch {
	for _, candidate := range l.scratch {
		if scratch, ok := candidate.(*Scratch); ok {
			return scratch
		}
	}
	scratch := new(Scratch)
	l.scratch = append(l.scratch, scratch)
	return scratch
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
		isWeight := arch.IsDraft(name) || !arch.Unused(name) && !strings.HasPrefix(name, bundle.Prefix)
		if isWeight {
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
	stored := l.take(name, shape...)
	if stored == "" {
		return nil
	}
	d, err := l.file.Dense(stored)
	if err != nil {
		l.err = err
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

// find returns a module's weight, however that is stored, and reads none of it.
func (l *loader) find(module string, rows, cols int, blockActivations bool) weight {
	name := arch.Weight(module)
	storage := floats
	switch {
	case !l.has(name) && l.has(name+arch.TritsOf):
		storage = scaleGroups
		if !l.has(name + arch.ScalesOf) {
			l.failf("tensor %q is missing", name+arch.ScalesOf)
		}
		delete(l.unused, name+arch.ScalesOf) // the view checks them
		name += arch.TritsOf
	case l.unused[name].Type != tritfmt.Trit:
	case blockActivations:
		storage = scaleGroups
	default:
		storage = oneScale
	}
	stored := strings.TrimSuffix(l.take(name, rows, cols), arch.TritsOf)
	return weight{name: stored, rows: rows, cols: cols, storage: storage}
}

// open opens a weight, and leaves its planes for the runner to check.
func (l *loader) open(w *weight) {
	if l.err != nil {
		return
	}
	l.err = w.open(l.file)
	if l.err == nil && w.storage != floats {
		l.matrices = append(l.matrices, w.trits())
	}
}

// matrix returns a linear that is nothing but a module's weight.
func (l *loader) matrix(module string, rows, cols int) linear {
	p := linear{weight: l.find(module, rows, cols, true)}
	l.open(&p.weight)
	l.addFine(&p, module)
	return p
}

// addFine adds the second part of a draft block's matrix, if it is stored as two.
func (l *loader) addFine(p *linear, module string) {
	if arch.IsDraft(module) && l.hasMatrix(module+arch.Fine) {
		p.fine = linears{{weight: l.find(module+arch.Fine, p.rows, p.cols, true)}}
		l.open(&p.fine[0].weight)
	}
}

// findProjection returns a matrix of a layer, unopened, with the norm and the rotation that belong to it.
func (l *loader) findProjection(module string, rows, cols int) linear {
	p := linear{weight: l.find(module, rows, cols, l.blockActivations)}
	l.widest = max(l.widest, rows, cols)
	l.rotateIfListed(&p, module)
	// A projection that transformers left unquantised has no norm, and one that we kept dense has.
	switch name := arch.Weight(module + arch.InputNorm); {
	case l.Embedder:
		p.norm = l.norm(module+arch.EmbedderInputNorm, cols)
	case l.Quantization.Norms && (p.storage != floats || l.has(name)):
		p.norm = norm{l.floats(name, cols), l.Quantization.NormEpsilon()}
	}
	return p
}

// projection returns a matrix of a layer, ready for use.
func (l *loader) projection(module string, rows, cols int, mayHaveBias bool) linear {
	p := l.findProjection(module, rows, cols)
	l.open(&p.weight)
	l.addFine(&p, module)
	if mayHaveBias && l.has(arch.Bias(module)) {
		p.bias = l.floats(arch.Bias(module), rows)
	}
	if p.storage != floats && l.ScalesBias() {
		for i := range p.bias {
			p.bias[i] *= p.trits().Scale()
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
	p.hadamard = hadamard{l.Rotation.Block, signs}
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
