// Package llm runs a language model from a .trit file.
//
// [Open] loads a model. [Model.Generate] continues a prompt, [Model.Chat] answers a conversation,
// with thinking and tools, [Model.Score] ranks continuations, and [Model.Embed] gives a text's
// vector. Package llm/hub gets the file, and package llm/server serves the model over HTTP.
//
// Goroutines share a [Model], and their calls share its forward passes. A
// call's result depends on that call alone: never on its neighbours, on what is in the
// cache, on the number of threads or on the CPU.
//
// Callbacks run on the caller's goroutine. A slow one holds up only its own call, and a
// panic in one reaches only its own caller. They may call the Model.
package llm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A Model is a loaded model and its tokenizer. Goroutines may share it.
type Model struct {
	weights   *model.Model
	scheduler *scheduler.Scheduler
	kernel    cpu.Kernel
	text      text
	source    *source
	draft     *draftModel // nil if there is none
	info      Info
	close     func() error
}

// Open loads the model at path, and owns the file until Close. The tokenizer is the one
// bundled in the file, or else the folder X.tokenizer beside X.trit.
//
// It checks the ternary weights, but not the file's hash. In a mixture of experts, an expert is
// checked only when it is first used, and a damaged one fails the calls in that forward pass.
//
// A file in use must be replaced by rename: if it is changed in place, calls fail with [ErrFileChanged].
func Open(path string, o Options) (*Model, error) {
	f, err := tritfmt.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := load(f, nil, o, f.Close)
	if err != nil {
		_ = f.Close()
	}
	return m, err
}

// New is [Open] for a file that it only borrows, which must stay open until the Model
// is closed. tokenizer has the tokenizer's files at its root; nil takes the model's own.
func New(f *tritfmt.File, tokenizer fs.FS, o Options) (*Model, error) {
	if f == nil {
		return nil, errors.New("llm.New needs a file")
	}
	return load(f, tokenizer, o, func() error { return nil })
}

func load(f *tritfmt.File, tokenizer fs.FS, o Options, closeFile func() error) (*Model, error) {
	m := &Model{source: watch(f)}
	err := mmap.Guard(func() error {
		weights, err := model.Load(f, model.Options{BlockActivations: o.BlockActivations, DraftBlock: !o.NoDrafts})
		if err != nil {
			return regular.InFile(m.source.path, err)
		}
		m.weights = weights
		if err := m.text.load(f, tokenizer, o, weights.Vocab); err != nil {
			return err
		}
		if err := m.openDraft(o); err != nil {
			return fmt.Errorf("draft model: %w", err)
		}
		return m.start(f, o)
	})
	if err != nil {
		err = m.source.explain(err)
		m.source.close()
		_ = m.draft.close()
		return nil, err
	}
	m.close = sync.OnceValue(func() error {
		m.scheduler.Close()
		m.source.close()
		return errors.Join(m.draft.close(), closeFile())
	})
	return m, nil
}

func (m *Model) start(f *tritfmt.File, o Options) error {
	if o.CacheDirBytes < 0 {
		return fmt.Errorf("the cache folder's limit cannot be %d bytes", o.CacheDirBytes)
	}
	cacheType, err := o.cacheType()
	if err != nil {
		return err
	}
	layout := m.weights.CacheLayout(cacheType)
	draftBytes := m.draft.fullContextBytes(cacheType, m.weights.Context)
	fullContext := layout.Bytes(m.weights.Context) + draftBytes
	budget, err := cacheBudget(o.CacheBytes, fullContext, sysmem.Limit())
	if err != nil {
		return err
	}
	engine := tritfmt.Options{Workers: o.Workers, Kernel: o.Kernel}
	runner, err := model.NewRunner(m.weights, model.RunnerOptions{Engine: engine, NoCopies: o.NoScreen})
	if err != nil {
		return err
	}
	m.kernel = runner.Kernel()

	// The two caches split the budget so that they hold about as many tokens.
	draftBudget := int64(float64(budget) * float64(draftBytes) / float64(fullContext))
	options := scheduler.Options{NoDrafts: o.NoDrafts, NoScreen: o.NoScreen}
	options.Draft, err = m.draft.start(runner, cacheType, draftBudget)
	if err != nil {
		runner.Close()
		return fmt.Errorf("draft model: %w", err)
	}
	options.Disk = m.openCacheDir(f, runner.Engine(), layout, o)
	cache := kv.New(layout, budget-draftBudget, m.weights.Context)
	m.describe(runner.Workers(), cache)
	m.info.CacheBytes = budget
	m.scheduler = scheduler.New(m.weights, runner, cache, options)
	return nil
}

// cacheBudget checks or chooses Options.CacheBytes. memory is 0 if it is not known.
func cacheBudget(asked, fullContext, memory int64) (int64, error) {
	memory = min(cmp.Or(memory, math.MaxInt64), math.MaxInt)
	switch {
	case asked < 0:
		return 0, fmt.Errorf("the cache's budget cannot be %d bytes", asked)
	case min(asked, fullContext) > memory:
		return 0, fmt.Errorf("a cache of %s does not fit in the %s of memory that this process can have", sysmem.Text(asked), sysmem.Text(memory))
	case asked > 0:
		return min(asked, memory), nil
	}
	return min(max(2<<30, fullContext), memory/2), nil
}

// Close ends the calls in progress with [ErrClosed], waits until nothing reads the weights
// and Options.CacheDir is written, and releases the file if the Model owns it. It does not
// wait for callbacks, so one may call it. Closing again does nothing.
func (m *Model) Close() error { return m.close() }
