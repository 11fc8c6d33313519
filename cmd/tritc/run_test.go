package main

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// promisedModel is testdata/models/packed as the first release converted it.
const promisedModel = testdata + "promised/v1/packed.trit"

type runOutput struct {
	PromptIDs []int `json:"prompt_ids"`
	IDs       []int
	Text      string
	Stop      string
	Logits    []float64
}

func decode[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	stdout, _ := tritc(t, exitOK, append(args, "--json")...)
	testkit.Check(t, json.Unmarshal([]byte(stdout), &value))
	return value
}

func TestPromisedFlags(t *testing.T) {
	var items []string
	for _, cmd := range commands() {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		cmd.define(flags)
		items = append(items, cmd.name)
		flags.VisitAll(func(f *flag.Flag) { items = append(items, cmd.name+" --"+f.Name+"="+f.DefValue) })
	}
	testkit.WantPromised(t, testdata+"promised/flags.txt", items)
}

func TestPromisedModelRunsAsTransformersDoes(t *testing.T) {
	want := testkit.ReadJSON[struct {
		Prompt     string
		PromptIDs  []int     `json:"prompt_ids"`
		GreedyIDs  []int     `json:"greedy_ids"`
		GreedyText string    `json:"greedy_text"`
		Logits     []float64 `json:"last_logits"`
	}](t, testdata+"models/packed/expected.json")
	args := []string{"run", "--model", promisedModel, "--verify", "--temperature", "0", "--max-tokens", "16"}
	got := decode[runOutput](t, append(args, "--prompt", want.Prompt, "--logits")...)
	if !slices.Equal(got.PromptIDs, want.PromptIDs) || !slices.Equal(got.IDs, want.GreedyIDs) || got.Text != want.GreedyText || got.Stop != "max_tokens" {
		t.Errorf("got %v, %v, %q, %s", got.PromptIDs, got.IDs, got.Text, got.Stop)
	}
	if !slices.EqualFunc(got.Logits, want.Logits, func(a, b float64) bool { return math.Abs(a-b) <= 1e-3 }) {
		t.Error("the logits differ")
	}
	stdout, stderr := piped(t, exitOK, want.Prompt, args...)
	if wantText(t, stderr, "tokens/s"); stdout != want.GreedyText+"\n" {
		t.Errorf("from standard input: %q", stdout)
	}
}

func TestRunSampling(t *testing.T) {
	sample := func(more ...string) []int {
		return decode[runOutput](t, append([]string{"run", promisedModel, "--prompt", "the", "--ignore-eos", "--max-tokens", "40", "--temperature", "2"}, more...)...).IDs
	}
	seeded, greedy := sample("--seed", "0"), sample("--temperature", "0")
	if !slices.Equal(seeded, sample("--seed", "0", "--threads", "1")) || slices.Equal(seeded, sample("--seed", "1")) || slices.Equal(sample(), sample()) {
		t.Error("the seed, and nothing else, should decide the tokens")
	}
	if !slices.Equal(sample("--seed", "-1"), sample("--seed", "18446744073709551615")) {
		t.Error("a negative seed should be its bits")
	}
	if !slices.Equal(greedy, sample("--top-k", "1")) || !slices.Equal(greedy, sample("--top-p", "0")) {
		t.Error("a choice of one token should be greedy")
	}
	if got := decode[runOutput](t, "run", promisedModel, "--prompt", "", "--ignore-eos", "--max-tokens", "999"); got.Stop != "context" || len(got.IDs) != 255 {
		t.Errorf("stopped for %s after %d tokens", got.Stop, len(got.IDs))
	}
}

func TestRunFailures(t *testing.T) {
	damaged := testkit.Must(os.ReadFile(promisedModel))
	damaged[len(damaged)-4] ^= 1 // the low bit of a gain
	bare := filepath.Join(t.TempDir(), "bare.trit")
	testkit.Check(t, os.WriteFile(bare, damaged, 0o666))
	withTokenizer := []string{bare, "--tokenizer", testdata + "models/packed/tokenizer.json", "--max-tokens", "1"}
	piped(t, exitOK, "x", append([]string{"run"}, withTokenizer...)...)

	for _, c := range []struct {
		status       int
		stdin, words string
		args         []string
	}{
		{exitFailed, "x", "hash mismatch", append(withTokenizer, "--verify")},
		{exitFailed, "x", "--tokenizer", []string{bare}},
		{exitFailed, "x", "tritc convert", []string{testdata + "gguf/i2s.gguf"}},
		{exitFailed, "x", "tritc convert", []string{testdata + "models/packed"}},
		{exitFailed, "x", exampleFile + ": config: model_type", []string{exampleFile}},
		{exitFailed, strings.Repeat("x ", 300), "context length of 256", []string{promisedModel}},
		{exitFailed, "\xff", "UTF-8", []string{promisedModel}},
		{exitUsage, "", "--json", []string{promisedModel, "--logits"}},
		{exitUsage, "", "--temperature", []string{promisedModel, "--temperature", "NaN"}},
		{exitUsage, "", "--top-p", []string{promisedModel, "--top-p", "1.5"}},
		{exitFailed, "\xff\xfex\x00", "UTF-16", []string{promisedModel}},
		{exitFailed, "x", "cache's budget", []string{promisedModel, "--cache-size", "1kB"}},
		{exitUsage, "", "500MB", []string{promisedModel, "--cache-size", "lots"}},
		{exitUsage, "", "f32, f16 or int8", []string{promisedModel, "--kv", "q8"}},
		{exitUsage, "", "--chat", []string{promisedModel, "--system", "x"}},
		{exitUsage, "", "--demo", []string{promisedModel, "--demo"}},
		{exitUsage, "", "threads", []string{promisedModel, "--threads", "-1"}},
	} {
		stdout, stderr := piped(t, c.status, c.stdin, append([]string{"run"}, c.args...)...)
		if wantText(t, stderr, c.words); stdout != "" {
			t.Errorf("%q printed %q", c.args, stdout)
		}
	}
}

func TestChatAnswersAsTheTemplateWould(t *testing.T) {
	want := testkit.ReadJSON[struct{ Chat struct{ Text string } }](t, testdata+"models/packed/expected.json").Chat.Text
	greedy := []string{promisedModel, "--temperature", "0", "--max-tokens", "8"}
	answer, _ := piped(t, exitOK, want, append([]string{"run"}, greedy...)...)
	const question = "  where is the river? \r\n"
	got, _ := piped(t, exitOK, question+"\n/clear\n"+question+"/quit\nunread\n", append([]string{"chat", "--system", "Keep it small."}, greedy...)...)
	if got != answer+answer {
		t.Errorf("got %q, want %q twice", got, answer)
	}
	_, stderr := piped(t, exitFailed, strings.Repeat("x ", 300), "chat", promisedModel)
	wantText(t, stderr, "context length")
}

// The text is that of the first release, whose seed served all turns in order.
func TestAChatKeepsItsTextForASeed(t *testing.T) {
	got, _ := piped(t, exitOK, "\ufeffhi\nthe river\nmore\n", "chat", promisedModel, "--seed", "1", "--max-tokens", "4", "--temperature", "2")
	if want := "O\ufffdX*\nW> light\ufffd\n mode\ufffd\ufffdetO\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunAnswersOneInstruction(t *testing.T) {
	want := testkit.ReadJSON[struct{ Chat struct{ IDs []int } }](t, testdata+"models/packed/expected.json").Chat.IDs
	chat := []string{"run", promisedModel, "--chat", "--system", "Keep it small.", "--max-tokens", "0"}
	if got := decode[runOutput](t, append(chat, "--prompt", "where is the river?")...); !slices.Equal(got.PromptIDs, want) || got.IDs == nil || len(got.IDs) != 0 {
		t.Errorf("got %v and %v, want %v and none", got.PromptIDs, got.IDs, want)
	}
	document := filepath.Join(t.TempDir(), "notes.txt")
	testkit.Check(t, os.WriteFile(document, []byte("\ufeffthe stone\r\n"), 0o666))
	joined := decode[runOutput](t, append(chat, "--prompt", "the stone\n\nwhere?")...)
	stdin, _ := piped(t, exitOK, "the stone\n", append(chat, "--file", "-", "--prompt", "where?", "--json")...)
	if got := decode[runOutput](t, append(chat, "--file", document, "--prompt", "where?")...); !slices.Equal(got.PromptIDs, joined.PromptIDs) {
		t.Errorf("with a document: %v, want %v", got.PromptIDs, joined.PromptIDs)
	}
	wantText(t, stdin, toJSON(joined.PromptIDs))
}

func TestRunStopsAndSuggestsChat(t *testing.T) {
	want := testkit.ReadJSON[struct {
		Prompt string
		IDs    []int  `json:"greedy_ids"`
		Text   string `json:"greedy_text"`
	}](t, testdata+"models/packed/expected.json")
	greedy := []string{"--prompt", want.Prompt, "--temperature", "0", "--max-tokens", "16"}
	run := func(more ...string) runOutput {
		return decode[runOutput](t, slices.Concat([]string{"run", promisedModel}, greedy, more)...)
	}
	before, _, _ := strings.Cut(want.Text, "BX")
	if got := run("--stop", "BX", "--stop", "never"); got.Text != before || got.Stop != "stop" {
		t.Errorf("stopped for %s after %q", got.Stop, got.Text)
	}
	if run("--repeat-penalty", "1.5").Text == want.Text || run("--temperature", "9", "--min-p", "1").Text != want.Text {
		t.Error("a penalty should change the text, and a min-p of 1 should be greedy")
	}

	silent := modeltest.Saved(t, modeltest.Edited(t, testkit.Must(os.ReadFile(promisedModel)), modeltest.Key("eos_token_id", want.IDs[0])))
	stdout, stderr := tritc(t, exitOK, append([]string{"run", silent, "--tokenizer", testdata + "models/packed"}, greedy...)...)
	if wantText(t, stderr, "--chat"); stdout != "" {
		t.Errorf("printed %q after an end token", stdout)
	}
}

func TestRunWritesJSON(t *testing.T) {
	const colours = `{"enum": ["red", "green"]}`
	file := filepath.Join(t.TempDir(), "schema.json")
	testkit.Check(t, os.WriteFile(file, []byte(colours), 0o666))
	for _, schema := range []string{colours, file} {
		if got, _ := tritc(t, exitOK, "run", "--demo", "--json-schema", schema); !slices.Contains([]string{`"red"`, `"green"`}, strings.TrimSpace(got)) {
			t.Errorf("printed %q", got)
		}
	}
	got, _ := tritc(t, exitOK, "run", promisedModel, "--chat", "--prompt", "x", "--json-object", "--max-tokens", "30")
	testkit.Check(t, json.Unmarshal([]byte(got), new(map[string]any)))
}

func TestTheDemoSpeaksEnglish(t *testing.T) {
	stdout, _ := tritc(t, exitOK, "run", "--demo", "--seed", "1")
	common := regexp.MustCompile(`\b(the|and|to|of|I|was|a|not|you|she|it|be)\b`)
	if words := len(strings.Fields(stdout)); words < 8 || len(common.FindAllString(stdout, -1)) < words/8 {
		t.Errorf("printed %q", stdout)
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	var out strings.Builder
	testkit.Must(controlEscaper{&out}.Write([]byte("é\t\x1b[2J\u009b\n")))
	if want := "é\t\\x1b[2J\\u009b\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func wantPositive(t *testing.T, object map[string]any, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value, _ := object[key].(float64); value <= 0 {
			t.Errorf("%s is %v", key, object[key])
		}
	}
}

func TestBenchModel(t *testing.T) {
	args := []string{"bench", promisedModel, "--prompt-tokens", "200", "--max-tokens", "100"}
	got := decode[map[string]any](t, args...)
	wantPositive(t, got, "threads", "prompt_tokens", "max_tokens", "prefill_tokens_per_second", "decode_tokens_per_second")
	for _, phase := range []string{"prefill_seconds", "decode_seconds"} {
		for _, part := range []string{"projections", "attention", "head", "other"} {
			if _, ok := got[phase].(map[string]any)[part]; !ok || got["kernel"] != tritfmt.Kernels()[0] {
				t.Errorf("no %s.%s, or the wrong kernel, in %v", phase, part, got)
			}
		}
	}
	stdout, _ := tritc(t, exitOK, args...)
	wantText(t, stdout, "prefill", "decode", "attention", "started at depth 0", "--depth 200")
	_, stderr := tritc(t, exitFailed, "bench", promisedModel, "--prompt-tokens", "257")
	wantText(t, stderr, "context length")
	tritc(t, exitUsage, "bench", "--max-tokens", "1")

	_, stderr = tritc(t, exitFailed, "bench", promisedModel, "--sequences", "4", "--depth", "190", "--prompt-tokens", "0", "--cache-size", "600kB")
	wantText(t, stderr, "computed again")
	bare := modeltest.Saved(t, testkit.Must(os.ReadFile(promisedModel))) // it needs no tokenizer
	got = decode[map[string]any](t, "bench", bare, "--sequences", "3", "--depth", "100", "--prompt-tokens", "0", "--kv", "f16")
	if wantPositive(t, got, "decode_tokens_per_second"); got["sequences"] != 3.0 || got["depth"] != 100.0 || got["prefill_tokens_per_second"] != 0.0 {
		t.Errorf("got %v", got)
	}
}

func TestBenchKernels(t *testing.T) {
	_, stderr := tritc(t, exitFailed, "bench", conformance+"invalid/17-both-planes.trit")
	wantText(t, stderr, "P1")
	_, stderr = tritc(t, exitFailed, "bench", conformance+"valid/no-tensors.trit")
	wantText(t, stderr, "no-tensors.trit", "no ternary matrix")
	if testing.Short() {
		t.Skip("timing takes seconds")
	}
	got := decode[map[string]any](t, "bench", conformance+"valid/widths.trit")
	wantPositive(t, got, "matrices", "bytes", "threads", "batch")
	for i, name := range tritfmt.Kernels() {
		kernel := got["kernels"].([]any)[i].(map[string]any)
		if kernel["name"] != name {
			t.Errorf("kernel %d is %v, want %s", i, kernel["name"], name)
		}
		wantPositive(t, kernel, "weights_per_second", "bytes_per_second", "threaded_weights_per_second", "batch_weights_per_second")
	}
}
