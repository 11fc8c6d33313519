package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// setOnly makes the given NAME=VALUE pairs the only settings that the package sees.
func setOnly(t *testing.T, settings string) {
	for _, name := range strings.Fields(`HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HOME XDG_CACHE_HOME
		HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_PATH HF_HUB_DISABLE_IMPLICIT_TOKEN`) {
		t.Setenv(name, "")
	}
	for _, setting := range strings.Fields("HOME=/home/u USERPROFILE=/home/u " + settings) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func write(t *testing.T, path, text string) {
	testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o666))
}

// The folders are those of huggingface_hub.constants.HF_HUB_CACHE.
func TestRoot(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                    "/home/u/.cache/huggingface/hub",
		"XDG_CACHE_HOME=/x":                   "/x/huggingface/hub",
		"XDG_CACHE_HOME=~/x":                  "/home/u/x/huggingface/hub",
		"XDG_CACHE_HOME=/x HF_HOME=/h":        "/h/hub",
		"HF_HOME=/h HUGGINGFACE_HUB_CACHE=/o": "/o",
		"HUGGINGFACE_HUB_CACHE=/o HF_HUB_CACHE=/n": "/n",
		"HF_HUB_CACHE=~":                         "/home/u",
		"HF_HUB_CACHE=/a/~/b":                    "/a/~/b",
		"HF_HUB_CACHE=~nobody-at-all/b":          "~nobody-at-all/b",
		"DISK=/d HF_HOME=$DISK/h":                "/d/h/hub",
		"DISK=/d HF_HUB_CACHE=${DISK}1/$NOT_SET": "/d1/$NOT_SET",
	} {
		setOnly(t, settings)
		if got := filepath.ToSlash(Root()); got != want {
			t.Errorf("with %s, the cache is %s, want %s", settings, got, want)
		}
	}
}

func TestToken(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "h/token", "saved\n")
	write(t, "other", "moved")
	for settings, want := range map[string]string{
		"HF_HOME=nowhere":                                "",
		"HF_HOME=h":                                      "saved",
		"HF_HOME=h HF_TOKEN_PATH=other":                  "moved",
		"HF_HOME=h HUGGING_FACE_HUB_TOKEN=old":           "old",
		"HF_TOKEN=new HUGGING_FACE_HUB_TOKEN=old":        "new",
		"HF_TOKEN=new HF_HUB_DISABLE_IMPLICIT_TOKEN=yes": "",
	} {
		setOnly(t, settings)
		if got := Token(); got != want {
			t.Errorf("with %s, the token is %q, want %q", settings, got, want)
		}
	}
}

func TestParseName(t *testing.T) {
	for _, good := range []string{"gpt2", "a/b", "microsoft/bitnet-b1.58-2B-4T", "a/b@v1.0", "a/b@refs/pr/1"} {
		if n, err := ParseName(good); err != nil || n.String() != good {
			t.Errorf("%s: %v, %v", good, n, err)
		}
	}
	for _, bad := range []string{"", "/a", "a/", "a/b/c", "../b", "a/b..c", "a--b/c", "a/b.git", "a/é", "a/b\n", "a/b@", "a/b@..", "a/b@/x", `a/b@..\x`, "a/b@c:x"} {
		if n, err := ParseName(bad); err == nil {
			t.Errorf("%q is read as %v", bad, n)
		}
	}
}

func FuzzParseName(f *testing.F) {
	f.Add("a/b@refs/pr/1")
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseName(text); err == nil {
			if within, err := filepath.Rel(n.Folder(), n.ConvertedPath()); err != nil || !filepath.IsLocal(within) || filepath.Dir(n.Folder()) != filepath.Clean(Root()) {
				t.Errorf("%q leads to %s", text, n.ConvertedPath())
			}
		}
	})
}

func TestSnapshot(t *testing.T) {
	repo, first, second := t.TempDir(), strings.Repeat("1", 40), strings.Repeat("2", 40)
	want := func(revision, commit string) {
		t.Helper()
		if got, err := Snapshot(repo, revision); err != nil || got != filepath.Join(repo, "snapshots", commit) {
			t.Errorf("%s is %s, %v; want %s", revision, got, err, commit)
		}
	}
	if _, err := Snapshot(repo, Main); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gives %v", err)
	}
	write(t, filepath.Join(repo, "snapshots", first, "config.json"), "{}")
	write(t, filepath.Join(repo, "snapshots", ".DS_Store"), "")
	want(Main, first)
	_, err := Snapshot(repo, "v2")
	testkit.WantError(t, err, "no snapshot is marked as v2")

	write(t, filepath.Join(repo, "snapshots", second, "config.json"), "{}")
	_, err = Snapshot(repo, Main)
	testkit.WantError(t, err, "no snapshot is marked as main")
	write(t, filepath.Join(repo, "refs", "main"), second+"\n")
	write(t, filepath.Join(repo, "refs", "refs", "pr", "1"), first)
	want(Main, second)
	want("refs/pr/1", first)
	want(first, first)
}

func TestConverted(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HF_HUB_CACHE", root)
	want := filepath.Join(root, "models--a--b", "tritfmt", "main.trit")
	write(t, want, "")
	for name, want := range map[string]string{"a/b": want, "a/b@main": want, "a/b@v2": "", "a/c": "", "./a/b": ""} {
		if got, ok := Converted(name); got != want || ok != (want != "") {
			t.Errorf("%s is %q, %v; want %q", name, got, ok, want)
		}
	}
}
