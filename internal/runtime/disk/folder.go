package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// maxEntries bounds the time that it takes to list the folder, which small models would fill with millions.
const maxEntries = 16384

func (s *Store) path(n name) string { return filepath.Join(s.options.Folder, n.String()) }

func (s *Store) makeFolder() error { return os.MkdirAll(s.options.Folder, 0o700) }

// list returns the folder's entries. Nothing else in it is ever read, counted or removed.
func (s *Store) list() []name {
	files, _ := os.ReadDir(s.options.Folder) // what cannot be listed is a miss
	names := make([]name, 0, len(files))
	for _, file := range files {
		if n, ok := parseName(file.Name()); ok && file.Type().IsRegular() {
			names = append(names, n)
		}
	}
	return names
}

// withEntry checks an entry's size and header, and lets use read on from there.
// It removes an entry that proves to be damaged, so that the next save replaces it.
func (s *Store) withEntry(n name, use func(r io.Reader, tokens []int) error) bool {
	file, size, err := regular.Open(s.path(n))
	if err != nil {
		return false
	}
	tokens, err := readHeader(file, n)
	if size != entryBytes(s.options.Layout.PartBytes(n.kind)) {
		err = errDamaged
	}
	if err == nil {
		err = use(file, tokens)
	}
	_ = file.Close()
	if errors.Is(err, errDamaged) {
		_ = os.Remove(s.path(n))
		s.remember(n, knowledge{})
	}
	return err == nil
}

// tokensOf returns those of an entry's page that it covers, or nil if they cannot be read.
func (s *Store) tokensOf(n name) []int {
	tokens := s.recall(n).tokens
	if tokens == nil {
		s.withEntry(n, func(_ io.Reader, stated []int) error {
			tokens = stated
			s.remember(n, knowledge{tokens: tokens})
			return nil
		})
	}
	return tokens
}

// read reports whether an entry is whole, and puts its data in dst unless that is nil.
func (s *Store) read(n name, dst []byte) bool {
	return s.withEntry(n, func(r io.Reader, tokens []int) error {
		err := readData(r, n, tokens, int(s.options.Layout.PartBytes(n.kind)), dst)
		s.remember(n, knowledge{tokens: tokens, sound: err == nil})
		return err
	})
}

// trim removes the least recently used entries, other than those to keep, until
// the folder has room for more entries that take so many bytes together.
func (s *Store) trim(keep map[name]bool, entries int, bytes int64) {
	type candidate struct {
		name  name
		bytes int64
		used  time.Time
	}
	var candidates []candidate
	for _, n := range s.list() {
		info, err := os.Lstat(s.path(n))
		if err != nil {
			continue // another process has removed it
		}
		entries++
		bytes += info.Size()
		if !keep[n] {
			candidates = append(candidates, candidate{n, info.Size(), info.ModTime()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return a.used.Compare(b.used) })
	for _, oldest := range candidates {
		if entries <= maxEntries && bytes <= s.options.MaxBytes {
			return
		}
		if err := os.Remove(s.path(oldest.name)); err == nil || errors.Is(err, fs.ErrNotExist) {
			entries--
			bytes -= oldest.bytes
		}
	}
}
