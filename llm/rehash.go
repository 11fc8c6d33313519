package llm

import (
	"context"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
)

// A rehash verifies a model again whenever its file's change time moves, which catches a write that
// put the old modification time back. A rename or a chmod moves it too, and a hash takes seconds. So
// the hash has a goroutine of its own, and calls wait for it only if nothing else explains the change.
type rehash struct {
	file   *os.File
	verify func(context.Context)
	ctx    context.Context
	stop   context.CancelFunc

	noticed atomic.Int64                  // the change time that the latest hash is for
	suspect atomic.Pointer[chan struct{}] // closed when the hash after the last unexplained change is done

	mu         sync.Mutex
	attributes attributes    // at that change time
	queued     chan struct{} // for the hash that has yet to start; nil if there is none

	hashing sync.Mutex // held by the one hash that runs
	hashes  sync.WaitGroup
}

// attributes are what can change in a file without a write.
type attributes struct {
	name         string
	mode         fs.FileMode
	links        uint64
	owner, group uint32
}

func (r *rehash) start(file *os.File, opened fs.FileInfo, verify func(context.Context)) {
	r.file = file
	r.verify = verify
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.noticed.Store(changeTime(opened))
	r.attributes = attributesOf(file, opened)
}

// notice starts a hash if the file has changed since the last call.
func (r *rehash) notice(info fs.FileInfo) {
	if changeTime(info) == r.noticed.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	info, err := r.file.Stat() // again, since another call may have noticed a later change
	if err != nil || r.ctx.Err() != nil || changeTime(info) == r.noticed.Load() {
		return
	}
	if r.queued == nil {
		r.queued = make(chan struct{})
		r.hashes.Add(1)
		go r.hash(r.queued)
	}
	now := attributesOf(r.file, info)
	if now == r.attributes {
		done := r.queued
		r.suspect.Store(&done)
	}
	r.attributes = now
	r.noticed.Store(changeTime(info))
}

func (r *rehash) hash(done chan struct{}) {
	defer r.hashes.Done()
	defer close(done)
	r.hashing.Lock()
	defer r.hashing.Unlock()

	r.mu.Lock()
	r.queued = nil // a change from now on needs another
	r.mu.Unlock()
	r.verify(r.ctx)
}

func (r *rehash) awaitIfSuspect() {
	if done := r.suspect.Load(); done != nil {
		<-*done
	}
}

// close returns when no hash reads the mapping.
func (r *rehash) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.hashes.Wait()
}
