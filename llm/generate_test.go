package llm_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func TestGreedyTextMatchesTransformers(t *testing.T) {
	want := expected(t)
	m := testkit.Must(llm.Open("../testdata/promised/v1/packed.trit", llm.Options{}))
	got := generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: 16, KeepLogits: true})
	if !slices.Equal(got.PromptIDs, want.PromptIDs) || !slices.Equal(got.IDs, want.GreedyIDs) || got.Text != want.GreedyText || got.Stop != llm.StopMaxTokens {
		t.Errorf("got %v, %v, %q, %s", got.PromptIDs, got.IDs, got.Text, got.Stop)
	}
	if !slices.EqualFunc(got.Logits, want.Logits, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-3 }) {
		t.Error("the logits differ")
	}
	if ids := testkit.Must(m.Encode(want.Prompt)); !slices.Equal(ids, want.PromptIDs) || m.Decode(want.GreedyIDs) != want.GreedyText {
		t.Errorf("encoded %v, and decoded %q", ids, m.Decode(want.GreedyIDs))
	}
	if chat := generate(t, m, llm.Request{Messages: want.Chat.Messages, MaxTokens: 1}); !slices.Equal(chat.PromptIDs, want.Chat.IDs) {
		t.Errorf("the chat's ids are %v, want %v", chat.PromptIDs, want.Chat.IDs)
	}
	testkit.Check(t, m.Close())
}

// The ids are those that the first release chose.
func TestASeedKeepsItsText(t *testing.T) {
	m := loaded(t, bundled(t, packed), nil, llm.Options{})
	for _, c := range []struct {
		topK int
		topP float64
		want []int
	}{
		{40, 0.95, []int{244, 358, 329, 99, 459, 363, 341, 340, 485, 83, 83, 212}},
		{0, 0.95, []int{108, 412, 242, 242, 230, 59, 77, 404, 11, 15, 15, 79}},
		{0, 0, []int{386, 188, 328, 167, 99, 416, 203, 14, 322, 29, 176, 136}},
	} {
		r := llm.Request{Prompt: "the river", MaxTokens: 12, Seed: 3, Temperature: 1.5, TopK: c.topK, TopP: c.topP}
		got := generate(t, m, r)
		r.Prompt, r.IDs, r.MaxTokens, r.SeedOffset = "", slices.Concat(got.PromptIDs, got.IDs[:5]), 7, 5
		if rest := generate(t, m, r); !slices.Equal(got.IDs, c.want) || !slices.Equal(rest.IDs, c.want[5:]) {
			t.Errorf("got %v, and %v from the sixth on; want %v", got.IDs, rest.IDs, c.want)
		}
	}
}

// Each source of end tokens must work without the others.
func TestEndTokens(t *testing.T) {
	want, file := expected(t), bundled(t, packed)
	prompt := llm.Request{Prompt: want.Prompt, MaxTokens: 16}
	for name, m := range map[string]*llm.Model{
		"the model's":     loaded(t, modeltest.Edited(t, file, modeltest.Key("eos_token_id", want.GreedyIDs[2])), nil, llm.Options{}),
		"the tokenizer's": loaded(t, file, tokenizerWith(map[string]string{"generation_config.json": fmt.Sprintf(`{"eos_token_id": [%d]}`, want.GreedyIDs[2])}), llm.Options{}),
	} {
		ignoring := prompt
		ignoring.IgnoreEnd = true
		if got := generate(t, m, prompt); got.Stop != llm.StopEnd || !slices.Equal(got.IDs, want.GreedyIDs[:2]) || len(generate(t, m, ignoring).IDs) != 16 {
			t.Errorf("%s: stopped for %s after %v", name, got.Stop, got.IDs)
		}
	}

	// Here only the chat template knows that <|eot_id|> ends a turn.
	template := `{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}<|eot_id|>{% endfor %}Assistant: `
	files := tokenizerWith(map[string]string{"tokenizer_config.json": "{}", "chat_template.jinja": template})
	m := loaded(t, modeltest.Edited(t, file, modeltest.Key("eos_token_id", nil)), files, llm.Options{})
	endOfTurn := testkit.Must(m.Encode("<|eot_id|>"))[1]
	for seed := range uint64(100) {
		r := llm.Request{Messages: want.Chat.Messages, Temperature: 1e3, Seed: seed, MaxTokens: 60}
		answer := generate(t, m, r)
		r.Messages, r.IDs = nil, answer.PromptIDs
		if plain := generate(t, m, r); slices.Contains(plain.IDs, endOfTurn) {
			if answer.Stop != llm.StopEnd || len(answer.IDs) > slices.Index(plain.IDs, endOfTurn) {
				t.Errorf("the answer stopped for %s after %v", answer.Stop, answer.IDs)
			}
			return
		}
	}
	t.Error("no seed chose the end of a turn")
}

func TestTheContextEndsAText(t *testing.T) {
	m := loaded(t, bundled(t, packed), nil, llm.Options{})
	for _, prompt := range []int{3, 255, 256} {
		r := llm.Request{IDs: counting(0, prompt), IgnoreEnd: true, KeepLogits: true, Temperature: 2}
		got, err := m.Generate(t.Context(), r, func(token llm.Token) error {
			if !utf8.ValidString(token.Text) {
				t.Errorf("emitted part of a character: %q", token.Text)
			}
			return nil
		})
		if err != nil || got.Stop != llm.StopContext || prompt+len(got.IDs) != 256 || len(got.Logits) != 512 || got.Text != m.Decode(got.IDs) {
			t.Errorf("after %d tokens: stopped for %s after %d more: %v", prompt, got.Stop, len(got.IDs), err)
		}
	}
}

func TestStopStrings(t *testing.T) {
	want, m := expected(t), loaded(t, bundled(t, packed), nil, llm.Options{})
	for _, stops := range [][]string{{"BX"}, {"BBX wh", "never"}, {"where", "jukeboxB"}, {"本"}, {"\ufffdAs"}, {"BBBB"}, {"\ufffd!"}} {
		text, reason := want.GreedyText, llm.StopMaxTokens
		for _, stop := range stops {
			if before, _, found := strings.Cut(text, stop); found {
				text, reason = before, llm.StopString
			}
		}
		if got := generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: 16, Stop: stops}); got.Text != text || got.Stop != reason {
			t.Errorf("%q: got %q and %s, want %q and %s", stops, got.Text, got.Stop, text, reason)
		}
	}
}

func TestGenerationConfigAppliesUnlessOverridden(t *testing.T) {
	want, file := expected(t), bundled(t, packed)
	plain := loaded(t, file, nil, llm.Options{})
	m := loaded(t, file, tokenizerWith(map[string]string{"generation_config.json": `{"stop_strings": ["BX"], "repetition_penalty": 1.5}`}), llm.Options{})
	text := func(m *llm.Model, penalty float64, stop []string) string {
		return generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: 16, RepeatPenalty: penalty, Stop: stop}).Text
	}
	none := []string{}
	if penalised := text(m, 0, none); penalised == want.GreedyText || penalised != text(plain, 1.5, nil) {
		t.Errorf("with the model's penalty: %q", penalised)
	}
	if stopped := text(m, 1, nil); stopped == want.GreedyText || stopped != text(plain, 0, []string{"BX"}) || text(m, 1, none) != want.GreedyText {
		t.Errorf("with the model's stop strings: %q", stopped)
	}
}

func TestLogprobs(t *testing.T) {
	want, m := expected(t), loaded(t, bundled(t, packed), nil, llm.Options{})
	var total float64
	for _, logit := range want.Logits {
		total += math.Exp(float64(logit))
	}
	var chosen []int
	got := generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: 5, Temperature: 3, TopLogprobs: 3, Logprobs: func(c llm.Candidate, top []llm.Candidate) {
		if chosen = append(chosen, c.ID); len(chosen) > 1 {
			return
		}
		for _, c := range append(top, c) {
			if logprob := float64(want.Logits[c.ID]) - math.Log(total); math.Abs(c.Logprob-logprob) > 1e-3 || len(top) != 3 || top[0].ID != want.GreedyIDs[0] {
				t.Errorf("token %d among %v has %v, want %v", c.ID, top, c.Logprob, logprob)
			}
		}
	}})
	if !slices.Equal(chosen, got.IDs) {
		t.Errorf("probabilities for %v, but the tokens are %v", chosen, got.IDs)
	}
}

func TestASchemaMakesARandomModelsTextValid(t *testing.T) {
	m := loaded(t, bundled(t, packed), nil, llm.Options{})
	schema := `{"type": "object", "additionalProperties": false, "required": ["name", "sizes"],
		"properties": {"name": {"type": "string"}, "sizes": {"type": "array", "minItems": 1, "items": {"type": "integer"}}}}`
	for seed := range uint64(20) {
		r := llm.Request{Messages: expected(t).Chat.Messages, Schema: []byte(schema), Temperature: 2, Seed: seed, MaxTokens: 25 + 3*int(seed)}
		got := generate(t, m, r)
		var value struct {
			Name  *string
			Sizes []int64
		}
		decoder := json.NewDecoder(strings.NewReader(got.Text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&value); err != nil || !json.Valid([]byte(got.Text)) || value.Name == nil || len(value.Sizes) == 0 || got.Stop != llm.StopEnd && got.Stop != llm.StopMaxTokens {
			t.Errorf("%q, %s: %v", got.Text, got.Stop, err)
		}
		r.Schema = []byte(`{"type": "number"}`) // only an end token, or the limit, says that a number is whole
		if text := generate(t, m, r).Text; json.Unmarshal([]byte(text), new(json.Number)) != nil {
			t.Errorf("%q is no number", text)
		}
	}
}

func TestATemplateSeesTheTimeOfItsRequest(t *testing.T) {
	template := `{{ strftime_now('%S') }}{% for m in messages %}User: {{ m.content }}<|eot_id|>{% endfor %}Assistant: `
	m := loaded(t, bundled(t, packed), tokenizerWith(map[string]string{"chat_template.jinja": template}), llm.Options{})
	r := llm.Request{Messages: []llm.Message{{Role: "user", Content: "x"}}}
	first := testkit.Must(m.Prompt(r))
	if time.Sleep(1100 * time.Millisecond); slices.Equal(first.IDs, testkit.Must(m.Prompt(r)).IDs) {
		t.Errorf("a second later the prompt is still %q", m.Decode(first.IDs))
	}
}

func TestBadRequests(t *testing.T) {
	m, user := loaded(t, bundled(t, packed), nil, llm.Options{}), []llm.Message{{Role: "user", Content: "x"}}
	for words, r := range map[string]llm.Request{
		"only one of":    {Prompt: "x", Messages: user},
		"UTF-8":          {Prompt: "\xff"},
		"id 512":         {IDs: []int{512}},
		"id -1":          {IDs: []int{-1}},
		"role":           {Messages: []llm.Message{{Role: "narrator"}}},
		"MaxTokens":      {MaxTokens: -1},
		"Temperature":    {Temperature: math.NaN()},
		"TopK":           {TopK: -1},
		"TopP":           {TopP: 1.5},
		"MinP":           {MinP: -1},
		"repeat penalty": {RepeatPenalty: math.Inf(1)},
		"SeedOffset":     {SeedOffset: math.MaxInt},
		"stop string":    {Stop: []string{""}},
		"multipleOf":     {Schema: []byte(`{"multipleOf": 3}`)},
		"TopLogprobs":    {TopLogprobs: 1000},
	} {
		_, err := m.Generate(t.Context(), r, nil)
		testkit.WantError(t, err, words)
		wantIs(t, err, llm.ErrRequest)
	}
	long := strings.Repeat("x ", 300)
	for _, r := range []llm.Request{{Prompt: long}, {IDs: make([]int, 257)}, {Messages: []llm.Message{{Role: "user", Content: long}}}} {
		_, err := m.Generate(t.Context(), r, nil)
		wantIs(t, err, llm.ErrRequest, llm.ErrContextFull)
	}
	wantIs(t, m.Logits(t.Context(), nil, func(int, []float32) error { return nil }), llm.ErrRequest)

	bare := loaded(t, bundled(t, packed), nil, llm.Options{NoTokenizer: true})
	_, err := bare.Generate(t.Context(), llm.Request{Prompt: "x"}, nil)
	if wantIs(t, err, llm.ErrRequest); len(generate(t, bare, llm.Request{IDs: []int{1}, MaxTokens: 3}).IDs) != 3 {
		t.Error("a model without a tokenizer did not continue ids")
	}
}

// One row of the embeddings is NaN. A separate head keeps that from the requests that do not use it.
func TestNonFiniteLogitsFailOnlyTheirRequest(t *testing.T) {
	want := testkit.ReadJSON[expectation](t, models+"llama-packed/expected.json")
	poisoned := want.GreedyIDs[2]
	m := loaded(t, modeltest.Edited(t, bundled(t, models+"llama-packed"), func(p modeltest.Parts) {
		embeddings := p.Tensors["model.embed_tokens.weight"]
		binary.LittleEndian.PutUint32(embeddings.Data[4*poisoned*embeddings.Shape[1]:], math.Float32bits(float32(math.NaN())))
	}), nil, llm.Options{})
	together(4, func(i int) {
		var err error
		switch i {
		case 0:
			_, err = m.Generate(t.Context(), llm.Request{IDs: want.PromptIDs, MaxTokens: 9}, nil)
		case 1:
			err = m.Logits(t.Context(), []int{1, poisoned}, func(int, []float32) error { return nil })
		case 2:
			_, err = m.EmbedIDs(t.Context(), []int{poisoned})
		default:
			if got := generate(t, m, llm.Request{IDs: want.PromptIDs, MaxTokens: 3}); !slices.Equal(got.IDs, want.GreedyIDs[:3]) {
				t.Errorf("beside them, got %v", got.IDs)
			}
			return
		}
		wantIs(t, err, llm.ErrNotFinite)
	})
}
