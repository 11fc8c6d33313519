package model

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/arch"
)

// A mixer is a block that looks at earlier tokens, and remembers these for later ones.
type mixer interface {
	// forward takes a row for each of the batch's tokens, and returns one for each that is needed.
	// The result lies in the block's scratch.
	forward(w *workers, x matrix, b batch) matrix
}

// A feedForward is a block that transforms each token on its own.
type feedForward interface {
	// forward returns a row for each row of x. The result lies in the block's scratch.
	forward(w *workers, x matrix) matrix
}

// A kind says which layers have one type of block, and loads it from the tensors under a layer's prefix.
type kind[Block any] struct {
	isIn func(c *arch.Config, layer int) bool
	load func(l *loader, prefix string, layer int) Block
}

// A layer has the first kind of each list that fits. A new kind is a file of its own, and a row here.
var (
	mixers = []kind[mixer]{
		{isRecurrent, loadDeltaNet},
		{anyLayer, loadAttention},
	}
	feedForwards = []kind[feedForward]{
		{hasExperts, loadMixture},
		{isReLU2, loadReLU2MLP},
		{anyLayer, loadMLP},
	}
)

func anyLayer(*arch.Config, int) bool { return true }

func loadBlock[Block any](l *loader, kinds []kind[Block], prefix string, layer int) Block {
	first := slices.IndexFunc(kinds, func(k kind[Block]) bool { return k.isIn(l.Config, layer) })
	return kinds[first].load(l, prefix, layer)
}

// A layer adds two blocks' results to the residual, one after the other.
type layer struct {
	mixerNorm       norm
	mixer           mixer
	feedForwardNorm norm
	feedForward     feedForward
	branchScale     float32
	*layerScratch
}

type layerScratch struct{ normed buffer }

func loadLayer(l *loader, prefix string, index int, mixers []kind[mixer]) *layer {
	return &layer{
		mixerNorm:       l.norm(prefix+arch.MixerNorm, l.Hidden),
		mixer:           loadBlock(l, mixers, prefix, index),
		feedForwardNorm: l.norm(prefix+arch.FFNNorm, l.Hidden),
		feedForward:     loadBlock(l, feedForwards, prefix, index),
		branchScale:     l.ResidualScale,
		layerScratch:    sharedScratch[layerScratch](l),
	}
}

// forward updates the residual x, and returns its rows for the tokens that are needed.
func (l *layer) forward(w *workers, x matrix, b batch) matrix {
	h := l.mixerNorm.apply(w, l.normed.like(x), x)
	mixed := l.mixer.forward(w, h, b)
	x = x.keep(b.needed)
	x.add(w, mixed, l.branchScale)

	h = l.feedForwardNorm.apply(w, l.normed.like(x), x)
	x.add(w, l.feedForward.forward(w, h), l.branchScale)
	return x
}
