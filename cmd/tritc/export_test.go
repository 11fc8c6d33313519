package main

import (
	"os"
	"path/filepath"
	"testing"

	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestExport(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	tritc(t, exitOK, "convert", "--input", testdata+"models/llama-packed", "--output", in("m.trit"))
	out, notes := tritc(t, exitOK, "export", "--model", in("m.trit"), "--output", in("m.GGUF"))
	wantText(t, out+notes, "wrote "+in("m.GGUF")+": 21 tensors", "rounded to F16")
	wantText(t, string(ct.ReadFile(t, in("m.GGUF"))), "llama-bpe")
	tritc(t, exitOK, "export", in("m.trit"), "--output", in("folder"))
	tritc(t, exitOK, "convert", "--input", in("folder"), "--output", in("back.trit"))
	text := func(model string) string {
		out, _ := tritc(t, exitOK, "run", model, "--prompt", "water", "--seed", "1", "--max-tokens", "8", "--json", "--logits")
		return out
	}
	if text(in("back.trit")) != text(in("m.trit")) {
		t.Error("the model comes back as another")
	}

	tritc(t, exitOK, "export", in("m.trit"), "--output", in("bare"), "--no-tokenizer")
	if files := ct.Snapshot(t, in("bare")); len(files) != 2 {
		t.Errorf("%d files, want the config and the weights", len(files))
	}
	testkit.Check(t, os.Rename(in("m.tokenizer"), in("moved")))
	_, notes = tritc(t, exitOK, "export", in("m.trit"), "--output", in("none.gguf"))
	wantText(t, notes, "no tokenizer")
	tritc(t, exitOK, "export", in("m.trit"), "--output", in("named.gguf"), "--tokenizer", in("moved"))
	if string(ct.ReadFile(t, in("named.gguf"))) != string(ct.ReadFile(t, in("m.GGUF"))) {
		t.Error("--tokenizer gives another file")
	}
}

func TestExportRefusals(t *testing.T) {
	model := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, "convert", "--bundle", "--input", testdata+"models/packed", "--output", model)
	whole, damaged := ct.ReadFile(t, model), ct.ReadFile(t, model)
	damaged[len(damaged)/3] ^= 1
	dir := ct.Folder(t, ct.Files{"whole.gguf": whole, "damaged.trit": damaged})
	t.Chdir(dir)
	before := ct.Snapshot(t, dir)
	for _, test := range []struct {
		status             int
		model, output, why string
	}{
		{exitFailed, "whole.gguf", "x.gguf", "relu2"},
		{exitFailed, "whole.gguf", "whole.gguf", "the model itself"},
		{exitFailed, "damaged.trit", "folder", "damaged.trit"},
		{exitUsage, "whole.gguf", "x.safetensors", "folder"},
		{exitUsage, "whole.gguf", "", "--output"},
	} {
		_, messages := tritc(t, test.status, "export", test.model, "--output", test.output)
		wantText(t, messages, test.why)
	}
	ct.WantFiles(t, dir, before)
}
