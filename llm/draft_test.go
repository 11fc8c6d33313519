package llm_test

import (
	"io/fs"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

// How many drafts are made depends on the clock, but a new model always tries one. So each
// request here gets a model of its own. Package scheduler has tests with a clock that always says yes.

func TestADraftModelChangesNoText(t *testing.T) {
	for name, file := range map[string][]byte{"trained": demo.Model, "recurrent": bundled(t, hybrid)} {
		path := modeltest.Saved(t, file)
		for i, r := range []llm.Request{
			{Temperature: 1, TopK: 40, Seed: 1},
			{PresencePenalty: 2, RepeatPenalty: 1.2, LogitBias: map[int]float64{9: 5}},
			{Temperature: 1, Schema: []byte(`{"type": "string", "minLength": 20}`)},
		} {
			r.Prompt, r.MaxTokens, r.IgnoreEnd = "She", 30, r.Schema == nil
			m := loaded(t, file, nil, llm.Options{Draft: path})
			got := generate(t, m, r)
			if want := alone(t, file, r); !slices.Equal(got.IDs, want.IDs) {
				t.Errorf("%s, request %d: %v, want %v", name, i, got.IDs, want.IDs)
			}
			stats := m.Stats()
			if stats.Drafted != int64(got.Drafted) || stats.Guessed < stats.Drafted || r.Schema == nil && stats.Guessed == 0 {
				t.Errorf("%s, request %d: %d tokens were drafted, and the figures are %+v", name, i, got.Drafted, stats)
			}
		}
	}
}

func TestADraftModelChangesNoCall(t *testing.T) {
	for _, c := range callers[:2] {
		file := chattest.Model(chattest.Script{Template: c.template, Text: c.text})
		m := loaded(t, file, nil, llm.Options{Draft: modeltest.Saved(t, file)})
		reply, _ := chat(t, m, asking("Rain?", weather, lamp), llm.Request{Temperature: 1})
		wantReply(t, reply, llm.StopEnd, c.thinking, c.content, c.calls...)
	}
}

func TestADraftBlockIsUsedWhenPresent(t *testing.T) {
	file := bundled(t, models+"qwen35-mtp/q2_0.gguf")
	r := llm.Request{IDs: counting(0, 9), MaxTokens: 12, IgnoreEnd: true, PresencePenalty: 2, RepeatPenalty: 100}
	m := loaded(t, file, nil, llm.Options{})
	got := generate(t, m, r)
	if want := alone(t, file, r); !slices.Equal(got.IDs, want.IDs) || m.Stats().Guessed == 0 { // the penalties leave no repeats to guess from
		t.Errorf("%v after %d guesses, want %v", got.IDs, m.Stats().Guessed, want.IDs)
	}
}

func TestADraftModelSharesTheBudget(t *testing.T) {
	budget := 2 * roomFor(t, demo.Model, 128)
	m := trained(t, llm.Options{Draft: modeltest.Saved(t, demo.Model), CacheBytes: budget})
	for first := range 8 {
		generate(t, m, llm.Request{IDs: counting(first, 70), MaxTokens: 8, IgnoreEnd: true})
		if used := m.Stats().CacheBytes; used > budget || used <= budget/2 {
			t.Errorf("the two caches take %d bytes of %d", used, budget)
		}
	}
	if info := m.Info(); info.CacheBytes != budget || info.CacheTokens != 128 {
		t.Errorf("the budget is %d bytes, for %d tokens", info.CacheBytes, info.CacheTokens)
	}
}

func TestADraftModelMustSuit(t *testing.T) {
	file := bundled(t, packed)
	open := func(o llm.Options) error {
		m, err := llm.New(testkit.Must(tritfmt.Parse(file)), scriptedTokenizer(), o)
		if err == nil {
			err = m.Close()
		}
		return err
	}
	larger := modeltest.Saved(t, demo.Model)
	testkit.WantError(t, open(llm.Options{Draft: larger}), "draft model", larger, "vocabulary has 2048 tokens")
	testkit.Check(t, open(llm.Options{Draft: larger, NoDrafts: true}))

	sameSize := modeltest.Saved(t, file)
	testkit.WantError(t, open(llm.Options{Draft: sameSize}), "draft model", sameSize, "vocabulary is not the model's")
	wantIs(t, open(llm.Options{Draft: sameSize + ".missing"}), fs.ErrNotExist)
}

func TestADraftModelThatShrinksFailsNoCall(t *testing.T) {
	testkit.NeedFaultAddresses(t)
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot shrink here")
	}
	path := modeltest.Saved(t, demo.Model)
	m := trained(t, llm.Options{Draft: path})
	testkit.Check(t, os.Truncate(path, 0))
	for _, prompt := range []int{2, 50} { // it is met in a guess, or in the reading before one
		r := llm.Request{IDs: counting(prompt, prompt), MaxTokens: 20, IgnoreEnd: true}
		if got, want := generate(t, m, r), alone(t, demo.Model, r); !slices.Equal(got.IDs, want.IDs) {
			t.Errorf("%v, want %v", got.IDs, want.IDs)
		}
	}
}
