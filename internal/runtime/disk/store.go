// Package disk keeps the cache's pages, panes and snapshots in a folder, for later processes.
//
// Each is one file, an entry (entry.go), whose name is a hash of all that its bits depend on: the model,
// the options and the release (identity.go), and every token up to its own. So there is no index to keep
// in step, and processes share a folder without locks. An entry that is missing or fails its checks is a miss.
//
// Find says how much of a prompt is there (find.go), and Load reads that into a sequence (load.go).
// Save writes what the cache has of a text (save.go), within a limit on the folder's size (folder.go).
package disk

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// Options describe a store.
type Options struct {
	Folder   string
	MaxBytes int64 // of all entries in the folder, whatever their model
	Identity Identity
	Layout   kv.Layout

	// Check returns nil if all that has been computed so far came from the model that Identity names.
	Check func() error

	// Warn gets the first error in writing, on any goroutine.
	Warn func(error)
}

// A Store is one model's view of a folder. Any goroutine may call Find, and the cache's owner calls the rest.
type Store struct {
	options Options
	warned  sync.Once
	working sync.WaitGroup // the loads and the writer

	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	reading sync.Mutex // held for one entry at a time, so that loads take one processor between them

	saves        chan save
	pendingBytes atomic.Int64 // of the saves that are not done

	mu    sync.Mutex
	known map[name]knowledge
}

// knowledge is what a store remembers of an entry that it has opened.
type knowledge struct {
	tokens []int
	sound  bool // it has been written or read whole
}

// Open starts a store. A folder that cannot be made is a warning, as is any other failure to write.
func Open(o Options) *Store {
	s := &Store{options: o, saves: make(chan save, maxPendingSaves), known: map[name]knowledge{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.warn(s.makeFolder())
	s.working.Add(1)
	go s.runWriter()
	return s
}

// Close cancels the loads, and waits for the saves.
func (s *Store) Close() {
	s.stop()
	close(s.saves)
	s.working.Wait()
}

func (s *Store) warn(err error) {
	if err != nil {
		s.warned.Do(func() { s.options.Warn(err) })
	}
}

func (s *Store) recall(n name) knowledge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known[n]
}

func (s *Store) remember(n name, k knowledge) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.known) >= 2*maxEntries { // most of them have left the folder
		clear(s.known)
	}
	s.known[n] = k
}
