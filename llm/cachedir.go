package llm

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/runtime/disk"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

const defaultCacheDirBytes = 10 << 30

// openCacheDir returns nil if there is no Options.CacheDir, or if it can be of no use.
func (m *Model) openCacheDir(f *tritfmt.File, engine *tritfmt.Engine, layout kv.Layout, o Options) *disk.Store {
	if o.CacheDir == "" {
		return nil
	}
	warn := func(err error) {
		cmp.Or(o.Logger, slog.Default()).Warn("prompts cannot be kept in the cache folder", "error", err)
	}
	folder, err := filepath.Abs(o.CacheDir) // the program may change its directory
	if err != nil {
		warn(err)
		return nil
	}
	// The other options that change bits show in the layout.
	identity, err := disk.Identify(f, engine, fmt.Sprint("block activations: ", o.BlockActivations))
	if err != nil {
		warn(err)
		return nil
	}
	return disk.Open(disk.Options{
		Folder:   folder,
		MaxBytes: cmp.Or(o.CacheDirBytes, defaultCacheDirBytes),
		Identity: identity,
		Layout:   layout,
		Check:    m.source.check,
		Warn:     warn,
	})
}
