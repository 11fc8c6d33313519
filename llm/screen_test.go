package llm_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/llm"
)

// withLargeHead gives the trained model a head that is worth screening: its own rows twice over,
// so that every one of their logits is tied, and then noise.
func withLargeHead(t *testing.T, edit func(rows []byte)) []byte {
	return modeltest.Edited(t, demo.Model, func(p modeltest.Parts) {
		const name = "model.embed_tokens.weight"
		const screenedBytes = 16 << 20
		head := p.Tensors[name]
		data := bytes.Repeat(head.Data, 2)
		rng := rand.New(rand.NewPCG(1, 2))
		for len(data) < screenedBytes {
			data = binary.LittleEndian.AppendUint16(data, bf16.FromFloat32(rng.Float32()/32-1.0/64))
		}
		edit(data)
		head.Data, head.Shape = data, []int{len(data) / 2 / head.Shape[1], head.Shape[1]}
		p.Tensors[name], p.Config["vocab_size"] = head, head.Shape[0]
	})
}

// screening returns a model whose screen has been built.
func screening(t *testing.T, file []byte) *llm.Model {
	if len(tritfmt.Kernels()) == 1 {
		t.Skip("the generic kernel has no screen")
	}
	m := loaded(t, file, nil, llm.Options{})
	if _, _ = m.Generate(t.Context(), llm.Request{IDs: []int{0}, MaxTokens: 1}, nil); m.Stats().Preparing {
		t.Error("the screen was started for a first token")
	}
	_, _ = m.Generate(t.Context(), llm.Request{IDs: []int{0}, MaxTokens: 2, IgnoreEnd: true}, nil)
	await(m, func(s llm.Stats) bool { return !s.Preparing })
	return m
}

func wantSameTokens(t *testing.T, file []byte, requests []llm.Request) {
	m, full := screening(t, file), loaded(t, file, nil, llm.Options{NoScreen: true, NoDrafts: true})
	tokens := 0
	for pair := range slices.Chunk(requests, 2) {
		together(len(pair), func(i int) {
			if got, want := generate(t, m, pair[i]), generate(t, full, pair[i]); !slices.Equal(got.IDs, want.IDs) {
				t.Errorf("%+v: %v, want %v", pair[i], got.IDs, want.IDs)
			}
		})
		for _, r := range pair {
			tokens += r.MaxTokens
		}
	}
	if t.Logf("%d positions were screened for %d tokens", m.Stats().Screened, tokens); m.Stats().Screened < int64(tokens/2) || full.Stats().Screened != 0 {
		t.Fail()
	}
}

func varied(n, tokens int, prompt func(i int) string) (requests []llm.Request) {
	for i := range n {
		requests = append(requests, llm.Request{
			Prompt: prompt(i), MaxTokens: tokens, IgnoreEnd: true, Seed: uint64(i),
			Temperature: []float64{0, 0.7, 0.05, 1.5}[i%4], TopK: []int{40, 1, 7}[i%3], TopP: 0.95, RepeatPenalty: []float64{0, 1.3, 0, 0.7, 0}[i%5],
			PresencePenalty: []float64{0, 2, -1}[i/2%3], FrequencyPenalty: []float64{0, -0.5, 1}[i/3%3],
			LogitBias: []map[int]float64{nil, {600: 9, 1500: 8, 32: -100}}[i/4%2],
		})
	}
	return requests
}

func TestTheScreenChangesNoToken(t *testing.T) {
	wantSameTokens(t, withLargeHead(t, func([]byte) {}), varied(12, 30, func(int) string { return "She" }))
}

func TestTheScreenStandsAsideForALargeTopK(t *testing.T) {
	m := screening(t, withLargeHead(t, func([]byte) {}))
	before := m.Stats().Screened
	generate(t, m, llm.Request{Prompt: "She", MaxTokens: 4, IgnoreEnd: true, Temperature: 0.7, TopK: 1000})
	if n := m.Stats().Screened - before; n != 0 {
		t.Errorf("%d positions were screened", n)
	}
}

func TestTheScreenHidesNoBrokenRow(t *testing.T) {
	m := screening(t, withLargeHead(t, func(rows []byte) { binary.LittleEndian.PutUint16(rows[len(rows)-2:], 0x7fc0) }))
	_, err := m.Generate(t.Context(), llm.Request{Prompt: "She"}, nil)
	wantIs(t, err, llm.ErrNotFinite)
}

func TestTheScreenChangesNoTokenOfAPublishedModel(t *testing.T) {
	topics := []string{"the sea", "a compiler", "bread", "Roman roads", "the moon"}
	wantSameTokens(t, smolLM2(t), varied(20, 100, func(i int) string { return fmt.Sprintf("Here is what I know about %s.", topics[i%5]) }))
}
