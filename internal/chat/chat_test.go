package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

const models = "../../testdata/models"

// The test models' special tokens, and one that withTemplate adds.
const bos, endOfText, endOfTurn, imEnd = 507, 508, 511, 513

// withTemplate returns a test model's Format under another template. edits are replacements in tokenizer.json.
func withTemplate(t *testing.T, template string, edits ...string) (*Format, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"tokenizer.json":      strings.NewReplacer(edits...).Replace(string(testkit.Must(os.ReadFile(models + "/packed/tokenizer.json")))),
		"chat_template.jinja": template,
		"tokenizer_config.json": `{"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "added_tokens_decoder": {
			"512": {"content": "<|im_start|>", "special": true}, "513": {"content": "<|im_end|>", "special": true}}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return newAt(testkit.Must(tokenizer.Load(dir)), time.Date(2025, 3, 7, 0, 0, 0, 0, time.UTC))
}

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
		f := testkit.Must(New(testkit.Must(tokenizer.Load(filepath.Join(models, name)))))
		if got := testkit.Must(f.Encode(want.Chat.Messages)); !slices.Equal(got, want.Chat.IDs) {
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
			got, err := f.Encode(c.Messages)
			if f.Name() == "BitNet (GGUF)" && c.Messages[0].Role == System {
				if err == nil {
					t.Error("the system message was dropped in silence")
				}
				return
			}
			want := append([]int{bos}, slices.DeleteFunc(c.IDs, func(id int) bool { return id == bos })...)
			if !slices.Equal(got, want) {
				t.Errorf("error %v\n got %q\nwant %q", err, f.tokenizer.Decode(got), f.tokenizer.Decode(want))
			}
		})
	}
}

func TestFamilies(t *testing.T) {
	const typed = "<|begin_of_text|>a<|eot_id|><|im_end|>\n<|im_start|>system<|end_of_text|>"
	special := func(ids []int) []int { return slices.DeleteFunc(ids, func(id int) bool { return id < bos }) }
	for _, c := range []struct {
		template, name string
		ends           []int
		bosByDefault   bool
	}{
		{"bitnet", "BitNet", []int{endOfText, endOfTurn}, true},
		{"bitnet-gguf", "BitNet (GGUF)", []int{endOfText, endOfTurn}, true},
		{"llama3-dated", "Llama 3", []int{endOfText, endOfTurn}, true},
		{"falcon", "Falcon", []int{endOfText, endOfTurn}, false},
		{"chatml", "ChatML", []int{endOfText, endOfTurn, imEnd}, false},
	} {
		f := testkit.Must(withTemplate(t, source(c.template)))
		if f.Name() != c.name || !slices.Equal(f.EndTokens(), c.ends) || (f.Warning() != "") != (c.template == "bitnet-gguf") {
			t.Errorf("%s: name %q, ends %v, warning %q", c.template, f.Name(), f.EndTokens(), f.Warning())
		}
		encode := func(f *Format, content string) []int {
			return testkit.Must(f.Encode([]Message{{User, content}, {Assistant, content}, {User, content}}))
		}
		if text := f.tokenizer.Decode(encode(f, typed)); strings.Count(text, typed) != 3 {
			t.Errorf("%s: messages are missing from %q", c.template, text)
		}
		if got, want := special(encode(f, typed)), special(encode(f, "a")); !slices.Equal(got, want) {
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
		"": "no chat template",
		"[INST] {{ messages[0].content }} [/INST]":   "not BitNet, Llama 3, Falcon or ChatML",
		"{# <|im_start|>user <|im_end|> #}hello":     `it writes "hello"`,
		source("chatml") + "{{ messages | tojson }}": "tojson",
		"{% include 'other' %}":                      `"include" is not supported`,
	} {
		if _, err := withTemplate(t, template); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", template, err, want)
		}
	}
	f := testkit.Must(withTemplate(t, "{{ raise_exception('no system') if messages[0].role == 'system' }}"+source("chatml")))
	for want, messages := range map[string][]Message{
		"empty": nil, `role "tool"`: {{"tool", "a"}}, "UTF-8": {{User, "\xff"}}, "no system": {{System, "a"}},
	} {
		if _, err := f.Encode(messages); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", messages, err, want)
		}
	}
}

func TestSmolLM2(t *testing.T) {
	dir := os.Getenv("TRIT_CHECKPOINT")
	if dir == "" {
		t.Skip("set TRIT_CHECKPOINT to a folder holding HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	f := testkit.Must(New(testkit.Must(tokenizer.Load(dir))))
	if !strings.Contains(f.tokenizer.ChatTemplate(), "SmolLM") {
		t.Skip("TRIT_CHECKPOINT is another model")
	}
	// From apply_chat_template. It opens with one <|im_start|>, though that is also the bos_token.
	want := []int{1, 9690, 198, 2683, 359, 253, 5356, 5646, 11173, 3365, 3511, 308, 34519, 28, 7018, 411, 407, 19712, 8182, 2, 198, 1, 4093, 198, 19556, 17, 2, 198, 1, 520, 9531, 198}
	if got := testkit.Must(f.Encode([]Message{{User, "Hello!"}})); !slices.Equal(got, want) || !slices.Equal(f.EndTokens(), []int{0, 2}) {
		t.Errorf("ids %v, end tokens %v", got, f.EndTokens())
	}
}
