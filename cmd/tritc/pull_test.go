package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// wantPulled fails unless a name leads to the file that convert makes of a fixture.
func wantPulled(t *testing.T, name, fixture string, flags ...string) {
	t.Helper()
	direct := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, append([]string{"convert", "--bundle", "--embed-dtype", "auto", "--input", testdata + "models/" + fixture, "--output", direct}, flags...)...)
	pulled, ok := hub.Converted(name)
	if !ok || !bytes.Equal(testkit.Must(os.ReadFile(pulled)), testkit.Must(os.ReadFile(direct))) {
		t.Errorf("%s does not lead to %s, converted with %q", name, fixture, flags)
	}
}

func TestPull(t *testing.T) {
	h := hubtest.New(t, hubtest.ReadFolder(testdata+"models/master"))
	_, messages := tritc(t, exitOK, "pull", hubtest.Repo)
	wantText(t, messages, "downloading model-00003-of-00003.safetensors", "--model org/model")
	wantPulled(t, hubtest.Repo, "master")

	out, _ := tritc(t, exitOK, "pull", hubtest.Repo, "--embed-dtype", "f32", "--keep-dense", "*o_proj*", "--verify")
	wantText(t, out, "verified")
	wantPulled(t, hubtest.Repo, "master", "--embed-dtype", "f32", "--keep-dense", "*o_proj*")

	h.Commit("v2", hubtest.ReadFolder(testdata+"models/qwen3-grouped"))
	tritc(t, exitOK, "pull", hubtest.Repo, "--revision", "v2", "--file", "ptq1_0.gguf")
	wantPulled(t, hubtest.Repo+"@v2", "qwen3-grouped/ptq1_0.gguf")

	h.Commit("experts", hubtest.ReadFolder(testdata+"models/maple"))
	tritc(t, exitOK, "pull", hubtest.Repo+"@experts")
	wantPulled(t, hubtest.Repo+"@experts", "maple/tq2_0.gguf")
}

func TestFailedPullKeepsTheModel(t *testing.T) {
	files := hubtest.ReadFolder(testdata + "models/packed")
	h := hubtest.New(t, files)
	tritc(t, exitOK, "pull", hubtest.Repo)
	h.Commit("main", hubtest.Files{"config.json": files["config.json"], "model.safetensors": []byte("damaged")})
	_, messages := tritc(t, exitFailed, "pull", hubtest.Repo)
	wantText(t, messages, "model.safetensors")
	wantPulled(t, hubtest.Repo, "packed")
}

func TestPullToAFile(t *testing.T) {
	hubtest.New(t, hubtest.ReadFolder(testdata+"models/packed"))
	path := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, "pull", hubtest.Repo, "--output", path)
	tritc(t, exitOK, "verify", path)
}

func TestListAndRemove(t *testing.T) {
	files := hubtest.ReadFolder(testdata + "models/packed")
	h := hubtest.New(t, files)
	if out, _ := tritc(t, exitOK, "list", "--json"); out != `{"models":[]}`+"\n" {
		t.Errorf("an empty cache gives %q", out)
	}
	h.Commit("refs/pr/1", files)
	tritc(t, exitOK, "pull", hubtest.Repo)
	tritc(t, exitOK, "pull", hubtest.Repo+"@refs/pr/1")
	path, _ := hub.Converted(hubtest.Repo)
	out, _ := tritc(t, exitOK, "list")
	wantText(t, out, "\norg/model  ", "\norg/model@refs/pr/1  "+byteCount(testkit.Must(os.Stat(path)).Size()))

	_, messages := tritc(t, exitOK, "rm", hubtest.Repo)
	wantText(t, messages, "stays for other programs")
	_, messages = tritc(t, exitFailed, "rm", hubtest.Repo)
	wantText(t, messages, "but org/model@refs/pr/1 has")
	tritc(t, exitOK, "rm", hubtest.Repo+"@refs/pr/1")
	tritc(t, exitUsage, "rm", hubtest.Repo+"@../../blobs")
	if _, err := os.Stat(filepath.Dir(path)); !os.IsNotExist(err) {
		t.Errorf("tritc's own folder is left: %v", err)
	}

	t.Setenv("HF_HUB_OFFLINE", "1") // what others share is whole
	tritc(t, exitOK, "pull", hubtest.Repo)
	wantPulled(t, hubtest.Repo, "packed")
}

func TestPullUsage(t *testing.T) {
	h := hubtest.New(t, nil)
	for _, args := range [][]string{{}, {"a/b", "c/d"}, {"../b"}, {"a/b", "--revision", "../c"}, {"a/b@v1", "--revision", "v2"}} {
		tritc(t, exitUsage, append([]string{"pull"}, args...)...)
	}
	if n := len(h.Requests()); n > 0 {
		t.Errorf("%d requests", n)
	}
}
