package server

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	chatPath     = "/v1/chat/completions"
	completePath = "/v1/completions"
	embedPath    = "/v1/embeddings"
	hello        = `"messages": [{"role": "user", "content": "Hello"}]`
)

// both makes a request whole and streamed, and returns the answer that they agree on.
func (s *running) both(t *testing.T, path, body string) answer {
	t.Helper()
	whole, streamed := s.call(t, 200, path, body), s.streamed(t, path, body)
	if fmt.Sprint(whole.Choices) != fmt.Sprint(streamed.Choices) || whole.Usage.Total != streamed.Usage.Total {
		t.Errorf("%s\nwhole:    %+v\nstreamed: %+v", body, whole.Choices, streamed.Choices)
	}
	return whole
}

func TestCompletionsAreThoseOfTheLibrary(t *testing.T) {
	m := demoModel(t, llm.Options{})
	defaults := llm.Request{Temperature: 1.5, TopK: 40, TopP: 0.95, MaxTokens: 12, Prompt: "She was"}
	s := start(t, m, Options{Defaults: llm.Request{Temperature: 1.5, TopK: 40, TopP: 0.95, MaxTokens: 12}})
	seen := map[string]string{}
	for fields, change := range map[string]func(*llm.Request){
		`"seed": 7, "stop": null, "n": 1, "user": "x", "logit_bias": {}, "presence_penalty": 0.0`: func(*llm.Request) {},
		`"seed": 18446744073709551615`:                         func(r *llm.Request) { r.Seed = math.MaxUint64 },
		`"seed": -2`:                                           func(r *llm.Request) { r.Seed = math.MaxUint64 - 1 },
		`"seed": 7, "temperature": 3`:                          func(r *llm.Request) { r.Temperature = 3 },
		`"seed": 7, "top_k": 3`:                                func(r *llm.Request) { r.TopK = 3 },
		`"seed": 7, "top_k": -1`:                               func(r *llm.Request) { r.TopK = 0 },
		`"seed": 7, "top_p": 0.6`:                              func(r *llm.Request) { r.TopP = 0.6 },
		`"seed": 7, "top_p": 0`:                                func(r *llm.Request) { r.Temperature = 0 },
		`"seed": 7, "min_p": 0.6`:                              func(r *llm.Request) { r.MinP = 0.6 },
		`"seed": 7, "repetition_penalty": 0.2`:                 func(r *llm.Request) { r.RepeatPenalty = 0.2 },
		`"seed": 7, "presence_penalty": -2`:                    func(r *llm.Request) { r.PresencePenalty = -2 },
		`"seed": 7, "frequency_penalty": -2, "max_tokens": 40`: func(r *llm.Request) { r.FrequencyPenalty, r.MaxTokens = -2, 40 },
		`"seed": 7, "logit_bias": {"70": 100}`:                 func(r *llm.Request) { r.LogitBias = map[int]float64{70: 100} },
		`"seed": 8, "max_tokens": -1, "ignore_eos": true`:      func(r *llm.Request) { r.Seed, r.MaxTokens, r.IgnoreEnd = 8, 0, true },
		`"seed": 7, "max_tokens": 3`:                           func(r *llm.Request) { r.MaxTokens = 3 },
		`"seed": 7, "stop": "e"`:                               func(r *llm.Request) { r.Stop = []string{"e"} },
		`"seed": 9, "max_tokens": 99, "stop": ["zz", ", "]`:    func(r *llm.Request) { r.Seed, r.MaxTokens, r.Stop = 9, 99, []string{"zz", ", "} },
		`"seed": 7, "max_tokens": 999999, "ignore_eos": true`:  func(r *llm.Request) { r.MaxTokens, r.IgnoreEnd = 0, true },
	} {
		r := defaults
		r.Seed = 7
		change(&r)
		want := testkit.Must(m.Generate(t.Context(), r, nil))
		got := s.both(t, completePath, `{"model": "any", "prompt": "She was", `+fields+`}`)
		finish := map[llm.StopReason]string{llm.StopEnd: "stop", llm.StopString: "stop", llm.StopMaxTokens: "length", llm.StopContext: "length"}[want.Stop]
		if c, u := got.Choices[0], got.Usage; c.Text != want.Text || c.Finish != finish || u.Prompt != len(want.PromptIDs) || u.Completion != len(want.IDs) || u.Total != u.Prompt+u.Completion {
			t.Errorf("%s: %+v, %+v; want %q, %s", fields, c, u, want.Text, finish)
		}
		if other, twice := seen[want.Text]; twice {
			t.Errorf("%s and %s give one text, so a field that is dropped would not show", fields, other)
		}
		seen[want.Text] = fields
	}
	const unseeded = `{"prompt": "She was", "temperature": 9, "ignore_eos": true}`
	if a, b := s.call(t, 200, completePath, unseeded), s.call(t, 200, completePath, unseeded); a.Choices[0].Text == b.Choices[0].Text || a.ID == b.ID {
		t.Errorf("two answers without a seed are the same: %+v", a)
	}
}

func TestSeveralPrompts(t *testing.T) {
	m := demoModel(t, llm.Options{})
	s := start(t, m, Options{Defaults: llm.Request{MaxTokens: 5}})
	ids := toJSON(testkit.Must(m.Encode("Mr.")))
	got := s.both(t, completePath, `{"prompt": ["She", `+ids+`]}`)
	for i, prompt := range []string{`"She"`, ids} {
		if alone := s.call(t, 200, completePath, `{"prompt": `+prompt+`}`); got.Choices[i].Text != alone.Choices[0].Text || got.Choices[i].Index != i {
			t.Errorf("choice %d is %+v, but alone %+v", i, got.Choices[i], alone.Choices[0])
		}
	}
	if got.Usage.Completion != 10 || got.Choices[0].Text == got.Choices[1].Text {
		t.Errorf("%+v, %+v", got.Choices, got.Usage)
	}
}

func toJSON(value any) string { return string(testkit.Must(json.Marshal(value))) }

func TestChatAgreesWithTransformers(t *testing.T) {
	expected := testkit.ReadJSON[struct {
		Chat struct {
			Messages json.RawMessage
			IDs      []int
		}
	}](t, fixtures+"packed/expected.json").Chat
	m := chatModel(t)
	want := testkit.Must(m.Generate(t.Context(), llm.Request{IDs: expected.IDs, MaxTokens: 8}, nil))
	got := start(t, m, Options{}).both(t, chatPath, `{"max_completion_tokens": 8, "messages": `+string(expected.Messages)+`}`)
	if c := got.Choices[0]; c.Message.Content != want.Text || c.Message.Role != "assistant" || got.Usage.Prompt != len(expected.IDs) || got.Object != "chat.completion" || got.Model != "tiny" {
		t.Errorf("%+v, %+v; want %q after %d tokens", got, got.Usage, want.Text, len(expected.IDs))
	}
}

func TestFormsOfAMessage(t *testing.T) {
	s := start(t, chatModel(t), Options{})
	ask := func(messages string) string {
		a := s.call(t, 200, chatPath, `{"max_tokens": 8, "messages": [`+messages+`]}`)
		return fmt.Sprint(a.Choices[0].Message, a.Usage.Prompt)
	}
	plain := ask(`{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Bye"}`)
	other := ask(`{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
		{"role": "user", "name": "Ann", "content": [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]},
		{"role": "assistant", "content": "Hi", "reasoning_content": "Hm", "refusal": null, "tool_calls": []}, {"role": "user", "content": "Bye"}`)
	if plain != other || plain == ask(`{"role": "user", "content": "Bye"}`) {
		t.Errorf("%s and %s", plain, other)
	}
}

func TestCachedTokens(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{})
	body := `{"max_tokens": 1, "prompt": "` + strings.Repeat("It was a fine day. ", 30) + `"}`
	first, second := s.call(t, 200, completePath, body).Usage, s.streamed(t, completePath, body).Usage
	if cached := second.Details.Cached; first.Details.Cached != 0 || cached < second.Prompt/2 || cached >= second.Prompt {
		t.Errorf("%+v, then %+v", first, second)
	}
	for name, want := range map[string]int{
		"tritc_prompt_tokens_total": 2 * first.Prompt, "tritc_cached_tokens_total": second.Details.Cached, "tritc_completion_tokens_total": 2,
		`tritc_requests_total{path="/v1/completions",status="200"}`: 2, "tritc_time_to_first_token_seconds_count": 2,
		`tritc_request_duration_seconds_bucket{le="250"}`: 2,
	} {
		s.await(t, name, float64(want))
	}
}

func TestLogprobs(t *testing.T) {
	m := chatModel(t)
	s := start(t, m, Options{})
	r := llm.Request{Messages: []llm.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 24, Temperature: 1, Seed: 3}
	result := testkit.Must(m.Generate(t.Context(), r, nil))
	var want, best []float64
	testkit.Check(t, m.Logits(t.Context(), slices.Concat(result.PromptIDs, result.IDs), func(position int, logits []float32) error {
		if next := position + 1 - len(result.PromptIDs); next >= 0 && next < len(result.IDs) {
			want = append(want, float64(logits[result.IDs[next]])-logSumExp(logits))
			best = append(best, float64(slices.Max(logits))-logSumExp(logits))
		}
		return nil
	}))

	const settings = `"max_tokens": 24, "temperature": 1, "seed": 3`
	chat := s.both(t, chatPath, `{"logprobs": true, "top_logprobs": 3, `+settings+`, `+hello+`}`).Choices[0].Logprobs.Content
	text := s.both(t, completePath, `{"logprobs": 2, `+settings+`, "prompt": `+toJSON(result.PromptIDs)+`}`).Choices[0].Logprobs
	if len(chat) != len(want) || len(text.Values) != len(want) || !slices.IsSorted(text.Offsets) || text.Offsets[len(want)-1] == 0 {
		t.Fatalf("for %d tokens: %+v\n%+v", len(want), chat, text)
	}
	var spelled []byte
	for i, entry := range chat {
		spelled = append(spelled, entry.Bytes...)
		if math.Abs(entry.Logprob-want[i]) > 1e-4 || len(entry.Top) != 3 || math.Abs(entry.Top[0].Logprob-best[i]) > 1e-4 || entry.Top[1].Logprob < entry.Top[2].Logprob {
			t.Errorf("token %d: %+v, want %v under %v", i, entry, want[i], best[i])
		}
		if text.Tokens[i] != entry.Token || text.Values[i] != entry.Logprob || text.Top[i][entry.Token] != entry.Logprob || len(text.Top[i]) > 3 {
			t.Errorf("token %d: %v, %v; in a chat, %+v", i, text.Tokens[i], text.Top[i], entry)
		}
	}
	// A random model writes parts of characters, which only the bytes can show.
	if utf8.Valid(spelled) || strings.ToValidUTF8(string(spelled), "") != strings.ReplaceAll(result.Text, "\ufffd", "") {
		t.Errorf("the bytes are %q, for the text %q", spelled, result.Text)
	}
}

func TestEmbeddings(t *testing.T) {
	m := demoModel(t, llm.Options{})
	s := start(t, m, Options{})
	var texts []string
	for i := range 19 {
		texts = append(texts, fmt.Sprint("Chapter ", i))
	}
	floats := s.call(t, 200, embedPath, `{"dimensions": 128, "input": `+toJSON(texts)+`}`)
	packed := s.call(t, 200, embedPath, `{"encoding_format": "base64", "input": `+toJSON(texts)+`}`)
	tokens := 0
	for i, text := range texts {
		want := testkit.Must(m.Embed(t.Context(), text))
		tokens += len(testkit.Must(m.Encode(text)))
		var got []float32
		var raw []byte
		testkit.Check(t, json.Unmarshal(floats.Data[i].Embedding, &got))
		testkit.Check(t, json.Unmarshal(packed.Data[i].Embedding, &raw))
		if !slices.Equal(got, want) || !slices.Equal(raw, testkit.Must(binary.Append(nil, binary.LittleEndian, want))) || floats.Data[i].Index != i {
			t.Errorf("text %d has another embedding", i)
		}
	}
	if floats.Usage.Prompt != tokens || floats.Usage.Total != tokens {
		t.Errorf("%+v, want %d", floats.Usage, tokens)
	}
	ids := toJSON(testkit.Must(m.Encode(texts[0])))
	for _, input := range []string{toJSON(texts[0]), ids, "[ " + ids + "]"} {
		if got := s.call(t, 200, embedPath, `{"input": `+input+`}`).Data; !reflect.DeepEqual(got, floats.Data[:1]) {
			t.Errorf("%s has another embedding", input)
		}
	}
}

func TestRandomModelWritesValidJSON(t *testing.T) {
	s := start(t, chatModel(t), Options{})
	withSchema := func(schema string) string {
		return `{"type": "json_schema", "json_schema": {"name": "x", "strict": true, "schema": ` + schema + `}}`
	}
	place := withSchema(`{"type": "object", "required": ["kind", "size"], "additionalProperties": false,
		"properties": {"kind": {"enum": ["river", "garden"]}, "size": {"type": "array", "items": {"type": "boolean"}, "minItems": 2}}}`)
	for seed := range 4 {
		settings := fmt.Sprintf(`{"temperature": 1, "max_tokens": 60, "seed": %d, "response_format": `, seed)
		var got struct {
			Kind string
			Size []bool
		}
		text := s.both(t, chatPath, settings+place+`, `+hello+`}`).Choices[0].Message.Content
		if err := json.Unmarshal([]byte(text), &got); err != nil || got.Kind != "river" && got.Kind != "garden" || len(got.Size) < 2 {
			t.Errorf("%q does not fit the schema: %v", text, err)
		}
		text = s.both(t, completePath, settings+`{"type": "json_object"}, "prompt": "a"}`).Choices[0].Text
		if err := json.Unmarshal([]byte(text), new(map[string]json.RawMessage)); err != nil {
			t.Errorf("%q is not an object: %v", text, err)
		}
	}
	for schema, why := range map[string]string{`{"pattern": "(?=a)"}`: "pattern", `{"title": "` + strings.Repeat("a", 1<<20) + `"}`: "limit"} {
		e := s.call(t, 400, chatPath, `{"stream": true, "response_format": `+withSchema(schema)+`, `+hello+`}`).Error
		testkit.WantError(t, errors.New(e.Message), "schema", why)
	}
}

func TestThinkingGoesToReasoningContent(t *testing.T) {
	files := ct.Snapshot(t, fixtures+"packed")
	files["chat_template.jinja"] = []byte(`{% for m in messages %}{{ m.role }}: {{ m.content }}<|eot_id|>{% endfor %}` +
		`{% if add_generation_prompt %}assistant: <think>{% if enable_thinking is false %}</think>{% endif %}{% endif %}`)
	m := openModel(t, convertFolder(t, ct.Folder(t, files)))
	s := start(t, m, Options{})
	for fields, thinks := range map[string]bool{
		`"n": 1`: true, `"chat_template_kwargs": {"enable_thinking": true}`: true,
		`"reasoning_effort": "none"`: false, `"chat_template_kwargs": {"enable_thinking": false}`: false,
	} {
		text := testkit.Must(m.Generate(t.Context(), llm.Request{Messages: []llm.Message{{Role: "user", Content: "Hello"}}, Thinking: &thinks, MaxTokens: 6}, nil)).Text
		want := [2]string{"", text}
		if thinks {
			want = [2]string{text, ""}
		}
		if got := s.both(t, chatPath, `{"max_tokens": 6, `+hello+`, `+fields+`}`).Choices[0].Message; [2]string{got.Reasoning, got.Content} != want || text == "" {
			t.Errorf("%s: %+v, want %q", fields, got, want)
		}
	}
}

func TestSeveralChoices(t *testing.T) {
	s := start(t, chatModel(t), Options{})
	const n = choicesTogether + 2
	for path, prompt := range map[string]string{chatPath: hello, completePath: `"prompt": ["the river", "stone"]`} {
		body := func(n, seed int) string {
			return fmt.Sprintf(`{"n": %d, "seed": %d, "temperature": 2, "max_tokens": 4, "ignore_eos": true, %s}`, n, seed, prompt)
		}
		got := s.both(t, path, body(n, 5))
		for _, i := range []int{0, 1, n - 1} {
			alone := s.call(t, 200, path, body(1, 5+i))
			for promptIndex, want := range alone.Choices {
				want.Index = promptIndex*n + i
				if !reflect.DeepEqual(got.Choices[want.Index], want) {
					t.Errorf("%s: %+v, want %+v", path, got.Choices[want.Index], want)
				}
			}
			if got.Usage.Prompt != alone.Usage.Prompt || got.Usage.Completion != n*alone.Usage.Completion {
				t.Errorf("%s: %+v, but for one choice %+v", path, got.Usage, alone.Usage)
			}
		}
	}
}

func TestEcho(t *testing.T) {
	m := chatModel(t)
	s := start(t, m, Options{})
	const prompt = "the 🌧 river carries stone"
	ids := testkit.Must(m.Encode(prompt))
	want := []float64{0}
	testkit.Check(t, m.Logits(t.Context(), ids[:len(ids)-1], func(position int, logits []float32) error {
		want = append(want, float64(logits[ids[position+1]])-logSumExp(logits))
		return nil
	}))
	plain := s.call(t, 200, completePath, `{"max_tokens": 2, "logprobs": 1, "prompt": "`+prompt+`"}`).Choices[0]
	for fields, more := range map[string]int{
		`"max_tokens": 2`: 2,
		`"max_tokens": 0`: 0,
		// lm-evaluation-harness drops the last entry, so there must be one even if it is an end token.
		fmt.Sprintf(`"max_tokens": 1, "logit_bias": {"%d": 100}`, m.Info().EndTokens[0]): 1,
	} {
		got := s.both(t, completePath, `{"echo": true, "logprobs": 1, "prompt": "`+prompt+`", `+fields+`}`).Choices[0]
		p := got.Logprobs
		if len(p.Values) != len(ids)+more || p.Top[0] != nil || len(p.Top[1]) == 0 {
			t.Fatalf("%s: %+v, for %d tokens", fields, p, len(ids))
		}
		for i := range ids {
			if math.Abs(p.Values[i]-want[i]) > 1e-4 {
				t.Errorf("%s: token %d has %v, want %v", fields, i, p.Values[i], want[i])
			}
		}
		last := len(ids) - 1
		if string([]rune(prompt)[p.Offsets[last]:]) != p.Tokens[last] {
			t.Errorf("%s: the tokens %q are at %v", fields, p.Tokens, p.Offsets)
		}
		if more < 2 && got.Text != prompt {
			t.Errorf("%s: %q", fields, got.Text)
		}
		if more == 2 && (got.Text != prompt+plain.Text || !slices.Equal(p.Values[len(ids):], plain.Logprobs.Values)) {
			t.Errorf("%+v, but without the echo %+v", got, plain)
		}
	}
	if got := s.both(t, completePath, `{"echo": true, "max_tokens": 2, "prompt": `+toJSON(ids)+`}`).Choices[0]; got.Text != m.Decode(ids)+plain.Text {
		t.Errorf("without logprobs: %+v", got)
	}
}

func logSumExp(logits []float32) float64 {
	sum := 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit))
	}
	return math.Log(sum)
}

func TestShorterEmbeddings(t *testing.T) {
	m := demoModel(t, llm.Options{})
	whole := testkit.Must(m.Embed(t.Context(), "a"))
	got := decode[[]float64](t, string(start(t, m, Options{}).call(t, 200, embedPath, `{"input": "a", "dimensions": 2}`).Data[0].Embedding))
	length := math.Hypot(float64(whole[0]), float64(whole[1]))
	if len(got) != 2 || math.Hypot(got[0]-float64(whole[0])/length, got[1]-float64(whole[1])/length) > 1e-6 {
		t.Errorf("%v, from %v", got, whole[:2])
	}
}

// The prompt that fails fits the context only without the end token that such a model adds.
func TestAnyEmbeddingMayFail(t *testing.T) {
	file := modeltest.Converted(t, convert.Options{Input: "../../internal/runtime/model/testdata/embedder", KeepDense: []string{"*"}})
	file = modeltest.Edited(t, file, modeltest.Key("eos_token_id", 1))
	m := testkit.Must(llm.New(testkit.Must(tritfmt.Parse(file)), nil, llm.Options{NoTokenizer: true}))
	t.Cleanup(func() { _ = m.Close() })
	s := start(t, m, Options{})
	tooLong := toJSON(slices.Repeat([]int{5}, m.Info().Context))
	for _, inputs := range []string{tooLong + ", [5]", "[5], " + tooLong + ", [5]"} {
		if e := s.call(t, 400, embedPath, `{"input": [`+inputs+`]}`).Error; e.Param != "input" || e.Code != codeTooLong {
			t.Errorf("%+v", e)
		}
	}
	testkit.WantError(t, errors.New(s.call(t, 400, completePath, `{"stream": true, "prompt": [5]}`).Error.Message), "no head")
}

func TestSchemaBesideJSONObject(t *testing.T) {
	got := start(t, chatModel(t), Options{}).both(t, chatPath, `{"response_format": {"type": "json_object", "schema": {"const": "x"}}, `+hello+`}`)
	if content := got.Choices[0].Message.Content; strings.TrimSpace(content) != `"x"` {
		t.Error(content)
	}
}
