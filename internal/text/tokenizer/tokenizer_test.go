package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer/spm"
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

func loadPath(path string) (*Tokenizer, error) { return LoadFS(testkit.Must(FS(path))) }

func TestANamedFileMayHaveAnyName(t *testing.T) {
	dir := folder(t, "other.json", strings.Replace(tiny, `"a b"`, "", 1), "cut.json", "{")
	same(t, "ids", "ab", testkit.Must(testkit.Must(loadPath(filepath.Join(dir, "other.json"))).Encode("ab")), []int{0, 1})
	_, err := loadPath(filepath.Join(dir, "cut.json"))
	testkit.WantError(t, err, filepath.Join(dir, "cut.json"))
	testkit.Check(t, os.Mkdir(filepath.Join(dir, "chat_template.jinja"), 0o700))
	_, err = loadPath(dir)
	testkit.WantError(t, err, "chat_template.jinja", "directory")
}

func TestRefusals(t *testing.T) {
	const stage, post = `{"type": "ByteLevel"}`, `"post_processor": null`
	for _, c := range [][3]string{
		{`"normalizer": null`, `"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}`, `normalizer "NFKC"`},
		{`"normalizer": null`, `"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "` + strings.Repeat("a", 99) + `"}`, "limit"},
		{stage, `{"type": "Whitespace"}`, `"Whitespace"`},
		{stage, `{"type": "Metaspace", "replacement": "_"}`, `replacement "_"`},
		{stage, `null`, "without a ByteLevel pre_tokenizer"},
		{stage, `{"type": "Sequence", "pretokenizers": [` + stage + "," + stage + `]}`, "a second"},
		{stage, `{"type": "Sequence", "pretokenizers": [` + strings.Repeat(stage+",", 40) + stage + `]}`, "41 stages"},
		{stage, `{"type": "Split", "pattern": {"Regex": "\\p{Han}"}}`, `the escape "\\p{Han}"`},
		{stage, `{"type": "Punctuation", "behavior": "Doubled"}`, `"Doubled"`},
		{stage, `{"type": "Split", "invert": "no"}`, "pre_tokenizer.invert is a string, but should be true or false"},
		{post, `"post_processor": {"type": "RobertaProcessing"}`, `"RobertaProcessing"`},
		{post, `"post_processor": {"type": "TemplateProcessing"}`, "sequence A"},
		{post, `"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "x"}}],
			"special_tokens": {"x": {"ids": [5]}}}`, `"x" has no id`},
		{`{"type":"ByteLevel"}`, `{"type": "\u001b[2J"}`, `decoder "\x1b[2J"`},
		{`{"type":"ByteLevel"}`, `null`, "decoder"},
		{`"BPE", "vocab": {"a": 0, "b": 1, "ab": 2}`, `"Unigram", "vocab": [["a", 0.5]]`, `"Unigram"`},
		{`"BPE"`, `"BPE", "dropout": 0.1`, "dropout"},
		{`"BPE"`, `"BPE", "continuing_subword_prefix": "##"`, "continuing_subword_prefix"},
		{`"BPE"`, `"BPE", "end_of_word_suffix": "</w>"`, "end_of_word_suffix"},
		{`"ab": 2`, `"ab": 2000000000`, "id 2000000000"},
		{`"ab": 2`, `"ab": -2`, "whole number"},
		{`"ab": 2`, `"ab": 1`, "share id 1"},
		{`"a b"`, `"b a"`, `token "ba"`},
		{`"a b"`, `["a", "b", "a"]`, "not two tokens"},
		{`"a b"`, `7`, "not two tokens"},
		{`"</s>"`, `"` + strings.Repeat("x", 2000) + `"`, "limit"},
		{`"</s>"`, "\"\xff\"", "UTF-8"},
		{stage, "{" + strings.Repeat(" ", maxSectionBytes) + "}", "limit"},
		{tiny, tiny[:99], "JSON"},
		{tiny, "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
	} {
		_, err := loadPath(folder(t, "tokenizer.json", strings.Replace(tiny, c[0], c[1], 1)))
		testkit.WantError(t, err, "tokenizer.json", c[2])
	}
	for _, c := range [][3]string{
		{"tokenizer_config.json", `{"bos_token": 3}`, "bos_token is 3, but should be a token's text"},
		{"tokenizer_config.json", `{"chat_template": 3}`, "chat_template is 3"},
		{"tokenizer_config.json", `{"added_tokens_decoder": {"5": {"special": 1}}}`, "added_tokens_decoder.5.special is 1"},
		{"special_tokens_map.json", `[]`, "should be an object"},
		{"added_tokens.json", `{"<x>": "5"}`, "<x> is a string"},
		{"generation_config.json", `{"eos_token_id": "4"}`, "eos_token_id"},
		{"generation_config.json", `{"eos_token_id": [-1]}`, "eos_token_id"},
		{"chat_template.jinja", strings.Repeat(" ", maxConfigBytes+1), "limit"},
	} {
		_, err := loadPath(folder(t, c[0], c[1]))
		testkit.WantError(t, err, c[0], c[2])
	}
	if _, err := loadPath(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("empty folder: %v", err)
	}
	if _, err := loadPath(folder(t, "tokenizer.json", strings.Replace(tiny, "BPE", "WordPiece", 1))); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
	if _, err := testkit.Must(loadPath(folder(t))).Encode("a\xff"); !errors.Is(err, ErrNotUTF8) {
		t.Errorf("bad text: %v", err)
	}
}

func TestConfiguration(t *testing.T) {
	const main, generation, older = "tokenizer_config.json", "generation_config.json", "special_tokens_map.json"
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
		{[]string{main, `{"chat_template": {"rag": "R", "default": "D"}}`}, `[] [] "D" [2]`},
		{[]string{main, `{"EOS_TOKEN": "<s>", "Chat_Template": "C", "model_max_length": Infinity}`}, `[] [] "" [2]`},
		{[]string{main, `{"eos_token": 1, "eos_token": "<x>"}`, generation, `{"eos_token_id": 3.0}`}, `[] [3 5] "" [2 5]`},
		{[]string{main, `{"pad_token": "<x>", "unk_token": "<y>"}`}, `[] [] "" [2 6]`},
		{[]string{main, `{"additional_special_tokens": ["b", {"content": "<x>"}]}`}, `[] [] "" [0 1 5]`},
		{[]string{main, `{"extra_special_tokens": {"image_token": "<x>"}}`}, `[] [] "" [2 5]`},
		{[]string{main, `{"image_token": "<x>", "split_special_tokens": true}`}, `[] [] "" [2]`},
		{[]string{main, `{"added_tokens_decoder": {"9": {"content": "<x>"}, "8": {"content": ""}}}`}, `[] [] "" [2 5]`},
		{[]string{main, `{"eos_token": "<s>"}`, older, `{"eos_token": {"content": "</s>"}}`}, `[] [4] "" [2]`},
		{[]string{main, `{"eos_token": "<s>"}`, older, `{"eos_token": null}`}, `[] [] "" [2]`},
		{[]string{main, `{"eos_token": "<s>", "added_tokens_decoder": {}}`, older, `{"eos_token": "</s>"}`}, `[] [3] "" [2]`},
		{[]string{"added_tokens.json", `{"<x>": 6, "<y>": 5, "<s>": 3}`}, `[] [] "" [2 6]`},
	} {
		tok := testkit.Must(loadPath(filepath.Join(folder(t, c.files...), "tokenizer.json")))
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
	ids := testkit.Must(testkit.Must(parseJSON([]byte(file), new(config))).EncodeBare(text, func(_ Added, start, end int) bool {
		asked = append(asked, text[start:end])
		return start > 0 && text[start-1] == 'a'
	}))
	same(t, "questions", text, asked, []string{"</s>", "<s>", "<s>", "<s>"})
	same(t, "ids", text, ids, []int{4, 3, 0, 3})
}

func TestDecoderStreamsWholeCharactersWithoutAllocating(t *testing.T) {
	tok := testkit.Must(loadPath(models + "/packed"))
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

const tinyPieces = `{"added_tokens": [{"content": "<s>", "special": true, "normalized": true}],
"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
"decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
	{"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1}]},
"model": {"byte_fallback": true, "merges": ["▁ a", "< s", "<s >"],
	"vocab": {"<s>": 0, "▁": 1, "a": 2, "▁a": 3, "<0xE4>": 4, "<0xB8>": 5, "<0xAD>": 6, "<": 7, "s": 8, ">": 9, "<s": 10}}}`

// The ids are those of the tokenizers library.
func TestByteFallback(t *testing.T) {
	tokens := []string{"<unk>", "<s>", "</s>"}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
	}
	vocab := make(map[string]int)
	for id, token := range append(tokens, strings.Fields("▁ t h e r i v ▁t he ▁the er ▁r iv ▁riv ▁river")...) {
		vocab[token] = id
	}
	stages, _, _ := strings.Cut(tinyPieces, `"merges"`)
	tok := testkit.Must(loadPath(folder(t, "tokenizer.json", fmt.Sprintf(`%s"vocab": %s,
		"merges": ["▁ t", "h e", "▁t he", "e r", "▁ r", "i v", "▁r iv", "▁riv er"]}}`, stages, testkit.Must(json.Marshal(vocab))))))
	for text, want := range map[string][]int{
		"the river £":       {268, 273, 259, 197, 166},
		"  there\nthe tree": {259, 259, 268, 263, 262, 13, 260, 267, 266, 263, 262, 262},
	} {
		same(t, "ids", text, testkit.Must(tok.Encode(text)), want)
		same(t, "decoding", text, []string{tok.Decode(want)}, []string{text})
	}
}

func TestOnlyTheStartOfATextLosesItsSpace(t *testing.T) {
	tok := testkit.Must(loadPath(folder(t, "tokenizer.json", tinyPieces)))
	for want, prompt := range map[string][]int{"a a": {0}, " a a": {0, 3}} {
		d := tok.NewDecoderAfter(prompt)
		if got := d.Append(d.Append(nil, 3), 3); string(got) != want {
			t.Errorf("after %v: got %q, want %q", prompt, got, want)
		}
	}
	if got := tok.Decode([]int{1, 1, 4, 5, 6, 4, 5, 2, 6}); got != " 中\uFFFD\uFFFDa\uFFFD" {
		t.Errorf("got %+q", got)
	}
}

func TestTextNeverBecomesASpecialToken(t *testing.T) {
	tok := testkit.Must(loadPath(folder(t, "tokenizer.json", tinyPieces)))
	// The first is found as "▁<s>". The second is not found at all, but merges would make it.
	const text = "a <s>a<s>"
	same(t, "ids", text, testkit.Must(tok.EncodeBare(text, AllText)), []int{3, 1, 10, 9, 2, 10, 9})
	typed := func(_ Added, start, _ int) bool { return start < len("a ") }
	same(t, "ids after a typed space", text, testkit.Must(tok.EncodeBare("a <s>", typed)), []int{3, 0})
}

func TestEncodeAtMost(t *testing.T) {
	for _, path := range []string{models + "/packed", "testdata/pieces/llama.model"} {
		tok := testkit.Must(loadPath(path))
		for _, text := range []string{"", "the river", "the<|eot_id|></s>", strings.Repeat(" ", 99)} {
			want := testkit.Must(tok.Encode(text))
			same(t, "ids", text, testkit.Must(tok.EncodeAtMost(text, len(want))), want)
			if _, err := tok.EncodeAtMost(text, len(want)-1); !errors.Is(err, ErrTooLong) {
				t.Errorf("%q with room for one id less: %v", text, err)
			}
		}
		// Memory shows that it stops early: the ids or the symbols alone would take over 8 bytes a character.
		for _, unit := range []string{"a", "a,", "<|eot_id|></s>"} {
			text := strings.Repeat(unit, 1<<20)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := tok.EncodeAtMost(text, 100)
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLong) || used > 3<<20 {
				t.Errorf("%s, %q: %v after allocating %d bytes", path, unit, err, used)
			}
		}
	}
}

func TestSentencePieceSettings(t *testing.T) {
	model := spm.Model{Algorithm: spm.BPE, BOS: 1, EOS: 2, AddSpace: true, EscapeSpaces: true}
	for id, text := range []string{"<unk>", "<s>", "</s>", "<spare>", "▁", "a", "aa"} {
		kinds := []spm.Kind{spm.Unknown, spm.Control, spm.Control, spm.Unused, spm.Normal}
		model.Pieces = append(model.Pieces, spm.Piece{Text: text, Kind: kinds[min(id, 4)]})
	}
	load := func(file []byte, config string) (*Tokenizer, error) {
		return LoadFS(fstest.MapFS{modelName: {Data: file}, "tokenizer_config.json": {Data: []byte(config)}})
	}
	for config, want := range map[string][]int{
		`{}`:                {1, 4, 6, 5, 2, 4, 0},
		`{"legacy": false}`: {1, 4, 6, 5, 2, 0},
		`{"add_prefix_space": false, "add_bos_token": false, "add_eos_token": true}`: {6, 5, 2, 0, 2},
		`{"added_tokens_decoder": {"3": {"content": "<x>"}}}`:                        {1, 4, 6, 5, 2, 3},
	} {
		same(t, "ids", config, testkit.Must(testkit.Must(load(model.Marshal(), config)).Encode("aaa</s><x>")), want)
	}
	file := model.Marshal()
	for size := range file {
		if _, err := load(file[:size], "{}"); err == nil || errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
	model.Algorithm = 1
	for want, file := range map[string][]byte{"Unigram": model.Marshal(), "tiktoken": []byte("IQ== 0\nIg== 1\n")} {
		_, err := load(file, "{}")
		testkit.WantError(t, err, modelName, want, "not supported")
	}
}

func TestGeneration(t *testing.T) {
	got := testkit.Must(loadPath(folder(t, "generation_config.json", `{"stop_strings": "END", "repetition_penalty": 1.5}`))).Generation()
	if !slices.Equal(got.StopStrings, []string{"END"}) || got.RepetitionPenalty != 1.5 {
		t.Errorf("got %+v", got)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(tiny), []byte(`{"eos_token": "b", "added_tokens_decoder": {"5": {"content": " ", "rstrip": true}}}`))
	f.Add([]byte(strings.Replace(tiny, `"a b"`, `["\u0061", "b"]`, 1)), []byte(`{"chat_template": [{"name": "default"}]}`))
	f.Add([]byte(tinyPieces), testkit.Must(os.ReadFile(models+"/packed/tokenizer_config.json")))
	f.Add(testkit.Must(os.ReadFile("testdata/pieces/rules.model")), []byte(`{"legacy": false, "extra_special_tokens": ["a"]}`))
	f.Fuzz(func(t *testing.T, data, configData []byte) {
		name := modelName
		if bytes.HasPrefix(data, []byte("{")) {
			name = jsonName
		}
		tok, err := LoadFS(fstest.MapFS{name: {Data: data}, "tokenizer_config.json": {Data: configData}})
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
	lossy := []string{"prefix space", "removed", "prepend", "metaspace first", "no prefix", "metaspace split", "each unknown"}
	var tokenizers []*Tokenizer
	for _, r := range readRecords("testdata/cases.jsonl") {
		if r.Suite != "" && !slices.Contains(lossy, r.Suite) {
			tok := testkit.Must(parseJSON(r.Tokenizer, new(config)))
			tok.verbatim, tok.normalized = addedTrie{}, addedTrie{} // some of them swallow white space
			tokenizers = append(tokenizers, tok)
		}
	}
	tokenizers = append(tokenizers, testkit.Must(loadPath(models+"/packed")))
	f.Add("It's 1234 o'clock,\r\n  e\u0301\u0323 中😀<|eot_id|> ")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		for _, tok := range tokenizers {
			want, _ := tok.normalize(text, nil)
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
		testkit.Must(loadPath(benchmarkFolder()))
	}
}

func BenchmarkEncode(b *testing.B) {
	tok := testkit.Must(loadPath(benchmarkFolder()))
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
