package main

import "testing"

func TestRunWithADraftModel(t *testing.T) {
	args := []string{"run", promisedModel, "Once", "--seed", "1", "--max-tokens", "20", "--ignore-eos"}
	want, _ := tritc(t, exitOK, append(args, "--no-drafts")...)
	got, stderr := tritc(t, exitOK, append(args, "--draft", promisedModel)...)
	if got != want {
		t.Errorf("with a draft model %q, and without %q", got, want)
	}
	wantText(t, stderr, "drafts: kept")

	_, stderr = tritc(t, exitFailed, append(args, "--draft", "missing.trit")...)
	wantText(t, stderr, "draft model", "missing.trit")
}
