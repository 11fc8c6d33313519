package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
)

func TestChatGivesEarlierThinkingAsSuch(t *testing.T) {
	// This template cues the second answer if an earlier turn has just the right fields.
	const template = `{% for m in messages %}{{ '~' if m.reasoning_content == 'Hm, so.' and m.content == 'Yes.' }}
		{{- m.content }}<|im_end|>{% endfor %}<think>{{ '\n' }}`
	script := chattest.Script{Template: template, Text: "Hm, so.\n</think>\n\nYes.", Cued: map[byte]string{'~': "Right.</think>Again"}}
	path := modeltest.Saved(t, chattest.Model(script))
	if got, _ := piped(t, 0, "one\ntwo\n", "chat", path); got != script.Text+"\n"+script.Cued['~']+"\n" {
		t.Errorf("the chat is %q", got)
	}
	if got, _ := tritc(t, 0, "run", path, "one", "--chat", "--stop", "."); got != "Hm, so.\n</think>\n\nYes\n" {
		t.Errorf("with a stop string, the answer is %q", got)
	}
}

func TestRunTakesAPlainPrompt(t *testing.T) {
	run := func(args ...string) string {
		text, _ := piped(t, 0, "unread", slices.Concat([]string{"run", "--seed", "1", "--max-tokens", "9", "--json"}, args)...)
		return text
	}
	want := run(promisedModel, "--prompt", "the river")
	for _, args := range [][]string{{promisedModel, "the river"}, {"--model", promisedModel, "the river"}} {
		if got := run(args...); got != want {
			t.Errorf("%q gives %s, want %s", args, got, want)
		}
	}
	_, message := tritc(t, 2, "run", promisedModel, "the", "river")
	wantText(t, message, "quotes")
	tritc(t, 2, "run", promisedModel, "river", "--prompt", "the")
}

// recommending returns a tokenizer's folder for promisedModel, with settings for sampling.
func recommending(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), testkit.Must(os.ReadFile(testdata+"models/packed/"+name)), 0o666))
	}
	own := `{"do_sample": true, "temperature": 4.5, "top_p": 0.8, "top_k": 7, "min_p": 0.6}`
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "generation_config.json"), []byte(own), 0o666))
	return dir
}

func TestModelSampling(t *testing.T) {
	dir := recommending(t)
	for _, command := range []string{"run", "chat"} {
		run := func(flags ...string) string {
			text, _ := piped(t, 0, "the river", slices.Concat([]string{command, promisedModel, "--tokenizer", dir, "--seed", "1", "--max-tokens", "40"}, flags)...)
			return text
		}
		spelled := []string{"--temperature", "4.5", "--top-p", "0.8", "--top-k", "7", "--min-p", "0.6"}
		if got := run("--model-sampling"); got != run(spelled...) || got == run() {
			t.Errorf("%s --model-sampling writes %q", command, got)
		}
		if got := run("--model-sampling", "--top-k", "1"); got != run("--temperature", "0") {
			t.Errorf("%s: a flag does not override the model: %q", command, got)
		}
	}
	_, message := tritc(t, 0, "run", promisedModel, "a", "--max-tokens", "1", "--model-sampling")
	wantText(t, message, "warning", "--model-sampling")
}
