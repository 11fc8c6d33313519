package llm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A draftModel is Options.Draft. Nothing watches its file, since its guesses can change no token.
// Its methods take nil for a model that has none.
type draftModel struct {
	file    *tritfmt.File
	weights *model.Model
}

func (m *Model) openDraft(o Options) error {
	if o.Draft == "" || o.NoDrafts {
		return nil
	}
	f, err := tritfmt.Open(o.Draft)
	if err != nil {
		return err
	}
	m.draft = &draftModel{file: f}
	m.draft.weights, err = model.Load(f, model.Options{BlockActivations: o.BlockActivations})
	if err == nil {
		err = m.checkDraft()
	}
	if err != nil {
		return regular.InFile(o.Draft, err)
	}
	return nil
}

func (m *Model) checkDraft() error {
	small := m.draft.weights
	if !small.HasHead() {
		return errors.New("it has no head, so it cannot guess tokens")
	}
	if small.Vocab != m.weights.Vocab {
		return fmt.Errorf("its vocabulary has %d tokens, and the model's has %d; they must be the same", small.Vocab, m.weights.Vocab)
	}
	if m.text.tokenizer == nil {
		return nil
	}
	files, err := bundle.Find(m.draft.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it needs none of its own
	} else if err != nil {
		return err
	}
	theirs, err := tokenizer.LoadFS(files)
	if err != nil {
		return err
	}
	return checkSameVocabulary(m.text.tokenizer, theirs)
}

// checkSameVocabulary passes over added tokens, which the models of one family often name or use differently.
func checkSameVocabulary(ours, draft *tokenizer.Tokenizer) error {
	added := map[int]bool{}
	for _, t := range []*tokenizer.Tokenizer{ours, draft} {
		for _, token := range t.AddedTokens() {
			added[token.ID] = true
		}
	}
	var want, got []byte
	for id := range min(ours.Size(), draft.Size()) {
		want = ours.AppendBytes(want[:0], id)
		got = draft.AppendBytes(got[:0], id)
		if !added[id] && !bytes.Equal(got, want) {
			return fmt.Errorf("its vocabulary is not the model's: token %d is %.40q, and must be %.40q", id, got, want)
		}
	}
	return nil
}

// fullContextBytes returns what the draft model remembers of the longest sequence that both models can have.
func (d *draftModel) fullContextBytes(cacheType kv.Type, context int) int64 {
	if d == nil {
		return 0
	}
	layout := d.weights.CacheLayout(cacheType)
	stateToGoBackTo := layout.Bytes(0)
	return layout.Bytes(min(context, d.weights.Context)) + stateToGoBackTo
}

// start puts the draft model on a runner's workers.
func (d *draftModel) start(workers *model.Runner, cacheType kv.Type, budget int64) (*scheduler.DraftModel, error) {
	if d == nil {
		return nil, nil
	}
	runner, err := workers.For(d.weights)
	if err != nil {
		return nil, err
	}
	cache := kv.New(d.weights.CacheLayout(cacheType), budget, d.weights.Context)
	return &scheduler.DraftModel{Weights: d.weights, Runner: runner, Cache: cache}, nil
}

func (d *draftModel) close() error {
	if d == nil {
		return nil
	}
	return d.file.Close()
}
