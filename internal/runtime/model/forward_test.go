package model

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The checksums are not a reference for the values; the other tests are. They pin the
// bits, so that every kernel, architecture and release is held to the same ones.
func TestLogitsAreTheSameBitsEverywhere(t *testing.T) {
	for _, c := range []struct {
		opts     convert.Options
		tokens   int
		cache    kv.Type
		checksum uint32
	}{
		{convert.Options{Input: ternaryModels + "master", KeepDense: []string{"*.k_proj.weight"}}, 270, kv.F32, 0x539f817e},
		{convert.Options{Input: ternaryModels + "llama-packed", EmbedType: tritfmt.BF16}, 270, kv.F32, 0xc8a484f8},
		{convert.Options{Input: ternaryModels + "qwen3-binary/q1_0.gguf"}, 20, kv.F16, 0xdd584935},
		{convert.Options{Input: ternaryModels + "qwen35-hadamard/q2_0.gguf"}, 10, kv.F32, 0x342c25de},
		{convert.Options{Input: ternaryModels + "packed"}, 70, kv.Int8, 0x1eda3af0},
		{convert.Options{Input: ternaryModels + "maple/tq2_0.gguf"}, 20, kv.F32, 0xb6ecc316},
		{convert.Options{Input: ternaryModels + "moe-qwen3/q2_0.gguf"}, 20, kv.F32, 0x7c0ffa70},
	} {
		file := modeltest.Edited(t, modeltest.Converted(t, c.opts), modeltest.Key("max_position_embeddings", 2048))
		t.Run(strings.TrimPrefix(c.opts.Input, ternaryModels), func(t *testing.T) {
			wantChecksum(t, file, Options{}, c.cache, c.tokens, c.checksum)
		})
	}
}

// This one reads no file, so that it can run on an emulated machine that has none.
func TestDemoIsTheSameBitsEverywhere(t *testing.T) {
	wantChecksum(t, demo.Model, Options{}, kv.F16, 40, 0xf67b196c)
	wantChecksum(t, demo.Model, Options{BlockActivations: true}, kv.Int8, 40, 0x86d0af16)
}

// wantChecksum checks the logits after some tokens, with each kernel, and with several sizes of batch and numbers of workers.
func wantChecksum(t *testing.T, file []byte, o Options, cache kv.Type, tokens int, want uint32) {
	ids := madeUp(tokens, 509)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for workers, batch := range map[int]int{1: 1, 2: len(ids), 3: len(ids)/5 - 1} {
			r := testkit.Must(load(t, file, o, tritfmt.Options{Workers: workers, Kernel: k.String()}))
			r.cache = kv.New(r.model.CacheLayout(cache), 1<<30, len(ids))
			logits := r.feed(r.open(ids), ids, batch)
			if got := crc32.ChecksumIEEE(testkit.Must(binary.Append(nil, binary.LittleEndian, logits))); got != want || r.Kernel() != k {
				t.Errorf("in batches of %d on %v: checksum %#x, want %#x", batch, r.Kernel(), got, want)
			}
		}
	})
}

// Several sequences go through passes of random sizes, with wrong guesses after some spans.
func TestMixedPassesGiveEachSequenceItsOwnBits(t *testing.T) {
	for _, name := range []string{"llama3-rope", "qwen35-tied", "dynamic-rope"} {
		r, rng := rigOf(t, dense(t, name)), rand.New(rand.NewPCG(1, 2))
		var texts [][]int
		var want [][][]float32
		var sequences []*kv.Sequence
		for i, length := range []int{290, 70, 9} {
			text, alone := madeUp(length, 47-i), r.open([]int{0})
			texts, want, sequences = append(texts, text), append(want, nil), append(sequences, r.open([]int{0}))
			for _, id := range text {
				want[i] = append(want[i], r.feed(alone, []int{id}, 1))
			}
		}
		for sequences[0].Len() < len(texts[0]) {
			var spans []Span
			var right []int
			var expected [][]float32 // nil for a guess
			for i, s := range sequences {
				n := min(len(texts[i])-s.Len(), rng.IntN(20))
				if n == 0 {
					continue
				}
				span := Span{s, slices.Clone(texts[i][s.Len():][:n]), rng.IntN(n + 1)}
				expected = append(expected, want[i][s.Len()+n-span.Outputs:s.Len()+n]...)
				if rng.IntN(2) == 0 && s.AllowRetreat(s.Len()+n) {
					span.Tokens, span.Outputs, expected = append(span.Tokens, 48, 49), span.Outputs+2, append(expected, nil, nil)
				}
				s.Reserve(s.Len() + len(span.Tokens))
				spans, right = append(spans, span), append(right, n)
			}
			logits := r.Logits(testkit.Must(r.Forward(t.Context(), spans)))
			for i, want := range expected {
				if got := logits[i*r.model.Vocab:][:r.model.Vocab]; want != nil && !slices.Equal(got, want) {
					t.Fatalf("%s: output %d of a pass differs from the same token alone", name, i)
				}
			}
			for i, span := range spans {
				span.Sequence.Commit(span.Tokens, right[i])
			}
		}
	}
}

// The model's window is 16, and the cache has room for little more than that.
func TestWindowsGiveTheSameBitsAfterReuseAndWrongGuesses(t *testing.T) {
	r := rigOf(t, modeltest.Converted(t, convert.Options{Input: ternaryModels + "maple/tq2_0.gguf"}))
	r.model.batchTokens = 20
	text := madeUp(400, 509)
	if testing.Short() {
		text = text[:90]
	}
	resumeAt := len(text) - 10
	for name, cacheType := range cacheTypes {
		layout := r.model.CacheLayout(cacheType)
		r.cache = kv.New(layout, 1<<30, len(text))
		want := r.after(text)

		r.cache = kv.New(layout, layout.Bytes(len(text)), len(text))
		first := r.open(text)
		for part := range slices.Chunk(text[:resumeAt], 16) {
			guessed := append(slices.Clone(part), 1, 2, 3, 4)
			testkit.Must(r.Forward(t.Context(), []Span{{first, guessed, 0}}))
			first.Commit(guessed, len(part))
		}
		first.Close()

		second := r.cache.Open(text, len(text)-1, r.model.Variant(len(text)))
		if second.Len() != resumeAt {
			t.Fatalf("%s: reused %d tokens, want %d", name, second.Len(), resumeAt)
		}
		if !testkit.SameBits(r.feed(second, text[resumeAt:], 1), want) {
			t.Errorf("%s: the logits differ", name)
		}
	}
}

func TestAnEndedContextStopsAPass(t *testing.T) {
	r := rigOf(t, dense(t, "biases"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Forward(ctx, []Span{{r.open([]int{1}), []int{1}, 1}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

type unplugged struct{}

func (unplugged) Mul(context.Context, []int8, ...tritfmt.Product) error { return errors.ErrUnsupported }

func TestAnAcceleratorsErrorEndsTheForwardPass(t *testing.T) {
	r := rigOf(t, modeltest.Converted(t, convert.Options{Input: ternaryModels + "packed"}))
	accelerated := testkit.Must(NewRunner(r.model, RunnerOptions{Accelerator: unplugged{}}))
	defer accelerated.Close()
	if _, err := accelerated.Forward(t.Context(), []Span{{r.open([]int{1}), []int{1}, 1}}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestDecodingAllocatesOnlyPages(t *testing.T) {
	for _, c := range []struct {
		input   string
		cache   kv.Type
		workers int
	}{
		{"packed", kv.F32, 2},
		{"qwen35-mtp/q2_0.gguf", kv.F32, 2},
		{"master", kv.Int8, 2},
		{"moe-qwen3/q2_0.gguf", kv.F16, 1}, // another's scratch would grow whenever it got its first expert
	} {
		file := modeltest.Converted(t, convert.Options{Input: ternaryModels + c.input})
		r := testkit.Must(load(t, file, Options{DraftBlock: true}, tritfmt.Options{Workers: c.workers}))
		r.cache = kv.New(r.model.CacheLayout(c.cache), 1<<30, r.model.Context)
		token := []int{7}
		var allocations float64
		for range 2 { // the first time opens the experts
			spans := []Span{{r.open(token), token, 1}}
			allocations = testing.AllocsPerRun(kv.PageTokens/8, func() {
				r.Logits(testkit.Must(r.Forward(t.Context(), spans)))
				spans[0].Sequence.Commit(token, 1)
			})
		}
		if allocations != 0 {
			t.Errorf("%s: %v allocations a token", c.input, allocations)
		}
	}
}
