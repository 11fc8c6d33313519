package model

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// Options change what a model computes.
type Options struct {
	// BlockActivations gives the input of a matrix with one scale the small blocks that
	// one with scale groups always has. Graphs that are trained in floats get them anyway.
	BlockActivations bool

	// DraftBlock loads the model's own draft block, if it has one. That changes no logit, but adds to the cache's layout.
	DraftBlock bool
}

// Load finds the model in f. It reads the gains and the scales, but no matrix.
func Load(f *tritfmt.File, o Options) (*Model, error) {
	c, err := arch.Parse(f.Config())
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	m := &Model{
		Config:      c,
		rope:        rope{Rope: &c.Rope},
		cache:       kv.Layout{Heads: c.KVHeads, HeadDim: c.HeadDim},
		widest:      c.Hidden,
		batchTokens: usualBatchTokens,
	}
	l := &loader{Model: m, file: f, rotated: map[string]bool{}}
	if err := l.index(); err != nil {
		return nil, err
	}
	l.Embedder = l.has(arch.Weight(arch.Layer(0) + arch.Query + arch.EmbedderInputNorm))
	l.blockActivations = o.BlockActivations || c.FloatInputs() && !l.Embedder

	l.loadEmbeddings()
	for i := 0; i < c.Layers && l.err == nil; i++ {
		l.layers = append(l.layers, loadLayer(l, arch.Layer(i), i, mixers))
	}
	l.finalNorm = l.norm(arch.FinalNorm, c.Hidden)
	l.loadHead()
	if o.DraftBlock && c.MayDraft() && l.head != nil && l.hasMatrix(arch.DraftJoin) {
		l.draftBlock = loadDraftBlock(l)
	} else {
		maps.DeleteFunc(l.unused, func(name string, _ tritfmt.Tensor) bool { return arch.IsDraft(name) })
	}
	if err := cmp.Or(l.err, l.checkNoneLeft()); err != nil {
		return nil, err
	}
	return m, nil
}

func (l *loader) loadEmbeddings() {
	module := arch.Embeddings
	if l.Tied && !l.hasMatrix(module) && l.hasMatrix(arch.Head) { // tied weights are saved under either name
		module = arch.Head
	}
	l.embeddings = l.matrix(module, l.Vocab, l.Hidden)
	if l.Rotation != nil && l.Rotation.Embeddings {
		l.rotate(&l.embeddings, module)
	}
}

func (l *loader) storedHead(module string) *linear {
	head := l.matrix(module, l.Vocab, l.Hidden)
	l.rotateIfListed(&head, module)
	return &head
}

// loadHead prefers a stored head to tie_word_embeddings, as transformers does.
func (l *loader) loadHead() {
	headless := l.Embedder || len(l.Architectures) > 0 && strings.HasSuffix(l.Architectures[0], "Model")
	switch {
	case l.hasMatrix(arch.Head) || !l.Tied && !headless:
		l.head = l.storedHead(arch.Head)
	case !l.Tied: // an embedder needs none
	case l.Rotation != nil && l.Rotation.Embeddings && !l.Rotation.TiedHead:
		l.failf("hadamard: the embeddings are rotated and are also the head, but tied_output is not set")
	default:
		l.head = &l.embeddings
		l.rotated[arch.Weight(arch.Head)] = l.embeddings.hadamard.block != 0
	}
}
