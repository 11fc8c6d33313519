package gguf

import (
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// tokenizerKeys describe a control token, two ordinary ones, another control token and an unused one.
func tokenizerKeys() object {
	return object{
		"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "gpt-2", "tokenizer.ggml.eos_token_id": 0, "tokenizer.ggml.padding_token_id": 1,
		"tokenizer.ggml.tokens":     []string{"<s>", "a", "aa", endOfTurn, "[PAD4]"},
		"tokenizer.ggml.token_type": ct.Raw("\x09\x00\x00\x00" + "\x00\x00\x00\x00" + "\x05\x00\x00\x00\x00\x00\x00\x00" + "\x03\x01\x01\x03\x05"),
		"tokenizer.ggml.merges":     []string{"a a"},
	}
}

func readWithKey(t *testing.T, arch, key string, value any) *checkpoint.Model {
	t.Helper()
	meta := tokenizerKeys()
	meta[key] = value
	model, err := Read(small(arch, meta))
	testkit.Check(t, err)
	return model
}

func TestVocabularyKeepsItsNumbering(t *testing.T) {
	files := readWithKey(t, "llama", "tokenizer.ggml.bos_token_id", -1).Tokenizer
	wantJSON(t, files["tokenizer.json"], `{"post_processor": null,
		"model": {"type": "BPE", "ignore_merges": false, "vocab": {"<s>": 0, "a": 1, "aa": 2}, "merges": ["a a"]}}`)
	wantJSON(t, files["generation_config.json"], `{"bos_token_id": null, "pad_token_id": null, "eos_token_id": [0, 3]}`)
}

func TestOnlyThePlaceholderTemplateIsReplaced(t *testing.T) {
	for _, c := range []struct{ arch, stored, want string }{
		{"bitnet-b1.58", "Human: BITNETAssistant: ", template2B4T},
		{"bitnet-25", "", template2B4T},
		{"bitnet-b1.58", "a fine-tune's own", "a fine-tune's own"},
		{"llama", "Human: BITNETAssistant: ", "Human: BITNETAssistant: "},
	} {
		model := readWithKey(t, c.arch, "tokenizer.chat_template", c.stored)
		if got := decode(t, model.Tokenizer["tokenizer_config.json"])["chat_template"]; got != c.want {
			t.Errorf("%s with %q has template %q", c.arch, c.stored, got)
		}
	}
}

func TestATokenizerThatCannotBeRebuiltIsLeftOut(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		says  string
	}{
		{"tokenizer.ggml.model", "llama", "not byte-level BPE"},
		{"tokenizer.ggml.pre", "tekken", `"tekken"`},
		{"tokenizer.ggml.pre", "default", `"default"`},
		{"tokenizer.ggml.tokens", []string{"a", "a"}, "repeated"},
	} {
		model := readWithKey(t, "llama", c.key, c.value)
		if len(model.Tokenizer) > 0 || !strings.Contains(strings.Join(model.Warnings, ""), c.says) {
			t.Errorf("%s = %v gave %d files and warnings %q", c.key, c.value, len(model.Tokenizer), model.Warnings)
		}
	}
}
