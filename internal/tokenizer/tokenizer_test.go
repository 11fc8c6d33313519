package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

const tiny = `{"added_tokens": [{"id": 3, "content": "<s>", "special": true}, {"id": 4, "content": "</s>", "special": true}],
"normalizer": null, "pre_tokenizer": {"type": "ByteLevel"}, "post_processor": null, "decoder": {"type":"ByteLevel"},
"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}}`

// folder writes tiny and the given files, as name and content in turn.
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	files = append([]string{"tokenizer.json", tiny}, files...)
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestRefusals(t *testing.T) {
	const stage, post = `{"type": "ByteLevel"}`, `"post_processor": null`
	for _, c := range [][3]string{
		{`"normalizer": null`, `"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}`, `normalizer "NFKC"`},
		{stage, `{"type": "Metaspace"}`, `"Metaspace"`},
		{stage, `null`, "0 ByteLevel stages"},
		{stage, `{"type": "Sequence", "pretokenizers": [` + strings.Repeat(stage+",", 40) + stage + `]}`, "41 stages"},
		{stage, `{"type": "Split", "pattern": {"Regex": "x+"}}`, `pattern "x+"`},
		{stage, `{"type": "Split", "pattern": {"String": "[0-9]"}}`, `pattern "[0-9]"`},
		{stage, `{"type": "Split", "pattern": {"Regex": "[0-9]"}, "behavior": "Removed"}`, `"Removed"`},
		{stage, `{"type": "Split", "pattern": {"Regex": "[0-9]"}, "behavior": "Isolated", "invert": true}`, `"invert"`},
		{stage, `{"type": "Punctuation", "behavior": "MergedWithNext"}`, `"MergedWithNext"`},
		{post, `"post_processor": {"type": "RobertaProcessing"}`, `"RobertaProcessing"`},
		{post, `"post_processor": {"type": "TemplateProcessing"}`, "sequence A"},
		{post, `"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "x"}}],
			"special_tokens": {"x": {"ids": [5]}}}`, `"x" has no id`},
		{`{"type":"ByteLevel"}`, `{"type": "\u001b[2J"}`, `decoder "\x1b[2J"`},
		{`{"type":"ByteLevel"}`, `null`, "decoder"},
		{`"BPE", "vocab": {"a": 0, "b": 1, "ab": 2}`, `"Unigram", "vocab": [["a", 0.5]]`, `"Unigram"`},
		{`"BPE"`, `"BPE", "byte_fallback": true`, "byte_fallback"},
		{`"BPE"`, `"BPE", "dropout": 0.1`, "dropout"},
		{`"BPE"`, `"BPE", "unk_token": "a"`, "unk_token"},
		{`"BPE"`, `"BPE", "continuing_subword_prefix": "##"`, "continuing_subword_prefix"},
		{`"BPE"`, `"BPE", "end_of_word_suffix": "</w>"`, "end_of_word_suffix"},
		{`"ab": 2`, `"ab": 2000000000`, "id 2000000000"},
		{`"ab": 2`, `"ab": -2`, "whole number"},
		{`"ab": 2`, `"ab": 1`, "share id 1"},
		{`"a b"`, `"b a"`, `token "ba"`},
		{`"a b"`, `["a", "b", "a"]`, "not two tokens"},
		{`"a b"`, `7`, "not two tokens"},
		{`"id": 4`, `"id": 9`, "states id 9"},
		{`"</s>"`, `""`, "is empty"},
		{`"</s>"`, `"` + strings.Repeat("x", 2000) + `"`, "limit"},
		{`"</s>"`, "\"\xff\"", "UTF-8"},
		{stage, "{" + strings.Repeat(" ", maxSectionBytes) + "}", "limit"},
		{tiny, tiny[:99], "JSON"},
		{tiny, "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
	} {
		_, err := Load(folder(t, "tokenizer.json", strings.Replace(tiny, c[0], c[1], 1)))
		testkit.WantError(t, err, "tokenizer.json", c[2])
	}
	for _, c := range [][3]string{
		{"tokenizer_config.json", `{"eos_token": "<end>"}`, `eos_token "<end>"`},
		{"tokenizer_config.json", `{"bos_token": 3}`, "named token"},
		{"tokenizer_config.json", `{"chat_template": 3}`, "chat_template"},
		{"tokenizer_config.json", `{"split_special_tokens": true}`, "split_special_tokens"},
		{"generation_config.json", `{"eos_token_id": "4"}`, "eos_token_id"},
		{"generation_config.json", `{"eos_token_id": [-1]}`, "eos_token_id"},
		{"chat_template.jinja", strings.Repeat(" ", maxConfigBytes+1), "limit"},
	} {
		_, err := Load(folder(t, c[0], c[1]))
		testkit.WantError(t, err, c[0], c[2])
	}
	if _, err := Load(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("empty folder: %v", err)
	}
	if _, err := testkit.Must(Load(folder(t))).Encode("a\xff"); !errors.Is(err, ErrNotUTF8) {
		t.Errorf("bad text: %v", err)
	}
}

func TestConfiguration(t *testing.T) {
	const main, generation = "tokenizer_config.json", "generation_config.json"
	for _, c := range []struct {
		files []string
		want  string // BOS, end tokens, template, and the ids of "ab<x>"
	}{
		{nil, `[] [] "" [2]`},
		{[]string{main, `{"bos_token": "<s>", "eos_token": null}`, generation, `{"eos_token_id": null}`}, `[] [] "" [2]`},
		{[]string{main, `{"bos_token": {"content": "<s>"}, "add_bos_token": true}`}, `[3] [] "" [2]`},
		{[]string{main, "\uFEFF{\r\n\"eos_token\": \"</s>\"}\r\n", generation, `{"eos_token_id": 3}`}, `[] [3 4] "" [2]`},
		{[]string{main, `{"eos_token": "b"}`, generation, `{"eos_token_id": [4, 1]}`}, `[] [1 4] "" [0 1]`},
		{[]string{main, `{"added_tokens_decoder": {"5": {"content": "<x>"}}}`}, `[] [] "" [2 5]`},
		{[]string{main, `{"chat_template": [{"name": "rag", "template": "R"}, {"name": "default", "template": "D"}]}`}, `[] [] "D" [2]`},
		{[]string{main, `{"chat_template": "C"}`, "chat_template.jinja", "\uFEFFJ"}, `[] [] "J" [2]`},
		{[]string{main, `{"chat_template": "C"}`, "chat_template.json", `{"chat_template": "S"}`}, `[] [] "C" [2]`},
		{[]string{"chat_template.json", `{"chat_template": "S"}`}, `[] [] "S" [2]`},
	} {
		tok := testkit.Must(Load(filepath.Join(folder(t, c.files...), "tokenizer.json")))
		if got := fmt.Sprintf("%v %v %q %v", tok.bos, tok.EndTokens(), tok.ChatTemplate(), testkit.Must(tok.Encode("ab<x>"))); got != c.want {
			t.Errorf("%q: got %s, want %s", c.files, got, c.want)
		}
	}
}

func TestAsTextSeesOffsetsFromBeforeNormalising(t *testing.T) {
	file := strings.NewReplacer(`"normalizer": null`, `"normalizer": {"type": "NFC"}`,
		`"<s>", `, `"<s>", "normalized": true, `).Replace(tiny)
	const text = "</s>e\u0301<s>\u0958a<s>\u1100\u1161<s>"
	var asked []string
	ids := testkit.Must(testkit.Must(parse([]byte(file), new(config))).EncodeBare(text, func(start, end int) bool {
		asked = append(asked, text[start:end])
		return start > 0 && text[start-1] == 'a'
	}))
	same(t, "questions", text, asked, []string{"</s>", "<s>", "<s>", "<s>"})
	same(t, "ids", text, ids, []int{4, 3, 0, 3})
}

func TestDecoderStreamsWholeCharactersWithoutAllocating(t *testing.T) {
	tok := testkit.Must(Load(models + "/packed"))
	const text = "é中😀<|eot_id|>"
	ids := testkit.Must(tok.EncodeBare(text, nil))
	d, buffer := tok.NewDecoder(), make([]byte, 0, 64)
	allocations := testing.AllocsPerRun(10, func() {
		buffer = buffer[:0]
		for _, id := range ids {
			buffer = d.Append(d.Append(d.Append(buffer, id), -1), tok.Size())
			if !utf8.Valid(buffer) {
				t.Fatalf("%q splits a character", buffer)
			}
		}
	})
	if string(buffer) != text || allocations != 0 {
		t.Errorf("got %q with %v allocations", buffer, allocations)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(tiny), []byte(`{"eos_token": "b", "added_tokens_decoder": {"5": {"content": " ", "rstrip": true}}}`))
	f.Add([]byte(strings.Replace(tiny, `"a b"`, `["\u0061", "b"]`, 1)), []byte(`{"chat_template": [{"name": "default"}]}`))
	f.Add(testkit.Must(os.ReadFile(models+"/packed/tokenizer.json")), testkit.Must(os.ReadFile(models+"/packed/tokenizer_config.json")))
	f.Fuzz(func(t *testing.T, data, configData []byte) {
		var c config
		if !utf8.Valid(data) || json.Unmarshal(configData, &c) != nil {
			return
		}
		tok, err := parse(data, &c)
		if err != nil {
			return
		}
		ids := testkit.Must(tok.Encode("ab  <s>e\u0301 12's\n"))
		if slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= tok.Size() }) || !utf8.ValidString(tok.Decode(ids)) {
			t.Errorf("ids %v of %d give %q", ids, tok.Size(), tok.Decode(ids))
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	var tokenizers []*Tokenizer
	for _, r := range readRecords("testdata/cases.jsonl") {
		if r.Suite != "" && r.Suite != "prefix space" {
			tok := testkit.Must(parse(r.Tokenizer, new(config)))
			tok.verbatim, tok.normalized = addedTrie{}, addedTrie{} // some of them swallow white space
			tokenizers = append(tokenizers, tok)
		}
	}
	tokenizers = append(tokenizers, testkit.Must(Load(models+"/packed")))
	f.Add("It's 1234 o'clock,\r\n  e\u0301\u0323 中😀<|eot_id|> ")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		for _, tok := range tokenizers {
			want := text
			if tok.nfc {
				want = nfc(text)
			}
			if got := tok.Decode(testkit.Must(tok.EncodeBare(text, nil))); got != want {
				t.Fatalf("%+q came back as %+q", want, got)
			}
		}
	})
}

// benchmarkFolder is TRIT_CHECKPOINT, or else a test model.
func benchmarkFolder() string { return cmp.Or(os.Getenv("TRIT_CHECKPOINT"), models+"/packed") }

func BenchmarkLoad(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		testkit.Must(Load(benchmarkFolder()))
	}
}

func BenchmarkEncode(b *testing.B) {
	tok := testkit.Must(Load(benchmarkFolder()))
	for _, c := range [][2]string{{"words", "etaoinshr  "}, {"unbroken", "etaoinshr"}, {"one-letter", "a"}, {"spaces", " "}} {
		for _, size := range []int{64 << 10, 1 << 20} {
			random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, size)
			for i := range text {
				text[i] = c[1][random.IntN(len(c[1]))]
			}
			b.Run(fmt.Sprintf("%s/%dKiB", c[0], size>>10), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					testkit.Must(tok.Encode(string(text)))
				}
			})
		}
	}
}
