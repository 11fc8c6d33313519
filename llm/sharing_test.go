package llm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// alone answers a request in the plainest way: one thread, an empty cache, no drafts and no screen.
func alone(t *testing.T, file []byte, r llm.Request) llm.Result {
	m := loaded(t, file, nil, llm.Options{Workers: 1, NoDrafts: true, NoScreen: true})
	defer func() { testkit.Check(t, m.Close()) }()
	return generate(t, m, r)
}

// roomFor returns a budget for one sequence of that many tokens, and little more.
func roomFor(t *testing.T, file []byte, tokens int) int64 {
	m := loaded(t, file, nil, llm.Options{NoDrafts: true})
	generate(t, m, llm.Request{IDs: counting(0, tokens), MaxTokens: 1})
	return m.Stats().CacheBytes
}

func TestConcurrentCallsEqualTheSameCallsAlone(t *testing.T) {
	for name, file := range map[string][]byte{"trained": demo.Model, "recurrent": bundled(t, hybrid)} {
		requests := make([]llm.Request, 12)
		want := make([][]int, len(requests))
		for i := range requests {
			requests[i] = llm.Request{
				IDs: append(counting(i%2, 10+i%4*18), counting(i, i)...), MaxTokens: 10 + i*2, IgnoreEnd: true,
				Temperature: float64(i % 3), TopK: 40 * (i % 2), RepeatPenalty: 1 + float64(i%4)/10, Seed: uint64(i),
			}
			want[i] = alone(t, file, requests[i]).IDs
		}
		for _, budget := range []int64{0, roomFor(t, file, 129)} {
			m := loaded(t, file, nil, llm.Options{CacheBytes: budget})
			together(len(requests), func(i int) {
				got, err := m.Generate(t.Context(), requests[i], func(llm.Token) error {
					if used := m.Stats().CacheBytes; used > m.Info().CacheBytes {
						t.Errorf("the cache takes %d bytes of %d", used, m.Info().CacheBytes)
					}
					return nil
				})
				if err != nil || !slices.Equal(got.IDs, want[i]) {
					t.Errorf("%s, budget %d, request %d: %v, %v, want %v", name, budget, i, got.IDs, err, want[i])
				}
			})
			if passes, tokens := m.Stats().Passes, len(slices.Concat(want...)); budget == 0 && passes > int64(tokens*3/4) {
				t.Errorf("%s: %d tokens took %d passes", name, tokens, passes)
			}
		}
	}
}

func TestPrefixesAreReused(t *testing.T) {
	system, file := counting(0, 70), bundled(t, packed)
	m := loaded(t, file, nil, llm.Options{})
	first := generate(t, m, llm.Request{IDs: system, MaxTokens: 5})
	for want, ids := range map[int][]int{69: system, 30: append(system[:30:30], 499, 1), 74: slices.Concat(system, first.IDs, []int{1}), 0: {499}} {
		r := llm.Request{IDs: ids, MaxTokens: 5, KeepLogits: true}
		if got := generate(t, m, r); got.Reused != want || !slices.Equal(got.Logits, alone(t, file, r).Logits) {
			t.Errorf("reused %d tokens, want %d; or the logits differ", got.Reused, want)
		}
	}
}

func TestARecurrentModelResumesFromSnapshots(t *testing.T) {
	prompt, file := counting(0, 70), bundled(t, hybrid)
	m := loaded(t, file, nil, llm.Options{NoDrafts: true})
	first := generate(t, m, llm.Request{IDs: prompt, MaxTokens: 5})
	for _, c := range []struct {
		why  string
		ids  []int
		want int
	}{
		{"the next turn", slices.Concat(prompt, first.IDs, []int{1}), 74},
		{"a turn whose template rewrote the prompt's end", append(prompt[:66:66], 499, 1), 62},
		{"another question after the same system message", append(prompt[:40:40], counting(7, 20)...), 0},
		{"a third question", append(prompt[:40:40], counting(9, 20)...), 40},
	} {
		r := llm.Request{IDs: c.ids, MaxTokens: 2, KeepLogits: true}
		if got := generate(t, m, r); got.Reused != c.want || !slices.Equal(got.Logits, alone(t, file, r).Logits) {
			t.Errorf("%s: reused %d tokens, want %d; or the logits differ", c.why, got.Reused, c.want)
		}
	}
}

func TestARecurrentModelReusesASystemMessageAtOnce(t *testing.T) {
	m := loaded(t, bundled(t, hybrid), nil, llm.Options{})
	ask := func(question string) llm.Result {
		system := llm.Message{Role: "system", Content: "Answer in as few words as you can, and never guess."}
		return generate(t, m, llm.Request{Messages: []llm.Message{system, {Role: "user", Content: question}}, MaxTokens: 2})
	}
	first, second := ask("Why is the sky blue on a clear day?"), ask("How far away is the moon?")
	reused := m.Decode(second.PromptIDs[:second.Reused])
	if first.Reused != 0 || !strings.Contains(reused, "never guess.") {
		t.Errorf("the second request reused %q", reused)
	}
}

func TestEmbeddingsLeaveNothingInTheCache(t *testing.T) {
	m := trained(t, llm.Options{})
	for first := range 20 {
		testkit.Must(m.EmbedIDs(t.Context(), counting(first, 10)))
	}
	if used, one := m.Stats().CacheBytes, roomFor(t, demo.Model, 10); used != one {
		t.Errorf("twenty texts take %d bytes, and one takes %d", used, one)
	}
}

func TestDraftsChangeNoToken(t *testing.T) {
	for name, file := range map[string][]byte{"random": bundled(t, packed), "recurrent": bundled(t, hybrid)} {
		var drafted, wasted int
		// On a busy machine drafts soon turn themselves off, and it takes more seeds to see both kinds.
		for seed := uint64(0); seed < 6 || seed < 100 && (drafted == 0 || wasted == 0); seed++ {
			// A penalty under 1 favours what has occurred, so that the text repeats itself, though not always.
			r := llm.Request{IDs: counting(int(seed), 4), MaxTokens: 40, IgnoreEnd: true, RepeatPenalty: 0.3, Temperature: float64(seed), TopK: 3, Seed: seed}
			r.FrequencyPenalty = 0.05 * float64(seed%2)
			m := loaded(t, file, nil, llm.Options{})
			got := generate(t, m, r)
			if want := alone(t, file, r); !slices.Equal(got.IDs, want.IDs) || want.Drafted != 0 {
				t.Errorf("%s, seed %d: %v, want %v", name, seed, got.IDs, want.IDs)
			}
			drafted, wasted = drafted+got.Drafted, wasted+int(m.Stats().Tokens)-(len(r.IDs)+len(got.IDs)-1)
		}
		if drafted == 0 || wasted == 0 {
			t.Errorf("%s: %d drafted tokens were right and %d wrong; the test needs both", name, drafted, wasted)
		}
	}
}

func TestASequenceThatCannotFitIsAnError(t *testing.T) {
	file := bundled(t, packed)
	m := loaded(t, file, nil, llm.Options{CacheBytes: roomFor(t, file, 64)})
	_, err := m.Generate(t.Context(), llm.Request{IDs: counting(0, 65)}, nil)
	wantIs(t, err, llm.ErrCacheFull)
	got, err := m.Generate(t.Context(), llm.Request{IDs: counting(0, 60), IgnoreEnd: true}, nil)
	if wantIs(t, err, llm.ErrCacheFull); len(got.IDs) < 3 {
		t.Errorf("only %d tokens came before the cache was full", len(got.IDs))
	}
	generate(t, m, llm.Request{IDs: counting(0, 60), MaxTokens: 5})
}

// The stalled call holds all of the cache, and its callback is what the other call runs in.
func TestAStalledCallGivesUpItsRoom(t *testing.T) {
	file := bundled(t, packed)
	stalled, other := llm.Request{IDs: counting(0, 66), MaxTokens: 50, IgnoreEnd: true}, llm.Request{IDs: counting(1, 100), MaxTokens: 4}
	m, first := loaded(t, file, nil, llm.Options{CacheBytes: roomFor(t, file, 128)}), true
	got, err := m.Generate(t.Context(), stalled, func(llm.Token) error {
		if first && !slices.Equal(generate(t, m, other).IDs, alone(t, file, other).IDs) {
			t.Error("the other call's tokens differ")
		}
		first = false
		return nil
	})
	if err != nil || !slices.Equal(got.IDs, alone(t, file, stalled).IDs) {
		t.Errorf("the stalled call got %v, %v", got.IDs, err)
	}
}

func TestALongContextCostsNothingUntilUsed(t *testing.T) {
	file := modeltest.Edited(t, bundled(t, hybrid), modeltest.Key("max_position_embeddings", 262144))
	if long, short := roomFor(t, file, 10), roomFor(t, bundled(t, hybrid), 10); long != short {
		t.Errorf("ten tokens take %d bytes, but %d with a short context", long, short)
	}
}

func TestScoringLeavesNothingInTheCache(t *testing.T) {
	m := trained(t, llm.Options{})
	for first := range 6 {
		testkit.Check(t, m.Logits(t.Context(), counting(first, 100), func(int, []float32) error { return nil }))
	}
	if used, one := m.Stats().CacheBytes, roomFor(t, demo.Model, 100); used != one {
		t.Errorf("six texts take %d bytes, and one takes %d", used, one)
	}
}
