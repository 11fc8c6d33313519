package gguf

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// tokenizerKeys describe a control token, two ordinary ones, another control token and an unused one.
func tokenizerKeys() object {
	return object{
		"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "gpt-2", "tokenizer.ggml.eos_token_id": 0, "tokenizer.ggml.padding_token_id": 1,
		"tokenizer.ggml.tokens":     []string{"<s>", "a", "aa", endOfTurn, "[PAD4]"},
		"tokenizer.ggml.token_type": ggml.Raw("\x09\x00\x00\x00" + "\x00\x00\x00\x00" + "\x05\x00\x00\x00\x00\x00\x00\x00" + "\x03\x01\x01\x03\x05"),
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
		{"tokenizer.ggml.model", "bert", "neither byte-level BPE"},
		{"tokenizer.ggml.model", "llama", "a score for each token"},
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

// rebuild returns the tokenizer that a file's keys give, and the warnings.
func rebuild(t *testing.T, meta *metadata) (*tokenizer.Tokenizer, []string) {
	t.Helper()
	m := &importer{meta: meta, config: object{}}
	testkit.Check(t, cmp.Or(m.buildTokenizer(), meta.err))
	if len(m.Tokenizer) == 0 {
		return nil, m.Warnings
	}
	files := fstest.MapFS{}
	for name, data := range m.Tokenizer {
		files[name] = &fstest.MapFile{Data: data}
	}
	tok, err := tokenizer.LoadFS(files)
	testkit.Check(t, err)
	return tok, m.Warnings
}

func keysOf(t *testing.T, path string) *metadata {
	t.Helper()
	c := checkpoint.NewCursor(checkpoint.FromBytes(path, ct.ReadFile(t, path)), maxHeaderSize)
	c.Bytes(16) // the magic, the version and the count of tensors
	meta := readMetadata(c)
	testkit.Check(t, c.Err())
	return meta
}

func wantIDs(t *testing.T, tok *tokenizer.Tokenizer, text string, want ...int) {
	t.Helper()
	if got := testkit.Must(tok.Encode(text)); !slices.Equal(got, want) {
		t.Errorf("%q:\n got %v\nwant %v", text, got, want)
	}
}

// The ids are those of the tokenizers library, with Falcon-E's stages.
func TestFalconE(t *testing.T) {
	meta := keysOf(t, testdata+"gguf/quantized.gguf")
	meta.values["tokenizer.ggml.pre"], meta.values["tokenizer.ggml.add_bos_token"] = "falcon_e", true
	tok, _ := rebuild(t, meta)
	wantIDs(t, tok, "the river\n\nthe stone", 507, 83, 71, 68, 483, 307, 83, 71, 68, 318)
	wantIDs(t, tok, "the мир and the café", 507, 83, 71, 68, 467, 361, 297, 401)
	wantIDs(t, tok, "it's 2024, whereUser...\n  one", 507, 265, 6, 82, 220, 17, 15, 17, 19, 11, 302, 482, 400, 198, 220, 368)
}

func TestEOSIsAppendedOnRequest(t *testing.T) {
	meta := keysOf(t, testdata+"gguf/quantized.gguf")
	meta.values["tokenizer.ggml.add_eos_token"], meta.values["tokenizer.ggml.eos_token_id"] = true, int64(508)
	tok, _ := rebuild(t, meta)
	wantIDs(t, tok, "t", 507, 83, 508)
}

func TestPrefixedControlTokensAreRepaired(t *testing.T) {
	const bos = "<|begin_of_text|>"
	for _, c := range []struct {
		prefix string
		from   int
	}{{"", 507}, {bos, 507}, {bos, 508}, {bos + " ", 507}} {
		meta := keysOf(t, testdata+"gguf/quantized.gguf")
		tokens := get[[]string](meta, "tokenizer.ggml.tokens", nil)
		for id := c.from; id < len(tokens); id++ {
			tokens[id] = c.prefix + tokens[id]
		}
		tok, warnings := rebuild(t, meta)
		wantIDs(t, tok, bos+"t"+endOfTurn, 507, 507, 83, 511)
		if !slices.Equal(tok.EndTokens(), []int{508, 511}) || (len(warnings) > 0) != (c.prefix != "") {
			t.Errorf("%+v: end tokens %v, warnings %q", c, tok.EndTokens(), warnings)
		}
	}
}

func TestSentencePiece(t *testing.T) {
	meta := &metadata{values: object{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.bos_token_id": int64(1), "tokenizer.ggml.eos_token_id": int64(2),
		"tokenizer.ggml.tokens":     []string{"<unk>", "<s>", "</s>", "<0x0A>", "▁", "a", "b", "ba", "ab", "▁a", "<u>", "[PAD]"},
		"tokenizer.ggml.token_type": numbers{ggml.ValueU8, []byte{2, 3, 3, 6, 1, 1, 1, 1, 1, 1, 4, 2}},
		"tokenizer.ggml.scores":     numbers{ggml.ValueF32, slices.Concat(make([]byte, 4*9), []byte{0, 0, 0x80, 0xBF}, make([]byte, 4*2))},
	}}
	// "ab" and "ba" tie, so the leftmost wins, and both beat "▁a".
	tok, _ := rebuild(t, meta)
	wantIDs(t, tok, "aba bab\n", 1, 4, 8, 5, 4, 7, 6, 3)
	wantIDs(t, tok, "a</s>a<u>a?", 1, 9, 2, 9, 10, 9, 0)
	meta.values["tokenizer.ggml.metaspace_prepend_scheme"] = "first"
	tok, _ = rebuild(t, meta)
	wantIDs(t, tok, "a</s>a", 1, 9, 2, 5)
	meta.values["tokenizer.ggml.add_space_prefix"], meta.values["tokenizer.ggml.add_bos_token"] = false, false
	tok, _ = rebuild(t, meta)
	wantIDs(t, tok, "a a", 5, 9)
}

func TestLlamaCppVocabularies(t *testing.T) {
	dir := os.Getenv("TRIT_LLAMA_MODELS")
	if dir == "" {
		t.Skip("set TRIT_LLAMA_MODELS to llama.cpp's models folder, or run .ci/suites")
	}
	var accepted []string
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "ggml-vocab-*.gguf.inp"))) {
		path = strings.TrimSuffix(path, ".inp")
		name := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(path), "ggml-vocab-"), ".gguf")
		tok, warnings := rebuild(t, keysOf(t, path))
		if tok == nil {
			t.Logf("%s: %s", name, warnings)
			continue
		}
		accepted = append(accepted, name)
		texts := strings.Split(string(ct.ReadFile(t, path+".inp")), "\n__ggml_vocab_test__\n")
		lines := strings.Split(string(ct.ReadFile(t, path+".out")), "\n")
		if len(texts) != len(lines) || len(texts) < 40 {
			t.Fatalf("%s: %d texts and %d results", name, len(texts), len(lines))
		}
		for i, text := range texts[:len(texts)-1] {
			ids := testkit.Must(tok.EncodeBare(text, nil))
			if got, want := fmt.Sprint(ids), fmt.Sprint(strings.Fields(lines[i])); got != want {
				t.Errorf("%s: %q:\n got %s\nwant %s", name, text, got, want)
			}
		}
		t.Logf("%s: %d cases", name, len(texts)-1)
	}
	if want := strings.Fields("command-r falcon gpt-2 llama-bpe llama-spm mpt phi-3 qwen2 qwen35 refact starcoder"); !slices.Equal(accepted, want) {
		t.Errorf("accepted %q, want %q", accepted, want)
	}
}
