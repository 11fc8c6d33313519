package llm_test

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// roomy gives a model a context of several pages.
func roomy(t *testing.T, file []byte) []byte {
	return modeltest.Edited(t, file, modeltest.Key("max_position_embeddings", 512))
}

// A restarter answers each request with a model of its own, as a new process would.
type restarter struct {
	t       *testing.T
	file    []byte
	options llm.Options
}

func restarts(t *testing.T, file []byte, o llm.Options) *restarter {
	if _, err := os.Executable(); err != nil {
		t.Skip("a build without a version is known by its executable:", err)
	}
	o.NoTokenizer = true
	o.CacheDir = filepath.Join(t.TempDir(), "kept")
	return &restarter{t: t, file: file, options: o}
}

func continuing(ids []int) llm.Request {
	return llm.Request{IDs: ids, MaxTokens: 4, IgnoreEnd: true, KeepLogits: true, Temperature: 1, Seed: 1}
}

func (r *restarter) open() *llm.Model { return loaded(r.t, r.file, nil, r.options) }

// ask checks a result against that of a model without the folder.
func (r *restarter) ask(ids []int) llm.Result {
	r.t.Helper()
	m := r.open()
	got := generate(r.t, m, continuing(ids))
	testkit.Check(r.t, m.Close())
	r.wantExact(got)
	return got
}

func (r *restarter) wantExact(got llm.Result) {
	r.t.Helper()
	o := r.options
	o.CacheDir = ""
	want := generate(r.t, loaded(r.t, r.file, nil, o), continuing(got.PromptIDs))
	if !slices.Equal(got.Logits, want.Logits) || !slices.Equal(got.IDs, want.IDs) {
		r.t.Errorf("after %d cached tokens of %d, the result is not the computed one", got.Reused, len(got.PromptIDs))
	}
}

func (r *restarter) wantCached(ids []int, want int) llm.Result {
	r.t.Helper()
	got := r.ask(ids)
	if got.Reused != want {
		r.t.Errorf("%d of %d tokens were cached, want %d", got.Reused, len(ids), want)
	}
	return got
}

func (r *restarter) entries() []string {
	return testkit.Must(filepath.Glob(filepath.Join(r.options.CacheDir, "*.tritkv")))
}

func (r *restarter) bytes() (total int64) {
	for _, path := range r.entries() {
		total += testkit.Must(os.Stat(path)).Size()
	}
	return total
}

// parted returns a prompt that has only its first n tokens in common with ids.
func parted(ids []int, n int) []int { return append(slices.Clone(ids[:n]), ids[n]+1, 7, 8) }

func TestCacheDirGivesTheLongestPrefixExactly(t *testing.T) {
	files := map[string][]byte{
		"plain":       demo.Model,
		"windowed":    windowed(t),
		"recurrent":   bundled(t, hybrid),
		"draft block": bundled(t, models+"qwen35-mtp/q2_0.gguf"),
	}
	types := map[string]llm.Options{"f32": {}, "f16": {HalfCache: true}, "int8": {Int8Cache: true}}
	for name, file := range files {
		for cacheType, o := range types {
			if testing.Short() && !o.Int8Cache {
				continue
			}
			t.Run(name+" "+cacheType, func(t *testing.T) {
				r := restarts(t, roomy(t, file), o)
				ids := counting(0, 140)
				first := r.wantCached(ids, 0)
				r.wantCached(slices.Concat(ids, first.IDs, counting(3, 9)), 143) // a next turn
				if name == "recurrent" || name == "draft block" {
					r.wantCached(ids, 132)
					r.wantCached(append(parted(ids, 70), counting(0, 20)...), 0) // which leaves a snapshot where it parts
					r.wantCached(parted(ids, 71), 70)
					return
				}
				r.wantCached(ids, 139)
				r.wantCached(parted(ids, 70), 70)
				r.wantCached(parted(ids, 64), 64)
			})
		}
	}
}

func TestCacheDirGoesOnFromWhatMemoryHas(t *testing.T) {
	for name, file := range map[string][]byte{"plain": demo.Model, "windowed": windowed(t), "recurrent": bundled(t, hybrid)} {
		t.Run(name, func(t *testing.T) {
			ids := counting(0, 200)
			lengths := []int{20, 64, 185}
			if testing.Short() {
				lengths = lengths[2:]
			}
			for _, inMemory := range lengths {
				r := restarts(t, roomy(t, file), llm.Options{})
				m := r.open()
				testkit.Must(m.Generate(t.Context(), llm.Request{IDs: ids[:inMemory], MaxTokens: 1}, nil))
				r.ask(ids)
				got := generate(t, m, continuing(ids))
				r.wantExact(got)
				if got.Reused < 192 {
					t.Errorf("with %d tokens in memory, %d were cached", inMemory, got.Reused)
				}
				r.wantExact(generate(t, m, continuing(parted(ids, inMemory+5))))
			}
		})
	}
}

func TestCacheDirKeepsRoPEVariantsApart(t *testing.T) {
	file := modeltest.Edited(t, demo.Model, func(p modeltest.Parts) {
		p.Config["max_position_embeddings"] = 80
		p.Config["rope_scaling"] = map[string]any{"rope_type": "dynamic", "factor": 4}
	})
	r := restarts(t, file, llm.Options{})
	ids := counting(0, 100)
	r.wantCached(ids[:70], 0)
	r.wantCached(ids, 0)
	r.wantCached(ids[:90], 0)
	r.wantCached(ids, 99)
	r.wantCached(ids[:60], 59)
}

func TestCacheDirIsBoundToTheModelAndItsOptions(t *testing.T) {
	file := roomy(t, demo.Model)
	r := restarts(t, file, llm.Options{})
	ids := counting(0, 70)
	r.wantCached(ids, 0)

	// This edit leaves the header, and so the stated hash, as it is.
	r.file = slices.Clone(file)
	for _, tensor := range testkit.Must(tritfmt.Parse(file)).Tensors() {
		if strings.HasSuffix(tensor.Name, "layers.0.input_layernorm.weight") {
			r.file[tensor.Offset] ^= 1
		}
	}
	r.wantCached(ids, 0)
	r.file = modeltest.Edited(t, file, modeltest.Key("rope_theta", 777))
	r.wantCached(ids, 0)
	r.file = file

	base := r.options
	for _, change := range []func(*llm.Options){
		func(o *llm.Options) { o.HalfCache = true },
		func(o *llm.Options) { o.Int8Cache = true },
		func(o *llm.Options) { o.BlockActivations = true },
	} {
		change(&r.options)
		r.wantCached(ids, 0)
		r.options = base
	}
	r.options.Workers = 1
	r.options.Kernel = "generic"
	r.options.NoScreen = true
	r.options.NoDrafts = true
	r.wantCached(ids, 69)
}

func TestEveryOptionIsKnownToCacheDir(t *testing.T) {
	changeBits := "HalfCache Int8Cache BlockActivations"
	changeNone := "Workers Kernel Tokenizer NoTokenizer CacheBytes NoScreen NoDrafts Draft CacheDir CacheDirBytes Logger"
	for _, field := range reflect.VisibleFields(reflect.TypeFor[llm.Options]()) {
		if !slices.Contains(strings.Fields(changeBits+" "+changeNone), field.Name) {
			t.Errorf("list %s here; if it changes what the cache holds, bind entries to it in openCacheDir", field.Name)
		}
	}
}

func TestADamagedEntryIsAMissAndIsReplaced(t *testing.T) {
	damages := []func(data []byte) []byte{
		func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		func(data []byte) []byte { data[4] ^= 1; return data },
		func(data []byte) []byte { return data[:len(data)-1] },
		func(data []byte) []byte { return append(data, 0) },
		func([]byte) []byte { return nil },
	}
	damage := func(path string, how int) {
		data := damages[how%len(damages)](testkit.Must(os.ReadFile(path)))
		testkit.Check(t, os.WriteFile(path, data, 0o600))
	}
	for name, file := range map[string][]byte{"windowed": windowed(t), "recurrent": bundled(t, hybrid)} {
		t.Run(name, func(t *testing.T) {
			r := restarts(t, roomy(t, file), llm.Options{})
			ids := counting(0, 140)
			r.ask(ids)
			whole := r.ask(ids).Reused
			shorter := 0
			for _, path := range r.entries() {
				damage(path, 0)
				if r.ask(ids).Reused < whole {
					shorter++
				}
				if testing.Short() && shorter > 0 {
					break
				}
			}
			if shorter == 0 {
				t.Error("no damage was noticed")
			}
			for how := range damages {
				if testing.Short() && how > 0 {
					break
				}
				for _, path := range r.entries() {
					damage(path, how)
				}
				r.wantCached(ids, 0)
			}
			r.wantCached(ids, whole)
		})
	}
}

func TestAnotherModelsEntryUnderTheRightNameIsAMiss(t *testing.T) {
	ours := restarts(t, roomy(t, demo.Model), llm.Options{})
	theirs := restarts(t, ours.file, llm.Options{BlockActivations: true})
	ids := counting(0, 40)
	ours.ask(ids)
	theirs.ask(ids)
	testkit.Check(t, os.Rename(theirs.entries()[0], ours.entries()[0]))
	ours.wantCached(ids, 0)
}

func TestCacheDirDropsTheLeastRecentlyUsedAndNothingElse(t *testing.T) {
	r := restarts(t, roomy(t, demo.Model), llm.Options{})
	a, b, c := counting(1, 100), counting(2, 100), counting(3, 100)
	r.ask(a)
	entry := r.bytes() / 2
	r.options.CacheDirBytes = 5 * entry

	name := filepath.Base(r.entries()[0])
	strangers := []string{"notes.txt", "a.page.tritkv.old", name + ".bak"}
	for _, stranger := range strangers {
		testkit.Check(t, os.WriteFile(filepath.Join(r.options.CacheDir, stranger), make([]byte, 6*entry), 0o666))
	}

	r.ask(b)
	r.wantCached(a, 99)
	r.ask(c)
	if r.bytes() > r.options.CacheDirBytes {
		t.Errorf("the entries take %d bytes of %d", r.bytes(), r.options.CacheDirBytes)
	}
	r.wantCached(a, 99)
	r.wantCached(b, 64) // it lost its end

	r.options.CacheDirBytes = entry
	r.ask(counting(4, 200))
	r.wantCached(counting(4, 200), 64)
	if r.bytes() != entry {
		t.Errorf("the entries take %d bytes of %d", r.bytes(), entry)
	}
	for _, stranger := range strangers {
		testkit.Must(os.Stat(filepath.Join(r.options.CacheDir, stranger)))
	}
}

func TestCacheDirIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" || runtime.GOARCH == "wasm" {
		t.Skip("files have no modes")
	}
	r := restarts(t, demo.Model, llm.Options{})
	r.ask(counting(0, 20))
	for _, path := range []string{r.options.CacheDir, r.entries()[0]} {
		if mode := testkit.Must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
}

func TestAFolderThatCannotBeWrittenIsOneWarning(t *testing.T) {
	var log bytes.Buffer
	r := restarts(t, demo.Model, llm.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	testkit.Check(t, os.WriteFile(r.options.CacheDir, nil, 0o666))
	m := r.open()
	for i := range 3 {
		r.wantExact(generate(t, m, continuing(counting(i, 20))))
	}
	testkit.Check(t, m.Close())
	if strings.Count(log.String(), "level=WARN") != 1 || !strings.Contains(log.String(), "kept") {
		t.Errorf("the log is %q", &log)
	}

	r.options.CacheDirBytes = -1
	if _, err := llm.New(testkit.Must(tritfmt.Parse(r.file)), nil, r.options); err == nil {
		t.Error("a negative limit was accepted")
	}
}

func TestCacheDirMayBeDeletedInUse(t *testing.T) {
	r := restarts(t, demo.Model, llm.Options{})
	m := r.open()
	testkit.Check(t, os.RemoveAll(r.options.CacheDir))
	generate(t, m, continuing(counting(0, 20)))
	testkit.Check(t, m.Close())
	r.wantCached(counting(0, 20), 19)
}

func TestCloseKeepsThePromptOfACallThatItEnds(t *testing.T) {
	r := restarts(t, roomy(t, demo.Model), llm.Options{})
	m := r.open()
	ids := counting(0, 70)
	_, err := m.Generate(t.Context(), llm.Request{IDs: ids, IgnoreEnd: true}, func(llm.Token) error { return m.Close() })
	wantIs(t, err, llm.ErrClosed)
	r.wantCached(ids, 69)
}

func TestNothingIsKeptFromAFileThatChangedInUse(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it writes to a mapped file")
	}
	r := restarts(t, roomy(t, demo.Model), llm.Options{})
	path := modeltest.Saved(t, r.file)
	m := testkit.Must(llm.Open(path, r.options))
	_, err := m.Generate(t.Context(), llm.Request{IDs: counting(0, 20), IgnoreEnd: true}, func(llm.Token) error {
		return os.Truncate(path, int64(len(r.file))+1)
	})
	wantIs(t, err, llm.ErrFileChanged)
	testkit.Check(t, m.Close())
	if entries := r.entries(); len(entries) > 0 {
		t.Errorf("%q were written", entries)
	}
}

// Two models with little memory share a small folder, so that what is being read or written is evicted meanwhile.
func TestModelsShareACacheDirUnderPressure(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes many prompts")
	}
	for name, file := range map[string][]byte{"windowed": windowed(t), "recurrent": bundled(t, hybrid)} {
		t.Run(name, func(t *testing.T) {
			r := restarts(t, roomy(t, file), llm.Options{})
			prompts := make([][]int, 6)
			want := make([]llm.Result, len(prompts))
			plain := loaded(t, r.file, nil, llm.Options{NoTokenizer: true})
			for i := range prompts {
				prompts[i] = parted(counting(i%2, 200), 60+25*i)
				want[i] = generate(t, plain, continuing(prompts[i]))
			}
			r.ask(prompts[5])
			r.options.CacheBytes = r.bytes() * 3 / 2
			r.options.CacheDirBytes = r.bytes() * 2

			both := []*llm.Model{r.open(), r.open()}
			together(6, func(caller int) {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				for range 6 {
					i := random.IntN(len(prompts))
					got := generate(t, both[caller%2], continuing(prompts[i]))
					if !slices.Equal(got.Logits, want[i].Logits) || !slices.Equal(got.IDs, want[i].IDs) {
						t.Errorf("prompt %d differs after %d cached tokens", i, got.Reused)
					}
				}
			})
			for _, m := range both {
				testkit.Check(t, m.Close())
			}
			if r.bytes() > r.options.CacheDirBytes {
				t.Errorf("the entries take %d bytes of %d", r.bytes(), r.options.CacheDirBytes)
			}
		})
	}
}
