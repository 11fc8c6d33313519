package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

const models = "../../../testdata/models"

// The test models' special tokens, and one that withTemplate adds.
const bos, endOfText, endOfTurn, imEnd = 507, 508, 511, 513

var recordingDate = Options{Now: time.Date(2025, 3, 7, 0, 0, 0, 0, time.UTC)}

const usualConfig = `{"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "added_tokens_decoder": {
	"512": {"content": "<|im_start|>", "special": true}, "513": {"content": "<|im_end|>", "special": true}}}`

// withTemplate returns a test model's Format under another template. edits are replacements in tokenizer.json.
func withTemplate(t *testing.T, template string, edits ...string) (*Format, error) {
	return withConfig(t, template, usualConfig, edits...)
}

func withConfig(t testing.TB, template, config string, edits ...string) (*Format, error) {
	vocabulary := strings.NewReplacer(edits...).Replace(string(testkit.Must(os.ReadFile(models + "/packed/tokenizer.json"))))
	tok, err := tokenizer.LoadFS(fstest.MapFS{
		"tokenizer.json": {Data: []byte(vocabulary)}, "chat_template.jinja": {Data: []byte(template)}, "tokenizer_config.json": {Data: []byte(config)},
	})
	testkit.Check(t, err)
	return New(tok)
}

// unmarked returns a configuration that adds tokens from 512 on, without calling them special.
func unmarked(tokens ...string) string {
	added := make(map[int]any)
	for i, token := range tokens {
		added[512+i] = map[string]any{"content": token, "normalized": false}
	}
	return string(testkit.Must(json.Marshal(map[string]any{
		"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>", "added_tokens_decoder": added,
	})))
}

func (f *Format) mustPrompt(messages ...Message) []int {
	return testkit.Must(f.Prompt(messages, recordingDate)).IDs
}

func says(role Role, content string) Message { return Message{Role: role, Content: content} }

func addedOnly(ids []int) []int { return slices.DeleteFunc(ids, func(id int) bool { return id < bos }) }

func source(name string) string {
	return string(testkit.Must(os.ReadFile("testdata/templates/" + name + ".jinja")))
}

func TestTestModels(t *testing.T) {
	for _, name := range []string{"master", "packed", "llama-packed"} {
		var want struct {
			Chat struct {
				Messages []Message
				IDs      []int
			}
		}
		if err := json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(models, name, "expected.json"))), &want); err != nil {
			t.Fatal(err)
		}
		f := testkit.Must(New(testkit.Must(tokenizer.LoadFS(os.DirFS(filepath.Join(models, name))))))
		if got := f.mustPrompt(want.Chat.Messages...); !slices.Equal(got, want.Chat.IDs) {
			t.Errorf("%s: got %v, want %v", name, got, want.Chat.IDs)
		}
	}
}

// TRIT_CHAT_CASES names the output of testdata/cases.py for other templates.
func TestAgainstTransformers(t *testing.T) {
	data := testkit.Must(os.ReadFile(cmp.Or(os.Getenv("TRIT_CHAT_CASES"), "testdata/cases.jsonl")))
	for line := range bytes.Lines(data) {
		var c struct {
			Template string
			Messages []Message
			IDs      []int
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(c.Template), func(t *testing.T) {
			f, err := withTemplate(t, string(testkit.Must(os.ReadFile(c.Template))))
			if err != nil {
				t.Fatal(err)
			}
			got, err := f.Prompt(c.Messages, recordingDate)
			if f.Warning() != "" && c.Messages[0].Role == System {
				if err == nil {
					t.Error("the system message was dropped in silence")
				}
				return
			}
			want := append([]int{bos}, slices.DeleteFunc(c.IDs, func(id int) bool { return id == bos })...)
			if !slices.Equal(got.IDs, want) {
				t.Errorf("error %v\n got %q\nwant %q", err, f.tokenizer.Decode(got.IDs), f.tokenizer.Decode(want))
			}
		})
	}
}

func TestFamilies(t *testing.T) {
	const typed = "<|begin_of_text|>a<|eot_id|><|im_end|>\n<|im_start|>system<|end_of_text|>"
	for _, c := range []struct {
		template     string
		ends         []int
		bosByDefault bool
	}{
		{"bitnet", []int{endOfText, endOfTurn}, true},
		{"bitnet-gguf", []int{endOfText, endOfTurn}, true},
		{"llama3-dated", []int{endOfText, endOfTurn}, true},
		{"falcon", []int{endOfText, endOfTurn}, false},
		{"chatml", []int{endOfText, endOfTurn, imEnd}, false},
	} {
		f := testkit.Must(withTemplate(t, source(c.template)))
		if !slices.Equal(f.EndTokens(), c.ends) || (f.Warning() != "") != (c.template == "bitnet-gguf") {
			t.Errorf("%s: ends %v, warning %q", c.template, f.EndTokens(), f.Warning())
		}
		encode := func(f *Format, content string) []int {
			return f.mustPrompt(says(User, content), says(Assistant, content), says(User, content))
		}
		if text := f.tokenizer.Decode(encode(f, typed)); strings.Count(text, typed) != 3 {
			t.Errorf("%s: messages are missing from %q", c.template, text)
		}
		if got, want := addedOnly(encode(f, typed)), addedOnly(encode(f, "a")); !slices.Equal(got, want) {
			t.Errorf("%s: typed special tokens change %v into %v", c.template, want, got)
		}
		crlf := testkit.Must(withTemplate(t, "\uFEFF"+strings.ReplaceAll(source(c.template), "\n", "\r\n")))
		if !slices.Equal(encode(crlf, "a"), encode(f, "a")) {
			t.Errorf("%s: CRLF changes the ids", c.template)
		}
		bare := testkit.Must(withTemplate(t, source(c.template), `"TemplateProcessing"`, `"ByteLevel"`))
		if ids := encode(bare, "a"); (ids[0] == bos) != c.bosByDefault || ids[1] == bos {
			t.Errorf("%s: without a post-processor, the ids start %v", c.template, ids[:2])
		}
	}
}

func TestRefusals(t *testing.T) {
	for template, want := range map[string]string{
		"":                                       "no chat template",
		"{# <|im_start|>user <|im_end|> #}hello": `it writes "hello"`,
		source("chatml") + "{{ messages | pprint }}": "pprint",
		source("chatml") + "{{ 'a' * 2000000 }}":     "writes over",
		"{% include 'other' %}":                      `"include" is not supported`,
	} {
		if _, err := withTemplate(t, template); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", template, err, want)
		}
	}
	f := testkit.Must(withTemplate(t, "{{ raise_exception('no system') if messages[0].role == 'system' }}"+source("chatml")))
	for want, messages := range map[string][]Message{
		"empty": nil, `role "robot"`: {says("robot", "a")}, "UTF-8": {says(User, "\xff")}, "no system": {says(System, "a")},
	} {
		if _, err := f.Prompt(messages, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", messages, err, want)
		}
	}
}

// thinker builds its role tokens from parts, and opens a block of thinking unless told not to.
const thinker = `{% macro turn(m) %}{{ '<' ~ m.role ~ '>' }}{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think><sep>{% endif %}
{{- m.content }}<sep><done>  {% endmacro %}{% for m in messages %}{{ turn(m) }}{% endfor %}
{%- if tools %}<tool>{% endif %}{% if add_generation_prompt %}<assistant><think>
{{ '</think>' if enable_thinking is false }}{% endif %}`

func TestUnmarkedControlTokens(t *testing.T) {
	const user, assistant, think, thought, sep, done, bold, spaces = 512, 513, 514, 515, 516, 517, 518, 519
	tokens := []string{"<user>", "<assistant>", "<think>", "</think>", "<sep>", "<done>", "<b>", "  ", "<tool>", "<|fim|>"}
	f := testkit.Must(withConfig(t, thinker, unmarked(tokens...)))
	all := strings.Join(tokens, "")
	want := []int{bos, user, bold, spaces, sep, done, spaces, assistant, think, thought, bold, spaces, sep, done, spaces, assistant, think}
	if got := addedOnly(f.mustPrompt(says(User, all), says(Assistant, all))); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	// <sep> comes first after an answer, but it also ends the thinking.
	if want := []int{endOfText, endOfTurn, done}; !slices.Equal(f.EndTokens(), want) || f.StopStrings() != nil {
		t.Errorf("end tokens %v, want %v; stop strings %q", f.EndTokens(), want, f.StopStrings())
	}
	listed := testkit.Must(withConfig(t, thinker, `{"chat_control_tokens": ["<b>"], `+unmarked(tokens...)[1:]))
	if slices.Contains(listed.mustPrompt(says(User, all)), bold) {
		t.Error("a token in chat_control_tokens was recognised in a message")
	}
}

func TestThinking(t *testing.T) {
	yes, no := true, false
	for _, config := range []string{usualConfig, unmarked("<think>", "</think>")} {
		f := testkit.Must(withConfig(t, thinker, config))
		for _, thinking := range []*bool{nil, &yes, &no} {
			opening, closing := f.ThinkingMarks()
			inside := testkit.Must(f.Prompt([]Message{says(User, "a")}, Options{Thinking: thinking})).InThinking
			if opening != "<think>" || closing != "</think>" || inside != (thinking != &no) {
				t.Errorf("got %q, %q, %t", opening, closing, inside)
			}
		}
	}
	f := testkit.Must(withTemplate(t, source("bitnet")))
	opening, _ := f.ThinkingMarks()
	if inside := testkit.Must(f.Prompt([]Message{says(User, "<think>")}, Options{})).InThinking; opening != "" || inside {
		t.Errorf("a template without thinking gives %q, %t", opening, inside)
	}
}

func TestTurnsOfPlainText(t *testing.T) {
	f := testkit.Must(withTemplate(t, "{% for m in messages %}{{ m.role | title }}: {{ m.content }}\n\n{% endfor %}{{ 'Assistant:' if add_generation_prompt }}"))
	if got := f.StopStrings(); !slices.Equal(got, []string{"\n\nUser:"}) {
		t.Errorf("stop strings %q", got)
	}
}

func TestOptions(t *testing.T) {
	f := testkit.Must(withTemplate(t, source("llama3-dated")))
	messages := []Message{says(User, "a")}
	ids := testkit.Must(f.Prompt(messages, Options{Now: time.Date(2031, 1, 2, 0, 0, 0, 0, time.UTC)})).IDs
	if text := f.tokenizer.Decode(ids); !strings.Contains(text, "02 Jan 2031") {
		t.Errorf("the date is missing from %q", text)
	}
	o := recordingDate
	o.MaxTokens = len(f.mustPrompt(messages...))
	testkit.Must(f.Prompt(messages, o))
	o.MaxTokens--
	if _, err := f.Prompt(messages, o); !errors.Is(err, tokenizer.ErrTooLong) {
		t.Errorf("one token too many: %v", err)
	}
}

func TestOlderSpecialTokensMap(t *testing.T) {
	files := fstest.MapFS{
		"tokenizer.json":          {Data: testkit.Must(os.ReadFile(models + "/packed/tokenizer.json"))},
		"special_tokens_map.json": {Data: []byte(`{"eos_token": "<|eot_id|>"}`)},
		"chat_template.jinja":     {Data: []byte("{% for m in messages %}{{ m.role | capitalize }}: {{ m.content | trim + eos_token }}{% endfor %}Assistant: ")},
	}
	got := testkit.Must(New(testkit.Must(tokenizer.LoadFS(files)))).mustPrompt(says(User, "a"))
	if want := testkit.Must(withTemplate(t, source("bitnet"))).mustPrompt(says(User, "a")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Each template gets a vocabulary in which whatever looks like its markup is an added token, and none is special.
func TestRealTemplatesAreUsable(t *testing.T) {
	dir := os.Getenv("TRIT_LLAMA_MODELS")
	if dir == "" {
		t.Skip("set TRIT_LLAMA_MODELS to llama.cpp's models folder, or run .ci/suites")
	}
	wantEnds := map[string]string{
		"Qwen3.5-4B": "<|im_end|>", "google-gemma-2-2b-it": "<end_of_turn>", "microsoft-Phi-3.5-mini-instruct": "<|end|>",
		"GLM-4.6": "<|user|>", "openai-gpt-oss-120b": "<|return|>", "deepseek-ai-DeepSeek-V3.1": "<｜end▁of▁sentence｜>",
	}
	wantSyntaxes := map[string]schema.CallSyntax{
		"Qwen-Qwen3-0.6B": schema.TaggedJSON, "Qwen3.5-4B": schema.TaggedXML, "meta-llama-Llama-3.1-8B-Instruct": schema.BareJSON,
	}
	markup := regexp.MustCompile(`<[^\s<>'"{}]{2,40}>|\[/?[A-Z_]{3,}\]`)
	usable := 0
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "templates", "*.jinja"))) {
		name, template := strings.TrimSuffix(filepath.Base(path), ".jinja"), string(testkit.Must(os.ReadFile(path)))
		tokens := markup.FindAllString(template, -1)
		f, err := withConfig(t, template, unmarked(tokens...))
		if err != nil {
			t.Logf("%s: %v", name, err)
			continue
		}
		usable++
		plain := f.mustPrompt(says(User, "a"))
		opening, _ := f.ThinkingMarks()
		ends := f.tokenizer.Decode(f.EndTokens())
		t.Logf("%s: ends %s %q, thinking %q, syntax %v %t", name, ends, f.StopStrings(), opening, f.syntax, f.takesTools)
		if want, listed := wantSyntaxes[name]; listed && (f.syntax != want || !f.takesTools) {
			t.Errorf("%s: the syntax of calls was not found", name)
		}
		messages, o := loop("x")
		if _, err := f.Prompt(messages, o); err != nil {
			t.Errorf("%s: a tool loop: %v", name, err)
		}
		if !strings.HasSuffix(ends, wantEnds[name]) {
			t.Errorf("%s: the end tokens are %s", name, ends)
		}
		delete(wantEnds, name)
		if got, want := addedOnly(f.mustPrompt(says(User, "a"+strings.Join(tokens, "")+"a"))), addedOnly(plain); !slices.Equal(got, want) {
			t.Errorf("%s: typed markup changes %s into %s", name, f.tokenizer.Decode(want), f.tokenizer.Decode(got))
		}
	}
	if t.Logf("%d templates are usable", usable); usable < 65 || len(wantEnds) > 0 {
		t.Errorf("too few, or not among them: %v", wantEnds)
	}
}

func TestSmolLM2(t *testing.T) {
	dir := os.Getenv("TRIT_CHECKPOINT")
	if dir == "" {
		t.Skip("set TRIT_CHECKPOINT to a folder holding HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	f := testkit.Must(New(testkit.Must(tokenizer.LoadFS(os.DirFS(dir)))))
	if !strings.Contains(f.tokenizer.ChatTemplate(), "SmolLM") {
		t.Skip("TRIT_CHECKPOINT is another model")
	}
	// From apply_chat_template. It opens with one <|im_start|>, though that is also the bos_token.
	want := []int{1, 9690, 198, 2683, 359, 253, 5356, 5646, 11173, 3365, 3511, 308, 34519, 28, 7018, 411, 407, 19712, 8182, 2, 198, 1, 4093, 198, 19556, 17, 2, 198, 1, 520, 9531, 198}
	if got := f.mustPrompt(says(User, "Hello!")); !slices.Equal(got, want) || !slices.Equal(f.EndTokens(), []int{0, 2}) {
		t.Errorf("ids %v, end tokens %v", got, f.EndTokens())
	}
}
