package disk

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// tiny has every kind of part.
var tiny = kv.Layout{Type: kv.Int8, Layers: 1, Heads: 1, HeadDim: 1, WindowedLayers: 1, Window: 16, MaxUncommitted: 256, StateFloats: 2}

func opened(t testing.TB, folder string, maxBytes int64) *Store {
	return Open(Options{
		Folder:   folder,
		MaxBytes: maxBytes,
		Layout:   tiny,
		Check:    func() error { return nil },
		Warn:     func(err error) { t.Error(err) },
	})
}

// saved writes a text whose parts are filled with a pattern, and returns those by their files' paths.
func saved(t testing.TB, folder string, tokens []int) map[string]entry {
	cache := kv.New(tiny, 1<<20, len(tokens))
	sequence := cache.Open(tokens, 0, 0)
	sequence.Prepare(len(tokens))
	sequence.Commit(tokens, len(tokens))
	sequence.Close()
	loan := cache.Lend(tokens, 0)
	for i, part := range loan.Parts {
		copy(part.Data, bytes.Repeat([]byte{byte(i + 1)}, len(part.Data)))
	}

	s := opened(t, folder, 1<<20)
	defer s.Close()
	entries := map[string]entry{}
	for _, e := range s.entriesOf(save{tokens: tokens, loan: loan}) {
		entries[s.path(e.name)] = e
	}
	s.Save(tokens, 0, loan, func() {})
	return entries
}

func loadedFrom(s *Store, tokens []int) kv.Prefix {
	match := s.Find(tokens, 0)
	if match.Length() == 0 {
		return kv.Prefix{}
	}
	done := make(chan struct{})
	load := s.Load(match, kv.New(tiny, 1<<20, len(tokens)).Open(tokens, 0, 0), func() { close(done) })
	<-done
	prefix, _ := load.Result()
	return prefix
}

// FuzzEntry replaces one file of a text. That must be a miss, unless it is the very file that was written.
func FuzzEntry(f *testing.F) {
	tokens := slices.Repeat([]int{7}, 70)
	folder := f.TempDir()
	entries := saved(f, folder, tokens)
	paths := testkit.Must(filepath.Glob(filepath.Join(folder, "*")))
	if len(paths) != 5 || len(entries) != 5 {
		f.Fatalf("the files are %q", paths)
	}
	var files [][]byte
	for i, path := range paths {
		file := testkit.Must(os.ReadFile(path))
		files = append(files, file)
		flipped := slices.Clone(file)
		flipped[headerBytes] ^= 1
		for _, seed := range [][]byte{file, file[:len(file)/2], flipped, files[0]} {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, contents []byte) {
		i := int(which) % len(paths)
		testkit.Check(t, os.WriteFile(paths[i], contents, 0o600))
		defer func() { testkit.Check(t, os.WriteFile(paths[i], files[i], 0o600)) }()
		s := opened(t, folder, 1<<30)
		defer s.Close()

		prefix := loadedFrom(s, tokens)
		if !bytes.Equal(contents, files[i]) {
			if prefix.Length != 0 {
				t.Fatalf("%d tokens were read", prefix.Length)
			}
			return
		}
		if prefix.Length != len(tokens) {
			t.Fatalf("only %d tokens were read", prefix.Length)
		}
		for n, data := range [][]byte{prefix.Pages[0], prefix.Panes[0], prefix.Pages[1], prefix.Panes[1]} {
			if bytes.Count(data, []byte{byte(n + 1)}) != len(data) {
				t.Fatalf("part %d is not what was written", n)
			}
		}
	})
}

func FuzzName(f *testing.F) {
	good := nameOf(key{0xab}, []int{1}, kv.State).String()
	for _, seed := range []string{good, good + "x", good[1:], good[:65], strings.ToUpper(good[:65]) + good[65:]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, ok := parseName(text)
		if ok && n.String() != text || !ok && text == good {
			t.Errorf("%q is an entry: %v", text, ok)
		}
	})
}

func TestOnlyItsOwnFilesAreRemoved(t *testing.T) {
	folder := t.TempDir()
	tokens := []int{1, 2, 3}
	precious := filepath.Join(t.TempDir(), "precious")
	testkit.Check(t, os.WriteFile(precious, []byte("precious"), 0o600))
	var strangers []string
	for path, e := range saved(t, folder, tokens) {
		if e.name.kind == kv.State {
			continue
		}
		testkit.Check(t, os.Remove(path))
		if e.name.kind == kv.Pane {
			testkit.Check(t, os.Mkdir(path, 0o700))
		} else if err := os.Symlink(precious, path); err != nil {
			t.Skip(err)
		}
		strangers = append(strangers, path)
	}
	saved(t, folder, tokens)
	s := opened(t, folder, 1)
	length := s.Find(tokens, 0).Length()
	s.Close()

	left := testkit.Must(filepath.Glob(filepath.Join(folder, "*")))
	slices.Sort(strangers)
	if length != 0 || !slices.Equal(left, strangers) || string(testkit.Must(os.ReadFile(precious))) != "precious" {
		t.Errorf("%d tokens were found, and %q are left", length, left)
	}
}

func TestEntriesFromTheFutureDisplaceNoNewOne(t *testing.T) {
	folder := t.TempDir()
	var bytes int64
	for path, e := range saved(t, folder, []int{1}) {
		future := time.Now().Add(time.Hour)
		testkit.Check(t, os.Chtimes(path, future, future))
		bytes += e.bytes()
	}
	var fresh []entry
	for _, e := range saved(t, t.TempDir(), []int{2}) {
		fresh = append(fresh, e)
	}
	s := opened(t, folder, bytes)
	s.Close()
	testkit.Check(t, s.write(fresh))
	if s.Find([]int{2}, 0).Length() != 1 || s.Find([]int{1}, 0).Common() != 0 {
		t.Errorf("the folder has %v", s.list())
	}
}

func TestOnlyADownloadNamesARelease(t *testing.T) {
	const module = "github.com/tritfmt/tritfmt"
	download := debug.Module{Path: module, Version: "v1.2.3", Sum: "h1:abc="}
	replaced := download
	replaced.Replace = &debug.Module{Path: "../tritfmt"}
	for _, test := range []struct {
		build debug.BuildInfo
		want  string
	}{
		{debug.BuildInfo{Main: download}, "v1.2.3 h1:abc="},
		{debug.BuildInfo{Main: debug.Module{Path: "app", Sum: "h1:x="}, Deps: []*debug.Module{&download}}, "v1.2.3 h1:abc="},
		{debug.BuildInfo{Deps: []*debug.Module{&replaced}}, ""},
		{debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3+dirty"}}, ""},
	} {
		if got := releaseIn(&test.build); got != test.want {
			t.Errorf("%+v is release %q, want %q", test.build, got, test.want)
		}
	}
}
