package llm

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// A source watches the file behind a mapping. Writing to a file changes the mapping
// without a fault, and so does cutting less than a page off it.
type source struct {
	path    string
	opened  fs.FileInfo
	file    *os.File // nil if there is nothing to watch; unlike the path, it survives a rename
	start   header
	changed atomic.Bool
	rehash  rehash
}

// A header is the start of a .trit file, up to the end of its hash.
type header [20]byte

func watch(f *tritfmt.File) *source {
	s := new(source)
	s.path, s.opened = f.Source()
	if s.opened == nil {
		return s
	}
	file, _, err := regular.Open(s.path)
	if err != nil {
		return s
	}
	if now, err := file.Stat(); err != nil || !os.SameFile(now, s.opened) {
		_ = file.Close() // the path has been given to another file
		return s
	}
	s.file = file
	s.rehash.start(file, s.opened, func(ctx context.Context) {
		if _, err := f.Verify(ctx); err != nil && ctx.Err() == nil {
			s.changed.Store(true)
		}
	})
	_, _ = file.ReadAt(s.start[:], 0) // check finds a file that is too short
	return s
}

func (s *source) close() {
	if s.file != nil {
		s.rehash.close()
		_ = s.file.Close()
	}
}

// check returns nil if whatever has been computed so far came from the file as it was opened.
func (s *source) check() error {
	if err := s.glance(); err != nil {
		return err
	}
	s.rehash.awaitIfSuspect()
	return s.known()
}

// glance is check without any wait for a hash.
func (s *source) glance() error {
	if s.file != nil && s.differs() {
		s.changed.Store(true)
	}
	return s.known()
}

// known reports a change that has been found.
func (s *source) known() error {
	if s.changed.Load() {
		return regular.InFile(s.path, ErrFileChanged)
	}
	return nil
}

func (s *source) differs() bool {
	now, err := s.file.Stat()
	if err != nil {
		return false // the model has been closed
	}
	if now.Size() != s.opened.Size() || !now.ModTime().Equal(s.opened.ModTime()) {
		return true
	}
	// A copy may keep the old time, but another model has another hash.
	var start header
	_, err = s.file.ReadAt(start[:], 0)
	if err == nil && start != s.start {
		return true
	}
	s.rehash.notice(now)
	return false
}

// explain blames a failure on a change of the file, if there was one.
func (s *source) explain(err error) error {
	if errors.Is(err, mmap.ErrFault) {
		s.changed.Store(true)
	}
	if changed := s.check(); changed != nil {
		return changed
	}
	return err
}
