package convert

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	behindBuffers = 8
	syncEvery     = 64 << 20
)

// A syncFile is the part of *os.File that writeBehind uses.
type syncFile interface {
	io.WriteSeeker
	Sync() error
}

// writeBehind passes writes to a file on another goroutine, and has a third
// sync it now and then. The caller's hashing, the copy into the page cache and
// the disk thus all work at once. Errors surface in a later call.
type writeBehind struct {
	file    syncFile
	free    chan []byte
	queued  chan []byte
	pending sync.WaitGroup // writes
	running sync.WaitGroup // goroutines
	err     atomic.Pointer[error]
}

func newWriteBehind(file syncFile) *writeBehind {
	w := &writeBehind{file: file, free: emptyBuffers(behindBuffers), queued: make(chan []byte, behindBuffers)}
	due := make(chan struct{})
	w.running.Add(2)
	go func() {
		defer w.running.Done()
		defer close(due)
		w.writeQueued(due)
	}()
	go func() {
		defer w.running.Done()
		for range due {
			w.fail(file.Sync()) // the system reports a failed sync only once
		}
	}()
	return w
}

func emptyBuffers(n int) chan []byte {
	buffers := make(chan []byte, n)
	for range n {
		buffers <- nil
	}
	return buffers
}

func (w *writeBehind) writeQueued(due chan<- struct{}) {
	unsynced := int64(0)
	for p := range w.queued {
		if w.failure() == nil {
			_, err := w.file.Write(p)
			w.fail(err)
		}
		if unsynced += int64(len(p)); unsynced >= syncEvery {
			select {
			case due <- struct{}{}:
				unsynced = 0
			default:
			}
		}
		w.free <- p
		w.pending.Done()
	}
}

func (w *writeBehind) fail(err error) {
	if err != nil {
		w.err.CompareAndSwap(nil, &err)
	}
}

// failure returns the first error.
func (w *writeBehind) failure() error {
	if err := w.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *writeBehind) Write(p []byte) (int, error) {
	if err := w.failure(); err != nil {
		return 0, err
	}
	w.pending.Add(1)
	w.queued <- append((<-w.free)[:0], p...)
	return len(p), nil
}

func (w *writeBehind) Seek(offset int64, whence int) (int64, error) {
	w.pending.Wait()
	if err := w.failure(); err != nil {
		return 0, err
	}
	return w.file.Seek(offset, whence)
}

// Close waits for the queued writes. It leaves the file open.
func (w *writeBehind) Close() error {
	close(w.queued)
	w.running.Wait()
	return w.failure()
}
