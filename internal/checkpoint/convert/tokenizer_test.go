package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// withTokenizer returns a tiny checkpoint with the fixtures' tokenizer, and more files.
// Its weights and its chat_template.jinja both tell which number it was given.
func withTokenizer(t *testing.T, number int, more ct.Files) string {
	files := folderOf(llamaConfig, ct.F32("norm", []int{1}, float32(number)))
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		files[name] = ct.ReadFile(t, testdata+"models/packed/"+name)
	}
	files["chat_template.jinja"] = fmt.Appendf(nil, "{# %d #}{%% for m in messages %%}User: {{ m.content }}<|eot_id|>{%% endfor %%}Assistant: ", number)
	maps.Copy(files, more)
	maps.DeleteFunc(files, func(_ string, contents []byte) bool { return contents == nil })
	return ct.Folder(t, files)
}

// pairAt returns the numbers of the model at path and of the tokenizer that loading it finds.
func pairAt(t *testing.T, path string) (model, tokenizer int, err error) {
	t.Helper()
	files, err := bundle.Beside(path)
	if err != nil {
		return 0, 0, err
	}
	_, err = fmt.Sscanf(string(testkit.Must(fs.ReadFile(files, "chat_template.jinja"))), "{# %d #}", &tokenizer)
	return int(floatsOf(t, testkit.Must(tritfmt.Parse(ct.ReadFile(t, path))), "norm")[0]), tokenizer, err
}

func convertTo(t *testing.T, output, input string) Result {
	t.Helper()
	result, err := Convert(t.Context(), Options{Input: input, Output: output})
	testkit.Check(t, err)
	return result
}

func TestEveryTokenizerFileGoesAlong(t *testing.T) {
	input := withTokenizer(t, 1, ct.Files{
		"tokenizer.model": {0, 1, 255}, "special_tokens_map.json": []byte("{}"), "added_tokens.json": []byte("{}"),
		"generation_config.json": []byte("{}"), "chat_template.json": []byte("{}"),
	})
	dir := t.TempDir()
	f, result := converted(t, Options{Input: input, Output: filepath.Join(dir, "m.trit"), Bundle: true, NarrowIfExact: true})
	if len(ct.Snapshot(t, dir)) != 1 || result.Bundled != 8 || result.TokenizerDir != "" {
		t.Errorf("a bundle is more than one file, or the result is %+v", result)
	}
	convertTo(t, filepath.Join(dir, "plain.trit"), input)
	for _, files := range []fs.FS{testkit.Must(bundle.Inside(f)), testkit.Must(bundle.Beside(filepath.Join(dir, "plain.trit")))} {
		for _, name := range bundle.FileNames() {
			if got, err := fs.ReadFile(files, name); !bytes.Equal(got, ct.ReadFile(t, filepath.Join(input, name))) {
				t.Errorf("%v: %s differs: %v", files, name, err)
			}
		}
	}
	if _, result := converted(t, Options{Input: conformance + "checkpoint", Bundle: true}); !warns(result, "none to bundle") {
		t.Errorf("the warnings are %q", result.Warnings)
	}
}

func TestABrokenTokenizerIsAnError(t *testing.T) {
	whole := ct.ReadFile(t, testdata+"models/packed/tokenizer.json")
	unsupported := bytes.Replace(whole, []byte(`"BPE"`), []byte(`"WordPiece"`), 1)
	for _, c := range []struct {
		says  string
		files ct.Files
	}{
		{"tokenizer.json", ct.Files{"tokenizer.json": whole[:len(whole)/2]}},
		{"tokenizer.json", ct.Files{"tokenizer.json": {}}},
		{"tokenizer.json", ct.Files{"tokenizer.json": []byte("{}")}},
		{"tokenizer.model", ct.Files{"tokenizer.json": nil, "tokenizer.model": {0x0a, 0x7f}}},
		{"tokenizer_config.json", ct.Files{"tokenizer_config.json": []byte("<html>")}},
		{"tokenizer_config.json", ct.Files{"tokenizer_config.json": []byte("{"), "tokenizer.json": nil}},
		{"special_tokens_map.json", ct.Files{"special_tokens_map.json": []byte("[]"), "tokenizer.json": unsupported}},
		{"generation_config.json", ct.Files{"generation_config.json": []byte(`{"eos_token_id": "end"}`)}},
		{"template ends inside", ct.Files{"chat_template.jinja": []byte("{% for m in messages %}{{ m.cont")}},
		{"chat_template.jinja", ct.Files{"chat_template.jinja": {0xff}}},
	} {
		testkit.WantError(t, refused(t.Context(), t, Options{Input: withTokenizer(t, 1, c.files)}), c.says)
	}
	for says, files := range map[string]ct.Files{
		"WordPiece":      {"tokenizer.json": unsupported},
		"tokenizer.json": {"tokenizer.json": nil},
		"chat":           {"chat_template.jinja": []byte("{{ raise_exception('no') }}")},
	} {
		if _, result := converted(t, Options{Input: withTokenizer(t, 1, files)}); !warns(result, "cannot run", says) {
			t.Errorf("%s: the warnings are %q", says, result.Warnings)
		}
	}
	unused := ct.Files{"tokenizer.model": []byte("version https://git-lfs.github.com/spec/v1\n")}
	if _, result := converted(t, Options{Input: withTokenizer(t, 1, unused)}); len(result.Warnings) > 0 {
		t.Errorf("the warnings are %q", result.Warnings)
	}
}

func TestTokenizerFolderFollowsTheModel(t *testing.T) {
	dir := ct.Folder(t, ct.Files{"m.tokenizer/chat_template.json": []byte("stale"), "m.tokenizer/notes/a.txt": []byte("mine")})
	output, input := filepath.Join(dir, "m.trit"), withTokenizer(t, 1, nil)
	folder := convertTo(t, output, input).TokenizerDir
	want := ct.Snapshot(t, input)
	maps.DeleteFunc(want, func(name string, _ []byte) bool { return name == configFile || name == singleFile })
	maps.Copy(want, ct.Files{"notes/": nil, "notes/a.txt": []byte("mine"), bundle.StampName: ct.ReadFile(t, filepath.Join(folder, bundle.StampName))})
	ct.WantFiles(t, folder, want)
	if entries := testkit.Must(os.ReadDir(dir)); len(entries) != 2 {
		t.Errorf("the output's folder holds %v", entries)
	}

	// A source without a tokenizer leaves the folder, which then no longer loads.
	if result := convertTo(t, output, conformance+"checkpoint"); !warns(result, "another model") {
		t.Errorf("the warnings are %q", result.Warnings)
	}
	ct.WantFiles(t, folder, want)
	_, err := bundle.Beside(output)
	testkit.WantError(t, err, "another model", bundle.StampName)
	testkit.Check(t, os.Remove(filepath.Join(folder, bundle.StampName)))
	testkit.Must(bundle.Beside(output))
}

func TestAFolderReplacedWhileItIsReadIsNoticed(t *testing.T) {
	output := filepath.Join(t.TempDir(), "m.trit")
	convertTo(t, output, withTokenizer(t, 1, nil))
	files := testkit.Must(bundle.Beside(output))
	convertTo(t, output, withTokenizer(t, 2, nil))
	_, err := files.Open("tokenizer.json")
	testkit.WantError(t, err, "replaced")
}

func TestAFailedRenameKeepsTheOldTokenizer(t *testing.T) {
	dir := t.TempDir()
	output := filepath.Join(dir, "m.trit")
	before := ct.Snapshot(t, convertTo(t, output, withTokenizer(t, 1, nil)).TokenizerDir)
	_, err := Convert(t.Context(), Options{Input: withTokenizer(t, 2, nil), Output: output, CanRun: func(*tritfmt.File) error {
		// No file can be renamed over a folder.
		return errors.Join(os.Remove(output), os.Mkdir(output, 0o777))
	}})
	testkit.WantError(t, err, "m.trit")
	ct.WantFiles(t, bundle.Folder(output), before)
	if entries := testkit.Must(os.ReadDir(dir)); len(entries) != 2 {
		t.Errorf("the output's folder holds %v", entries)
	}
}

func TestConversionsAtOnceNeverPassForAPair(t *testing.T) {
	inputs := []string{withTokenizer(t, 0, nil), withTokenizer(t, 1, nil), withTokenizer(t, 2, nil)}
	dir := t.TempDir()
	output := filepath.Join(dir, "m.trit")
	for range 15 {
		convertTo(t, output, inputs[0])
		var running sync.WaitGroup
		for _, input := range inputs[1:] {
			running.Add(1)
			go func() {
				defer running.Done()
				_, _ = Convert(t.Context(), Options{Input: input, Output: output}) // either may lose
			}()
		}
		running.Wait()
		if model, tokenizer, err := pairAt(t, output); err == nil && model != tokenizer {
			t.Fatalf("model %d loads with tokenizer %d", model, tokenizer)
		}
	}
}

func TestALinkIsReplacedAndNotWrittenThrough(t *testing.T) {
	other, dir := withTokenizer(t, 1, nil), t.TempDir()
	before, output := ct.Snapshot(t, other), filepath.Join(dir, "m.trit")
	if err := os.Symlink(other, bundle.Folder(output)); err != nil || !exists(bundle.Folder(output)) {
		t.Skip("no symbolic links here:", err)
	}
	convertTo(t, output, withTokenizer(t, 2, nil))
	ct.WantFiles(t, other, before)
	if model, tokenizer, err := pairAt(t, output); model != 2 || tokenizer != 2 {
		t.Errorf("got model %d and tokenizer %d: %v", model, tokenizer, err)
	}
}

func TestReplacedFilesKeepTheirModes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes")
	}
	dir := t.TempDir()
	output := filepath.Join(dir, "m.trit")
	convertTo(t, output, withTokenizer(t, 1, nil))
	modes := map[string]fs.FileMode{"m.trit": 0o666, "m.tokenizer": 0o770, "m.tokenizer/tokenizer.json": 0o600, "m.tokenizer/chat_template.jinja": 0o466}
	for name, mode := range modes {
		testkit.Check(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	convertTo(t, output, withTokenizer(t, 2, nil))
	for name, want := range modes {
		if got := testkit.Must(os.Stat(filepath.Join(dir, name))).Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
}

func TestAnOutputNamedLikeAnotherFormat(t *testing.T) {
	for _, name := range []string{"x.gguf", "x.GGUF", "x.safetensors", "x.trit"} {
		result := convertTo(t, filepath.Join(t.TempDir(), name), withTokenizer(t, 1, nil))
		if warns(result, "export") == strings.HasSuffix(name, ".trit") {
			t.Errorf("%s: the warnings are %q", name, result.Warnings)
		}
	}
}
