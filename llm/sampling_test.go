package llm_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// The test applies OpenAI's formula to the logits itself.
func TestPenaltiesAndBias(t *testing.T) {
	m := trained(t, llm.Options{})
	r := llm.Request{Prompt: "She", MaxTokens: 40, IgnoreEnd: true}
	plain := generate(t, m, r)
	r.PresencePenalty, r.FrequencyPenalty = 1.5, 0.75
	r.LogitBias = map[int]float64{plain.IDs[0]: -100, plain.IDs[5]: 3}
	got := generate(t, m, r)

	counts := map[int]float64{}
	testkit.Check(t, m.Logits(t.Context(), slices.Concat(got.PromptIDs, got.IDs[:39]), func(position int, logits []float32) error {
		step := position - len(got.PromptIDs) + 1
		if step < 0 {
			return nil
		}
		scores := make([]float64, len(logits))
		for id, logit := range logits {
			scores[id] = float64(logit) + r.LogitBias[id] - counts[id]*r.FrequencyPenalty - min(counts[id], 1)*r.PresencePenalty
		}
		if want := slices.Index(scores, slices.Max(scores)); got.IDs[step] != want {
			t.Errorf("token %d is %d, want %d", step, got.IDs[step], want)
		}
		counts[got.IDs[step]]++
		return nil
	}))
}

func TestBadPenaltiesAndBias(t *testing.T) {
	m := trained(t, llm.Options{})
	for words, r := range map[string]llm.Request{
		"presence penalty":  {PresencePenalty: 2.5},
		"frequency penalty": {FrequencyPenalty: math.NaN()},
		"token id -1":       {LogitBias: map[int]float64{-1: 1}},
		"vocabulary":        {LogitBias: map[int]float64{m.Info().Vocab: 1}},
		"bias of token 7":   {LogitBias: map[int]float64{7: math.Inf(-1)}},
	} {
		r.Prompt = "She"
		_, err := m.Generate(t.Context(), r, nil)
		wantIs(t, err, llm.ErrRequest)
		testkit.WantError(t, err, words)
	}
}

func TestANaNFailsItsRequestAlone(t *testing.T) {
	const poisoned = 499
	file := modeltest.Edited(t, bundled(t, packed), func(p modeltest.Parts) {
		embeddings := p.Tensors["model.embed_tokens.weight"]
		head := embeddings
		head.Name, head.Data = "lm_head.weight", slices.Clone(embeddings.Data)
		p.Tensors[head.Name], p.Config["tie_word_embeddings"] = head, false
		binary.LittleEndian.PutUint32(embeddings.Data[4*poisoned*embeddings.Shape[1]:], 0x7fc00000)
	})
	sound := llm.Request{IDs: counting(0, 9), MaxTokens: 20, IgnoreEnd: true, LogitBias: map[int]float64{poisoned: -100}}
	want := alone(t, file, sound).IDs
	m := loaded(t, file, nil, llm.Options{})
	together(8, func(i int) {
		if i%2 == 0 {
			_, err := m.Generate(t.Context(), llm.Request{IDs: append(counting(0, 9+i), poisoned, 1, 2)}, nil)
			wantIs(t, err, llm.ErrNotFinite)
		} else if got := generate(t, m, sound).IDs; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	if got := generate(t, m, sound).IDs; !slices.Equal(got, want) || m.Err() != nil {
		t.Errorf("afterwards got %v and %v, want %v", got, m.Err(), want)
	}
}
