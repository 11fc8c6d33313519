package llm_test

import (
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// windowed returns a model in which three layers of four see 16 positions.
func windowed(t *testing.T) []byte {
	return modeltest.Converted(t, convert.Options{Input: models + "maple/tq2_0.gguf"})
}

func TestInt8CacheResultsDependOnTheRequestAlone(t *testing.T) {
	files := map[string][]byte{"trained": demo.Model, "recurrent": bundled(t, hybrid), "windowed": windowed(t)}
	for name, file := range files {
		requests := make([]llm.Request, 4)
		want := make([]llm.Result, len(requests))
		for i := range requests {
			ids := append(counting(0, 30+i*15), counting(i, 12)...)
			requests[i] = llm.Request{IDs: ids, MaxTokens: 12, IgnoreEnd: true, KeepLogits: true}
			plain := llm.Options{Int8Cache: true, NoTokenizer: true, Workers: 1, NoDrafts: true, NoScreen: true}
			want[i] = generate(t, loaded(t, file, nil, plain), requests[i])
		}
		floats := generate(t, loaded(t, file, nil, llm.Options{NoTokenizer: true}), requests[0])
		if slices.Equal(floats.Logits, want[0].Logits) {
			t.Errorf("%s: the option changes nothing", name)
		}

		m := loaded(t, file, nil, llm.Options{Int8Cache: true, NoTokenizer: true})
		for round := range 2 {
			together(len(requests), func(i int) {
				got := generate(t, m, requests[i])
				if !slices.Equal(got.Logits, want[i].Logits) || !slices.Equal(got.IDs, want[i].IDs) {
					t.Errorf("%s: request %d differs from the same alone", name, i)
				}
				if round == 1 && got.Reused == 0 {
					t.Errorf("%s: request %d reused nothing", name, i)
				}
			})
		}
	}
}

func TestInt8CacheTakesLittleOverHalfOfF16(t *testing.T) {
	used := func(o llm.Options) int64 {
		m := trained(t, o)
		generate(t, m, llm.Request{IDs: counting(0, 100), MaxTokens: 1})
		return m.Stats().CacheBytes
	}
	halves, bytes := used(llm.Options{HalfCache: true}), used(llm.Options{Int8Cache: true})
	if bytes == 0 || float64(bytes) > 0.55*float64(halves) {
		t.Errorf("%d bytes as F16, and %d as int8", halves, bytes)
	}
}

func TestOnlyOneCacheTypeCanBeChosen(t *testing.T) {
	_, err := llm.New(testkit.Must(tritfmt.Parse(demo.Model)), nil, llm.Options{HalfCache: true, Int8Cache: true})
	testkit.WantError(t, err, "HalfCache", "Int8Cache")
}

func TestALongSequenceKeepsOnlyTheWindowsThatFit(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads thousands of tokens")
	}
	file := windowed(t)
	prompt := counting(0, 1900)
	request := func(ids []int) llm.Request {
		return llm.Request{IDs: ids, MaxTokens: 80, IgnoreEnd: true, KeepLogits: true}
	}
	roomy := loaded(t, file, nil, llm.Options{NoTokenizer: true})
	first := generate(t, roomy, request(prompt))
	tight := loaded(t, file, nil, llm.Options{NoTokenizer: true, CacheBytes: roomy.Stats().CacheBytes * 2 / 3})
	if got := generate(t, tight, request(prompt)); !slices.Equal(got.IDs, first.IDs) {
		t.Fatal("with less room, the tokens differ")
	}

	for _, c := range []struct {
		why        string
		ids        []int
		shared     int
		windowKept bool // even with less room
	}{
		{"the next turn", slices.Concat(prompt, first.IDs, []int{1}), 1979, true},
		{"a turn without the answer", append(prompt[:1895:1895], 499, 1), 1895, true},
		{"a change in the middle", append(prompt[:900:900], 499, 1), 900, false},
	} {
		want, got := generate(t, roomy, request(c.ids)), generate(t, tight, request(c.ids))
		if want.Reused != c.shared || (got.Reused == c.shared) != c.windowKept {
			t.Errorf("%s: reused %d tokens with room and %d without", c.why, want.Reused, got.Reused)
		}
		if !slices.Equal(got.Logits, want.Logits) || !slices.Equal(got.IDs, want.IDs) {
			t.Errorf("%s: with less room, the result differs", c.why)
		}
	}
}
