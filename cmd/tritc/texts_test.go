package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

const demoPath = "../../internal/demo/demo.trit"

func printedJSON[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	out, _ := tritc(t, exitOK, append(args, "--json")...)
	testkit.Check(t, json.Unmarshal([]byte(out), &value))
	return value
}

func TestEmbed(t *testing.T) {
	m := testkit.Must(llm.Open(demoPath, llm.Options{}))
	defer func() { testkit.Check(t, m.Close()) }()
	want := [][]float32{testkit.Must(m.Embed(t.Context(), "one")), testkit.Must(m.Embed(t.Context(), "two words"))}
	fromWindows := filepath.Join(t.TempDir(), "texts.txt")
	testkit.Check(t, os.WriteFile(fromWindows, []byte("\ufeffone\r\ntwo words\r\n"), 0o666))
	for _, args := range [][]string{
		{"embed", demoPath, "one", "two words"},
		{"embed", "one", "two words", "--model", demoPath},
		{"embed", demoPath, "--file", fromWindows, "--lines"},
	} {
		if got := printedJSON[struct{ Embeddings [][]float32 }](t, args...); !slices.EqualFunc(got.Embeddings, want, testkit.SameBits) {
			t.Errorf("%q gives other vectors than Embed", args)
		}
	}
	if out, _ := tritc(t, exitOK, "embed", demoPath, "one"); out != strings.Trim(fmt.Sprint(want[0]), "[]")+"\n" {
		t.Errorf("printed %.80q", out)
	}
	tritc(t, exitUsage, "embed", demoPath, "one", "--file", fromWindows)
}

func TestTokenize(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, "convert", "--input", testdata+"models/packed", "--output", path)
	want := testkit.ReadJSON[struct {
		Prompt string
		IDs    []int `json:"prompt_ids"`
	}](t, testdata+"models/packed/expected.json")
	type printed struct {
		IDs    []int
		Tokens []string
	}
	if got := printedJSON[printed](t, "tokenize", path, want.Prompt); !slices.Equal(got.IDs, want.IDs) {
		t.Errorf("got %v, want %v", got.IDs, want.IDs)
	}
	bare := printedJSON[printed](t, "tokenize", path, want.Prompt, "--no-bos")
	if !slices.Equal(bare.IDs, want.IDs[1:]) || strings.Join(bare.Tokens, "") != want.Prompt {
		t.Errorf("without BOS, got %v", bare)
	}
	out, _ := tritc(t, exitOK, "tokenize", path, "\x1b")
	wantText(t, out, "\t\"\\x1b\"\n")
	tritc(t, exitUsage, "tokenize", path, "two", "words")
}

func TestInfoStartsWithTheModel(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, "convert", "--bundle", "--input", testdata+"models/packed", "--output", path)
	config := testkit.ReadJSON[struct {
		Layers  int `json:"num_hidden_layers"`
		Context int `json:"max_position_embeddings"`
	}](t, testdata+"models/packed/config.json")
	got := printedJSON[struct{ Model modelInfo }](t, "info", path).Model
	if got.Layers != config.Layers || got.Context != config.Context || !got.ChatTemplate || got.Tools {
		t.Errorf("got %+v", got)
	}
	for budget, fits := range map[int64]bool{got.CacheBytes.F16: true, got.CacheBytes.F16 - 1: false} {
		m := testkit.Must(llm.Open(path, llm.Options{HalfCache: true, CacheBytes: budget}))
		if (m.Info().CacheTokens == config.Context) != fits {
			t.Errorf("%d bytes hold %d tokens", budget, m.Info().CacheTokens)
		}
		testkit.Check(t, m.Close())
	}
	out, _ := tritc(t, exitOK, "info", path)
	wantText(t, out, fmt.Sprintf("\nmodel    bitnet, %d layers, %d parameters\ncontext  %d tokens", config.Layers, got.Parameters, config.Context))
}
